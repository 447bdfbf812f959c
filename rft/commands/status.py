"""`rft status DIR`"""

import argparse
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rft.errors import UserError
from rft.sweep.records import Records
from rft.sweep.status import Standing, find_runs, survey
from rft.sweep.table import format_table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a sweep, a run, or a folder of either")


def run(args: argparse.Namespace) -> None:
    folder = args.folder.expanduser().resolve()
    if not folder.is_dir():
        raise UserError(f"{args.folder} is not a folder")
    if not (runs := list(find_runs(folder))):
        raise UserError(f"{args.folder} holds no run and no sweep")
    show(survey(runs), folder)


def show(standings: Sequence[Standing], folder: Path) -> None:
    header = ("run", "state", "step", "reward", "entropy", "job", "note")
    print(format_table(header, [_row(standing, folder) for standing in standings]), flush=True)
    counts = Counter(standing.state for standing in standings)
    log.info(", ".join(f"{count} {state}" for state, count in counts.items()))
    for standing in standings:
        if standing.state == "failed" and (records := Records(standing.run)).log().exists():
            log.info(f"the logs of {standing.run.name} are in {records.folder}")


def _row(standing: Standing, folder: Path) -> list[object]:
    run, metrics = standing.run, standing.metrics
    numbers = (metrics.get(key) for key in ("reward", "entropy"))
    return [
        run.name if run == folder else run.relative_to(folder),
        standing.state,
        metrics.get("step", 0),
        *(f"{number:.3f}" if isinstance(number, int | float) else "-" for number in numbers),
        standing.job.id if standing.job else "-",
        standing.note,
    ]
