"""The two promises: a program written against the released commit keeps working, and its run folders still open.

The run folders are written here by that commit's own code, taken from the git history, so no weights are stored.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import released

import analysis.cli
import rft.cli
from analysis.arms import group_arms
from analysis.runs import load_runs

RELEASE = "afc7f36"
TESTS = Path(__file__).parent


def test_all_that_was_offered_is_still_offered():
    """released.txt is the output of `python released.py interface` at the release. It is never rewritten."""
    offered = set(released.interface())
    changed = [fact for fact in (TESTS / "released.txt").read_text().splitlines() if fact not in offered]
    # The one wrong default. Its value is still accepted, and stored runs keep it.
    assert changed == ['method sapo aggregation = "token_mean"']


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    code, folder = tmp_path_factory.mktemp("released-code"), tmp_path_factory.mktemp("released-runs")
    archive = ["git", "-C", TESTS.parent, "archive", "--output", code / "code.tar", RELEASE, "rft", "analysis"]
    if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
        pytest.skip(f"the git history does not reach the released commit {RELEASE}: run `git fetch --unshallow`")
    subprocess.run(["tar", "-xf", "code.tar"], cwd=code, check=True)
    (code / "COMMIT").write_text(RELEASE)
    environment = os.environ | {"PYTHONPATH": str(code)}
    subprocess.run([sys.executable, released.__file__, "runs"], cwd=folder, env=environment, check=True)
    assert read_json(folder / "finished/grpo/run.json")["commit"] == RELEASE
    return folder


@pytest.fixture
def in_stored(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored, tmp_path / "copy"))


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_same_metrics(run, expected_run):
    rows, expected_rows = (Path(folder, "metrics.jsonl").read_text().splitlines() for folder in (run, expected_run))
    for row, expected in zip(map(json.loads, rows), map(json.loads, expected_rows), strict=True):
        expected = {key: value for key, value in expected.items() if not key.startswith("time/")}
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("name", released.RUNS)
def test_a_stopped_run_resumes_to_the_released_metrics(in_stored, name):
    record = read_json(f"stopped/{name}/run.json")
    assert (record["format"], record["state"], record["step"]) == (1, "stopped", released.STOPPED_AFTER)
    done = Path(f"stopped/{name}/metrics.jsonl").read_text()
    assert rft.cli.main(["train", f"stopped/{name}/config.yaml"]) == 0
    assert Path(f"stopped/{name}/metrics.jsonl").read_text().startswith(done)
    assert_same_metrics(f"stopped/{name}", f"finished/{name}")


@pytest.mark.parametrize("name", released.RUNS)
def test_a_run_replays_from_its_start_to_say_why(in_stored, name, capsys):
    assert rft.cli.main(["why", f"finished/{name}", "--probes", "2"]) == 0
    assert "the replay matched the logged metrics" in capsys.readouterr().err


@pytest.mark.parametrize("name", released.RUNS)
def test_a_new_run_gives_the_released_metrics(in_stored, name):
    assert_same_metrics(released.train(name, "new").folder, f"finished/{name}")


@pytest.mark.parametrize("name", released.CORRECTED)
def test_a_run_from_before_a_correction_stays_what_it_was(in_stored, name):
    shutil.copytree(f"stopped/{name}", "by_command")
    released.train(name, "by_command")
    assert rft.cli.main(["train", f"stopped/{name}/config.yaml"]) == 0
    for resumed in ("by_command", f"stopped/{name}"):
        assert_same_metrics(resumed, f"uncorrected/{name}")

    released.train(name, "corrected", "seed=1")
    for old in (f"uncorrected/{name}", "by_command"):
        labels = " ".join(arm.label for arm in group_arms(load_runs([Path(old), Path("corrected")])))
        expected = ["=token_mean", "=sequence_mean"] if name == "sapo" else ["(select=rollout", "(select=update"]
        assert [part for part in expected if part not in labels] == []


def test_a_run_on_one_of_several_prompt_columns_resumes_and_replays_on_that_one(in_stored):
    assert rft.cli.main(["train", "in_parts/stopped/config.yaml"]) == 0
    assert_same_metrics("in_parts/stopped", "in_parts/whole")
    assert rft.cli.main(["why", "in_parts/stopped", "--to", "1", "--probes", "1"]) == 0


def test_a_finished_run_is_left_alone_extended_and_branched(in_stored):
    metrics = Path("finished/grpo/metrics.jsonl")
    before = metrics.read_text()
    assert released.train("grpo", "finished/grpo").step == 4
    assert metrics.read_text() == before
    assert released.train("grpo", "branch", "init_from=finished/grpo", "steps=1").step == 1
    assert released.train("grpo", "finished/grpo", "steps=5").step == 5
    assert metrics.read_text().startswith(before)


def test_a_run_evaluates_as_it_did(in_stored):
    stored = Path("finished/od/evals/default/unseen.json")
    before = stored.read_text()
    assert rft.cli.main(["eval", "finished/od", "--data", "unseen.jsonl"]) == 0
    assert stored.read_text() == before
    assert rft.cli.main(["eval", "finished/od", "--data", "unseen.jsonl", "--label", "again"]) == 0
    assert read_json("finished/od/evals/again/unseen.json")["correct"] == read_json(stored)["correct"]


def test_runs_are_pooled_with_new_seeds_and_reported(in_stored):
    for name in released.RUNS:
        released.train(name, f"finished/{name}_seed1", "seed=1")
    arms = group_arms(load_runs([Path("finished")]))
    assert sorted([run.path.name for run in arm.runs] for arm in arms) == [
        [name, f"{name}_seed1"] for name in sorted(released.RUNS)
    ]
    assert analysis.cli.main(["report", "finished/grpo", "finished/grpo_seed1", "--out", "report"]) == 0
    assert "grpo_seed1" in Path("report/report.html").read_text()
