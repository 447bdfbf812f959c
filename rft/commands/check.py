"""`rft check [NAME ...] [--out FILE]`"""

import argparse
import logging
from collections import Counter
from pathlib import Path

from rft.errors import UserError, suggest
from rft.sweep.table import format_table

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", default=[], metavar="NAME", help="such as bf16 or fsdp2; by default all")
    parser.add_argument(
        "--out", type=Path, default=Path("rft-check.json"), metavar="FILE", help="the report (default: %(default)s)"
    )


def run(args: argparse.Namespace) -> int:
    """The exit status is 1 if a check failed."""
    from rft.diagnostics.checks import CHECKS
    from rft.diagnostics.report import run_checks

    for name in args.names:
        if name not in CHECKS:
            raise UserError(f"there is no check {name}. {suggest(name, CHECKS)}")
    file = args.out.expanduser()
    if file.is_dir():
        raise UserError(f"--out: {args.out} is a folder. Name a file")
    results = run_checks(list(dict.fromkeys(args.names or CHECKS)), file)
    rows = [[result[key] for key in ("name", "result", "seconds", "note")] for result in results]
    print(format_table(("check", "result", "seconds", "note"), rows), flush=True)
    counts = Counter(result["result"] for result in results)
    log.info(", ".join(f"{count} {result}" for result, count in counts.items()) + f"; the report is {args.out}")
    return int("failed" in counts)
