"""Gathers one run's rows into a column for each key that may be needed."""

import math
import re
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import pandas as pd

from analysis.logs.keys import may_be_taken, step_key
from analysis.logs.readers import NO_STEP, Row

GAPS = {"", "none", "null", "na", "n/a", "-"}
WRAPPED = re.compile(r"(?:np\.\w+|tensor)\(([^,)]*)")
LAST_STEP = 2**31 - 1


class Columns:
    def __init__(self, source: str, step_keys: Sequence[str], named: Collection[str]) -> None:
        """`step_keys` and `named` are the keys that the user named, for the step and for anything else."""
        self.source = source
        self.step_keys = step_keys
        self.named = named
        self.step_key: str | None = None
        self.keys: dict[str, None] = {}
        """All that were seen, in order."""
        self.steps: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self.values: dict[str, array[float]] = defaultdict(lambda: array("d"))
        self.faults: dict[str, str] = {}
        """For a key, its first value that is no number. It matters only if the key is taken."""
        self.restarts: list[int] = []
        """The steps that it went back to."""
        self.lines_without_step: list[int] = []

    def add(self, row: Row, in_order: bool) -> None:
        """With `in_order`, a step that goes back is a restart, and what was logged after it is dropped."""
        self.keys.update(dict.fromkeys(row.values))
        kept = [key for key in row.values if key in self.named or may_be_taken(key)]
        step = self._step(row)
        if step is None:
            self.lines_without_step += [row.line] if kept else []
            return
        numbers = {}
        for key in kept:
            try:
                value = _number(row.values[key])
            except (ValueError, TypeError, OverflowError):
                self.faults.setdefault(key, f"line {row.line} has {row.values[key]!r:.40} for {key}")
                continue
            if math.isfinite(value):
                numbers[key] = value
        if in_order and any(self.steps[key] and self.steps[key][-1] > step for key in numbers):
            self.restarts.append(step)
            for key, steps in self.steps.items():
                kept_count = bisect_right(steps, step)
                del steps[kept_count:], self.values[key][kept_count:]
        for key, value in numbers.items():
            self.steps[key].append(step)
            self.values[key].append(value)

    def steps_with_two_values(self, key: str) -> list[int]:
        pairs = pd.DataFrame({"step": self.steps[key], "value": self.values[key]}).drop_duplicates()
        return sorted(pairs.step[pairs.step.duplicated()])

    def series(self, key: str) -> pd.Series:
        """By step. Of a step that was logged twice, the later value stands."""
        if key in self.faults:
            raise ValueError(f"{self.faults[key]}, which is not a plain number such as 1234.5")
        values = pd.Series(self.values[key], pd.Index(self.steps[key], dtype=int), dtype=float)
        return values[~values.index.duplicated(keep="last")]

    def _step(self, row: Row) -> int | None:
        if not self.step_key:
            named = [key for key in self.step_keys if key in row.values]
            self.step_key = named[0] if named else step_key(row.values)
        text = row.values.get(self.step_key or "")
        if text is None:
            return None
        if text is NO_STEP:
            raise ValueError(NO_STEP)
        try:
            step = _number(text)
        except (ValueError, TypeError, OverflowError):
            step = math.nan
        if not (0 <= step <= LAST_STEP and step.is_integer()):
            raise ValueError(f"line {row.line} has {text!r:.40} for {self.step_key}, which is not a step's number")
        return int(step)


def _number(value: Any) -> float:
    """NaN for a gap."""
    try:
        return float(value)
    except (ValueError, TypeError):
        text = str(value).strip()
    wrapped = WRAPPED.match(text)
    if wrapped:
        return float(wrapped[1])
    return math.nan if text.lower() in GAPS else float(text)
