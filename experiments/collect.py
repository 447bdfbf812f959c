"""Copies the lab's runs into `experiments/*/results/`, compactly and without this machine's paths.

python -m experiments.collect RUNS [EXPERIMENT ...]
"""

import argparse
import gzip
import itertools
import json
import sys
from pathlib import Path
from typing import Any

import yaml

from rft import UserError
from rft.files import new_folder
from rft.run.folder import read_jsonl, read_record
from rft.sweep.expand import load_sweep

EXPERIMENTS = Path(__file__).parent
SWEEPS = EXPERIMENTS.parent / "sweeps/lab"
DIGITS = 5


def sources(experiment: str, runs: Path) -> dict[str, list[Path]]:
    """The run folders of each of its sweeps, and of each probe, which writes to `RUNS/EXPERIMENT.PROBE/`."""
    files = sorted((SWEEPS / experiment).glob("*.yaml"))
    if not files:
        raise UserError(f"{SWEEPS / experiment} holds no sweep")
    found = {file.stem: [run.folder for run in load_sweep(file, runs, {}).runs] for file in files}
    return found | {probe.suffix[1:]: sorted(probe.iterdir()) for probe in runs.glob(f"{experiment}.*")}


def compact(run: Path, copy: Path) -> None:
    """Keeps the config, the record, the metrics and the counts of the first and the last evaluation."""
    record = read_record(run)
    copy.mkdir()
    config = yaml.safe_load((run / "config.yaml").read_bytes()) | {"out": run.name}
    (copy / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False, default_flow_style=None, width=120))
    (copy / "run.json").write_text(_line(record))
    rows = ({key: _rounded(value) for key, value in row.items()} for row in read_jsonl(run / "metrics.jsonl"))
    (copy / "metrics.jsonl.gz").write_bytes(gzip.compress("".join(map(_line, rows)).encode(), mtime=0))
    for evaluation in run.glob("evals/*/*.json"):
        if (summary := json.loads(evaluation.read_bytes()))["step"] in (0, record["step"]):
            (target := copy / evaluation.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
            target.write_text(_line(summary | {"model": config["model"]}))


def collect(experiment: str, runs: Path, results: Path) -> None:
    """Replaces nothing unless every run has finished."""
    found = sources(experiment, runs)
    for run in itertools.chain(*found.values()):
        if read_record(run).get("state") != "finished":
            fault = "has not finished" if run.exists() else "is missing"
            raise UserError(f"{run} {fault}. `make reproduce EXPERIMENTS={experiment}` trains it")
    for name, folders in found.items():
        with new_folder(results / name) as scratch:
            for folder in folders:
                compact(folder, scratch / folder.name)
        print(results / name)


def _rounded(value: Any) -> Any:
    return float(f"{value:.{DIGITS}g}") if isinstance(value, float) else value


def _line(value: Any) -> str:
    return json.dumps(value, separators=(",", ":")) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of the lab's sweeps")
    parser.add_argument("experiments", nargs="*", help="default: all")
    args = parser.parse_args()
    try:
        for experiment in args.experiments or sorted(path.name for path in SWEEPS.iterdir() if path.is_dir()):
            collect(experiment, args.runs, EXPERIMENTS / experiment / "results")
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
