"""The run folder, which is the only link between training and analysis. It needs no torch to read."""

import json
import logging
import math
import operator
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

from rft.config import Config
from rft.errors import UserError
from rft.files import (
    flush_to_disk,
    is_locked,
    remove,
    remove_folder,
    sole_writer,
    write_json,
    write_jsonl,
    write_text,
    writing,
)
from rft.run import stored
from rft.run.provenance import provenance
from rft.run.stored import FORMAT, read_record

log = logging.getLogger(__name__)

OWN_NAMES = ("config.yaml", "metrics.jsonl", "warnings.jsonl", "samples", "evals", "checkpoints", "model", "best")
METHOD_HAS_SCHEDULE = (
    "The method's schedule depends on the run's length. A part of your own that has no schedule can set "
    "follows_schedule to False: see docs/extending.md"
)


def step_name(step: int) -> str:
    return f"step-{step:06d}"


def attribution_path(run: Path, step: int) -> Path:
    return run / "why" / f"{step_name(step)}.jsonl"


def step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def _by_step(folder: Path) -> list[Path]:
    paths = [path for path in folder.glob("step-*") if re.fullmatch(r"step-\d+(\.jsonl)?", path.name)]
    return sorted(paths, key=step_of)


def checkpoints_of(run: Path) -> list[Path]:
    """Oldest first. A checkpoint gets its name only when it is complete."""
    return _by_step(run / "checkpoints")


def ranked_steps(history: list[dict[str, Any]]) -> list[int]:
    """Best first by mean avg@k on the held-out sets, and the earliest of equals first, as analysis chooses."""
    means = {}
    for row in history:
        scores = [value for key, value in row.items() if key.startswith("eval/") and "/avg@" in key]
        if scores:
            means[row["step"]] = fmean(scores)
    return sorted(means, key=lambda step: -means[step])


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
    return is_locked(run / ".lock")


class RunFolder:
    """A run's files, for the one process that writes them."""

    def __init__(self, config: Config) -> None:
        self.config, self.path = config, Path(config.out).expanduser()
        self.record: dict[str, Any] = {}
        self.step = 0
        """The last that counts: at first that of the newest checkpoint, then the last that was logged."""
        self._warnings = _WarningsFile(self)

    # Before the run: these write nothing but the lock, and refuse to mix two runs in one folder.

    @contextmanager
    def claim(self, follows_schedule: bool) -> Iterator[None]:
        taken = f"{self.path} is in use by another process. Stop it, or choose another out"
        # The wait outlasts a look by `is_live`.
        with sole_writer(self.path / ".lock", taken, "out", wait_s=1):
            if not self.check_contents(follows_schedule):
                # It failed before its first step, so there is nothing to lose.
                self.record = {}
                (self.path / "warnings.jsonl").unlink(missing_ok=True)
            yield

    def has_begun(self) -> bool:
        self.record = read_record(self.path)
        taken = [name for name in OWN_NAMES if (self.path / name).exists()]
        if taken and not self.record:
            raise UserError(f"{self.path} holds {taken[0]} but is not a run folder. Choose another out")
        self.step = max([self.record.get("finished_at", 0), *map(step_of, checkpoints_of(self.path))])
        return bool(self.step or read_jsonl(self.path / "metrics.jsonl", until_step=1))

    def check_contents(self, follows_schedule: bool) -> bool:
        """Whether the folder holds steps of this run."""
        if not self.has_begun():
            return False
        before = stored.stored_config(self.path)
        changed = stored.differences(before, self.config)
        if not (follows_schedule or self.config.optim.decay or self.config.steps < self.step):
            changed.pop("steps", None)
        reason = ""
        if "steps" in changed and self.config.steps >= self.step:
            reason = "optim.decay depends on the run's length" if self.config.optim.decay else METHOD_HAS_SCHEDULE
        stored.refuse_other_settings(self.path, changed, reason)

        # To go on from an earlier checkpoint, or from the start, would delete results that the user has.
        needed = self._last_saved(before)
        newest = max(map(step_of, self.resumable()), default=0)
        if newest < needed and not self.finished:
            raise UserError(
                f"{self.path} reached step {needed}, and has no checkpoint of it to go on from. Put "
                f"checkpoints/{step_name(needed)} back with its optimiser state, or choose another out"
            )
        return True

    def _last_saved(self, before: Config) -> int:
        if "saved_at" in self.record or "finished_at" in self.record or self.step:
            return max(self.record.get("saved_at", 0), self.record.get("finished_at", 0))
        # A run that is older than `saved_at` saved when it stopped, and by `checkpoint.every` before its last step.
        if self.record.get("state") == "stopped":
            return self.record["step"]
        every, logged = before.checkpoint.every, (self.path / "metrics.jsonl").read_bytes().count(b"\n")
        return (logged - 1) // every * every if every else 0

    @property
    def finished(self) -> bool:
        return self.record.get("finished_at") == self.step == self.config.steps

    def resumable(self) -> list[Path]:
        """The checkpoints that it may go on from."""
        saved = [] if self.record.get("optimizer_dropped") else checkpoints_of(self.path)
        return [path for path in saved if step_of(path) >= self.record.get("finished_at", 0)]

    def accept_data(self, data: dict[str, Any]) -> None:
        self._accept("data", data, stored.changed_data(self.record, data))

    def accept_code(self) -> None:
        digests = stored.code_of(self.config)
        self._accept("plugins", digests, stored.changed_code(self.record, digests))
        self.record["plugins"] = digests | self.record["plugins"]  # an accepted edit may import a further module

    def accept_model(self, digest: str | None) -> None:
        self._accept("model_digest", digest, stored.changed_model(self.record, digest))

    def _accept(self, key: str, now: Any, changes: dict[str, str]) -> None:
        """The record keeps what the run began with. Without a checkpoint it begins again, so anything may change."""
        if self.step:
            stored.refuse_changes(self.path, changes, self.config.accept_changes)
        if not (self.step and self.record.get(key)):
            self.record[key] = now

    # During the run.

    @contextmanager
    def running(self) -> Iterator[None]:
        """Marks the run as running, copies warnings into it, and records what ends it."""
        for folder in (self.path, self.path / "checkpoints", self.path / "samples"):
            # These may be what fills the disk, so they go before anything is written.
            for leftover in [*folder.glob(".*.partial"), *folder.glob(".*.removed")]:
                remove(leftover)
        launch = provenance()
        launches = [*self.record.get("launches", []), launch]
        self.set_record(format=FORMAT, state="running", error=None, **launch, launches=launches, saved_at=self.step)
        logger = logging.getLogger("rft")
        try:
            config = yaml.safe_dump(self.config.model_dump(mode="json"), sort_keys=False, allow_unicode=True)
            write_text(self.path / "config.yaml", config)
            self._warnings.keep_until(math.inf)
            logger.addHandler(self._warnings)
            yield
        except KeyboardInterrupt:
            self.set_record(state="stopped")
            raise
        except Exception as error:
            cause = _first_line(error) if isinstance(error, UserError) else f"{type(error).__name__}: see its log"
            with suppress(UserError):  # a full disk would hide the cause
                self.set_record(state="failed", error=cause)
            raise
        finally:
            logger.removeHandler(self._warnings)

    def set_record(self, **fields: Any) -> None:
        self.record |= fields | {"step": self.step}
        write_json(self.path / "run.json", self.record)

    def roll_back(self, step: int, damaged: Mapping[Path, str] = {}) -> list[dict[str, Any]]:
        """Removes what was written after the checkpoint at `step`. Returns the metrics that remain."""
        rows = [row for row in read_jsonl(self.path / "metrics.jsonl", until_step=step) if row["step"] <= step]
        self.step = step
        self.set_record(saved_at=step)
        for folder in ("samples", "evals", "why"):
            for path in _by_step(self.path / folder):
                if step_of(path) > step or step == 0:
                    remove(path)
        write_jsonl(self.path / "metrics.jsonl", rows)
        self._warnings.keep_until(step)
        for checkpoint, fault in damaged.items():
            remove_folder(checkpoint.with_suffix(".damaged"))
            checkpoint.rename(checkpoint.with_suffix(".damaged"))
            log.warning(f"{fault}. It is renamed to *.damaged, and the run goes back to step {step}")
        return [{key: math.nan if value is None else value for key, value in row.items()} for row in rows]

    def append_metrics(self, row: dict[str, Any]) -> None:
        self.step = row["step"]
        as_json = {key: value if math.isfinite(value) else None for key, value in row.items()}
        _append(self.path / "metrics.jsonl", as_json)

    def flush(self) -> None:
        """A checkpoint must not reach the disk ahead of the metrics that lead up to it."""
        with writing(self.path / "metrics.jsonl"):
            flush_to_disk(self.path / "metrics.jsonl")

    def note_checkpoint(self, ranked: list[int]) -> None:
        self.set_record(saved_at=self.step)
        # Until the run has finished, there is always one to fall back on.
        self._prune(max(self.config.checkpoint.keep, 2), ranked)

    def finish(self, ranked: list[int]) -> None:
        """Once `model/` holds the last weights."""
        settings = self.config.checkpoint
        for best in self._best(ranked):
            self._link_best(best)
        # First, since a run that is killed before this would need its last checkpoint.
        self.set_record(state="finished", finished_at=self.step, optimizer_dropped=not settings.keep_optimizer)
        self._prune(settings.keep if settings.keep_optimizer else 0, ranked)
        if not settings.keep_optimizer:
            from rft.run.checkpoints import drop_optimizer_state

            for checkpoint in checkpoints_of(self.path):
                drop_optimizer_state(checkpoint)

    def _link_best(self, best: Path) -> None:
        """Replaces only our own link, or the checkpoint that it became in a copy of the run."""
        link = self.path / "best"
        is_our_link = link.is_symlink() and link.readlink().parent == Path("checkpoints")
        was_our_link = self.record.get("linked_best") and not link.is_symlink() and (link / "state.pt").exists()
        if is_our_link:
            link.unlink()
        elif was_our_link:
            remove_folder(link)
        elif os.path.lexists(link):
            log.warning(f"{link} was not made by this run, and is left alone. The best checkpoint is {best}")
            return
        with suppress(OSError):  # some file systems have no links
            link.symlink_to(best.relative_to(self.path))
            self.record["linked_best"] = True

    def _best(self, ranked: list[int]) -> list[Path]:
        """The checkpoint that comes first in `ranked`, if any does."""
        saved = {step_of(path): path for path in checkpoints_of(self.path)}
        return [saved[step] for step in ranked if step in saved][:1]

    def _prune(self, latest: int, ranked: list[int]) -> None:
        if self.config.checkpoint.keep:
            older = checkpoints_of(self.path)[::-1][latest:]
            for checkpoint in set(older) - set(self._best(ranked)):
                remove_folder(checkpoint)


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
        message = _first_line(record.getMessage())
        if message not in self.seen:
            self.seen.add(message)
            _append(self.path, {"step": self.folder.step, "message": message})


def _first_line(message: object) -> str:
    """Later lines quote other code's exceptions, which can hold a key, and people pass run folders on."""
    return str(message).partition("\n")[0].removesuffix(":")


def _append(path: Path, row: dict[str, Any]) -> None:
    with writing(path), path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(row) + "\n")
