"""The run folder, which is the only link between training and analysis. It needs no torch to read."""

import json
import logging
import math
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import yaml

from rft.config import Config
from rft.errors import UserError
from rft.files import flush_to_disk, sole_writer, write_json, write_jsonl, write_text
from rft.run.provenance import provenance
from rft.run.sameness import check_same_data, check_same_settings

log = logging.getLogger(__name__)

FORMAT = 1
OWN_NAMES = ("config.yaml", "metrics.jsonl", "warnings.jsonl", "samples", "evals", "checkpoints", "model")


def step_name(step: int) -> str:
    return f"step-{step:06d}"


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
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged, or was not written by rft") from None
    if version > FORMAT:
        raise UserError(f"{run} has format {version}, and this release reads up to {FORMAT}: upgrade entropy-rft")
    return record


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    """The whole lines of a JSONL file that a run appends to. A kill can tear the last one."""
    lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []
    try:
        return [json.loads(line) for line in lines if line.strip()]
    except ValueError as error:
        raise UserError(f"{path} has a damaged line: {error}") from None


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

    @contextmanager
    def claim(self, follows_schedule: bool) -> Iterator[None]:
        """Locks the folder, and refuses to mix two runs in it."""
        taken = f"{self.path} is in use by another process. Stop it, or choose another out"
        # The wait outlasts a look by `is_live`.
        with sole_writer(self.path / ".lock", taken, "out", wait_s=1):
            self._check_contents(follows_schedule)
            yield

    def _check_contents(self, follows_schedule: bool) -> None:
        self.record = read_record(self.path)
        if not self.record and (taken := [name for name in OWN_NAMES if (self.path / name).exists()]):
            raise UserError(f"{self.path} holds {taken[0]} but is not a run folder. Choose another out")
        rows = read_jsonl(self.path / "metrics.jsonl")
        self.step = max((step for step, _ in _steps_in(self.path / "checkpoints")), default=0)
        if (finished_at := self.record.get("finished_at", 0)) > self.step:
            # Going on from an earlier checkpoint would replace results that the user has.
            if self.config.steps > finished_at:
                raise UserError(
                    f"{self.path} finished at step {finished_at} and has no checkpoint of it to go on from. "
                    "Choose another out"
                )
            self.step = finished_at
        if rows or self.step:
            check_same_settings(self.path, self.config, self.step, follows_schedule)
        else:
            # It failed before its first step, so there is nothing to lose.
            self.record = {}
            (self.path / "warnings.jsonl").unlink(missing_ok=True)

    @property
    def finished(self) -> bool:
        return self.record.get("finished_at") == self.step == self.config.steps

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
        launch = provenance()
        launches = [*self.record.get("launches", []), launch]
        self.set_record(format=FORMAT, state="running", error=None, **launch, launches=launches)
        config = yaml.safe_dump(self.config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
        write_text(self.path / "config.yaml", config)
        handler = _WarningsFile(self)
        logging.getLogger("rft").addHandler(handler)
        try:
            yield
        except KeyboardInterrupt:
            self.set_record(state="stopped")
            raise
        except Exception as error:
            cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
            self.set_record(state="failed", error=cause)
            raise
        finally:
            logging.getLogger("rft").removeHandler(handler)

    def set_record(self, **fields: Any) -> None:
        self.record |= fields | {"step": self.step}
        write_json(self.path / "run.json", self.record)

    def roll_back(self, step: int) -> list[dict[str, Any]]:
        """Removes what was written after the checkpoint at `step`. Returns the metrics that remain."""
        self.step = step
        for folder in ("samples", "evals"):
            for written_at, path in _steps_in(self.path / folder):
                if written_at > step or step == 0:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        for leftover in (self.path / "checkpoints").glob(".step-*"):
            shutil.rmtree(leftover)
        for name in ("warnings.jsonl", "metrics.jsonl"):
            rows = [row for row in read_jsonl(self.path / name) if row["step"] <= step]
            write_jsonl(self.path / name, rows)
        return rows

    def append_metrics(self, row: dict[str, Any]) -> None:
        finite = {key: value if math.isfinite(value) else None for key, value in row.items()}
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(finite) + "\n")

    def flush(self) -> None:
        """A checkpoint must not reach the disk ahead of the metrics that lead up to it."""
        flush_to_disk(self.path / "metrics.jsonl")
        self.set_record()


class _WarningsFile(logging.Handler):
    def __init__(self, folder: RunFolder) -> None:
        super().__init__(logging.WARNING)
        self.folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        rows, message = read_jsonl(self.folder.path / "warnings.jsonl"), record.getMessage()
        if all(row["message"] != message for row in rows):
            row = {"step": self.folder.step, "message": message}
            write_jsonl(self.folder.path / "warnings.jsonl", [*rows, row])
