"""Reads logs as runs, and stores them as run folders."""

import csv
import json
import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from analysis.errors import UNREADABLE, UserError, log
from analysis.files import FORMAT, read_lines
from analysis.logs.columns import Columns
from analysis.logs.keys import MAIN, choose_keys, listed, parse_mapping
from analysis.logs.readers import NO_STEP, STATE, files_of, is_table, plain_name, read_rows


@dataclass(frozen=True)
class Log:
    """One run of another trainer."""

    name: str
    path: Path
    """Its first file."""
    source: str
    keys: dict[str, str]
    """Theirs by ours."""
    metrics: pd.DataFrame
    """By step, under our keys."""

    @property
    def config(self) -> dict[str, Any]:
        return {"model": "unknown", "method": {"name": self.name}, "steps": int(self.metrics.index[-1])}

    @property
    def record(self) -> dict[str, Any]:
        imported = {"source": self.source, "file": str(self.path.resolve()), "keys": self.keys}
        return {"format": FORMAT, "state": "imported", "step": self.config["steps"], "imported": imported}


def read_logs(paths: Sequence[Path], pairs: Sequence[str] = (), metrics: Sequence[str] = ()) -> list[Log]:
    """`paths` are files, or other trainers' folders. `pairs` is `--map`, and `metrics` are keys to take as they are."""
    mapping = parse_mapping(pairs)
    if mapping and not paths:
        raise UserError("--map is for other trainers' logs, and none was given")
    files = [file for path in paths for file in (files_of(path) if path.is_dir() else [path])]
    step_keys = mapping.get("step", [])
    named = {key for ours, keys in mapping.items() if ours != "step" for key in keys}
    gathered = _gather(files, step_keys, named | set(metrics))
    seen = dict.fromkeys(key for _, _, columns in gathered for key in columns.keys)
    for key in [*step_keys, *sorted(named)]:
        if key not in seen:
            raise UserError(f"--map: no log has the key {key}. There are: {listed(seen)}")
    for key in metrics:
        mapping.setdefault(key, [key])
    logs = _named_apart([_with_our_keys(name, path, columns, mapping) for name, path, columns in gathered])
    for found in logs:
        taken = ", ".join(f"{ours}={theirs}" for ours, theirs in found.keys.items())
        log.info("%s: took %s from %s", found.name, taken, found.path)
    return logs


def write_run_folders(logs: Sequence[Log], out: Path) -> list[Path]:
    """Replaces only what was imported from the same file, and writes nothing if it cannot write all."""
    folders = [out / folder_name(found.name) for found in logs]
    for found, folder in zip(logs, folders, strict=True):
        records = read_lines(folder / "run.json")
        file = records[0].get("imported", {}).get("file") if records else None
        if folder.exists() and any(folder.iterdir()) and file != found.record["imported"]["file"]:
            raise UserError(f"{folder} exists, and was not imported from {found.path}. Choose another --out")
    for found, folder in zip(logs, folders, strict=True):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "run.json").write_text(json.dumps(found.record) + "\n")
        with (folder / "metrics.jsonl").open("w") as lines:
            for step, *values in found.metrics.itertuples(name=None):
                logged = {key: value for key, value in zip(found.metrics, values, strict=True) if not pd.isna(value)}
                lines.write(json.dumps({"step": step} | logged) + "\n")
        # Last, since this file makes the folder a run.
        (folder / "config.yaml").write_text(yaml.safe_dump(found.config))
    return folders


def folder_name(name: str) -> str:
    """A run's name may come from inside a log, and be any text."""
    return re.sub(r"[^\w.=+-]+", "_", name).lstrip(".-")[:60] or "log"


def _gather(files: Sequence[Path], step_keys: list[str], named: set[str]) -> list[tuple[str, Path, Columns]]:
    """Each run's name, first file and columns. Files of one folder that name the same run are joined."""
    runs: dict[tuple[Path, str, str, str], tuple[str, Path, Columns]] = {}
    for path in files:
        in_order, folder, rows = not is_table(path), path.parent, 0
        try:
            for row in read_rows(path):
                rows += 1
                identity = (folder if row.run else path, row.run, row.part, row.source)
                if identity not in runs:
                    name = row.run or _name_of(path) + row.part
                    runs[identity] = (name, path, Columns(row.source, step_keys, named))
                runs[identity][2].add(row, in_order)
        except (*UNREADABLE, csv.Error, zlib.error) as error:
            raise UserError(f"{path} cannot be read: {error}") from None
        # TensorBoard's writer leaves a file each time it is opened, even if it logs nothing.
        if not rows and ("tfevents" not in path.name or len(files) == 1):
            raise UserError(
                f"{path} has no metrics. A log is UTF-8 text: the console of verl or TRL, a table named *.csv, *.tsv "
                f"or *.jsonl, or TRL's {STATE}; or else TensorBoard's events"
            )
    return list(runs.values())


def _name_of(path: Path) -> str:
    if path.name != STATE:
        return plain_name(path)
    folder = path.resolve().parent
    return folder.parent.name if folder.name.startswith("checkpoint-") else folder.name


def _with_our_keys(name: str, path: Path, columns: Columns, mapping: dict[str, list[str]]) -> Log:
    if not columns.step_key and columns.source == "TRL":
        raise UserError(f"{path}: {NO_STEP}")
    if not columns.step_key:
        raise UserError(f"{path} has no step. Give --map step=KEY, from: {listed(columns.keys)}")
    keys = choose_keys(list(columns.keys), mapping, str(path))
    try:
        series = {ours: columns.series(theirs) for ours, theirs in keys.items()}
    except ValueError as error:
        raise UserError(f"{path}: {error}") from None
    keys = {ours: theirs for ours, theirs in keys.items() if len(series[ours])}
    others = listed(key for key in columns.keys if key not in (columns.step_key, *keys.values()))
    if not keys:
        raise UserError(f"{path} has no entropy, reward or score. Give --map entropy=KEY, from: {others}")
    for ours in MAIN:
        if ours not in keys:
            log.warning(
                "%s has no %s. If one of its keys is, give --map %s=KEY: %s", name, ours, ours, others or "none"
            )
    if columns.source in ("CSV", "JSONL"):
        _check_one_run(path, columns, next(iter(keys.values())))
    if columns.restarts:
        back_to = min(columns.restarts)
        log.warning("%s went back to step %d. What it had logged after that step is left out", name, back_to)
    if columns.lines_without_step:
        count, first = len(columns.lines_without_step), columns.lines_without_step[0]
        log.warning("left out %d lines of %s, first line %d: no %s", count, path, first, columns.step_key)
    metrics = pd.DataFrame({ours: series[ours] for ours in keys}).sort_index().rename_axis("step")
    return Log(name, path, columns.source, {"step": columns.step_key} | keys, metrics)


def _check_one_run(path: Path, columns: Columns, key: str) -> None:
    """A run that resumes repeats some steps. Several runs repeat the first one too."""
    repeated = columns.steps_with_two_values(key)
    if not repeated:
        return
    cause = f"{path} has several values of {key} at step {repeated[0]}"
    remedy = "If it holds several runs, name the column that tells them apart `run`"
    if repeated[0] == min(columns.steps[key]):
        raise UserError(f"{cause}, its first. {remedy}. If it began again, delete the earlier rows")
    log.warning("%s. The last stands, as after a restart. %s", cause, remedy)


def _named_apart(logs: list[Log]) -> list[Log]:
    """Runs that share a name take their folder's too, or failing that a number."""
    counts = Counter(folder_name(found.name) for found in logs)
    named: list[Log] = []
    used = set()
    for found in logs:
        name = found.name
        if counts[folder_name(name)] > 1:
            above = [folder.name for folder in found.path.resolve().parents]
            outer = next((folder for folder in above if folder != name and not folder.startswith("checkpoint-")), "")
            name = f"{outer}-{name}"
        if folder_name(name) in used:
            name = f"{len(named) + 1}-{name}"
        used.add(folder_name(name))
        named.append(replace(found, name=name))
    return named
