"""The run folder, which is the only link between training and analysis. It needs no torch to read."""

import json
import logging
import math
import operator
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import yaml

from rft.config import Config
from rft.errors import UserError
from rft.files import flush_to_disk, remove, sole_writer, write_json, write_jsonl, write_text, writing
from rft.run.provenance import provenance
from rft.run.sameness import check_same_data, check_same_settings

log = logging.getLogger(__name__)

FORMAT = 1
OWN_NAMES = ("config.yaml", "metrics.jsonl", "warnings.jsonl", "samples", "evals", "checkpoints", "model")
RESERVE_BYTES = 8192


def step_name(step: int) -> str:
    return f"step-{step:06d}"


def attribution_path(run: Path, step: int) -> Path:
    return run / "why" / f"{step_name(step)}.jsonl"


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step-"))


def _steps_in(folder: Path) -> list[tuple[int, Path]]:
    matches = ((re.fullmatch(r"step-(\d+)(\.jsonl)?", path.name), path) for path in folder.glob("step-*"))
    return sorted((int(match[1]), path) for match, path in matches if match)


def checkpoints_of(run: Path) -> list[Path]:
    """Oldest first. A checkpoint gets its name only when it is complete."""
    return [path for _, path in _steps_in(run / "checkpoints")]


def read_record(run: Path) -> dict[str, Any]:
    """`run.json`, or an empty record if there is none."""
    path = run / "run.json"
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or was not written by rft") from None
    if version > FORMAT:
        raise UserError(f"{run} has format {version}, and this release reads up to {FORMAT}: upgrade entropy-rft")
    return record


def read_jsonl(path: Path, until_step: float | None = None) -> list[dict[str, Any]]:
    """The whole lines of a JSONL file that a run appends to. A kill can tear the last one.

    Nothing is read past the row that reaches `until_step`, so damage there does no harm.
    """
    rows, step = [], 0
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1] if path.exists() else [], 1):
        if until_step is not None and step >= until_step:
            break
        if line.strip():
            try:
                rows.append({**json.loads(line)})
                step = 0 if until_step is None else operator.index(rows[-1]["step"])
            except (ValueError, KeyError, TypeError, RecursionError):
                raise UserError(f"line {number} of {path} is damaged. Mend it or delete it") from None
    return rows


def is_live(run: Path) -> bool:
    """Whether a process holds the folder."""
    try:
        with filelock.FileLock(run / ".lock", blocking=False):
            return False
    except filelock.Timeout:
        return True


class RunFolder:
    """A run's files, for the one process that writes them."""

    def __init__(self, config: Config) -> None:
        self.config, self.path = config, Path(config.out).expanduser()
        self.record: dict[str, Any] = {}
        self.step = 0
        self._warnings = _WarningsFile(self)

    @contextmanager
    def claim(self, follows_schedule: bool) -> Iterator[None]:
        """Locks the folder, and refuses to mix two runs in it."""
        taken = f"{self.path} is in use by another process. Stop it, or choose another out"
        # The wait outlasts a look by `is_live`.
        with sole_writer(self.path / ".lock", taken, "out", wait_s=1):
            if not self.check_contents(follows_schedule):
                # It failed before its first step, so there is nothing to lose.
                self.record = {}
                (self.path / "warnings.jsonl").unlink(missing_ok=True)
            yield

    def check_contents(self, follows_schedule: bool) -> bool:
        """Whether the folder holds steps of this run. It refuses one that holds anything else, and writes nothing."""
        self.record = read_record(self.path)
        if not self.record and (taken := [name for name in OWN_NAMES if (self.path / name).exists()]):
            raise UserError(f"{self.path} holds {taken[0]} but is not a run folder. Choose another out")
        self.step = max(map(step_of, checkpoints_of(self.path)), default=0)
        if (finished_at := self.record.get("finished_at", 0)) > self.step:
            # Going on from an earlier checkpoint would replace results that the user has.
            if self.config.steps > finished_at:
                raise UserError(
                    f"{self.path} finished at step {finished_at} and has no checkpoint of it to go on from. "
                    "Choose another out"
                )
            self.step = finished_at
        begun = bool(self.step or read_jsonl(self.path / "metrics.jsonl", until_step=1))
        if begun:
            check_same_settings(self.path, self.config, self.step, follows_schedule)
        return begun

    @property
    def finished(self) -> bool:
        return self.record.get("finished_at") == self.step == self.config.steps

    def resumable(self) -> list[Path]:
        """The checkpoints that it may go on from. An earlier one than it finished at would replace results."""
        return [path for path in checkpoints_of(self.path) if step_of(path) >= self.record.get("finished_at", 0)]

    def accept_data(self, data: dict[str, Any]) -> None:
        if "data" in self.record:
            check_same_data(self.path, self.record["data"], data)
        self.record["data"] = data

    def note_plugins(self, digests: dict[str, str]) -> None:
        """Warns of the user's files that have changed. It may be only a comment, so the run goes on."""
        for spec, digest in digests.items():
            if self.record.setdefault("plugins", {}).setdefault(spec, digest) != digest:
                log.warning(f"{spec} has changed since {self.path} was started. For a clean run, choose another out")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Marks the run as running, copies warnings into it, and records what ends it."""
        for folder in (self.path, self.path / "checkpoints", self.path / "samples"):
            # These may be what fills the disk, so they go before anything is written.
            for leftover in [*folder.glob(".*.partial"), *folder.glob(".*.removed")]:
                remove(leftover)
        launch = provenance()
        launches = [*self.record.get("launches", []), launch]
        self.set_record(format=FORMAT, state="running", error=None, **launch, launches=launches)
        reserve, logger = self.path / ".reserve", logging.getLogger("rft")

        def end(**fields: Any) -> None:
            remove(reserve)
            with suppress(UserError):  # it would hide the cause
                self.set_record(**fields)

        try:
            with writing(reserve):
                # Room to record that the disk is full. Zeros would take none on a disk that compresses.
                reserve.write_bytes(os.urandom((self.path / "run.json").stat().st_size + RESERVE_BYTES))
            config = yaml.safe_dump(self.config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
            write_text(self.path / "config.yaml", config)
            self._warnings.keep_until(math.inf)
            logger.addHandler(self._warnings)
            yield
        except KeyboardInterrupt:
            end(state="stopped")
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            end(state="failed", error=cause)
            raise
        finally:
            logger.removeHandler(self._warnings)
            remove(reserve)

    def set_record(self, **fields: Any) -> None:
        self.record |= fields | {"step": self.step}
        write_json(self.path / "run.json", self.record)

    def roll_back(self, step: int) -> list[dict[str, Any]]:
        """Removes what was written after the checkpoint at `step`. Returns the metrics that remain."""
        rows = read_jsonl(self.path / "metrics.jsonl", until_step=step)
        self.step = step
        for folder in ("samples", "evals", "why"):
            for written_at, path in _steps_in(self.path / folder):
                if written_at > step or step == 0:
                    remove(path)
        self._warnings.keep_until(step)
        history = [
            {key: math.nan if value is None else value for key, value in row.items()}
            for row in rows
            if row["step"] <= step
        ]
        self.write_metrics(history)
        return history

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        write_jsonl(self.path / "metrics.jsonl", map(_as_json, rows))

    def append_metrics(self, row: dict[str, Any]) -> None:
        _append(self.path / "metrics.jsonl", _as_json(row))

    def flush(self) -> None:
        """A checkpoint must not reach the disk ahead of the metrics that lead up to it."""
        with writing(self.path / "metrics.jsonl"):
            flush_to_disk(self.path / "metrics.jsonl")
        self.set_record()


class _WarningsFile(logging.Handler):
    """Appends each message once."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(logging.WARNING)
        self.folder, self.path = folder, folder.path / "warnings.jsonl"
        self.seen: set[str] = set()

    def keep_until(self, step: float) -> None:
        rows = [row for row in read_jsonl(self.path, until_step=math.inf) if row["step"] <= step]
        write_jsonl(self.path, rows)
        self.seen = {str(row.get("message")) for row in rows}

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.seen:
            self.seen.add(message)
            _append(self.path, {"step": self.folder.step, "message": message})


def _as_json(row: dict[str, Any]) -> dict[str, Any]:
    return {key: value if math.isfinite(value) else None for key, value in row.items()}


def _append(path: Path, row: dict[str, Any]) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
