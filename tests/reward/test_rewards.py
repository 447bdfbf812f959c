"""Several rewards, the verifier, and functions in TRL's form."""

import json
import shutil
import textwrap
from statistics import fmean

import pytest
from parts import trainer_of
from tiny import read_metrics, read_weights, tiny_config

from rft import UserError, load_config, train
from rft.cli import main
from rft.config import GraderSettings
from rft.data import Problem
from rft.lab.model import lab_tokenizer
from rft.plugins import load_plugin
from rft.reward import Completions, Rewards, TrainerState
from rft.sweep.expand import load_sweep
from rft.sweep.inputs import check_inputs
from rft.sweep.stages import plan

SOURCE = """
import asyncio

calls = []

def odd(completion, answer):
    return float(completion.split(" ")[0][-1:] in set("13579"))

def short(completion_ids, **kwargs):
    return [-len(ids) / 8 for ids in completion_ids]

def shaped(completion, answer):
    return odd(completion, answer) + 1 + len(completion) / 100

def only_long(completions, **kwargs):
    return [len(text) if len(text) > 16 else None for text in completions]

def spy(completions, log_metric, log_extra, **kwargs):
    calls.append({"completions": completions, **kwargs})
    log_metric("entropy", 6)
    log_metric("entropy", 8)
    log_extra("length", list(map(len, completions)))
    return [len(ids) % 2 for ids in kwargs["completion_ids"]]

def never(completions, **kwargs):
    return [None] * len(completions)

def wanted(completions, word, **kwargs):
    return [float(word in text.split()) for word, text in zip(word, completions)]
"""
HELD_OUT = {"data.eval": ["countdown_test"], "eval.limit": 6, "steps": 2}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.py").write_text(SOURCE)


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def summary(run, label):
    (path,) = (run / "evals" / label).glob("[!.]*.json")
    return json.loads(path.read_text())


def grade(tmp_path, source, *names, texts=("a", "bb")):
    (tmp_path / "mine.py").write_text(textwrap.dedent(source))
    with Rewards({f"mine.py:{name}": 1.0 for name in names or ["f"]}, GraderSettings()) as rewards:
        (verdicts,) = rewards.grade([Completions(Problem("Q", "a"), list(texts))], TrainerState())
    return [verdict.reward for verdict in verdicts]


def test_the_sum_is_trained_on_and_the_first_reward_verifies(tiny_model):
    step = trainer_of(
        tiny_model, "reward=[r.py:odd, r.py:short]", "reward_weights=[2, 0.5]", "rollout.samples=16"
    ).step(1)
    odd = [load_plugin("r.py:odd")(text, "") for group in step.groups for text in group.completions]
    short = [-len(response.tokens) / 8 for response in step.batch.responses]
    total = [2 * first + second / 2 for first, second in zip(odd, short, strict=True)]
    assert step.batch.rollout.rewards.flatten().tolist() == pytest.approx(total)
    assert step.batch.rollout.correct.flatten().tolist() == [value == 1 for value in odd]
    logged = [step.metrics[key] for key in ("reward", "reward/odd", "reward/short")]
    assert logged == pytest.approx([fmean(total), fmean(odd), fmean(short)])
    assert 0 < fmean(odd) < 1


def test_accuracy_does_not_depend_on_the_training_reward(tiny_model, tmp_path):
    verified = train(
        tiny_config(tiny_model, tmp_path / "verified", HELD_OUT, "reward=r.py:shaped", "correct=r.py:odd")
    ).folder
    lone = train(tiny_config(tiny_model, tmp_path / "lone", HELD_OUT, "reward=r.py:shaped")).folder
    assert read_weights(verified) == read_weights(lone)
    command = ["eval", str(lone), "--data", "countdown_test", "--limit", "6"]
    assert main([*command, "--reward", "r.py:odd"]) == main(["eval", str(verified), *command[2:]]) == 0
    plain = summary(lone, "default")
    assert plain["correct"] == summary(verified, "default")["correct"] == summary(verified, "step-000002")["correct"]
    assert 0 < read_metrics(verified)[-1]["eval/countdown_test/avg@8"] == sum(plain["correct"]) / 48 < 1

    assert [summary(run, "step-000002")["shaped_reward"] for run in (lone, verified)] == ["r.py:shaped", None]
    assert set(json.loads((verified / "run.json").read_text())["plugins"]) == {"r.py:shaped", "r.py:odd"}


def test_a_completion_that_no_reward_applies_to_is_not_trained_on(tiny_model):
    step = trainer_of(tiny_model, "reward=r.py:only_long").step(1)
    lengths = [len(text) for group in step.groups for text in group.completions]
    scored = [lengths[response] > 16 for response in step.batch.rollout.response]
    assert 0 < sum(scored) < len(scored)
    for applies, advantage in zip(scored, step.batch.selection.plan.advantage.tolist(), strict=True):
        assert applies or advantage == pytest.approx(0, abs=1e-6)
    assert step.metrics["reward"] == pytest.approx(fmean(length for length in lengths if length > 16))


@pytest.mark.parametrize("chat", [False, True])
def test_a_batched_reward_gets_what_trl_passes(tiny_model, tmp_path, chat):
    prompts = [[{"role": "user", "content": f"{n} :"}] if chat else f"{n} :" for n in range(4)]
    rows = [{"prompt": prompt, "share": n / 4, **({"rare": [n]} if n == 1 else {})} for n, prompt in enumerate(prompts)]
    settings = {"reward": "r.py:spy", "data.train": write(tmp_path / "rows.jsonl", rows), "steps": 2}
    run = train(tiny_config(tiny_model, tmp_path / "run", settings)).folder
    _, call = load_plugin("r.py:calls")
    assert set(call) == {"prompts", "completions", "completion_ids", "share", "rare", "trainer_state"}
    order = [round(4 * share) for share in call["share"]]
    assert sorted(order) == [n for n in range(4) for _ in range(4)]
    assert (call["prompts"], call["rare"]) == ([prompts[n] for n in order], [rows[n].get("rare") for n in order])
    assert call["trainer_state"] == TrainerState(global_step=1, max_steps=2, epoch=1)
    samples = [json.loads(line) for line in (run / "samples/step-000002.jsonl").read_text().splitlines()]
    texts = [[{"role": "assistant", "content": row["completion"]}] if chat else row["completion"] for row in samples]
    assert sorted(map(str, call["completions"])) == sorted(map(str, texts))
    assert [row["extra"] for row in samples] == [{"length": str(len(text))} for text in texts]
    last = read_metrics(run)[-1]
    assert (sum(map(len, call["completion_ids"])), last["reward/spy/entropy"]) == (last["tokens"], 7)


def test_a_set_without_answers_is_split_swept_evaluated_and_regraded(tiny_model, tmp_path, capsys):
    write(tmp_path / "all.jsonl", [{"prompt": f"{n} :", "word": str(n)} for n in range(12)])
    assert main(["select", "all.jsonl", "--hold-out", "8", "--keep-columns", "--out", "."]) == 0
    command = ["eval", tiny_model, "--data", "mine=test.jsonl", "--max-new-tokens", "8", "--out", ".", "--reward"]
    assert main([*command, "r.py:wanted"]) == main([*command, "r.py:wanted", "--regrade"]) == 0
    assert "0 verdicts changed" in capsys.readouterr().err
    assert sum(summary(tmp_path, "custom")["correct"]) > 0
    assert main([*command, "r.py:short", "--regrade"]) == 2
    assert "takes `completion_ids`, which saved completions cannot give" in capsys.readouterr().err

    def check(rewards, data="train.jsonl"):
        sweep = {"set": {"model": tiny_model, "data.train": data}, "grid": {"reward": rewards}}
        (tmp_path / "sweep.yaml").write_text(json.dumps(sweep))
        check_inputs(plan(load_sweep(tmp_path / "sweep.yaml", tmp_path / "out", {})))

    check([["r.py:wanted", "r.py:short"], "r.py:wanted"])
    for arguments, cause in [
        ([[["r.py:wanted", "math"]]], "has no answer"),
        ([[["r.py:wanted", "absent.py:f"]]], "there is no file absent.py"),
        ([["r.py:wanted"], write(tmp_path / "other.jsonl", [{"prompt": "1"}])], "takes `word`, which .*other.jsonl"),
    ]:
        with pytest.raises(UserError, match=cause):
            check(*arguments)


@pytest.mark.parametrize(
    "source",
    [
        "def f(text, gold): return len(text)",
        "def f(completions, answer): return len(completions)",
        "def f(completion, answer, scale=1, **options): return len(completion)",
        "def f(*pair, **options): return len(pair[0])",
        "async def f(completion, answer): return len(completion)",
        "def f(completions): return map(len, completions)",
        "def f(prompts, completions): return [len(text) for text in completions]",
        "def f(completions, answer, **kwargs): return [1 + (c != a) for c, a in zip(completions, answer)]",
        "def f(**kwargs): return __import__('torch').tensor([len(text) for text in kwargs['completions']])",
        "class F:\n    async def __call__(self, completions, **kwargs): return [1, 2]\nf = F()",
    ],
)
def test_each_form_of_function_is_recognised(tmp_path, source):
    assert grade(tmp_path, source) == [1, 2]


def test_async_rewards_run_together_on_one_loop(tmp_path):
    source = """
    import asyncio
    both = asyncio.Barrier(2)
    async def f(completions, **kwargs):
        await asyncio.wait_for(both.wait(), 30)
        return [1, None]
    g = f
    """
    assert grade(tmp_path, source, "f", "g") == grade(tmp_path, source, "f", "g") == [2, 2]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(completion): return 1", r"signature \(completion\).*\n  def reward\(completion: str, answer"),
        ("def f(prompt, completion, answer): return 1", r"def reward\(completions: list, \*\*kwargs\)"),
        ("def f(completions, answer): return [1]", r"no finite number.*returned \[1\].*\*\*kwargs"),
        ("def f(completions, **kwargs): return 1.0", "one value for each of 2.*returned 1.0"),
        ("def f(completions, **kwargs): return [1]", "one value for each of 2"),
        ("def f(completions, **kwargs): return [1, '1']", "finite number nor None.*returned '1'.*'bb'"),
        ("def f(completions, **kwargs): return [1, float('inf')]", "returned inf"),
        ("def f(completions, **kwargs): return [float('nan')] * 2", "NaN for every completion"),
        ("async def f(completions, **kwargs): return completions[0][0]['content']", "TypeError.*given as text"),
    ],
)
def test_a_faulty_function_is_explained(tmp_path, source, cause):
    with pytest.raises(UserError, match=f"(?s){cause}"):
        grade(tmp_path, source)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"reward": []}, "the list is empty"),
        ({"reward": ["math", "r.py:odd"], "reward_weights": 1}, "1 values for 2 rewards"),
        ({"reward": "r.py:odd", "correct": "other.py:odd"}, "two rewards are called odd"),
        ({"correct": "maths"}, "unknown reward maths"),
        ({"reward": "code"}, "for evaluation only"),
        ({"reward": "r.py:never"}, "gave None for every completion"),
    ],
)
def test_rewards_that_do_not_fit_together_are_refused(tiny_model, tmp_path, settings, cause):
    with pytest.raises(UserError, match=cause):
        train(tiny_config(tiny_model, tmp_path / "run", settings))


def training_rewards(*overrides):
    return Rewards.of_run(load_config("lab", "reward=math", "grader.workers=1", *overrides))


def test_training_grades_strictly_and_evaluation_by_value():
    copied = [r"\boxed{2+3}"], ["5"]
    with training_rewards() as training, Rewards({"math": 1.0}, GraderSettings(workers=1)) as evaluation:
        assert [rewards.grade_pairs(*copied)[0].reward for rewards in (training, evaluation)] == [0, 1]


def test_a_timeout_is_not_trained_on_as_wrong_and_many_stop_the_run():
    right, wrong, endless = (rf"\boxed{{{answer}}}" for answer in ("34", "35", "1E999999999"))
    with training_rewards("grader.timeout=0.2") as rewards:
        (verdicts,) = rewards.grade([Completions(Problem("Q", "34"), [right, wrong, endless])], TrainerState())
        assert [(verdict.reward, verdict.scored) for verdict in verdicts] == [(1, True), (0, True), (0.5, False)]
        with pytest.raises(UserError, match=r"67% of the latest answers.*grader\.timeout"):
            rewards.grade_pairs([endless], ["34"])


@pytest.mark.parametrize("body", ["raise KeyError('sk-secret')", "return 'sk-secret'"])
@pytest.mark.parametrize("arguments", ["completion, answer", "completions, **kwargs"])
def test_a_functions_own_words_stay_out_of_the_line_that_a_run_stores(tmp_path, arguments, body):
    with pytest.raises(UserError, match="sk-secret") as caught:
        grade(tmp_path, f"def f({arguments}): {body}")
    assert "sk-secret" not in str(caught.value).splitlines()[0]


def test_thinking_that_the_prompt_opens_is_not_an_answer(tmp_path, capsys):
    rows = [{"prompt": prompt, "completion": r"\boxed{1}", "answer": 1} for prompt in ("Q", "Q <think>\n")]
    assert main(["grade", write(tmp_path / "rows.jsonl", rows), "--strict"]) == 0
    assert [json.loads(line)["status"] for line in capsys.readouterr().out.splitlines()] == ["correct", "no_answer"]


@pytest.mark.parametrize("chat", [False, True])
def test_every_reward_of_trl_gives_what_it_gives_when_called_directly(tmp_path, chat):
    bundled = pytest.importorskip("trl.rewards")
    arguments = {
        "get_cosine_scaled_reward": "(8)",
        "get_repetition_penalty_reward": "(2)",
        "get_soft_overlong_punishment": "(6, 4)",
    }
    names = [name for name in bundled.__all__ if callable(getattr(bundled, name))]
    assert len(names) >= 6
    lines = [f"{name} = trl.rewards.{name}{arguments.get(name, '')}\n" for name in names]
    (tmp_path / "theirs.py").write_text("import trl.rewards\n" + "".join(lines))
    texts, ids = [r"<think>So.</think> \boxed{\frac{1}{2}}", r"\boxed{3}"], [[1, 2], [3, 3, 3, 3, 3]]
    row = {"prompt": [{"role": "user", "content": "Q"}], "solution": "$0.5$"} if chat else None
    with Rewards({f"theirs.py:{name}": 1.0 for name in names}, GraderSettings()) as rewards:
        (verdicts,) = rewards.grade([Completions(Problem("Q", "0.5", columns=row), texts, "", ids)], TrainerState())
    messages = [[{"role": "assistant", "content": text}] for text in texts]
    for name in names:
        direct = load_plugin(f"theirs.py:{name}")(completions=messages, completion_ids=ids, solution=["$0.5$"] * 2)
        assert [verdict.metrics[f"reward/{name}"] for verdict in verdicts] == direct
        assert direct[0] > direct[1]


def test_thinking_that_the_chat_template_opens_is_not_an_answer(tiny_model, tmp_path):
    """The model's whole vocabulary is renamed to boxed answers, so that each response holds one."""
    model = shutil.copytree(tiny_model, tmp_path / "model")
    tokenizer = lab_tokenizer(["<think>", *(f"\\boxed{{{n}}}" for n in range(61))])
    write(tmp_path / "one.jsonl", [{"problem": "Q", "answer": 1}])
    for label, ending in [("open", "<think>"), ("plain", "A")]:
        tokenizer.chat_template = "Q " + ending
        tokenizer.save_pretrained(model)
        command = ["eval", str(model), "--data", "one.jsonl", "--max-new-tokens", "1", "--out", ".", "--label", label]
        assert main(command) == 0
        unanswered = summary(tmp_path, label)["no_answer"]
        assert main([*command, "--regrade"]) == 0
        assert unanswered == summary(tmp_path, label)["no_answer"]
        assert (unanswered == 8) == (label == "open")
