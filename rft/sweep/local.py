"""Runs a sweep on this machine, a few runs at a time."""

import logging
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import filelock

from rft.signals import catch_stop_signals
from rft.sweep.analyse import analyse, is_analysed
from rft.sweep.expand import Run, Sweep
from rft.sweep.records import HIDDEN, Records
from rft.sweep.snapshot import take_snapshot
from rft.sweep.task import POLL_S, Task, stop_signals

log = logging.getLogger(__name__)

# These imports take longer than a short run. They are done once, and every run is forked from there.
PRELOADED = [
    "rft.sweep.task",
    "rft.training.loop",
    "torch._dynamo",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
]


def run_locally(sweep: Sweep, runs: Sequence[Run], workers: int | None) -> int:
    """Returns the signal that stopped the sweep, or 0."""
    code = take_snapshot(sweep.out)
    if runs and (number := _work_through(sweep.out, code, runs, workers or _default_workers(runs))):
        return number
    if sweep.analysis and (runs or not is_analysed(sweep.out)):
        analyse(sweep.out, code)
    return 0


def _work_through(out: Path, code: Path, runs: Sequence[Run], workers: int) -> int:
    waiting, ended = deque(runs), 0
    active: list[Task] = []
    with catch_stop_signals() as stop, filelock.FileLock(out / HIDDEN / "runs" / ".lock"):
        _start_fork_server(code, threads=max(1, _cores() // min(workers, len(runs))))
        for run in runs:
            records = Records(run.folder)
            records.prepare(run.config, run.goal)
            records.set_job(None)
            records.failure.unlink(missing_ok=True)
            records.waiting.touch()
        try:
            while active or (waiting and not stop.signal):
                while waiting and len(active) < workers and not stop.signal:
                    run = waiting.popleft()
                    active.append(Task(run.folder, run.goal, "forkserver", lambda _: {"WORLD_SIZE": "1"}))
                    Records(run.folder).waiting.unlink()
                time.sleep(POLL_S)
                for task in list(active):
                    if stop.signal:
                        task.stop()
                    if ending := task.poll():
                        active.remove(task)
                        ended += 1
                        log.info(f"{ended}/{len(runs)}  {task.run.name} {ending}")
        finally:
            for task in active:
                task.kill()
    return stop.signal


def _start_fork_server(code: Path, threads: int) -> None:
    before = dict(os.environ)
    os.environ.setdefault("OMP_NUM_THREADS", str(threads))
    os.environ.update(
        PYTHONPATH=os.pathsep.join(filter(None, [str(code), before.get("PYTHONPATH")])),
        PYTHONSAFEPATH="1",
        # The usual way of asking whether there is a GPU leaves CUDA unusable after a fork.
        PYTORCH_NVML_BASED_CUDA_CHECK="1",
    )
    try:
        multiprocessing.set_forkserver_preload(PRELOADED)
        multiprocessing.resource_tracker.ensure_running()  # starting it lifts the block below
        with stop_signals(signal.SIG_BLOCK):
            multiprocessing.forkserver.ensure_running()
    finally:
        os.environ.clear()
        os.environ.update(before)


def _default_workers(runs: Sequence[Run]) -> int:
    import torch

    if any(run.config.compute.device != "cpu" for run in runs) and torch.cuda.is_available():
        return 1
    return max(1, _cores() // max(run.config.compute.threads or 1 for run in runs))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
