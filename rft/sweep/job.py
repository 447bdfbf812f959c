"""What runs inside a Slurm allocation, once on each rank."""

import math
import os
import signal
import sys
import time
from pathlib import Path

import submitit

from rft.signals import StopRequest, catch_stop_signals
from rft.sweep.queue import node_address, slurm
from rft.sweep.records import Goal, Records
from rft.sweep.resources import Resources
from rft.sweep.task import POLL_S, Ending, Task, stop_signals

PORTS = range(20000, 32000)  # below those that Linux gives to outgoing connections
PORTS_PER_JOB = 16
SHARE_OF_WARNING_TO_SAVE = 0.9


def run_job(folder: Path, goal: Goal, resources: Resources) -> None:
    """Takes the signals over from submitit, which would requeue at once, in the middle of a step."""
    job = submitit.JobEnvironment()
    address = node_address(job.hostnames[0]) if job.num_nodes > 1 else "127.0.0.1"
    cpus = os.environ.get("SLURM_CPUS_PER_GPU", str(resources.cpus_per_task))

    def environment(position: int) -> dict[str, str]:
        return {
            "RANK": str(job.global_rank),
            "WORLD_SIZE": str(job.num_tasks),
            "LOCAL_RANK": str(job.local_rank),
            "LOCAL_WORLD_SIZE": str(resources.ranks_per_node),
            "MASTER_ADDR": address,
            "MASTER_PORT": str(PORTS[(int(job.raw_job_id) * PORTS_PER_JOB + position) % len(PORTS)]),
            "OMP_NUM_THREADS": os.environ.get("OMP_NUM_THREADS", cpus),
        }

    signal.signal(signal.SIGCONT, signal.SIG_DFL)  # submitit would log each one
    records, leader = Records(folder), job.global_rank == 0
    if leader:  # Slurm may have requeued it after a failure
        records.failure.unlink(missing_ok=True)
    with catch_stop_signals() as stop, stop_signals(signal.SIG_UNBLOCK):
        ending: Ending = "stopped"
        if not stop.signal:
            task = Task(folder, goal, "fork", environment, job.global_rank)
            ending = _watch(task, stop, SHARE_OF_WARNING_TO_SAVE * resources.warning)
        if ending == "stopped" and leader:
            _requeue(records, job.job_id, resources.max_requeues)
    if ending == "failed" or (leader and ending == "stopped" and records.failure.exists()):
        sys.exit(1)


def _watch(task: Task, stop: StopRequest, seconds_to_save: float) -> Ending:
    deadline = math.inf
    while True:
        ending = task.poll()
        if ending:
            return ending
        if stop.signal:
            task.stop()
            deadline = min(deadline, time.monotonic() + seconds_to_save)
        # A step that outlasts the warning is given up, while there is still time to requeue.
        if time.monotonic() > deadline:
            task.kill()
        time.sleep(POLL_S)


def _requeue(records: Records, job: str, max_requeues: int) -> None:
    # scancel sends SIGTERM, as pre-emption does, and so does srun when another rank has failed.
    cancelled = slurm("squeue", "--noheader", f"--jobs={job}", "-o%T").strip() != "RUNNING"
    if cancelled or records.failure.exists():
        return
    if int(os.environ.get("SLURM_RESTART_COUNT", 0)) >= max_requeues:
        records.fail(f"it has used all {max_requeues} of slurm.max_requeues. Submit again to go on")
    else:
        slurm("scontrol", "requeue", job)
