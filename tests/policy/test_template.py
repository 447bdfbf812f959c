"""A prompt gets the model's chat template once, with the user's options."""

import json

import pytest
import transformers
from tiny import save_tiny_model, tiny_config

from rft.api import open_trainer
from rft.cli import main
from rft.data import Problem
from rft.errors import UserError
from rft.policy import ChatTokenizer

TEMPLATE = (
    "{% for message in messages %}<|{{ message.role }}|> {{ message.content }} <|end|> {% endfor %}"
    "<|assistant|> {% if enable_thinking is false %}7 7 7 {% endif %}"
)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_tiny_model(tmp_path_factory.mktemp("chat"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained(folder)
    return folder


@pytest.mark.parametrize("instruction", ["", "3 4"])
def test_a_prompt_in_the_models_template_gives_the_tokens_of_the_bare_one(model, instruction):
    written = Problem("<|system|> 5 <|end|> <|user|> 1 + 2 <|end|> <|assistant|>", "3")
    templated, bare = ChatTokenizer(model).encode([written, Problem("1 + 2", "3", "5")], instruction)
    assert templated == bare


@pytest.mark.parametrize(
    "prompt",
    [
        "<|im_start|>user\n1 + 2<|im_end|>\n<|im_start|>assistant",
        "<s>[INST] 1 + 2 [/INST]",
        "<\uff5cUser\uff5c>1 + 2<\uff5cAssistant\uff5c><think>",
        "A conversation. User: 1 + 2. Assistant: <think>",
        "<|user|> 1 + 2 <|end|> <|assistant|> Let me see",
    ],
)
def test_another_template_is_refused_unless_it_is_sent_as_it_is(model, prompt):
    with pytest.raises(UserError, match=r"already holds a chat template.*data\.chat=false"):
        ChatTokenizer(model).encode([Problem(prompt, "3")], "")
    plain = ChatTokenizer(model, chat=False)
    assert plain.encode([Problem(prompt, "3")], "") == [plain.hf(prompt)["input_ids"]]


def test_a_question_may_mention_a_template(model):
    assert ChatTokenizer(model).encode([Problem("What is <|im_start|> for? Is <|x|> 3?", "3")], "")


def test_options_reach_the_template_in_training(model, tmp_path):
    def prompt(*overrides):
        with open_trainer(tiny_config(model, tmp_path, *overrides)) as trainer:
            return trainer.stream.take(1)[0].request.prompt

    sevens = ChatTokenizer(model).hf("7 7 7", add_special_tokens=False)["input_ids"]
    assert list(prompt("data.template_kwargs.enable_thinking=false")) == [*prompt(), *sevens]
    with pytest.raises(UserError, match="Did you mean enable_thinking"):
        prompt("data.template_kwargs={enable_thinkng: false}")
    with pytest.raises(UserError, match="no chat template is in use"):
        prompt("data.template_kwargs={enable_thinking: false}", "data.chat=false")


def test_a_run_and_its_evaluation_keep_their_settings(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = [{"problem": "1 + 2", "answer": [3, 4]}, {"problem": "2 + 2"}]
    (tmp_path / "set.json").write_text(json.dumps(rows))
    config = tiny_config(model, "run", "steps=1", "data={train: set.json, skip_blank: true, any_of: true}")
    (tmp_path / "run.yaml").write_text(config.model_dump_json())
    assert main(["train", "run.yaml", "data.template_kwargs.enable_thinking=false"]) == 0
    assert main(["train", "run.yaml"]) == 2
    assert "data.template_kwargs" in capsys.readouterr().err

    command = ["eval", "run", "--data", "set.json", "--samples", "1"]
    assert main(command) == main([*command, "--skip-blank", "--template-kwargs", "{enable_thinking: false}"]) == 0
    assert json.loads((tmp_path / "run/evals/custom/set.jsonl").read_text())["answer"] == '{"any_of": ["3", "4"]}'
    assert main([*command, "--template-kwargs", "{enable_thinking: true}"]) == 2
    assert "template_kwargs: {'enable_thinking': False} there" in capsys.readouterr().err
