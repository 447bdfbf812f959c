"""Finds and reads run folders, finished or not, and archives of them, and says what it leaves out."""

import gzip
import json
import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.json
import yaml

from analysis import archives

FORMAT = 1
# Newer settings need no entry: runs now record which of theirs are defaults (see arms.py).
EARLIEST_DEFAULTS = {"optim.decay": 0.0}
SEED_IN_NAME = re.compile(r"[_-]?seed[_-]?(\d+)")
UNREADABLE = (OSError, EOFError, ValueError, TypeError, KeyError, RecursionError, yaml.YAMLError)

log = logging.getLogger("analysis")


class UserError(Exception):
    """A mistake in what was asked for, reported without a traceback."""


@dataclass(frozen=True)
class EvalSet:
    """One set of problems, sampled one way. Only results of the same eval_set are pooled or paired."""

    benchmark: str
    fingerprint: str
    problems: int
    samples: int
    sampling: tuple[tuple[str, Any], ...]

    @property
    def whole_set(self) -> str:
        """The benchmark that it is, or is the first problems of."""
        return self.benchmark.removesuffix(f"_first{self.problems}")


@dataclass(frozen=True, eq=False)
class Evaluation:
    path: Path
    eval_set: EvalSet
    model: str
    step: int | None
    correct: np.ndarray
    """Each problem's right answers, out of `eval_set.samples`."""
    timeouts: int
    shaped_reward: str | None = None
    """The reward that decided what is right, if it was no named judge and gave values other than 0 and 1."""

    @property
    def exam(self) -> EvalSet:
        return self.eval_set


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
    def parent_checkpoint(self) -> Path | None:
        source = self.record.get("parent") or self.settings.get("init_from")
        return Path(str(source)) if source else None

    @property
    def start(self) -> int:
        """The steps that its weights had taken before its own first. Its metrics and evaluations count from there."""
        name = re.fullmatch(r"step-(\d+)", self.parent_checkpoint.name) if self.parent_checkpoint else None
        return (int(name[1]) if name else 0) + (self.parent.start if self.parent else 0)

    @property
    def lineage(self) -> tuple[int, ...]:
        """The seeds that made it, its first ancestor's first. It tells the runs of an arm apart."""
        if self.parent:
            return *self.parent.lineage, self.seed
        named = SEED_IN_NAME.findall(str(self.parent_checkpoint or ""))
        return *map(int, named[-1:]), self.seed

    @property
    def train_fingerprint(self) -> str | None:
        return _flatten(self.record).get("data.train.fingerprint")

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


def load_runs(folders: Sequence[Path | str]) -> list[Run]:
    """The runs in or below each folder or archive, once each, in the order of the folders and then of their names."""
    paths: dict[Path, Path] = {}
    for folder in map(Path, folders):
        if not (folder.is_dir() or _is_archive(folder)):
            raise UserError(f"{folder} is not a folder, nor an archive of runs (*{archives.SUFFIX})")
        found = list(find_runs(folder))
        if not found:
            raise UserError(f"{folder} holds no run: no config.yaml and no evals/, in it or below it")
        for path in found:
            paths.setdefault(path.resolve(), path)
    runs = []
    for path in paths.values():
        try:
            runs += _read_archive(path) if _is_archive(path) else _read_folder(path)
        except UNREADABLE as error:
            _leave_out(path, error)
    known = {run.path.resolve(): run for run in runs}
    for run in runs:
        _find_parent(run, known)
    return runs


def read_lines(path: Path, numbered_by: str | None = None) -> list[dict[str, Any]]:
    """The objects of a JSON Lines file, or of its gzipped form. A missing file has none.

    With `numbered_by`, each must have a whole number under that key.
    """
    zipped = path.with_name(path.name + ".gz")
    try:
        data = gzip.decompress(zipped.read_bytes()) if zipped.exists() and not path.exists() else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except UNREADABLE as error:
        _leave_out(path, error)
        return []
    rows, torn = [], []
    # Not splitlines: damage can hold a carriage return, at which no editor counts a line.
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            row = json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict) and (not numbered_by or type(row.get(numbered_by)) is int):
            rows.append(row)
        elif line.strip():
            torn.append(number)
    if torn:
        more = f" and {len(torn) - 1} more" if len(torn) > 1 else ""
        lacks = f" with a {numbered_by}" if numbered_by else ""
        log.warning("left out line %d%s of %s: not a whole JSON object%s", torn[0], more, path, lacks)
    return rows


def find_runs(folder: Path, parents: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The run folders and archives in or below `folder`. Hidden ones and circular links are skipped."""
    if _is_archive(folder):
        yield folder
    elif (folder / "config.yaml").is_file() or (folder / "evals").is_dir():
        yield folder
        # A sweep may have been given a folder that is itself a run.
        yield from (child for child in _visible(folder) if (child / "run.json").is_file())
    elif folder.resolve() not in parents:
        for child in _visible(folder):
            if child.is_dir() or _is_archive(child):
                yield from find_runs(child, (*parents, folder.resolve()))


def _find_parent(run: Run, known: dict[Path, Run], children: tuple[Run, ...] = ()) -> None:
    """The recorded path may be relative to anywhere, or have moved, so its end is sought in the folders above `run`."""
    if run.parent or not (checkpoint := run.parent_checkpoint):
        return
    parts = (checkpoint.parent.parent if checkpoint.parent.name == "checkpoints" else checkpoint).parts
    above = [*run.path.resolve().parents, Path.cwd()]
    for path in (base.joinpath(*parts[first:]).resolve() for first in range(len(parts)) for base in above):
        with suppress(*UNREADABLE):
            if path not in known and (path / "config.yaml").is_file():
                (known[path],) = _read_folder(path)
        if (found := known.get(path)) and found not in (run, *children):
            _find_parent(found, known, (run, *children))
            run.parent = found
            return


def _is_archive(path: Path) -> bool:
    return path.name.endswith(archives.SUFFIX) and path.is_file()


def _read_archive(path: Path) -> list[Run]:
    runs = []
    for run in archives.read_archive(path):
        evaluations = [_evaluation(path / run.name, result) for result in run.evaluations]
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
        evaluations = _read_evaluations(path)
        if not evaluations:
            raise ValueError("it has no complete evaluation")
        models = sorted({evaluation.model for evaluation in evaluations})
        return [Run(path, {}, {}, [e for e in evaluations if e.model == model]) for model in models]
    record = json.loads((path / "run.json").read_bytes())
    text = (path / "config.yaml").read_bytes()
    # The loader in C is ten times faster, but nesting that only a long file can hold overflows its stack.
    config = yaml.load(text, yaml.CSafeLoader if yaml.__with_libyaml__ and len(text) < 10_000 else yaml.SafeLoader)
    json.dumps(config, default=str)  # refuses a list that holds itself
    return [Run(path, _settings(config, record), record, _read_evaluations(path))]


def _settings(config: Any, record: dict[str, Any]) -> dict[str, Any]:
    _check_format(record)
    settings = EARLIEST_DEFAULTS | _flatten(config)
    if not (isinstance(settings.get("method.name"), str) and settings.get("model")):
        raise ValueError("its config.yaml lacks method.name or model")
    if type(settings.get("seed")) is not int or type(record.get("step") or 0) is not int:
        raise ValueError("its seed and its step must be whole numbers")
    return settings


def _read_evaluations(run: Path) -> list[Evaluation]:
    evaluations = []
    for label in _visible(run / "evals"):
        for path in _visible(label, ".json"):
            try:
                evaluations.append(_evaluation(path, json.loads(path.read_bytes())))
            except UNREADABLE as error:
                _leave_out(path, error)
    return evaluations


def _evaluation(path: Path, result: dict[str, Any]) -> Evaluation:
    _check_format(result)
    correct, samples = np.array(result["correct"]), int(result["samples"])
    counts = correct.ndim == 1 and correct.dtype.kind == "i"
    if not (counts and samples > 0 and 0 <= correct.min() <= correct.max() <= samples):
        raise ValueError(f"`correct` must list whole numbers from 0 to {samples}")
    sampling = tuple(sorted(dict(result["sampling"]).items()))
    name, slice_ = str(result["benchmark"]), f"_first{len(correct)}"
    # Training saves a slice under the whole set's name.
    if len(correct) < result.get("problems_in_source", 0):
        name = name.removesuffix(slice_) + slice_
    eval_set = EvalSet(name, str(result["fingerprint"]), len(correct), samples, sampling)
    step = None if result["step"] is None else int(result["step"])
    timeouts = int(result.get("timeouts") or 0)
    return Evaluation(path, eval_set, str(result["model"]), step, correct, timeouts, result.get("shaped_reward"))


def _check_format(content: dict[str, Any]) -> None:
    if content["format"] > FORMAT:
        raise ValueError(f"it has format {content['format']}, and this version reads up to {FORMAT}")


def _flatten(values: Any, prefix: str = "") -> dict[str, Any]:
    if not isinstance(values, Mapping):
        return {prefix.removesuffix("."): values}
    return {k: v for key, value in values.items() for k, v in _flatten(value, f"{prefix}{key}.").items()}


def _visible(folder: Path, suffix: str = "") -> list[Path]:
    try:
        names = sorted(entry.name for entry in os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in names if name.endswith(suffix) and not name.startswith(".")]


def _leave_out(path: Path, error: Exception) -> None:
    reason = f"the key {error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
    log.warning("left out %s: %s", path, reason)
