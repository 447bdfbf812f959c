"""Our tables: arms by benchmarks, and each arm's difference from GRPO."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from analysis.arms import Arm, find_baseline
from analysis.results import Result, Selection, describe
from analysis.runs import Exam, log
from analysis.stats import Estimate

Column = tuple[str, str]
"""A benchmark and a metric."""

ONE_SEED = "†"


@dataclass(frozen=True)
class Cell:
    """A number in percent or in points, as it is printed and as it is."""

    text: str
    value: float | None = None
    interval: tuple[float, float] | None = None
    interval_text: str = ""
    result: Result | None = None


@dataclass(frozen=True)
class Row:
    labels: dict[str, str]
    cells: dict[Column, Cell]


@dataclass(frozen=True)
class Table:
    name: str
    """The stem of its files."""
    title: str
    columns: list[Column]
    rows: list[Row]
    notes: list[str] = field(default_factory=list)

    @property
    def label_names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.labels))


def our_tables(selection: Selection) -> list[Table]:
    """The scores and the differences, each if it has a row."""
    for message in selection.left_out:
        log.warning("left out of the scores: %s", message)
    return [table for table in (_scores(selection), _differences(selection)) if table.rows]


def estimate_cell(estimate: Estimate, result: Result | None = None, sign: str = "", one_seed: bool = False) -> Cell:
    mean, low, high = (100 * value for value in (estimate.mean, estimate.low, estimate.high))
    mark = ONE_SEED if one_seed or (result and len(result.seeds) == 1) else ""
    return Cell(f"{mean:{sign}z.1f}", mean, (low, high), f"[{low:{sign}z.1f}, {high:{sign}z.1f}]{mark}", result)


def seeds_and_step(results: Iterable[Result]) -> dict[str, str]:
    results = list(results)
    seeds, steps = {len(r.seeds) for r in results}, {r.step for r in results if r.step is not None}
    return {"seeds": ", ".join(map(str, sorted(seeds))), "step": ", ".join(map(str, sorted(steps)))}


def interval_note(rows: list[Row]) -> str:
    note = "Brackets: 95% intervals over seeds and problems."
    if any(cell.interval_text.endswith(ONE_SEED) for row in rows for cell in row.cells.values()):
        note += f" {ONE_SEED} One seed: the interval leaves out how much another run would differ."
    return note


def _scores(selection: Selection) -> Table:
    rows = []
    for arm, results in selection.chosen.items():
        cells = {
            column: estimate_cell(result.estimate(k), result)
            for exam, result in results.items()
            for column, k in _columns(selection, exam).items()
        }
        if cells:
            rows.append(Row({"method": arm.label} | seeds_and_step(results.values()), cells))
    notes = [selection.rule, interval_note(rows)]
    for exam, title in selection.titles.items():
        if shown := [results[exam] for results in selection.chosen.values() if exam in results]:
            timeouts = sum(e.timeouts for result in shown for e in result.evaluations.values())
            late = f"; {timeouts} answers timed out in grading and count as wrong" if timeouts else ""
            notes.append(f"{title}: {describe(exam)}{late}.")
    for arm, results in selection.chosen.items():
        if selection.checkpoint == "last" and not all(_is_final(arm, r) for r in results.values()):
            notes.append(f"{arm.label} is scored before the end of its {arm.settings['steps']} steps.")
    notes += [f"Left out: {message}." for message in selection.left_out]
    return Table("scores", "Held-out scores (%)", _used_columns(selection, rows), rows, notes)


def _differences(selection: Selection) -> Table:
    rows, unpaired = [], []
    for arm in selection.arms:
        if (baseline := find_baseline(arm, selection.arms)) is None:
            continue
        cells, paired = {}, []
        for exam, result in selection.chosen[arm].items():
            other = selection.chosen[baseline].get(exam)
            if other is None:
                unpaired.append(f"{arm.label} on {selection.titles[exam]}, which {baseline.label} lacks")
                continue
            both_final = _is_final(arm, result) and _is_final(baseline, other)
            if result.step != other.step and not both_final and selection.checkpoint != "best":
                unpaired.append(f"{arm.label} at step {result.step}, as {baseline.label} is at {other.step}")
                continue
            paired.append(result)
            for column, k in _columns(selection, exam).items():
                cells[column] = estimate_cell(result.minus(other, k), result, "+", len(other.seeds) == 1)
        if cells:
            rows.append(Row({"method": arm.label, "against": baseline.label} | seeds_and_step(paired), cells))
    notes = [
        selection.rule,
        interval_note(rows),
        "Paired by problem, and by seed where both arms have the same seeds. "
        "The intervals are not corrected for the number of comparisons.",
    ]
    for message in dict.fromkeys(unpaired):
        log.warning("not compared: %s", message)
        notes.append(f"Not compared: {message}.")
    return Table("differences", "Difference from GRPO (points)", _used_columns(selection, rows), rows, notes)


def _is_final(arm: Arm, result: Result) -> bool:
    return result.step == arm.settings.get("steps", result.step)


def _columns(selection: Selection, exam: Exam) -> dict[Column, int]:
    """An exam's columns, each with the k of the pass@k that it holds."""
    title, n = selection.titles[exam], exam.samples
    return {(title, f"avg@{n}"): 1} | ({(title, f"pass@{n}"): n} if n > 1 else {})


def _used_columns(selection: Selection, rows: list[Row]) -> list[Column]:
    columns = [column for exam in selection.titles for column in _columns(selection, exam)]
    return [column for column in columns if any(column in row.cells for row in rows)]
