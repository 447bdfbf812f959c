"""What ends a response, and what a reward is shown of it, through the real commands."""

import json

import pytest
import transformers
from tiny import CHATML, read_metrics, save_forced_model

from rft.cli import main
from rft.policy import ChatTokenizer, Response

SPECIAL = ["<think>", "</think>", "<|im_start|>", "<|im_end|>", "<|pause|>"]


def reward_of(tmp_path, completion, template=CHATML, max_new_tokens=12):
    """In a step of training, on a problem whose answer is 7."""
    model = save_forced_model(tmp_path / "model", completion, SPECIAL, template)
    (tmp_path / "set.jsonl").write_text(json.dumps({"problem": "What is 3 + 4?", "answer": "7"}))
    rollout = f"rollout={{prompts: 1, samples: 2, max_new_tokens: {max_new_tokens}}}"
    settings = [f"model={model}", f"data.train={tmp_path}/set.jsonl", f"out={tmp_path}/run", "steps=1", rollout]
    assert main(["train", *settings]) == 0
    return read_metrics(tmp_path / "run")[0]["reward"]


def test_a_box_in_unfinished_thinking_scores_nothing(tmp_path):
    assert reward_of(tmp_path, ["<think>", "maybe", r"\boxed{7}", "or", "</think>"], max_new_tokens=4) == 0


def test_a_right_answer_scores_where_the_template_opens_the_thinking(tmp_path):
    template = CHATML.replace("assistant\n", "assistant\n<think>")
    assert reward_of(tmp_path, [r"\boxed{5}?", "</think>", r"\boxed{7}"], template) == 1


def test_the_templates_end_of_turn_stops_the_response_here_and_in_the_saved_model(tmp_path):
    assert reward_of(tmp_path, [r"\boxed{7}", "<|im_end|>", "user: And 4 + 4?", r"\boxed{8}"]) == 1
    saved = tmp_path / "run/model"
    tokenizer = transformers.AutoTokenizer.from_pretrained(saved)
    stops = transformers.GenerationConfig.from_pretrained(saved).eos_token_id
    assert tokenizer.convert_ids_to_tokens(stops) == ["<eos>", "<|im_end|>"]


def test_a_reward_sees_no_other_special_token(tmp_path):
    tokenizer = ChatTokenizer(save_forced_model(tmp_path, ["so"], SPECIAL))
    tokens = tokenizer.hf.convert_tokens_to_ids(["<think>", "<|pause|>", "so", "</think>", "<eos>"])
    assert tokenizer.decode([Response([1], tokens)]) == ["<think> so </think>"]


@pytest.mark.parametrize(
    "template",
    [None, "{% for m in messages %}{{ m.role }}: {{ m.content }} so {% endfor %}", "{{ raise_exception('no') }}"],
)
def test_a_template_that_closes_a_turn_with_no_token_of_its_own_adds_no_stop(tmp_path, template):
    assert ChatTokenizer(save_forced_model(tmp_path, ["so"], SPECIAL, template)).eos_ids == [0]
