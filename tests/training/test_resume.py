"""A run that is stopped or killed, and run again, is the run that was never stopped."""

import json
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
import time
from multiprocessing import forkserver
from pathlib import Path

import pytest
import torch
import yaml
from tiny import read_metrics, read_weights, tiny_config, tiny_settings

from rft import UserError, train
from rft.run.folder import checkpoints_of, read_jsonl, read_record

DOCS = Path(__file__).parents[2] / "docs"
STOPPING_REWARD = """
import os, signal
from rewards import odd_share
def reward(completion, answer):
    left = int(os.environ.get("COMPLETIONS_BEFORE_SIGNAL", -1))
    os.environ["COMPLETIONS_BEFORE_SIGNAL"] = str(left - 1)
    if left == 0:
        signal.raise_signal(int(os.environ["SIGNAL"]))
    return odd_share(completion, answer)
"""


def files_of(run):
    """All that a run leaves but its checkpoints, its record and its times."""
    kept = [*run.glob("samples/*"), *run.glob("evals/*/*"), run / "warnings.jsonl"]
    return {path.relative_to(run): path.read_bytes() for path in kept}, read_metrics(run), read_weights(run)


@pytest.fixture
def resumes_exactly(tiny_model, tmp_path, monkeypatch):
    (tmp_path / "stop.py").write_text(STOPPING_REWARD)

    def check(settings, stops=(3,), number=signal.SIGTERM):
        base = {"reward": f"{tmp_path}/stop.py:reward", "steps": 6}
        unbroken, broken = (tiny_config(tiny_model, tmp_path / name, base, settings) for name in "ab")
        monkeypatch.setenv("SIGNAL", str(int(number)))
        monkeypatch.setenv("COMPLETIONS_BEFORE_SIGNAL", "-1")
        train(unbroken)
        for done, stop in zip((0, *stops), stops, strict=False):
            monkeypatch.setenv("COMPLETIONS_BEFORE_SIGNAL", str(16 * (stop - done) - 1))
            outcome = train(broken)
            assert (outcome.step, outcome.signal, read_record(outcome.folder)["state"]) == (
                stop,
                number,
                "stopped",
            )
        assert train(broken).signal == 0
        assert files_of(tmp_path / "b") == files_of(tmp_path / "a")
        return read_metrics(tmp_path / "a")

    return check


@pytest.mark.parametrize(
    "method",
    [
        {"name": "entropic", "target": 0.9, "relative": True, "tau": 0.05, "ki": 0.3},
        {"name": "steer", "target": [[0, 1], [1, 0.8]], "relative": True},
        {"name": "steer", "target": 3, "actuator": "discriminator", "start": 3},
        {"name": "track", "advantage": "maxrl"},
        {"name": "aec", "target": 9, "delta": 0.01, "limit": 1},
        {"name": "did"},
        {"name": "clip_cov", "low": 0, "share": 0.1},
        {"name": "ppo", "critic_lr": 3e-3, "filters": [{"name": "clip_b", "mu": 0.3}]},
    ],
    ids=lambda method: method["name"],
)
def test_methods_with_state(resumes_exactly, method):
    rows = resumes_exactly({"method": method, "optim.updates": 2, "ledger.every": 3})
    assert rows[-1]["touched_frac"] > 0 or "clip/upper" in rows[-1]


def test_od_stopped_inside_its_band_while_it_boosts(resumes_exactly):
    settings = {"method": {"name": "od", "floor": 0.9885}, "optim": {"updates": 2, "lr": 1e-5}, "steps": 12}
    rows = resumes_exactly(settings, stops=(7,))
    assert rows[7]["control/boost"] and rows[7]["entropy"] > rows[7]["control/low"]


def test_the_method_in_the_docs(resumes_exactly, tmp_path):
    code = re.search(r"```python\n(.*?)```", (DOCS / "extending.md").read_text(), re.DOTALL)[1]
    (tmp_path / "mine.py").write_text(code)
    rows = resumes_exactly({"method": {"name": f"{tmp_path}/mine.py:Cushion", "strength": 50}, "optim.lr": 0.03})
    assert len(code.splitlines()) < 30
    assert any(row["cushion/bonus"] > 0 and row["touched_frac"] == 1 for row in rows[3:])


@pytest.mark.parametrize("number", [signal.SIGUSR2, signal.SIGINT])
def test_at_the_end_of_an_epoch_and_in_the_middle_of_the_next(resumes_exactly, tmp_path, number):
    rows = [{"prompt": f"{index} + 1 =", "answer": "1"} for index in range(8)]
    (tmp_path / "eight.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    settings = {"data.train": str(tmp_path / "eight.jsonl"), "log.samples_every": 1, "optim.kl": 0.1}
    resumes_exactly(settings, stops=(2, 3), number=number)
    seen = [{row["prompt"] for row in read_jsonl(path)} for path in sorted((tmp_path / "b/samples").iterdir())]
    assert len(seen[0] | seen[1]) == len(seen[2] | seen[3]) == 8
    assert seen[0] != seen[2]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_sigkill_at_any_moment(tiny_model, tmp_path, monkeypatch):
    settings = {
        "steps": 24,
        "method": {"name": "steer", "target": 0.9, "relative": True},
        "checkpoint": {"every": 2, "keep": 1},
        "data.eval": "countdown_test",
        "eval": {"every": 5, "limit": 4},
        "log.samples_every": 3,
        "compute.threads": 1,
    }
    expected = train(tiny_config(tiny_model, tmp_path / "a", settings)).folder
    run, rng, torn_saves = tmp_path / "b", random.Random(0), 0
    # Forking spares each launch its imports. The server is this test's own, since local sweeps use the global one.
    processes, server = multiprocessing.get_context("forkserver"), forkserver.ForkServer()
    server.set_forkserver_preload(["rft.api", "transformers.models.llama.modeling_llama"])
    monkeypatch.setattr(forkserver, "connect_to_new_process", server.connect_to_new_process)

    def rows():
        return len(read_jsonl(run / "metrics.jsonl"))

    def saving():
        return any(run.glob("checkpoints/.step-*.partial"))

    for moment in ["start", "any", "save", "any", "save", "any", "save", "export"]:
        done, process = rows(), processes.Process(target=train, args=[tiny_config(tiny_model, run, settings)])
        process.start()
        if moment == "start":
            wait_for((run / "run.json").exists)
        elif moment == "export":
            wait_for(lambda: (run / ".model.partial").exists() or (run / "model").exists())
        else:
            wait_for(lambda done=done: rows() > done)
            wait_for(saving) if moment == "save" else time.sleep(rng.uniform(0, 0.05))
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        torn_saves += saving()
    train(tiny_config(tiny_model, run, settings))

    assert torn_saves
    assert files_of(run) == files_of(expected)
    assert {path.name for path in (run / "checkpoints").iterdir()} == {path.name for path in checkpoints_of(expected)}


def test_the_command_holds_its_folder_and_saves_on_a_signal(tiny_model, tmp_path):
    run, file = tmp_path / "run", tmp_path / "run.yaml"
    file.write_text(yaml.safe_dump(tiny_settings(tiny_model, run) | {"steps": 100_000}))
    with subprocess.Popen([sys.executable, "-m", "rft", "train", file], stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: read_jsonl(run / "metrics.jsonl"))
            with pytest.raises(UserError, match="in use by another process"):
                train(tiny_config(tiny_model, run, "steps=100000"))
        finally:
            process.terminate()
        messages = process.communicate()[1]
    step = read_metrics(run)[-1]["step"]
    assert process.returncode == 128 + signal.SIGTERM
    assert re.search(r"reward \d\.\d+  entropy \d\.\d+  .* left", messages)
    assert torch.load(checkpoints_of(run)[-1] / "state.pt")["step"] == step
    assert train(tiny_config(tiny_model, run, {"steps": step + 1})).step == step + 1
