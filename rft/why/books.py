"""A run's attributed steps, summed over a span of steps. It needs no torch."""

import json
import math
import statistics
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rft.config import Config
from rft.errors import UserError
from rft.run.folder import attribution_path, read_jsonl, read_record
from rft.run.sameness import stored_config

BY = ("source", "region", "token", "position", "prompt")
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
        if not (record := read_record(path)) or not (path / "config.yaml").is_file():
            remedy = "Only those can be replayed"
            if inside := sorted(path.glob("*/run.json")):
                remedy = f"Choose one in it, such as {inside[0].parent}"
            elif around := [folder for folder in path.parents if (folder / "run.json").is_file()]:
                remedy = f"It lies in one: give {around[0]}"
            raise UserError(f"{path} is not a run of `rft train`, which has run.json and config.yaml. {remedy}")
        if not (metrics := {row["step"]: row for row in read_jsonl(path / "metrics.jsonl", until_step=np.inf)}):
            raise UserError(f"{path} has not finished a step yet")
        return cls(path, stored_config(path), record, metrics)

    def check_has(self, flag: str, step: int) -> None:
        if step not in self.metrics:
            raise UserError(f"{flag}: {self.path} has no step {step}. It has steps 1 to {max(self.metrics)}")

    def attributed(self, steps: range) -> list[int]:
        return [step for step in steps if attribution_path(self.path, step).exists()]

    def stored_probes(self) -> int:
        """How many probes its first attributed step had, or else its config's, which may be 0."""
        first = self.attributed(range(1, max(self.metrics) + 1))[:1]
        return min(sum_books(self, range(first[0], first[0] + 1)).probes) if first else self.config.ledger.probes

    def to_replay(self, steps: range, estimate: bool) -> list[int]:
        """With `estimate`, a run that chose to attribute every Nth step lets each stand for those around it."""
        ledger = self.config.ledger
        reach = max(ledger.every, 1) if estimate and ledger.probes else 1
        covered = {near for step in self.attributed(steps) for near in range(step - reach + 1, step + reach)}
        return [step for step in steps if step not in covered]


@dataclass(frozen=True)
class Books:
    steps: range
    attributed: int
    """If that is fewer than the steps, every sum is an estimate."""
    error: float | None
    """Then, from two attributed steps on, the standard error of the tokens' share."""
    probes: set[int]
    before: float
    after: float
    nats: Tables
    """Each table maps a name to its part in the change of entropy."""
    positions: Tables
    """Sums over the attributed steps' tokens at each position, which show whether the reward depends on them."""

    @property
    def measured(self) -> float:
        return sum(self.nats["source"].values())


def sum_books(run: StoredRun, steps: range) -> Books:
    """Each step that is not attributed counts as the nearest that is."""
    attributed = run.attributed(steps)
    borders = np.convolve(attributed, [0.5, 0.5])[1:-1]
    weights = Counter(attributed[index] for index in np.searchsorted(borders, steps))
    nats: Tables = {name: {} for name in BY}
    positions: Tables = {}
    ends, shares, probes = [], [], set()
    for step in attributed:
        path = attribution_path(run.path, step)
        try:
            entry = json.loads(path.read_bytes())
            _add(nats, entry["nats"], weights[step])
            _add(positions, entry["positions"], 1)
            ends += [float(entry["before"]), float(entry["after"])]
            shares.append(float(entry["nats"]["source"]["tokens"]))
            probes.add(int(entry["probes"]))
        except (ValueError, KeyError, TypeError, AttributeError):
            raise UserError(f"{path} is damaged. Delete it, and its step will be replayed") from None
    known, left_out = len(attributed), len(steps) - len(attributed)
    error = statistics.stdev(shares) * math.sqrt(len(steps) * left_out / known) if known > 1 and left_out else None
    return Books(steps, known, error, probes, ends[0], ends[-1], nats, positions)


def difference(first: Tables, second: Tables) -> Tables:
    tables: Tables = {}
    _add(tables, first, 1)
    _add(tables, second, -1)
    return tables


def _add(totals: Tables, tables: Tables, weight: float) -> None:
    for title, table in tables.items():
        total = totals.setdefault(title, {})
        for name, value in table.items():
            total[name] = total.get(name, 0.0) + weight * value
