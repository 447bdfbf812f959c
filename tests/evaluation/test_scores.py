"""What is logged and printed as a score, and what is marked or withheld."""

import json
import pickle
import random
from dataclasses import replace

import pytest
from tiny import read_metrics, save_forced_model, tiny_config

from analysis.runs import load_runs
from rft import train
from rft.api import open_trainer
from rft.cli import main
from rft.distributed import Ranks
from rft.evaluation.scores import marks, withheld
from rft.files import write_json


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, numbers in [("seen", range(4)), ("mixed", range(3, 7))]:
        (tmp_path / f"{name}.csv").write_text("problem,answer\n" + "".join(f"Find {n}.,5\n" for n in numbers))


def test_training_is_strict_its_evaluations_are_not_and_overlap_is_marked(tmp_path, capsys):
    model = save_forced_model(tmp_path / "model", [*"abcdefgh", (r"\boxed{2+3}", r"\boxed{1+4}", r"\boxed{7}")])
    settings = {"steps": 1, "reward": "math", "data": {"train": "seen.csv", "eval": "mixed.csv"}, "optim.lr": 0}
    (row,) = read_metrics(
        train(tiny_config(model, "run", settings, {"eval.samples": 5, "rollout.max_new_tokens": 12})).folder
    )
    summary = json.loads((tmp_path / "run/evals/step-000001/mixed.json").read_text())
    right = summary["correct"]
    assert (row["reward"], row["no_answer_frac"], summary["trained_on"]) == (0, 0, 1)
    assert row["eval/mixed/avg@5"] == pytest.approx(sum(right) / 20)
    assert row["eval/mixed/maj@5"] == sum(count > 2 for count in right) / 4 > 0
    assert row["eval/mixed/distinct@5"] == sum(1 + (0 < count < 5) for count in right) / 4

    assert main(["eval", "run", "--data", "mixed.csv"]) == 0
    _, line, note = capsys.readouterr().out.splitlines()
    assert line.split()[3] == f"{sum(right) / 20:.1%}*"
    assert note == "* mixed: 25.0% trained on"
    (tmp_path / "seen.csv").write_text("problem,answer\nOther,5\n")
    assert main(["eval", "run", "--data", "mixed.csv", "--label", "later"]) == 0
    assert "* mixed: perhaps trained on" in capsys.readouterr().out


def test_overlap_counts_a_parents_data_and_is_never_taken_for_none(tiny_model, tmp_path, monkeypatch, capsys):
    settings = {"steps": 1, "reward": "math"}
    train(tiny_config(tiny_model, "parent", settings, {"data.train": "seen.csv"}))
    train(tiny_config(tiny_model, "branch", settings, {"init_from": "parent", "data.eval": "mixed.csv"}))
    assert main(["eval", "branch", "--data", "mixed.csv"]) == 0
    for label in ("step-000001", "default"):
        assert json.loads((tmp_path / "branch/evals" / label / "mixed.json").read_text())["trained_on"] == 1

    monkeypatch.chdir("branch")
    assert main(["eval", "../parent", "--data", "../seen.csv"]) == 0
    assert "perhaps trained on" in capsys.readouterr().out.splitlines()[-1]


def test_an_older_graders_verdicts_are_replaced_without_sampling(tmp_path, capsys):
    model = save_forced_model(tmp_path / "model", [*"abcde", "<think>", r"\boxed{5}", "</think>"])
    command = ["eval", model, "--data", "seen.csv", "--max-new-tokens", "12", "--out", ".", "--label", "a"]
    assert main(command) == 0
    path = tmp_path / "evals/a/seen.json"
    summary = json.loads(path.read_text())
    write_json(path, {key: summary[key] for key in summary if key != "grader"} | {"correct": [0] * 4})
    capsys.readouterr()
    assert main(command) == 0
    out, err = capsys.readouterr()
    assert out.splitlines()[1].split()[3] == "100.0%"
    assert "regraded 32 completions" in err
    assert "of 4 problems" not in err


def test_no_problem_travels_between_ranks(tiny_model, tmp_path):
    """A set of programs holds gigabytes of tests, which every rank has already."""
    sent = []

    class Watched(Ranks):
        def gather(self, value):
            sent.append(pickle.dumps(value))
            return super().gather(value)

    with open_trainer(tiny_config(tiny_model, "run", {"reward": "math", "data.eval": "mixed.csv"})) as trainer:
        collector = replace(trainer.collector, ranks=Watched(trainer.collector.ranks.device))
        (evaluator,) = trainer.held_out
        assert len(evaluator.sample(collector, range(4), 0)) == 32
    assert sent
    assert not [message for message in sent if b"Find 3." in message]


def test_a_lone_shaped_reward_gives_no_accuracy(tiny_model, tmp_path, capsys):
    config = tiny_config(tiny_model, "run", {"steps": 1, "correct": None, "data.eval": "mixed.csv"})
    (row,) = read_metrics(train(config).folder)
    assert [key for key in row if key.startswith("eval/")] == ["eval/mixed/reward"]
    assert main(["eval", "run", "--data", "mixed.csv"]) == 0
    _, line, note = capsys.readouterr().out.splitlines()
    assert line.split()[3:7] == ["-*"] * 4
    assert "gives values other than 0 and 1" in note
    assert main(["select", "mixed.csv", "--pass-rates", "run/evals/default/mixed.json", "--out", "kept"]) == 2
    assert "holds no pass rates" in capsys.readouterr().err


def test_many_timeouts_give_no_score(tmp_path, capsys):
    (tmp_path / "slow.csv").write_text("problem,answer,response\nA,5,\\boxed{5}\nB,5,\\boxed{(x+y+z+1)^{99}}\n")
    assert main(["grade", "slow.csv", "--timeout", "0.001", "--out", "."]) == 0
    _, line, note = capsys.readouterr().out.splitlines()
    assert line.split()[3] == "-*"
    assert "the grader gave up on 50% of the responses" in note


def test_responses_that_a_reward_leaves_undecided_give_no_score(tmp_path, capsys):
    (tmp_path / "shy.py").write_text("def f(completions, **columns):\n    return [1.0, None]\n")
    (tmp_path / "two.csv").write_text("problem,response\nA,a\nB,b\n")
    assert main(["grade", "two.csv", "--reward", "shy.py:f", "--out", "."]) == 0
    assert "the grader gave up on 50% of the responses" in capsys.readouterr().out


def test_scores_reach_the_runs_wandb_mirror(tiny_model, tmp_path, monkeypatch):
    wandb = pytest.importorskip("wandb")
    monkeypatch.setenv("WANDB_CACHE_DIR", str(tmp_path))
    train(tiny_config(tiny_model, "run", {"steps": 1, "reward": "countdown"}))
    config = tmp_path / "run/config.yaml"
    config.write_text(config.read_text().replace("project: null", "project: tests"))
    assert main(["eval", "run", "--data", "countdown_test", "--limit", "2"]) == 0
    wandb.teardown()
    assert b"eval/default/countdown_test_first2/avg@8" in next(tmp_path.glob("run/wandb/*/*.wandb")).read_bytes()


def test_analysis_marks_and_withholds_the_same_scores(tmp_path):
    rng = random.Random(0)
    fixed = {"format": 1, "fingerprint": "f", "model": "m", "step": None, "sampling": {}, "samples": 10}
    summaries = {}
    for number in range(100):
        too_long = rng.choice([0, 0, 0, 1, 10, 11])
        responses = 10 * (20 - too_long)
        summaries[f"set{number}"] = fixed | {
            "benchmark": f"set{number}",
            "correct": [0] * 20,
            "too_long": too_long,
            "reward": rng.choice(["math", "math", "code"]),
            "shaped_reward": rng.choice([None] * 9 + ["f.py:f"]),
            "trained_on": rng.choice([None, 0, 0, 1]),
            "overlap_unknown": rng.random() < 0.2,
            "truncated": responses // 2 + rng.choice([0, 0, 1]),
            "timeouts": responses // rng.choice([999, 100, 20]) + rng.choice([0, 1]),
        }
        write_json(tmp_path / f"evals/all/set{number}.json", summaries[f"set{number}"])
    (run,) = load_runs([tmp_path])
    assert len(run.evaluations) == 100
    for evaluation in run.evaluations:
        summary = summaries[evaluation.path.stem]
        assert bool(evaluation.withheld) == bool(withheld(summary))
        assert evaluation.withheld or len(evaluation.doubts) == len(marks(summary))
