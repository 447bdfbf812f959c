"""Runs a sweep on this machine, a few jobs at a time."""

import logging
import multiprocessing.forkserver
import multiprocessing.resource_tracker
import os
import signal
import time
from collections.abc import Sequence
from pathlib import Path

import filelock

from rft.signals import catch_stop_signals
from rft.sweep.records import HIDDEN, Records
from rft.sweep.snapshot import take_snapshot
from rft.sweep.stages import Job
from rft.sweep.task import POLL_S, Task, stop_signals

log = logging.getLogger(__name__)

# These imports take longer than a short run. They are done once, and every command is forked from there.
PRELOADED = [
    "rft.sweep.task",
    "rft.api",
    "rft.evaluation.runner",
    "torch._dynamo",
    "transformers.models.auto.modeling_auto",
    "transformers.models.auto.tokenization_auto",
    "transformers.models.llama.modeling_llama",
]


def run_locally(out: Path, jobs: Sequence[Job], workers: int | None) -> int:
    """Returns the signal that stopped the sweep, or 0."""
    workers = workers or _default_workers(jobs)
    waiting, active = list(jobs), dict[Job, Task]()
    with catch_stop_signals() as stop, filelock.FileLock(out / HIDDEN / "runs" / ".lock"):
        trainings = sum(bool(job.config) for job in jobs)
        _start_fork_server(take_snapshot(out), threads=max(1, _cores() // min(workers, trainings or 1)))
        for job in jobs:
            Records(job.folder).prepare(job.config, job.goal)
            Records(job.folder).waiting.touch()
        try:
            while active or (waiting and not stop.signal):
                ready = _next_job(waiting, active) if len(active) < workers and not stop.signal else None
                if ready:
                    waiting.remove(ready)
                    if all(need.goal.reached(need.folder) for need in ready.needs):
                        active[ready] = Task(ready.folder, ready.goal, "forkserver", lambda _: {"WORLD_SIZE": "1"})
                    Records(ready.folder).waiting.unlink()
                    continue
                time.sleep(POLL_S)
                for job, task in list(active.items()):
                    if stop.signal:
                        task.stop()
                    ending = task.poll()
                    if ending:
                        del active[job]
                        log.info(f"{len(jobs) - len(waiting) - len(active)}/{len(jobs)}  {job.folder.name} {ending}")
        finally:
            for task in active.values():
                task.kill()
    return stop.signal


def _next_job(waiting: list[Job], active: dict[Job, Task]) -> Job | None:
    """The first that waits for no other."""
    unended = {*waiting, *active}
    for job in waiting:
        if unended == {job} or (not job.is_analysis and unended.isdisjoint(job.needs)):
            return job
    return None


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


def _default_workers(jobs: Sequence[Job]) -> int:
    import torch

    computes = [job.config.compute for job in jobs if job.config]
    computes += [evaluation.compute for job in jobs if not job.config for evaluation in job.evaluations]
    if any(compute.device != "cpu" for compute in computes) and torch.cuda.is_available():
        return 1
    return max(1, _cores() // max((compute.threads or 1 for compute in computes), default=1))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
