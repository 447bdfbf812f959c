"""How jobs stand, from their folders, their locks and Slurm's queue. It needs no torch."""

import contextlib
import json
import logging
import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rft.errors import UserError
from rft.run.folder import is_live, read_record
from rft.settings import read_yaml
from rft.sweep.queue import Entry, jobs_named
from rft.sweep.records import HIDDEN, Records, SlurmJob

log = logging.getLogger(__name__)

LIVE = ("queued", "running", "evaluating", "unknown")
TAIL_BYTES = 1 << 16


@dataclass(frozen=True)
class Standing:
    folder: Path
    state: str
    """One of LIVE, or pending, stopped, failed, finished or unreadable."""
    note: str = ""
    job: SlurmJob | None = None
    metrics: dict[str, Any] = field(default_factory=dict)
    """Those of the latest step."""
    steps_left: int = 0
    step_seconds: float | None = None
    """The mean of the latest steps."""


def find_runs(folder: Path) -> Iterator[Path]:
    """The runs at or below `folder`, with those that a sweep has planned and that have no folder yet."""
    if (folder / "run.json").is_file():
        yield folder
        return
    planned = {folder / path.parent.name for path in folder.glob(f"{HIDDEN}/runs/*/goal.json")}
    for path in sorted(planned | set(folder.glob("[!.]*/"))):
        if path in planned or (path / "run.json").is_file():
            yield path
        elif not path.is_symlink():
            yield from find_runs(path)


def survey(runs: Sequence[Path]) -> list[Standing]:
    queues: dict[str, dict[str, Entry] | None] = {}

    def look(run: Path) -> Standing:
        job, entry = Records(run).job(), None
        if job:
            if job.name not in queues:
                queues[job.name] = _ask_slurm(job.name)
            queue = queues[job.name]
            entry = Entry("UNKNOWN", "") if queue is None else queue.get(job.id)
        state, note = _state(run, job, entry)
        rows, goal = _latest_metrics(run), Records(run).goal()
        latest = rows[-1] if rows else {}
        steps = goal.steps if goal else _steps_of(run)
        times = [row["time/step"] for row in rows if row.get("time/step")]
        pace = statistics.fmean(times) if times else None
        return Standing(run, state, note, job, latest, max(steps - latest.get("step", 0), 0), pace)

    standings = []
    for run in runs:
        try:
            standings.append(look(run))
        except (UserError, OSError) as error:
            standings.append(Standing(run, "unreadable", str(error)))
    return standings


def _ask_slurm(name: str) -> dict[str, Entry] | None:
    try:
        return jobs_named(name)
    except UserError as error:
        log.warning(error)
        return None


def _state(run: Path, job: SlurmJob | None, entry: Entry | None) -> tuple[str, str]:
    records = Records(run)
    # Signs of life are read before the files, or a run that ends in between would look dead.
    waiting = records.waiting.exists() and _is_held(records.folder.parent)
    busy = _is_held(records.folder) or _is_held(run)
    record, goal = read_record(run), records.goal()
    trained = record.get("state") == "finished" and (not goal or record.get("step", 0) >= goal.steps)
    finished = goal.reached(run) if goal and goal.commands else trained
    if finished:
        return "finished", ""
    if busy or (entry and entry.state in ("RUNNING", "COMPLETING")):
        return "evaluating" if trained else "running", ""
    cause = tail(records.failure) or record.get("error")
    if entry and entry.state == "UNKNOWN":
        return "unknown", "Slurm cannot be asked about its job" + (f". It last failed: {cause}" if cause else "")
    if waiting or (entry and entry.live):
        return "queued", entry.reason if entry and entry.reason != "None" else ""
    if cause:
        return "failed", cause
    last_words = _last_words(run.parent, job, entry) if job else ""
    if (entry and entry.state == "CANCELLED") or record.get("state") == "stopped":
        return "stopped", last_words
    if job or record.get("state") == "running":
        return "failed", last_words or "its process is gone, and recorded no cause"
    return ("stopped", "trained, and not yet evaluated") if trained else ("pending", "")


def _is_held(folder: Path) -> bool:
    """Looking creates no folder."""
    return (folder / ".lock").exists() and is_live(folder)


def _last_words(out: Path, job: SlurmJob, entry: Entry | None) -> str:
    """Slurm's own log names time limits, memory limits and lost nodes, and outlasts the queue's memory."""
    lines = tail(out / HIDDEN / "slurm" / f"{job.id}_0_log.err").splitlines()
    errors = [line for line in lines if "error" in line.lower()] or lines
    ended = f"job {job.id} ended" + (f" as {entry.state}" if entry else "")
    return ": ".join([ended, *errors[-1:]])


def _steps_of(run: Path) -> int:
    config = run / "config.yaml"
    return read_yaml(config).get("steps", 0) if config.is_file() else 0


def _latest_metrics(run: Path) -> list[dict[str, Any]]:
    rows = []
    for line in tail(run / "metrics.jsonl").splitlines():
        with contextlib.suppress(ValueError, TypeError, RecursionError):  # a kill can tear the last line
            rows.append({**json.loads(line)})
    return rows


def tail(path: Path, start: int = 0) -> str:
    """The end of a file, from no earlier than byte `start`."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        file.seek(max(start, file.seek(0, os.SEEK_END) - TAIL_BYTES))
        return file.read().decode(errors="replace")
