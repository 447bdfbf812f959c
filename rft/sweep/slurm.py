"""Submits runs as job arrays, and the analysis behind them, through submitit."""

import contextlib
import io
import logging
import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import submitit
from submitit.core.utils import FailedJobError

from rft.errors import UserError
from rft.sweep.analyse import analyse, is_analysed
from rft.sweep.expand import Run, Sweep, as_word, digest
from rft.sweep.job import run_job
from rft.sweep.queue import array_limit, jobs_named
from rft.sweep.records import HIDDEN, Job, Records
from rft.sweep.resources import Resources
from rft.sweep.snapshot import take_snapshot

log = logging.getLogger(__name__)

# Python is killed by a warning that comes while it imports. Blocked, the signal waits for `run_job`.
BLOCK_THEN_EXEC = (
    "import os, signal, sys; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGTERM]); "
    "os.execv(sys.executable, [sys.executable, '-P', *sys.argv[1:]])"
)


def job_name(out: Path) -> str:
    return f"{as_word(out.name)}-{digest(str(out))}"


def submit(sweep: Sweep, runs: Sequence[Run]) -> None:
    if any(character in str(sweep.out) for character in "%\\\n"):
        raise UserError(f"--out: Slurm cannot log to {sweep.out}, which holds a %, a \\ or a line break")
    name, limit = job_name(sweep.out), array_limit()
    code = take_snapshot(sweep.out)
    for array in _arrays(runs, limit):
        resources = array[0].resources
        for run in array:
            Records(run.folder).prepare(run.config, run.goal)
        python = [sys.executable, "-S", "-c", BLOCK_THEN_EXEC]
        executor = _executor(sweep.out, code, name, resources, python)
        with _submitting(array[0].folder.name), executor.batch():
            jobs = [executor.submit(run_job, run.folder, run.goal, resources) for run in array]
        for run, job in zip(array, jobs, strict=True):
            Records(run.folder).set_job(Job(job.job_id, name))
            print(f"{run.folder.name}  job {job.job_id}", flush=True)
    if sweep.analysis and (runs or not (is_analysed(sweep.out) or _live_jobs(f"{name}-analysis"))):
        executor = _executor(sweep.out, code, f"{name}-analysis", sweep.analysis, [sys.executable, "-P"])
        # `singleton` keeps it from writing while an earlier submission's analysis does.
        conditions = [f"afterany:{job}" for job in _live_jobs(name)]
        executor.update_parameters(dependency=",".join([*conditions, "singleton"]))
        with _submitting("the analysis"):
            print(f"analysis  job {executor.submit(analyse, sweep.out, code).job_id}")
    log.info(f"follow it: rft status {shlex.quote(str(sweep.out))}\ncancel it: scancel --name={name}")


def _arrays(runs: Sequence[Run], limit: int) -> Iterator[list[Run]]:
    by_resources = defaultdict(list)
    for run in runs:
        by_resources[repr(run.resources)].append(run)
    for alike in by_resources.values():
        for start in range(0, len(alike), limit):
            yield alike[start : start + limit]


def _live_jobs(name: str) -> list[str]:
    """An array counts as one."""
    return sorted({job.partition("_")[0] for job, entry in jobs_named(name).items() if entry.live})


def _executor(out: Path, code: Path, name: str, resources: Resources, python: list[str]) -> submitit.SlurmExecutor:
    executor = submitit.SlurmExecutor(out / HIDDEN / "slurm", python=shlex.join(python))
    use_snapshot = f'export PYTHONPATH={shlex.quote(str(code))}"${{PYTHONPATH:+:$PYTHONPATH}}"'
    options = {"requeue": True} | resources.sbatch
    executor.update_parameters(
        **resources.model_dump(include={"nodes", "cpus_per_task", "partition", "account", "qos", "constraint"}),
        job_name=name,
        time=resources.timeout_min,
        signal_delay_s=resources.warning,
        ntasks_per_node=resources.ranks_per_node,
        gpus_per_node=resources.gpus_per_node or None,
        mem=f"{round(resources.mem_gb * 1024)}M" if resources.mem_gb else None,
        array_parallelism=resources.max_parallel,
        wckey=None,
        additional_parameters={key: value for key, value in options.items() if value is not False},
        setup=[*resources.setup, use_snapshot],
        # Some releases of srun do not take the CPU count over from sbatch.
        srun_args=["--kill-on-bad-exit=1", f"--cpus-per-task={resources.cpus_per_task}"],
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
