"""Finds and reads runs: run folders, finished or not, archives of them, and other trainers' logs."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.json
import yaml

from analysis import archives, logs
from analysis.errors import UNREADABLE, UserError, leave_out, log
from analysis.evaluations import EvalSet, Evaluation, match_problems, parse_evaluation, read_evaluations
from analysis.files import check_format, flatten, read_lines, visible

__all__ = ["SEED_IN_NAME", "EvalSet", "Evaluation", "Run", "UserError", "find_runs", "load_runs", "log"]

# What a run that lacks one of these keys did. Other settings need no entry: see `with_later_defaults` in settings.py.
EARLIEST_DEFAULTS = {"optim.decay": 0.0, "own_warm_start": False, "grader.strict": False}
SEED_IN_NAME = re.compile(r"[_-]?seed[_-]?(\d+)")
OVERLAP_WARNING = re.compile(r"(\d+) of the (\d+) problems of (.+) are also in the training set")


@dataclass(eq=False)
class Run:
    """A training run or, with no settings, a model that was only evaluated."""

    path: Path
    settings: dict[str, Any]
    """config.yaml, with dotted keys."""
    record: dict[str, Any]
    """run.json."""
    evaluations: list[Evaluation]
    archived_metrics: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)
    """Gives the metrics of a run that has no folder."""
    parent: "Run | None" = field(default=None, repr=False)
    """The run that `init_from` branched from, if it can be found."""

    @property
    def name(self) -> str:
        return self.path.resolve().name

    @property
    def seed(self) -> int:
        return self.settings.get("seed", 0)

    @property
    def step(self) -> int:
        return self.record.get("step") or 0

    @property
    def imported(self) -> dict[str, Any]:
        """Of another trainer's run: its `source`, and the `keys` that were taken for ours."""
        return self.record.get("imported") or {}

    @property
    def parent_checkpoint(self) -> Path | None:
        source = self.record.get("parent") or self.settings.get("init_from")
        return Path(str(source)) if source else None

    @property
    def start(self) -> int:
        """The steps that its weights had taken before its own first. Its metrics and evaluations count from there."""
        if not self.parent_checkpoint:
            return 0
        numbered = re.fullmatch(r"step-(\d+)", self.parent_checkpoint.name)
        parents_steps = int(numbered[1]) if numbered else 0
        return parents_steps + (self.parent.start if self.parent else 0)

    @property
    def lineage(self) -> tuple[int, ...]:
        """The seeds that made it, its first ancestor's first. It tells the runs of an arm apart."""
        if self.parent:
            return *self.parent.lineage, self.seed
        named = SEED_IN_NAME.findall(str(self.parent_checkpoint or ""))
        return *map(int, named[-1:]), self.seed

    @property
    def train_fingerprint(self) -> str | None:
        return flatten(self.record).get("data.train.fingerprint")

    @property
    def method(self) -> str | None:
        return self.settings.get("method.name")

    @property
    def model(self) -> str:
        return str(self.settings.get("model") or self.evaluations[0].model)

    @property
    def state(self) -> str:
        return str(self.record.get("state", "finished"))

    @cached_property
    def warnings(self) -> list[dict[str, Any]]:
        return read_lines(self.path / "warnings.jsonl")

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Indexed by step. Whatever is missing or not finite is NaN, and no column is all NaN."""
        frame = self.archived_metrics() if self.archived_metrics else _read_metrics(self.path / "metrics.jsonl")
        frame = frame.drop_duplicates("step", keep="last").set_index("step")
        for key in frame.select_dtypes(exclude=["number", "bool"]):
            frame[key] = pd.to_numeric(frame[key], errors="coerce")
        values = frame.to_numpy(float)
        finite = np.isfinite(values)
        kept = finite.any(axis=0)
        return pd.DataFrame(np.where(finite, values, np.nan)[:, kept], frame.index, frame.columns[kept]).sort_index()

    def series(self, key: str) -> pd.Series:
        """One metric, at the steps that have it. Step 0 is the evaluation of the first weights."""
        initial = self._logged(f"initial/{key}")
        return pd.concat([initial.rename({1: 0}), self._logged(key)]) if len(initial) else self._logged(key)

    def _logged(self, key: str) -> pd.Series:
        if key not in self.metrics:
            return pd.Series(dtype=float)
        values = self.metrics.to_numpy()[:, self.metrics.columns.get_loc(key)]
        present = ~np.isnan(values)
        return pd.Series(values[present], self.metrics.index[present])


def load_runs(paths: Sequence[Path | str], mapping: Sequence[str] = (), metrics: Sequence[str] = ()) -> list[Run]:
    """The runs in or below each path, once each: ours in the order of the paths and then of their names, then logs.

    `mapping` is the command's `--map`, and `metrics` are further keys to take from logs.
    """
    found: dict[Path, Path] = {}
    for path in map(Path, paths):
        for inner in _runs_in(path):
            found.setdefault(inner.resolve(), inner)
    runs, log_paths = [], []
    for path in found.values():
        try:
            if _is_archive(path):
                runs += _read_archive(path)
            elif _is_run_folder(path):
                runs += _read_folder(path)
            else:
                log_paths.append(path)
        except UNREADABLE as error:
            leave_out(path, error)
    known = {run.path.resolve(): run for run in runs}
    for run in runs:
        _find_parent(run, known)
    matched = match_problems([evaluation for run in runs for evaluation in run.evaluations])
    for run in runs:
        run.evaluations = [_in_context(matched[evaluation], run) for evaluation in run.evaluations]
    for other in logs.read_logs(log_paths, mapping, metrics):
        path = other.path / logs.folder_name(other.name)
        runs.append(Run(path, _settings(other.config, other.record), other.record, [], other.metrics.reset_index))
    return runs


def find_runs(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The run folders, archives and other trainers' folders in or below `folder`.

    Hidden ones and circular links are skipped.
    """
    if _is_archive(folder):
        yield folder
    elif _is_run_folder(folder):
        yield folder
        # A sweep may have been given a folder that is itself a run.
        yield from (child for child in visible(folder) if (child / "run.json").is_file())
    elif logs.files_of(folder):
        yield folder
    elif folder.resolve() not in parents:
        for child in visible(folder):
            if child.is_dir() or _is_archive(child):
                yield from find_runs(child, (*parents, folder.resolve()))


def _runs_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"there is no file or folder {path}")
    found = list(find_runs(path)) if path.is_dir() else [path]
    if not found:
        raise UserError(
            f"{path} holds no run: no config.yaml, evals/, trainer_state.json or TensorBoard events, in it or below "
            "it. Give any other log by its file's name"
        )
    return found


def _is_archive(path: Path) -> bool:
    return path.name.endswith(archives.SUFFIX) and path.is_file()


def _is_run_folder(path: Path) -> bool:
    if (path / "run.json").is_file() or not logs.files_of(path):
        return (path / "config.yaml").is_file() or (path / "evals").is_dir()
    return False  # other trainers keep a config.yaml too


def _find_parent(run: Run, known: dict[Path, Run], children: tuple[Run, ...] = ()) -> None:
    """The recorded path may be relative to anywhere, or have moved, so its end is sought in the folders above `run`."""
    checkpoint = run.parent_checkpoint
    if run.parent or not checkpoint:
        return
    parts = (checkpoint.parent.parent if checkpoint.parent.name == "checkpoints" else checkpoint).parts
    above = [*run.path.resolve().parents, Path.cwd()]
    for path in (base.joinpath(*parts[first:]).resolve() for first in range(len(parts)) for base in above):
        with suppress(*UNREADABLE):
            if path not in known and (path / "config.yaml").is_file():
                (known[path],) = _read_folder(path)
        found = known.get(path)
        if found and found not in (run, *children):
            _find_parent(found, known, (run, *children))
            run.parent = found
            return


def _read_archive(path: Path) -> list[Run]:
    runs = []
    for run in archives.read_archive(path):
        evaluations = [parse_evaluation(path / run.name, summary) for summary in run.evaluations]
        settings = _settings(run.config, run.record) if run.config else {}
        runs.append(Run(path / run.name, settings, run.record, evaluations, run.metrics))
    return runs


def _read_metrics(path: Path) -> pd.DataFrame:
    # Arrow is several times faster, but one bad line makes it refuse the file.
    with suppress(OSError, ValueError):
        table = pyarrow.json.read_json(path, pyarrow.json.ReadOptions(use_threads=False))
        if "step" in table.column_names and table["step"].type == "int64" and not table["step"].null_count:
            return table.to_pandas()
    return pd.DataFrame(read_lines(path, "step") or {"step": []})


def _read_folder(path: Path) -> list[Run]:
    if not (path / "config.yaml").is_file():
        evaluations = read_evaluations(path)
        if not evaluations:
            raise ValueError("it has no complete evaluation")
        models = sorted({evaluation.model for evaluation in evaluations})
        return [Run(path, {}, {}, [e for e in evaluations if e.model == model]) for model in models]
    record = json.loads((path / "run.json").read_bytes())
    text = (path / "config.yaml").read_bytes()
    # The loader in C is ten times faster, but nesting that only a long file can hold overflows its stack.
    config = yaml.load(text, yaml.CSafeLoader if yaml.__with_libyaml__ and len(text) < 10_000 else yaml.SafeLoader)
    json.dumps(config, default=str)  # refuses a list that holds itself
    return [Run(path, _settings(config, record), record, read_evaluations(path))]


def _settings(config: Any, record: dict[str, Any]) -> dict[str, Any]:
    check_format(record)
    settings = flatten(config) if isinstance(config, dict) else {}
    if not (isinstance(settings.get("method.name"), str) and settings.get("model")):
        raise ValueError("its config.yaml lacks method.name or model")
    if "imported" in record:
        seeds = SEED_IN_NAME.findall(settings["method.name"])
        return settings | {"seed": int(seeds[-1]) if seeds else 0}
    if type(settings.get("seed")) is not int or type(record.get("step") or 0) is not int:
        raise ValueError("its seed and its step must be whole numbers")
    return EARLIEST_DEFAULTS | settings


def _in_context(evaluation: Evaluation, run: Run) -> Evaluation:
    """Adds what only its run can tell. Older summaries lack both doubts, but their runs kept the evidence."""
    if not run.method:
        return evaluation
    trained_on = evaluation.shares.get("trained on")
    if evaluation.step == 0 and not run.parent_checkpoint:
        trained_on = 0.0
    elif trained_on is None:
        trained_on = _overlap(run, evaluation.eval_set)
    shaped_reward, reward = evaluation.shaped_reward, str(run.settings.get("reward"))
    if "non_default" not in run.record and ":" in reward:
        rows = read_lines(evaluation.path.with_suffix(".jsonl"))
        if any(row.get("reward", 0) not in (0, 1) for row in rows):
            shaped_reward = reward
    return replace(evaluation, shares=evaluation.shares | {"trained on": trained_on}, shaped_reward=shaped_reward)


def _overlap(run: Run, eval_set: EvalSet) -> float:
    if eval_set.fingerprint == run.train_fingerprint:
        return 1.0
    for warning in run.warnings:
        found = OVERLAP_WARNING.match(str(warning.get("message")))
        if found and found[3] == eval_set.whole_set:
            return int(found[1]) / int(found[2])
    return 0.0
