"""`rft status DIR`"""

import argparse
import logging
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rft.errors import UserError
from rft.sweep.records import ANALYSIS, Records
from rft.sweep.status import LIVE, Standing, find_runs, survey
from rft.sweep.table import format_table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep, a run, or a folder of either")


def run(args: argparse.Namespace) -> None:
    folder = args.folder.expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{args.folder} is not a folder")
    runs = list(find_runs(folder))
    if not runs:
        raise UserError(f"{args.folder} holds no run and no sweep")
    show(survey(runs), folder)


def show(standings: Sequence[Standing], folder: Path) -> None:
    header = ("run", "state", "step", "reward", "entropy", "job", "left", "note")
    print(format_table(header, [_row(standing, folder) for standing in standings]), flush=True)
    counts = Counter(standing.state for standing in standings)
    log.info(", ".join(f"{count} {state}" for state, count in counts.items()))
    _say_time_left(standings)
    for standing in standings:
        records = Records(standing.folder)
        if standing.state == "failed" and records.log().exists():
            log.info(f"the logs of {standing.folder.name} are in {records.folder}")
        if standing.state == "finished" and standing.folder.name == ANALYSIS:
            log.info(f"the tables, figures and report are in {standing.folder}")


def _row(standing: Standing, folder: Path) -> list[object]:
    run, metrics = standing.folder, standing.metrics
    numbers = (metrics.get(key) for key in ("reward", "entropy"))
    left = standing.steps_left * (standing.step_seconds or 0)
    return [
        run.name if run == folder else run.relative_to(folder),
        standing.state,
        metrics.get("step", 0),
        *(f"{number:.3f}" if isinstance(number, int | float) else "-" for number in numbers),
        standing.job.id if standing.job else "-",
        _duration(left) if left else "-",
        standing.note,
    ]


def _say_time_left(standings: Sequence[Standing]) -> None:
    """A run that has not begun is taken to step as the others do, and as many to run at once as now."""
    paces = [standing.step_seconds for standing in standings if standing.step_seconds]
    live = [standing for standing in standings if standing.state in LIVE and standing.steps_left]
    if paces and live:
        seconds = [standing.steps_left * (standing.step_seconds or statistics.fmean(paces)) for standing in live]
        at_once = sum(standing.state == "running" for standing in live) or 1
        left = max(*seconds, sum(seconds) / at_once)
        log.info(f"about {_duration(left)} of training left at {at_once} at a time, without queues and evaluations")


def _duration(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    return f"{minutes // 60}h{minutes % 60:02d}m"
