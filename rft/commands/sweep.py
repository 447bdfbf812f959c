"""`rft sweep FILE [--local | --dry-run] [--out DIR]`"""

import argparse
import logging
import os
import shutil
from pathlib import Path

from rft.commands.status import show
from rft.errors import UserError
from rft.files import sole_writer
from rft.sweep.expand import Run, Sweep, load_sweep
from rft.sweep.records import HIDDEN
from rft.sweep.resources import read_profile
from rft.sweep.status import LIVE, survey
from rft.sweep.table import format_table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a sweep file: see docs/sweeps.md")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--local", action="store_true", help="run on this machine instead of Slurm")
    mode.add_argument("--dry-run", action="store_true", help="print the runs, resources and memory per GPU")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: runs/ and the file's name")
    parser.add_argument(
        "--profile",
        default=os.environ.get("RFT_PROFILE"),
        metavar="NAME",
        help="the site's settings: slurm/NAME.yaml, or a file (default: $RFT_PROFILE)",
    )
    parser.add_argument("--workers", type=int, metavar="N", help="with --local: runs at a time")


def run(args: argparse.Namespace) -> int:
    """With --local, the exit status is 1 if a run failed, and 128 + its number after a stop signal."""
    if args.workers is not None and (args.workers < 1 or not args.local):
        raise UserError("--workers takes a number from 1, and goes with --local")
    if not (args.local or args.dry_run or (shutil.which("sbatch") and shutil.which("srun"))):
        raise UserError("this machine has no Slurm. To run the sweep on its own cores, add --local")
    out = (args.out or Path("runs", args.file.stem)).expanduser().resolve()
    if (out / "run.json").exists():
        raise UserError(f"--out: {out} is a run's folder, and a sweep needs one of its own")
    sweep = load_sweep(args.file, out, read_profile(args.profile))

    from rft.sweep.checks import check_folders, check_inputs

    check_folders(sweep.runs)
    if args.dry_run:
        _describe(sweep)
        try:
            check_inputs(sweep.runs)
        except UserError as error:
            log.warning(f"the sweep cannot start from here: {error}")
        return 0
    check_inputs([run for run in sweep.runs if not run.goal.reached(run.folder)])
    with sole_writer(out / HIDDEN / ".lock", f"another `rft sweep` is at work in {out}", "--out"):
        runs = _left_to_do(sweep)
        if not args.local:
            from rft.sweep.slurm import submit

            submit(sweep, runs)
            return 0
        from rft.sweep.local import run_locally

        signal = run_locally(sweep, runs, args.workers)
    show(standings := survey([run.folder for run in sweep.runs]), out)
    return 128 + signal if signal else int(any(standing.state == "failed" for standing in standings))


def _left_to_do(sweep: Sweep) -> list[Run]:
    runs, live = [], 0
    for run, standing in zip(sweep.runs, survey([run.folder for run in sweep.runs]), strict=True):
        if standing.state in ("unknown", "unreadable"):
            raise UserError(f"cannot tell how {run.folder} stands, so nothing was started: {standing.note}")
        if standing.state in LIVE:
            live += 1
        elif not run.goal.reached(run.folder):
            runs.append(run)
    log.info(f"{len(runs)} to run, {live} live, {len(sweep.runs) - len(runs) - live} finished")
    return runs


def _describe(sweep: Sweep) -> None:
    from rft.sweep.memory import estimate, find_shape

    models = sorted({run.config.model for run in sweep.runs if run.resources.gpus_per_node})
    shapes = {model: find_shape(model, sweep.shapes) for model in models}
    rows = []
    for run, standing in zip(sweep.runs, survey([run.folder for run in sweep.runs]), strict=True):
        config, resources, memory = run.config, run.resources, "-"
        if resources.gpus_per_node and (shape := shapes[config.model]):
            need = estimate(config, shape, resources.ranks)
            memory = f"update {need.update:.0f}, rollout {need.rollout:.0f}"
        elif resources.gpus_per_node:
            memory = "unknown"
        place = (resources.nodes, resources.gpus_per_node, resources.timeout_min, resources.partition or "-")
        rows.append((run.folder.name, standing.state, config.model, config.steps, *place, memory))
    header = ("run", "state", "model", "steps", "nodes", "GPUs/node", "minutes", "partition")
    print(format_table((*header, "GB/GPU (estimate)"), rows), flush=True)
    log.info(f"{len(rows)} runs in {sweep.out}")
    for model in (model for model, shape in shapes.items() if not shape):
        log.warning(
            f"no memory estimate for {model}: there is no config.json of a dense model in its folder or in "
            "the Hub's cache. Download it, or state its shape under `shapes:` in the sweep file"
        )
