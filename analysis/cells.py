"""What a table is made of, whatever its format."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from analysis.scores import LoggedValues, Result
from analysis.stats import Estimate

Column = tuple[str, str]
"""A benchmark and a metric."""

LOGGED = "logged"
"""Stands in the benchmark's place for a logged metric."""

FEW_SEEDS = {
    1: ("†", "One seed: the interval leaves out how much another run would differ."),
    2: ("‡", "Two seeds: one difference says little of how runs vary, so the interval may be far too narrow or wide."),
}


@dataclass(frozen=True)
class Cell:
    """A number, as it is printed and as it is."""

    text: str
    value: float | None = None
    interval: tuple[float, float] | None = None
    interval_text: str = ""
    result: Result | LoggedValues | None = None
    bold: bool = False
    mark: str = ""
    """What casts doubt on the number, or why there is none. Every format prints it in the cell."""
    against: Result | LoggedValues | None = None
    """Of a difference, the baseline's side."""


@dataclass(frozen=True)
class Row:
    labels: dict[str, str]
    cells: dict[Column, Cell]


@dataclass(frozen=True)
class Table:
    name: str
    """Its files' name, without the extension."""
    title: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)
    may_split: bool = False
    """Whether LaTeX sets a wide one in parts, one below the other. Otherwise it shrinks to fit."""

    @property
    def label_names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.labels))


def estimate_cell(
    estimate: Estimate,
    result: Result | LoggedValues | None = None,
    sign: str = "",
    against: Result | LoggedValues | None = None,
    *,
    percent: bool = True,
    marks: Sequence[str] = (),
) -> Cell:
    """A score in percent, or a difference from `against` in points. A logged metric keeps its unit, to three digits.

    If either side's score means nothing there is no number, and if it is doubtful the cell says why.
    """
    all_marks = list(marks)
    for side, whose in ((result, ""), (against, "baseline: ")):
        if isinstance(side, Result):
            if side.withheld:
                return Cell("no score", result=result, mark=whose + side.withheld, against=against)
            all_marks += [whose + mark for mark in side.marks if mark not in all_marks]
    scale, style = (100, ".1f") if percent else (1, ".2f")
    if isinstance(result, LoggedValues):
        scale, style = 1, _three_digits([estimate.mean, *result.values.values()])
    mean, low, high = (scale * value for value in (estimate.mean, estimate.low, estimate.high))
    fewest_seeds = min((len(side.runs) for side in (result, against) if side), default=0)
    dagger, _ = FEW_SEEDS.get(fewest_seeds, ("", ""))
    text, low_text, high_text = (f"{value:{sign}z{style}}" for value in (mean, low, high))
    interval = (low, high) if math.isfinite(low) else None
    interval_text = f"[{low_text}, {high_text}]{dagger}" if interval else dagger
    return Cell(text, mean, interval, interval_text, result, mark=", ".join(all_marks), against=against)


def seeds_and_step(results: Iterable[Result | LoggedValues | None]) -> dict[str, str]:
    found = [result for result in results if result]
    counts = sorted({(len(result.runs), len(result.runs) + len(result.missing)) for result in found})
    seeds = [str(used) if used == started else f"{used} of {started}" for used, started in counts]
    steps = sorted({result.step for result in found if result.step is not None})
    return {"seeds": ", ".join(seeds), "step": ", ".join(map(str, steps))}


def interval_note(rows: list[Row]) -> str:
    daggers = {cell.interval_text[-1:] for row in rows for cell in row.cells.values()}
    caveats = [f"{dagger} {caveat}" for dagger, caveat in FEW_SEEDS.values() if dagger in daggers]
    return " ".join(["Brackets: 95% intervals over seeds and problems.", *caveats])


def _three_digits(values: Sequence[float]) -> str:
    """The format that gives the largest of them three digits."""
    decimals = 2 - math.floor(math.log10(max(map(abs, values)) or 1))
    return f".{max(decimals, 0)}f" if decimals <= 6 else ".2e"
