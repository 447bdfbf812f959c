"""`rft sweep FILE [--scale S] [--set KEY=VALUE] [--only PATTERN] [--seeds N ...] [--local | --dry-run]`"""

import argparse
import logging
import os
import shutil
from pathlib import Path

from rft.commands.status import show
from rft.errors import UserError
from rft.files import sole_writer
from rft.sweep import smoke
from rft.sweep.expand import Choices, Sweep, load_sweep
from rft.sweep.records import HIDDEN, RECEIPT
from rft.sweep.resources import read_profile, resources_for
from rft.sweep.stages import Job, plan
from rft.sweep.status import LIVE, survey

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a sweep file: see docs/sweeps.md")
    add("--scale", default="paper", metavar="NAME", help="smoke (minutes on a CPU), small (one GPU) or paper (default)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="change every run; may repeat")
    add("--only", action="append", default=[], metavar="PATTERN", help="keep the runs so named; may repeat")
    add("--seeds", type=int, nargs="+", default=[], metavar="N", help="replace the seeds")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--local", action="store_true", help="run on this machine instead of Slurm")
    mode.add_argument("--dry-run", action="store_true", help="print the jobs, with their tokens, GPU-hours and disk")
    add("--out", type=Path, metavar="DIR", help="default: runs/ and the file's name, with any other scale's")
    add(
        "--profile",
        default=os.environ.get("RFT_PROFILE"),
        metavar="NAME",
        help="the site's settings: slurm/NAME.yaml, or a file (default: $RFT_PROFILE)",
    )
    add("--workers", type=int, metavar="N", help="with --local: jobs at a time")


def run(args: argparse.Namespace) -> int:
    """With --local, the exit status is 1 if a job failed, and 128 + its number after a stop signal."""
    if args.workers is not None and (args.workers < 1 or not args.local):
        raise UserError("--workers takes a number from 1, and goes with --local")
    name = args.file.stem if args.scale == "paper" else f"{args.file.stem}_{args.scale}"
    out = (args.out or Path("runs", name)).expanduser().resolve()
    if (out / "run.json").exists():
        raise UserError(f"--out: {out} is a run's folder, and a sweep needs one of its own")
    sweep = load_sweep(args.file, out, read_profile(args.profile), Choices(args.scale, args.set, args.only, args.seeds))
    if not (args.local or args.dry_run or (shutil.which("sbatch") and shutil.which("srun"))):
        raise UserError("this machine has no Slurm. To run the sweep on its own cores, add --local")
    jobs = plan(sweep)
    _check(sweep, jobs, args.dry_run)
    if args.dry_run:
        from rft.sweep.dry_run import describe

        print(describe(sweep, jobs), flush=True)
    _give_notice(sweep)
    if args.dry_run:
        return 0

    with sole_writer(out / HIDDEN / ".lock", f"another `rft sweep` is at work in {out}", "--out"):
        todo = _left_to_do(out, jobs)
        for model in _stand_ins(sweep, todo):
            smoke.save_stand_in(Path(model))
        if not args.local:
            from rft.sweep.slurm import submit

            submit(out, todo)
            return 0
        from rft.sweep.local import run_locally

        signal = run_locally(out, todo, args.workers) if todo else 0
    standings = survey([job.folder for job in jobs])
    show(standings, out)
    if sweep.is_smoke:
        log.info(smoke.NOTICE)
    return 128 + signal if signal else int(any(standing.state == "failed" for standing in standings))


def _check(sweep: Sweep, jobs: list[Job], dry_run: bool) -> None:
    """A dry run may be made away from the cluster's files, so it only warns of those."""
    from rft.sweep.inputs import check_inputs, check_models
    from rft.training.resume import check_unchanged, continued

    download = resources_for(sweep.profile, {}).download and not dry_run
    unwritten = _stand_ins(sweep, jobs)
    try:
        check_inputs(jobs, download)
        unfinished = [job for job in jobs if not job.goal.reached(job.folder)]
        check_models([job for job in unfinished if job.model not in unwritten], download)
    except UserError as error:
        if not dry_run:
            raise
        log.warning(f"the sweep cannot start from here: {error}")
        return
    check_unchanged(job.config for job in jobs if job.config)
    for job in jobs:
        job.config = job.config and continued(job.config)


def _stand_ins(sweep: Sweep, jobs: list[Job]) -> set[str]:
    """The smoke test's models that are yet to be written."""
    models = {Path(job.model) for job in jobs}
    return {str(model) for model in models if model.parent == smoke.stand_ins(sweep.out) and not model.exists()}


def _give_notice(sweep: Sweep) -> None:
    if sweep.is_smoke:
        log.info(smoke.NOTICE)
    if any(not run.config.checkpoint.keep_optimizer for run in sweep.runs):
        log.info(
            "a finished run keeps its final and its best weights, and drops its optimiser state, so it cannot be "
            "extended or branched from. To keep that: --set checkpoint.keep_optimizer=true"
        )


def _left_to_do(out: Path, jobs: list[Job]) -> list[Job]:
    todo: list[Job] = []
    live = 0
    for job, standing in zip(jobs, survey([job.folder for job in jobs]), strict=True):
        if standing.state in ("unknown", "unreadable"):
            raise UserError(f"cannot tell how {job.folder} stands, so nothing was started: {standing.note}")
        if job.is_analysis and todo:
            todo.append(job)  # even if one is queued, since that one does not wait for these
        elif standing.state in LIVE:
            live += 1
        elif not job.goal.reached(job.folder) or (job.is_analysis and _is_stale(job.goal.receipt(job.folder), out)):
            todo.append(job)
    log.info(f"{len(todo)} to run, {live} live, {len(jobs) - len(todo) - live} finished")
    return todo


def _is_stale(receipt: Path, out: Path) -> bool:
    """Whether a run or an evaluation has ended since."""
    ends = [*out.glob("*/run.json"), *out.glob(f"*/evals/{RECEIPT}")]
    return any(path.stat().st_mtime > receipt.stat().st_mtime for path in ends)
