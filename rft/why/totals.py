"""A run's attributed steps, summed over a span of steps. It needs no torch."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError
from rft.run.folder import attribution_path, read_jsonl
from rft.run.stored import read_record, stored_config

BY = ("source", "region", "token", "position", "prompt")
FEWEST_FOR_ESTIMATE = 2
Tables = dict[str, dict[str, float]]


@dataclass(frozen=True)
class StoredRun:
    path: Path
    config: Config
    record: dict[str, Any]
    metrics: dict[int, dict[str, Any]]
    """By step."""

    @classmethod
    def open(cls, path: Path) -> "StoredRun":
        if not path.exists():
            raise UserError(f"there is no folder {path}")
        record = read_record(path)
        if not record or not (path / "config.yaml").is_file():
            near = [*sorted(path.glob("*/run.json")), *(folder / "run.json" for folder in path.parents)]
            hint = next((f": give {file.parent}" for file in near if file.is_file()), "")
            raise UserError(f"{path} is not a run of `rft train`, which has run.json and config.yaml{hint}")
        metrics = {row["step"]: row for row in read_jsonl(path / "metrics.jsonl", until_step=math.inf)}
        if not metrics:
            raise UserError(f"{path} has not finished a step yet")
        return cls(path, stored_config(path), record, metrics)

    def check_has(self, flag: str, step: int) -> None:
        if step not in self.metrics:
            raise UserError(f"{flag}: {self.path} has no step {step}. It has steps 1 to {max(self.metrics)}")

    def attributed(self, steps: range) -> list[int]:
        return [step for step in steps if attribution_path(self.path, step).exists()]

    def stored_probes(self) -> int:
        """How many probes its first attributed step had, or else its config's, which may be 0."""
        attributed = self.attributed(range(1, max(self.metrics) + 1))
        return _read_step(self.path, attributed[0])["probes"] if attributed else self.config.ledger.probes

    def to_replay(self, steps: range, estimate: bool) -> list[int]:
        """With `estimate`, a run that chose to attribute every Nth step needs no more, if that gives an error bar."""
        every = self.config.ledger.every
        if estimate and self.config.ledger.probes and every:
            chosen = [step for step in steps if step % every == 0]
            if len(chosen) >= FEWEST_FOR_ESTIMATE and self.attributed(steps) == chosen:
                return []
        return sorted(set(steps) - set(self.attributed(steps)))


@dataclass(frozen=True)
class Totals:
    steps: range
    attributed: int
    """If that is fewer than the steps, every total is an estimate."""
    probes: set[int]
    before: float
    after: float
    nats: Tables
    """Each table maps a name to its part in the change of entropy. `whole` has the change itself."""
    margins: Tables
    """Half the width of each total's 95% interval: 0 if every step is attributed."""
    standard_error: float | None
    """That of the tokens' share, in an estimate."""
    positions: Tables
    """Sums over the attributed steps' tokens at each position, which show whether the reward depends on them."""

    @property
    def measured(self) -> float:
        return self.nats["whole"]["measured"]


def sum_steps(run: StoredRun, steps: range) -> Totals:
    """The attributed steps are taken as a sample, without replacement, of all."""
    sums: Tables = {}
    squares: Tables = {}
    positions: Tables = {}
    ends, probes = [], set()
    attributed = run.attributed(steps)
    for step in attributed:
        entry = _read_step(run.path, step)
        add(sums, entry["nats"])
        add(squares, entry["nats"], lambda value: value**2)
        add(positions, entry["positions"])
        ends += [entry["before"], entry["after"]]
        probes.add(entry["probes"])
    known, count = len(attributed), len(steps)

    def standard_error(title: str, name: str) -> float:
        variance = max(squares[title][name] - sums[title][name] ** 2 / known, 0) / max(known - 1, 1)
        return math.sqrt(variance * count * (count - known) / known)

    t = 0.0
    if known < count:
        from scipy.special import stdtrit

        t = float(stdtrit(known - 1, 0.975))
    nats = add({}, sums, lambda value: value * count / known)
    margins = {title: {name: t * standard_error(title, name) for name in table} for title, table in sums.items()}
    error = standard_error("source", "tokens") if known < count else None
    return Totals(steps, known, probes, ends[0], ends[-1], nats, margins, error, positions)


def difference(first: Totals, second: Totals) -> tuple[Tables, Tables]:
    """The first's totals minus the second's, and their margins."""
    nats = add(add({}, first.nats), second.nats, lambda value: -value)
    squares: Tables = {}
    for totals in (first, second):
        add(squares, totals.margins, lambda value: value**2)
    return nats, add({}, squares, math.sqrt)


def add(totals: Tables, tables: Tables, function: Callable[[float], float] = float) -> Tables:
    for title, table in tables.items():
        total = totals.setdefault(title, {})
        for name, value in table.items():
            total[name] = total.get(name, 0.0) + function(value)
    return totals


def _read_step(run: Path, step: int) -> dict[str, Any]:
    path = attribution_path(run, step)
    try:
        entry = json.loads(path.read_bytes())
        nats = add({name: {} for name in BY}, entry["nats"])
        nats["whole"] = {"measured": sum(entry["nats"]["source"].values())}
        ends = {key: float(entry[key]) for key in ("before", "after")}
        return {"nats": nats, "positions": add({}, entry["positions"]), "probes": int(entry["probes"]), **ends}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is damaged. Delete it, and its step will be replayed") from None
