"""Checkpoints as models: `rft eval` and `rft export` on them."""

import json
import shutil

import pytest
import torch
import transformers
from parts import plain_model
from tiny import read_weights, save_tiny_model, tiny_config

from analysis.runs import load_runs
from rft import train
from rft.cli import main
from rft.weights import MERGED_MARK


@pytest.fixture(scope="module", params=[0, 2], ids=["full", "lora"])
def runs(request, tiny_model, tmp_path_factory):
    """A run of two steps that keeps both checkpoints, and the same run ended after one."""
    folder = tmp_path_factory.mktemp("runs")
    settings = {
        "lora.rank": request.param,
        "data.eval": ["countdown_test"],
        "eval": {"every": 1, "limit": 4},
        "checkpoint": {"every": 1, "keep": 0},
    }
    return [train(tiny_config(tiny_model, folder / str(steps), settings, {"steps": steps})).folder for steps in (2, 1)]


def test_an_exported_checkpoint_is_the_model_of_that_step(runs, tmp_path):
    long, short = runs
    assert main(["export", str(long / "checkpoints/step-1"), str(tmp_path / "first")]) == 0
    assert main(["export", str(long), str(tmp_path / "last")]) == 0
    assert (tmp_path / "last/model.safetensors").read_bytes() == read_weights(long) != read_weights(short)
    torch.testing.assert_close(
        plain_model(tmp_path / "first").state_dict(), plain_model(short / "model").state_dict(), rtol=0, atol=0
    )
    assert {path.name for path in (tmp_path / "first").iterdir()} == {path.name for path in (long / "model").iterdir()}


def test_a_checkpoint_and_an_unfinished_run_evaluate_as_in_training(runs, tmp_path):
    run = shutil.copytree(runs[0], tmp_path / "run")
    shutil.rmtree(run / "model")
    (run / "run.json").write_text(json.dumps(json.loads((run / "run.json").read_text()) | {"state": "stopped"}))
    for model, step in [(run / "checkpoints/step-000001", "step-000001"), (run, "step-000002")]:
        assert main(["eval", str(model), "--data", "countdown_test", "--limit", "4"]) == 0
        results = run / "evals" / f"default-{step}"
        in_training = run / "evals" / step / "countdown_test.jsonl"
        assert (results / "countdown_test_first4.jsonl").read_text() == in_training.read_text()
        assert not [path for path in results.iterdir() if path.is_dir()]
    assert {e.step for e in load_runs([run])[0].evaluations if e.path.parent.name.startswith("default")} == {1, 2}


def test_adapters_are_evaluated_in_bf16_as_they_were_trained_and_only_on_their_base(tmp_path, capsys):
    base, run = save_tiny_model(tmp_path / "base"), tmp_path / "run"
    settings = {"steps": 1, "lora.rank": 2, "compute.precision": "bf16", "data.eval": ["countdown_test"]}
    train(tiny_config(base, run, settings, {"eval": {"limit": 4, "samples": 32}}))
    sets = ["--data", "countdown_test", "--limit", "4", "--chunk", "128"]
    assert main(["eval", str(run), *sets]) == 0
    in_training = (run / "evals/step-000001/countdown_test.jsonl").read_text()
    assert (run / "evals/default/countdown_test_first4.jsonl").read_text() == in_training

    save_tiny_model(base, seed=1)
    checkpoint = str(run / "checkpoints/step-000001")
    for command in (["eval", checkpoint, *sets], ["export", checkpoint, str(tmp_path / "new")]):
        assert main(command) == 2
        assert "no longer holds the weights that the run started from" in capsys.readouterr().err
    assert not (tmp_path / "new").exists()


def test_a_stored_model_is_exported_with_what_earlier_releases_left_out(runs, tmp_path):
    run = shutil.copytree(runs[1], tmp_path / "run")
    (run / "model/generation_config.json").write_text("{}")
    config = json.loads((run / "model/config.json").read_text())
    (run / "model/config.json").write_text(json.dumps({key: config[key] for key in config if key != MERGED_MARK}))
    assert main(["export", str(run), str(tmp_path / "new")]) == 0
    eos = transformers.AutoTokenizer.from_pretrained(run / "model").eos_token_id
    assert transformers.GenerationConfig.from_pretrained(tmp_path / "new").eos_token_id == [eos]
    assert json.loads((tmp_path / "new/config.json").read_text()) == config


def test_a_mistake_is_named_and_nothing_is_overwritten(runs, tiny_model, tmp_path, capsys):
    run, before = runs[0], read_weights(runs[1])
    moved = shutil.copytree(run / "checkpoints/step-000001", tmp_path / "moved")
    bare = shutil.copytree(run, tmp_path / "bare", ignore=shutil.ignore_patterns("model", "checkpoints"))
    for source, target, cause in [
        (run, runs[1] / "model", "is not an empty folder"),
        (run / "checkpoints/step-000007", tmp_path / "new", "The run has step-000001, step-000002"),
        (moved, tmp_path / "new", "away from its run"),
        (bare, tmp_path / "new", "has no model/ folder and no checkpoint"),
        (tiny_model, tmp_path / "new", "neither a run nor one of its checkpoints"),
        (run, run / "run.json" / "new", "cannot write"),
    ]:
        assert main(["export", str(source), str(target)]) == 2
        assert cause in capsys.readouterr().err
    assert read_weights(runs[1]) == before
    assert not (tmp_path / "new").exists()
