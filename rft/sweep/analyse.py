"""The tables, figures and report that end a sweep."""

import os
import subprocess
import sys
from pathlib import Path

from rft.errors import UserError
from rft.sweep.status import find_runs

FOLDER = "analysis"
PLACES = {"tables": "tables", "figures": "figures", "report": "."}


def analyse(out: Path, code: Path) -> None:
    if not any((run / "metrics.jsonl").exists() for run in find_runs(out)):
        return
    path = os.pathsep.join(filter(None, [str(code), os.environ.get("PYTHONPATH")]))
    for command, place in PLACES.items():
        arguments = ["-m", "analysis", command, str(out), "--out", str(out / FOLDER / place)]
        environment = os.environ | {"PYTHONPATH": path}
        if subprocess.run([sys.executable, "-P", *arguments], env=environment, stdout=2).returncode:
            raise UserError(f"`python -m analysis {command}` failed on {out}. The runs are unharmed")


def is_analysed(out: Path) -> bool:
    """Whether the report is newer than every run's end."""
    report = out / FOLDER / "report.html"
    ends = [*out.glob("*/run.json"), *out.glob("*/evals/.sweep.json")]
    return report.exists() and all(path.stat().st_mtime <= report.stat().st_mtime for path in ends)
