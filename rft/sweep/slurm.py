"""Submits a sweep's jobs as arrays, each behind those that it needs, through submitit."""

import contextlib
import io
import logging
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from rft.errors import UserError
from rft.sweep.expand import as_word, digest
from rft.sweep.job import run_job
from rft.sweep.queue import array_limit, jobs_named
from rft.sweep.records import HIDDEN, Records, SlurmJob
from rft.sweep.resources import Resources
from rft.sweep.snapshot import take_snapshot
from rft.sweep.stages import Job

log = logging.getLogger(__name__)

# Python is killed by a warning that comes while it imports. Blocked, the signal waits for `run_job`.
BLOCK_THEN_EXEC = (
    "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM]); "
    "os.execv(sys.executable, [sys.executable, '-P', *sys.argv[1:]])"
)


def job_name(out: Path) -> str:
    return f"{as_word(out.name)}-{digest(str(out))}"


def submit(out: Path, jobs: Sequence[Job]) -> None:
    if any(character in str(out) for character in "%\\\n"):
        raise UserError(f"--out: Slurm cannot log to {out}, which holds a %, a \\ or a line break")
    limit, code = array_limit(), take_snapshot(out)
    for array in _arrays(jobs, limit):
        first = array[0]
        name = f"{job_name(out)}-analysis" if first.is_analysis else job_name(out)
        executor = _executor(out, code, name, first.resources, _conditions(out, first))
        for job in array:
            Records(job.folder).prepare(job.config, job.goal)
        with _submitting(first.folder.name), executor.batch():
            queued = [executor.submit(run_job, job.folder, job.goal, job.resources) for job in array]
        for job, entry in zip(array, queued, strict=True):
            Records(job.folder).set_job(SlurmJob(entry.job_id, name))
            print(f"{job.folder.name}  job {entry.job_id}", flush=True)
    log.info(f"follow it: rft status {shlex.quote(str(out))}\ncancel it: scancel --name={job_name(out)}")


def _arrays(jobs: Sequence[Job], limit: int) -> Iterator[list[Job]]:
    """Jobs that ask for the same and wait for the same. Each array comes after those that it needs."""
    alike = defaultdict(list)
    for job in jobs:
        alike[repr(job.resources), tuple(job.needs), job.is_analysis].append(job)
    for group in alike.values():
        for start in range(0, len(group), limit):
            yield group[start : start + limit]


def _conditions(out: Path, job: Job) -> list[str]:
    if job.is_analysis:
        live = {number.partition("_")[0] for number, entry in jobs_named(job_name(out)).items() if entry.live}
        # `singleton` keeps it from writing while an earlier submission's analysis does.
        return [*(f"afterany:{number}" for number in sorted(live)), "singleton"]
    unfinished = [Records(need.folder).job() for need in job.needs if not need.goal.reached(need.folder)]
    return [f"afterok:{need.id}" for need in unfinished if need]


def _executor(out: Path, code: Path, name: str, resources: Resources, conditions: list[str]) -> submitit.SlurmExecutor:
    python = shlex.join([sys.executable, "-S", "-c", BLOCK_THEN_EXEC])
    executor = submitit.SlurmExecutor(out / HIDDEN / "slurm", python=python)
    use_snapshot = f'export PYTHONPATH={shlex.quote(str(code))}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    # A job whose data failed would otherwise stay in the queue for ever.
    options: dict[str, Any] = {"kill_on_invalid_dep": "yes"}
    options |= {"requeue": True} if resources.sbatch.get("requeue", True) else {}
    options |= resources.sbatch_options()
    if conditions:
        options["dependency"] = ",".join(filter(None, [options.get("dependency"), *conditions]))
    # Some releases of srun do not take the CPU count over from sbatch.
    cpus = [f"--cpus-per-task={options['cpus_per_task']}"] if "cpus_per_task" in options else []
    executor.update_parameters(
        **resources.model_dump(include={"partition", "account", "qos", "constraint"}),
        job_name=name,
        nodes=resources.node_count,
        time=resources.timeout_min,
        signal_delay_s=resources.warning,
        ntasks_per_node=resources.ranks_per_node,
        mem=f"{round(resources.mem_gb * 1024)}M" if resources.mem_gb else None,
        array_parallelism=resources.max_parallel,
        wckey=None,
        additional_parameters=options,
        setup=[*resources.setup, use_snapshot],
        srun_args=["--kill-on-bad-exit=1", *cpus],
    )
    return executor


@contextlib.contextmanager
def _submitting(what: str) -> Iterator[None]:
    """Hides the job that `rft sweep` may itself be running in, whose resources new jobs would inherit."""
    kept = {key: value for key, value in os.environ.items() if key.startswith(("SLURM_CONF", "SBATCH_"))}
    try:
        # submitit prints sbatch's complaint as well as raising it.
        with submitit.helpers.clean_env(), contextlib.redirect_stderr(io.StringIO()):
            os.environ.update(kept)
            yield
    except FailedJobError as error:
        raise UserError(
            f"Slurm refused {what}: {error}\nOnly the jobs listed above, if any, are queued. "
            "The same command submits the rest"
        ) from None
