"""Run folders of the released commits open, resume with the settings that they stored, and export.

The run folders are written here by that commit's own code, taken from the git history, so no weights are stored.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import released
import torch
from safetensors.torch import load_file

import analysis.cli
import rft.cli
from analysis.arms import group_arms
from analysis.runs import load_runs
from rft.run.stored import stored_config
from rft.training.resume import check_unchanged

TESTS = Path(__file__).parent
EACH_RELEASE = pytest.mark.parametrize("release", released.RUNS)
EACH_RUN = pytest.mark.parametrize(
    ("release", "name"),
    [(release, name) for release, runs in released.RUNS.items() for name in runs if name != "in_parts"],
)


@pytest.fixture(scope="module")
def stored_by(tmp_path_factory):
    @functools.cache
    def store(release):
        code, folder = tmp_path_factory.mktemp("released-code"), tmp_path_factory.mktemp("released-runs")
        archive = ["git", "-C", TESTS.parent, "archive", "--output", code / "code.tar", release, "rft"]
        if not shutil.which("git") or subprocess.run(archive, capture_output=True).returncode:
            pytest.skip(f"the git history does not reach the released commit {release}: run `git fetch --unshallow`")
        subprocess.run(["tar", "-xf", "code.tar"], cwd=code, check=True)
        (code / "COMMIT").write_text(release)
        environment = os.environ | {"PYTHONPATH": str(code)}
        subprocess.run([sys.executable, released.__file__, release], cwd=folder, env=environment, check=True)
        assert read_json(folder / "finished/grpo/run.json")["commit"] == release
        return folder

    return store


@pytest.fixture(autouse=True)
def in_stored(stored_by, release, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(stored_by(release), tmp_path / "copy"))


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_same_metrics(run, expected_run):
    rows, expected_rows = (Path(folder, "metrics.jsonl").read_text().splitlines() for folder in (run, expected_run))
    for row, expected in zip(map(json.loads, rows), map(json.loads, expected_rows), strict=True):
        expected = {key: value for key, value in expected.items() if not key.startswith("time/")}
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=1e-4, abs=1e-6)


def assert_same_weights(model, expected_model):
    weights, expected = (load_file(f"{folder}/model.safetensors") for folder in (model, expected_model))
    torch.testing.assert_close(weights, expected, rtol=0, atol=2e-5)


@EACH_RUN
def test_a_stopped_run_resumes_by_its_command_or_its_config(release, name):
    run = Path(f"stopped/{name}")
    record, done = read_json(run / "run.json"), (run / "metrics.jsonl").read_text()
    assert (record["format"], record["state"], record["step"]) == (1, "stopped", released.STOPPED_AFTER)
    released.train(released.RUNS[release][name], str(shutil.copytree(run, "by_command")))
    # As a sweep checks it, before its first resume and after.
    for out in (str(run), "by_command"):
        check_unchanged([rft.load_config(None, released.SETTINGS, released.RUNS[release][name], {"out": out})])
    assert rft.cli.main(["train", f"{run}/config.yaml"]) == 0
    for resumed in (run, Path("by_command")):
        assert (resumed / "metrics.jsonl").read_text().startswith(done)
        assert_same_metrics(resumed, f"finished/{name}")
        assert_same_weights(resumed / "model", f"finished/{name}/model")
        config = stored_config(resumed)
        assert (config.grader.strict, config.own_warm_start, config.ledger.own_batch) == (False, False, True)


@EACH_RUN
def test_a_finished_run_exports_and_replays_from_its_start(name):
    assert rft.cli.main(["export", f"finished/{name}/checkpoints/step-000004", "exported"]) == 0
    assert_same_weights("exported", f"finished/{name}/model")
    assert rft.cli.main(["why", f"finished/{name}", "--probes", "2", "--from", "4"]) == 0


@pytest.mark.parametrize("release", ["afc7f36"])
def test_a_run_on_one_of_several_prompt_columns_goes_on_once_that_is_named(capsys):
    assert rft.cli.main(["train", "stopped/in_parts/config.yaml"]) == 2
    assert "other problems in data.train" in capsys.readouterr().err
    assert rft.cli.main(["train", "stopped/in_parts/config.yaml", "data.prompt_column=question"]) == 0
    assert_same_metrics("stopped/in_parts", "finished/in_parts")


@EACH_RELEASE
def test_a_finished_run_is_left_alone_extended_and_branched():
    metrics = Path("finished/grpo/metrics.jsonl")
    before = metrics.read_text()
    assert released.train(released.GRPO, "finished/grpo").step == 4
    assert metrics.read_text() == before
    assert released.train(released.GRPO, "branch", "init_from=finished/grpo", "steps=1").step == 1
    assert released.train(released.GRPO, "finished/grpo", "steps=5").step == 5
    assert metrics.read_text().startswith(before)


@EACH_RELEASE
def test_a_stopped_run_is_not_trained_over_when_its_checkpoints_are_away():
    shutil.move("stopped/grpo/checkpoints", "elsewhere")
    with pytest.raises(rft.UserError, match="reached step 2, and has no checkpoint"):
        released.train(released.GRPO, "stopped/grpo")


@EACH_RELEASE
def test_a_run_evaluates_as_it_did():
    stored = Path("finished/entropic/evals/default/unseen.json")
    before = stored.read_text()
    assert rft.cli.main(["eval", "finished/entropic", "--data", "unseen.jsonl"]) == 0
    assert stored.read_text() == before
    assert rft.cli.main(["eval", "finished/entropic", "--data", "unseen.jsonl", "--label", "again"]) == 0
    assert read_json("finished/entropic/evals/again/unseen.json")["correct"] == read_json(stored)["correct"]


@EACH_RELEASE
def test_runs_are_pooled_with_new_seeds_and_reported(release):
    for name in ("grpo", "entropic"):
        released.train(released.RUNS[release][name], f"finished/{name}_seed1", "seed=1")
        (arm,) = group_arms(load_runs([Path(f"finished/{name}"), Path(f"finished/{name}_seed1")]))
        assert len(arm.runs) == 2
    assert analysis.cli.main(["report", "finished/grpo", "finished/grpo_seed1", "--out", "report"]) == 0
    assert "grpo_seed1" in Path("report/report.html").read_text()
