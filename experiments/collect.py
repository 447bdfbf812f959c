"""Archives the finished sweeps on the toy tasks into `experiments/EXPERIMENT/results/SWEEP.runs.parquet`.

python -m experiments.collect RUNS [EXPERIMENT[/SWEEP] ...]
"""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from analysis.archives import SUFFIX, ArchivedRun, write_archive
from analysis.runs import load_runs
from rft import UserError
from rft.run.folder import read_record
from rft.sweep.expand import load_sweep

EXPERIMENTS = Path(__file__).parent
SWEEPS = EXPERIMENTS.parent / "sweeps/lab"


def sources(name: str, runs: Path) -> dict[str, list[Path]]:
    """The run folders of each sweep that `name` covers, and of each probe, which writes to `RUNS/EXPERIMENT.PROBE/`."""
    experiment, _, sweep = name.partition("/")
    folder, pattern = SWEEPS / experiment, sweep or "*"
    candidates = sorted(folder.glob("*.yaml"))
    files = [file for file in candidates if fnmatchcase(file.stem, pattern)]
    found = {file.stem: [run.folder for run in load_sweep(file, runs, {}).runs] for file in files}
    found |= {probe.suffix[1:]: sorted(probe.iterdir()) for probe in runs.glob(f"{experiment}.{pattern}")}
    if not found:
        raise UserError(f"{SWEEPS} has no experiment or sweep called {name}")
    return found


def what_to_keep(sweep: str) -> dict[str, Any]:
    rules = yaml.safe_load((EXPERIMENTS / "kept.yaml").read_bytes())
    return next(rule for pattern, rule in rules.items() if fnmatchcase(sweep, pattern))


def archived(folder: Path, keys: Sequence[str] = ("*",), every: int = 1, all_counts: bool = False) -> ArchivedRun:
    """Without this machine's paths. kept.yaml explains the options."""
    (run,) = load_runs([folder])
    # A model that was only evaluated has no config.
    config = yaml.safe_load((folder / "config.yaml").read_bytes()) | {"out": folder.name} if run.settings else {}
    if config.get("init_from"):
        config["init_from"] = config["init_from"].removeprefix(f"{folder.resolve().parent}/")
    evaluations = [
        json.loads(evaluation.path.read_bytes()) | {"model": config.get("model", evaluation.model)}
        for evaluation in run.evaluations
        if all_counts or evaluation.step in (None, 0, run.step)
    ]
    for evaluation in evaluations:
        evaluation["source"] = re.sub(r"(^|=)/.*/", r"\1", evaluation["source"])
    kept = [key for key in run.metrics if any(fnmatchcase(key.removeprefix("initial/"), pattern) for pattern in keys)]
    metrics = run.metrics[kept]
    evaluated = metrics.filter(regex="^eval/").notna().any(axis=1)
    metrics = metrics[evaluated | (metrics.index % every == 0) | metrics.index.isin([1, run.step])]
    return ArchivedRun(folder.name, config, read_record(folder), evaluations, metrics.reset_index)


def collect(name: str, runs: Path, experiments: Path = EXPERIMENTS) -> None:
    """Replaces nothing unless every run has finished."""
    experiment, found = name.partition("/")[0], sources(name, runs)
    for run in (run for folders in found.values() for run in folders):
        if read_record(run).get("state") != "finished":
            fault = "has not finished" if run.exists() else "is missing"
            raise UserError(f"{run} {fault}. `make reproduce EXPERIMENTS={experiment}` trains it")
    for sweep, folders in found.items():
        kept, archive = what_to_keep(f"{experiment}/{sweep}"), experiments / experiment / "results" / (sweep + SUFFIX)
        write_archive(archive, [archived(folder, **kept) for folder in sorted(folders)])
        print(archive)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of the lab's sweeps")
    parser.add_argument("names", nargs="*", metavar="EXPERIMENT[/SWEEP]", help="default: every folder of sweeps/lab")
    args = parser.parse_args()
    try:
        for name in args.names or sorted(path.name for path in SWEEPS.iterdir() if path.is_dir()):
            collect(name, args.runs)
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
