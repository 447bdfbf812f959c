"""`rft check` passes, and a planted fault fails its own line. CI runs the slow checks, as the command."""

import contextlib
import json

import pytest
import torch

import rft.rollout.torch_sampler
import rft.scoring
from rft.cli import main
from rft.policy import Policy
from rft.training.trainer import Trainer


@pytest.fixture
def check(tmp_path, capsys):
    def run(*names):
        status = main(["check", *names, "--out", str(tmp_path / "report.json")])
        results = {entry["name"]: entry for entry in json.loads((tmp_path / "report.json").read_text())["checks"]}
        table = [line.split()[:2] for line in capsys.readouterr().out.splitlines()[1:]]
        assert table == [[name, results[name]["result"]] for name in names]
        assert status == any(result == "failed" for _, result in table)
        assert [path.name for path in tmp_path.iterdir()] == ["report.json"]
        return results

    return run


def test_it_passes_here(check):
    results = check("sampling", "bf16", "track", "ppo", "probes", "lora", "resume", "vllm")
    unpassed = {name: entry["result"] for name, entry in results.items() if entry["result"] != "passed"}
    assert unpassed in ({}, {"vllm": "skipped"}), results


def wrapped(owner, name, change):
    original = getattr(owner, name)
    return owner, name, lambda *arguments: change(original(*arguments), *arguments)


def forgets_momentum(_, trainer, state):
    for name, tensor in trainer.tensors().items():
        tensor.mul_("exp_avg/" not in name)


def off_a_little(scores, *_):
    return scores._replace(logp=scores.logp - 0.01)


FAULTS = {
    "log p": ("sampling", wrapped(rft.rollout.torch_sampler, "score_distribution", off_a_little)),
    "norm": ("sampling", wrapped(rft.scoring, "_chunk_gradient", lambda gradient, *_: 2 * gradient)),
    "direction": ("sampling", wrapped(rft.scoring, "_chunk_gradient", lambda gradient, *_: -gradient)),
    "unbroken": ("resume", wrapped(Trainer, "load_state_dict", forgets_momentum)),
}


@pytest.mark.parametrize("reading", FAULTS)
def test_a_planted_fault_fails_its_own_reading(check, monkeypatch, reading):
    name, fault = FAULTS[reading]
    monkeypatch.setattr(*fault)
    (failed,) = [words for words in check(name)[name]["note"].split(";") if "over the limit" in words]
    assert reading in failed


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine with no GPU")
def test_a_job_that_was_given_gpus_and_finds_none_fails(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0,1")
    assert main(["check", "--out", str(tmp_path / "report.json")]) == 2
    assert "no CUDA device" in capsys.readouterr().err


def test_a_crash_is_a_failure_with_its_traceback_and_the_rest_goes_on(check, monkeypatch):
    def crash(policy):
        if policy.bf16:
            raise RuntimeError("no kernel\nfor this device")
        return contextlib.nullcontext()

    monkeypatch.setattr(Policy, "autocast", crash)
    results = check("bf16", "sampling")
    assert (results["bf16"]["note"], results["sampling"]["result"]) == ("RuntimeError: no kernel", "passed")
    assert "in crash" in results["bf16"]["traceback"]


def test_an_unknown_check_is_a_mistake(capsys):
    assert main(["check", "fsdp"]) == 2
    assert "Did you mean fsdp2?" in capsys.readouterr().err
