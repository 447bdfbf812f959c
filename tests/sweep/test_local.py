"""`rft sweep --local`"""

import json
import os
import signal
import threading
import time

import pytest
from sweeping import held_pid, ran_from_a_snapshot, reward, standing, write_sweep
from tiny import read_metrics, tiny_config

import rft
from rft.cli import main

DEADLINE_S = 600
EVALUATION = {"data": ["countdown_test"], "samples": 2, "limit": 3}


@pytest.fixture
def sweep(tmp_path, tiny_model):
    def run(workers=2, **keys):
        file = write_sweep(tmp_path, tiny_model, **keys)
        return main(["sweep", str(file), "--local", "--out", str(tmp_path / "out"), f"--workers={workers}"])

    return run


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny_model):
    return read_metrics(rft.train(tiny_config(tiny_model, tmp_path_factory.mktemp("unbroken"))).folder)


def when_held(run, action):
    def wait():
        deadline = time.monotonic() + DEADLINE_S
        while not held_pid(run) and time.monotonic() < deadline:
            time.sleep(0.05)
        action(held_pid(run))

    threading.Thread(target=wait, daemon=True).start()


def launches(run):
    return len(json.loads((run / "run.json").read_text())["launches"])


def test_failures_stop_no_other_run_and_only_they_run_again(sweep, tmp_path, unbroken):
    (tmp_path / "empty").mkdir()
    runs = {"good": {}, "killed": {"reward": reward("held")}, "no_model": {"model": str(tmp_path / "empty")}}
    good, killed, no_model = (tmp_path / "out" / f"{name}_seed0" for name in runs)
    when_held(killed, lambda pid: os.kill(pid, signal.SIGKILL))
    assert sweep(runs=runs) == 1
    assert [standing(run).state for run in (good, killed, no_model)] == ["finished", "failed", "failed"]
    assert standing(killed).note.startswith("killed by signal 9")
    assert standing(no_model).note.startswith("model: cannot load")

    runs["no_model"] = {}
    assert sweep(runs=runs) == 0
    assert [read_metrics(run) for run in (good, killed, no_model)] == [unbroken] * 3
    assert (launches(good), launches(killed)) == (1, 2)


def test_a_signal_saves_the_active_run_and_starts_no_other(sweep, tmp_path, unbroken):
    runs = {"first": {"reward": reward("held")}, "second": {}}
    first, second = (tmp_path / "out" / f"{name}_seed0" for name in runs)
    seen = []

    def interrupt(_):
        seen.extend([standing(first).state, standing(second).state, sweep(runs=runs)])
        os.kill(os.getpid(), signal.SIGTERM)

    when_held(first, interrupt)
    assert sweep(workers=1, runs=runs) == 128 + signal.SIGTERM
    assert seen == ["running", "queued", 2]
    assert [standing(run).state for run in (first, second)] == ["stopped", "pending"]
    assert read_metrics(first) == unbroken[:2]
    assert ran_from_a_snapshot(first)
    assert sweep(runs=runs) == 0
    assert read_metrics(first) == unbroken


def test_a_run_is_done_only_when_it_is_evaluated(sweep, tmp_path):
    run = tmp_path / "out" / "run_seed0"
    assert sweep(eval=[EVALUATION | {"max_new_tokens": 128}]) == 1
    assert standing(run).note.startswith("evaluation: max_new_tokens (128) leaves no room")
    assert sweep(eval=[EVALUATION]) == 0
    assert (standing(run).state, launches(run)) == ("finished", 1)
    assert list(run.glob("evals/*/countdown_test_first3.json"))


def test_an_edited_sweep_extends_its_runs_or_is_refused(sweep, tmp_path, capsys, unbroken):
    assert sweep(set={"steps": 2}) == 0
    assert sweep(set={"optim.lr": 1.0}) == 2
    assert "optim.lr: 0.003 there, 1.0 now" in capsys.readouterr().err
    assert sweep() == 0
    assert read_metrics(tmp_path / "out" / "run_seed0") == unbroken
