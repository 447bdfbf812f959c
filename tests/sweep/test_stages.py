"""A user's own sweep with every stage, from its files to its tables."""

import json
import shutil

import pytest
from sweeping import ROOT, standing, write_sweep
from tiny import read_metrics

from rft.cli import main

JOBS = ["data_mixed", "filtered_mixed", "untrained_model", "run_seed0", "analysis"]


def write_problems(path, numbers):
    path.write_text("".join(json.dumps({"problem": f"{n // 9} + {n % 9} =", "answer": n}) + "\n" for n in numbers))


def read(path):
    return json.loads(path.read_text())


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiny_model):
    folder = tmp_path_factory.mktemp("stages")
    for name, numbers in {"a": range(12), "b": range(8, 20), "watched": range(30, 38), "held": range(40, 44)}.items():
        write_problems(folder / f"{name}.jsonl", numbers)
    shutil.copy(ROOT / "tests/support/rewards.py", folder / "my_rewards.py")
    shutil.copytree(tiny_model, folder / "model")
    test = {"data": [f"{folder}/held.jsonl"], "samples": 2, "label": "final"}
    write_sweep(
        folder,
        str(folder / "model"),
        prepare={"mixed": {"data": [f"{folder}/a.jsonl", f"{folder}/b.jsonl"], "pass_rate": ["1/4", 1]}},
        set={
            "reward": f"{folder}/my_rewards.py:starts_odd",
            "data": {"train": "mixed", "eval": [f"{folder}/watched.jsonl"], "instruction": "= ="},
            "eval.every": 1,
            "checkpoint.keep_optimizer": False,
        },
        untrained=True,
        eval=[test, test | {"checkpoint": "best"}],
        analysis={"baseline": "grpo"},
    )
    assert sweep(folder) == 0, [standing(folder / "out" / job) for job in JOBS]
    return folder


def sweep(folder):
    return main(["sweep", str(folder / "sweep.yaml"), "--local", "--out", str(folder / "out")])


def test_the_run_trains_on_the_pooled_problems_within_the_pass_rates(folder):
    def answers(job):
        return [json.loads(line)["answer"] for line in (folder / "out" / job / "train.jsonl").read_text().splitlines()]

    assert answers("data_mixed") == list(map(str, range(20)))
    rates = read(folder / "out/filtered_mixed/.pass_rates/evals/all/pool.json")
    assert (rates["samples"], rates["sampling"]["max_new_tokens"]) == (4, 8)
    kept = [str(n) for n, correct in enumerate(rates["correct"]) if correct in (2, 3)]
    assert answers("filtered_mixed") == kept and 0 < len(kept) < 20
    assert read(folder / "out/run_seed0/run.json")["data"]["train"]["problems"] == len(kept)


def test_the_untrained_model_is_prompted_and_sampled_as_the_run_is(folder):
    untrained, trained = (read(folder / "out" / job / "evals/final/.held.settings.json") for job in JOBS[2:4])
    assert {key for key in trained if trained[key] != untrained[key]} == {"weights", "step"}
    assert [path.name for path in (folder / "out/untrained_model/evals").glob("[!.]*")] == ["final"]


def test_the_best_checkpoint_is_evaluated_and_no_optimiser_state_is_left(folder):
    run = folder / "out/run_seed0"
    best = max(read_metrics(run), key=lambda row: row["eval/watched/avg@8"])["step"]
    assert [read(run / "evals" / label / "held.json")["step"] for label in ("final", "final-best")] == [4, best]
    (metadata,) = run.glob("checkpoints/*/.metadata")
    assert b"exp_avg" not in metadata.read_bytes()
    assert (folder / "out/analysis/report.html").exists() and list(folder.glob("out/analysis/tables/*.tex"))


def test_the_same_command_again_redoes_nothing_and_says_first_what_it_drops(folder, capsys):
    assert sweep(folder) == 0
    assert "checkpoint.keep_optimizer=true\n0 to run, 0 live, 5 finished" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "status", "cause"),
    [
        ("watched.jsonl", 2, "accept_changes"),
        ("my_rewards.py", 2, "accept_changes"),
        ("held.jsonl", 1, "holds results of held with other settings"),
        ("a.jsonl", 1, "already holds other problems"),
    ],
)
def test_it_is_not_called_finished_once_an_input_has_changed(folder, capsys, name, status, cause):
    path = folder / name
    file = read(folder / "sweep.yaml") | {"analysis": False}
    (folder / "sweep.yaml").write_text(json.dumps(file))
    original = path.read_text()
    path.write_text(original + ("\nCHANGED = 1\n" if path.suffix == ".py" else '{"problem": "8 + 8 =", "answer": 0}\n'))
    try:
        assert sweep(folder) == status
        assert cause in "".join(capsys.readouterr())
    finally:
        path.write_text(original)


def test_runs_do_not_start_without_their_data(tmp_path, tiny_model):
    prepare = {"none": {"data": "countdown_dev", "limit": 4, "pass_rate": [0.9, 1]}}
    write_sweep(tmp_path, tiny_model, prepare=prepare, set={"data.train": "none", "reward": "countdown"})
    assert sweep(tmp_path) == 1
    filtered, run = (standing(tmp_path / "out" / job) for job in ("filtered_none", "run_seed0"))
    assert (filtered.state, run.state) == ("failed", "pending")
    assert "no problem of pool has a pass rate" in filtered.note
