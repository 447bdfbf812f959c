"""python -m analysis paper NAME [RUNS ...] [--out DIR]: a paper's numbered tables and figures, and its claims."""

import argparse
import importlib
import re
from dataclasses import replace
from pathlib import Path

from analysis.archives import SUFFIX
from analysis.errors import UserError, log
from analysis.findings.experiment import EXPERIMENTS
from analysis.formats import FORMATS
from analysis.paper.description import Paper
from analysis.paper.reproduction import Reproduction, reproduce
from analysis.paper.tables import fit_for_a_page
from analysis.plots.rendering import render_named
from analysis.runs import load_runs

NAMES = ("entropy_dynamics", "flexible_control", "entropic")


def load_paper(name: str) -> Paper:
    return importlib.import_module(f"analysis.paper.{name}").PAPER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = "A paper's tables and figures under its own numbers, and a verdict on each of its claims."
    parser.add_argument("name", choices=NAMES)
    parser.add_argument(
        "runs",
        nargs="*",
        type=Path,
        default=[],
        metavar="RUNS",
        help="the output of its sweep (default: the committed runs on the toy tasks)",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: analysis/paper in the first RUNS, or ./paper")
    parser.add_argument("--smoke", action="store_true", help="say on everything that the scores mean nothing")


def run(args: argparse.Namespace) -> None:
    paper = load_paper(args.name)
    committed = [EXPERIMENTS / paper.name / "results" / (name + SUFFIX) for name in paper.committed]
    if not args.runs and not committed[0].exists():
        raise UserError("give RUNS: the committed runs are in the repository, not in an installed package")
    runs = load_runs(args.runs or committed)
    # The models of a smoke run say what they are, so that a rerun by hand is marked too.
    smoke = args.smoke or any("smoke-for-" in run.model for run in runs)
    made = reproduce(paper, runs, smoke)
    others = made.arms.others()
    if len(others) == len(made.arms.by_name):
        names = ", ".join(others) or "no trained run"
        log.warning(
            "no run is named as in sweeps/paper/%s.yaml, so no item has any of ours. Found: %s", paper.name, names
        )
    in_sweep = args.runs and args.runs[0].is_dir()
    out = args.out or (args.runs[0] / "analysis" / "paper" if in_sweep else Path("paper"))
    files = _files(made)
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (out / name).write_bytes(content)
    for path in out.iterdir():
        if re.fullmatch(r"figure\d+\.(png|pdf)", path.name) and path.name not in files:
            log.warning("%s was made earlier, and these runs do not give it", path)
    print("\n".join(str(out / name) for name in files))


def _files(made: Reproduction) -> dict[str, bytes]:
    texts = {}
    for name, parts in made.tables.items():
        texts[f"{name}.md"] = "\n".join(map(FORMATS["md"], parts))
        texts[f"{name}.tex"] = "\n".join(FORMATS["tex"](fit_for_a_page(part)) for part in parts)
        columns, rows = [c for part in parts for c in part.columns], [row for part in parts for row in part.rows]
        if made.smoke:  # a CSV file has no title to say so
            rows = [replace(row, labels=row.labels | {"Smoke run": "its scores mean nothing"}) for row in rows]
        texts[f"{name}.csv"] = FORMATS["csv"](replace(parts[0], columns=columns, rows=rows))
    drawings = render_named(made.figures, ["png", "pdf"]) if made.figures else []
    files = {f"{drawing.name}.{kind}": content for drawing in drawings for kind, content in drawing.files.items()}
    return {name: text.encode() for name, text in texts.items()} | files | {"claims.md": made.page().encode()}
