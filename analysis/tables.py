"""Our tables: arms by benchmarks, and each arm's difference from its baseline."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from analysis.arms import Arm
from analysis.results import LoggedValues, Result, Selection, describe, reading
from analysis.runs import EvalSet, log, read_lines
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

    @property
    def label_names(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows for name in row.labels))


def our_tables(selection: Selection) -> list[Table]:
    """The scores and the differences, each if it has a row."""
    for message in selection.left_out:
        log.warning("left out of the scores: %s", message)
    return [table for table in (_scores(selection), _differences(selection)) if table.rows]


def estimate_cell(
    estimate: Estimate,
    result: Result | LoggedValues | None = None,
    sign: str = "",
    against: Result | LoggedValues | None = None,
) -> Cell:
    """A score in percent, or a difference from `against` in points. A logged metric keeps its unit, to three digits."""
    scale, style = 100, ".1f"
    if isinstance(result, LoggedValues):
        size = max(abs(value) for value in (estimate.mean, *result.values.values()))
        digits = 2 - math.floor(math.log10(size or 1))
        scale, style = 1, f".{max(digits, 0)}f" if digits <= 6 else ".2e"
    mean, low, high = (scale * value for value in (estimate.mean, estimate.low, estimate.high))
    mark, _ = FEW_SEEDS.get(min((len(side.runs) for side in (result, against) if side), default=0), ("", ""))
    if not math.isfinite(low):
        return Cell(f"{mean:{sign}z{style}}", mean, None, mark, result)
    text, low_text, high_text = (f"{value:{sign}z{style}}" for value in (mean, low, high))
    return Cell(text, mean, (low, high), f"[{low_text}, {high_text}]{mark}", result)


def seeds_and_step(results: Iterable[Result | LoggedValues | None]) -> dict[str, str]:
    found = list(filter(None, results))
    seeds, steps = {len(r.runs) for r in found}, {r.step for r in found if r.step is not None}
    return {"seeds": ", ".join(map(str, sorted(seeds))), "step": ", ".join(map(str, sorted(steps)))}


def interval_note(rows: list[Row]) -> str:
    marks = {cell.interval_text[-1:] for row in rows for cell in row.cells.values()}
    caveats = [f"{mark} {caveat}" for mark, caveat in FEW_SEEDS.values() if mark in marks]
    return " ".join(["Brackets: 95% intervals over seeds and problems.", *caveats])


def judge_notes(arm: Arm, results: Iterable[Result]) -> list[str]:
    """A warning, if what was counted as right need not be."""
    found = [(run, evaluation) for result in results for run, evaluation in result.evaluations.items()]
    rewards = {evaluation.shaped_reward for _, evaluation in found}
    for run, evaluation in found:
        # The first release did not record it, but kept each completion's reward.
        if ":" in (reward := str(run.settings.get("reward"))) and "non_default" not in run.record:
            rows = read_lines(evaluation.path.with_suffix(".jsonl"))
            rewards.add(reward if any(row.get("reward", 0) not in (0, 1) for row in rows) else None)
    return [
        f"Warning: the scores of {arm.label} may not be accuracy. Its reward {reward} gives values other than 0 and 1, "
        "and 1 or more was counted as right. Name a judge with correct=."
        for reward in sorted(filter(None, rewards))
    ]


def _other_judges(arms: Iterable[Arm]) -> list[str]:
    named = {arm.label: arm.settings.get("correct") or arm.settings.get("reward") for arm in arms}
    firsts = {label: spec[0] if isinstance(spec, list) else spec for label, spec in named.items() if spec}
    judges = {label: str(spec).rpartition(":")[2] for label, spec in firsts.items()}
    if len(set(judges.values())) < 2:
        return []
    listed = "; ".join(f"{label}: {judge}" for label, judge in judges.items())
    return [f"Warning: these runs have different judges ({listed}). To compare them, name one with correct=."]


def _scores(selection: Selection) -> Table:
    rows, warnings = [], []
    for arm, results in selection.chosen.items():
        cells = {
            column: estimate_cell(result.estimate(k), result)
            for eval_set, result in results.items()
            for column, k in _columns(selection, eval_set).items()
        }
        for key in selection.metrics:
            if arm in selection.steps and (logged := reading(arm, key, selection.steps[arm])):
                cells[LOGGED, key] = estimate_cell(logged.estimate(), logged)
        if cells:
            rows.append(Row({"method": arm.label} | seeds_and_step(cell.result for cell in cells.values()), cells))
        warnings += judge_notes(arm, results.values())
    warnings += _other_judges(selection.chosen)
    for warning in warnings:
        log.warning("%s", warning)
    notes = [selection.rule, *warnings, interval_note(rows), *_logged_notes(selection)]
    for eval_set, title in selection.titles.items():
        if shown := [results[eval_set] for results in selection.chosen.values() if eval_set in results]:
            timeouts = sum(e.timeouts for result in shown for e in result.evaluations.values())
            late = f"; {timeouts} answers timed out in grading and count as wrong" if timeouts else ""
            notes.append(f"{title}: {describe(eval_set)}{late}.")
    for arm, results in selection.chosen.items():
        if not _is_picked(selection) and selection.checkpoint == "last" and not _is_final(arm, *results.values()):
            notes.append(f"{arm.label} is scored before the end of its {arm.settings['steps']} steps.")
    if any(arm.start for arm in selection.arms):
        notes.append("A branch's steps include those before it branched.")
    notes += [f"Left out: {message}." for message in selection.left_out]
    return Table("scores", "Held-out scores (%)", _used_columns(selection, rows), rows, notes)


def _differences(selection: Selection) -> Table:
    rows, unpaired, warnings = [], [], []
    for arm, baseline in selection.baselines.items():
        cells = {}
        for eval_set, result in selection.chosen[arm].items():
            if (other := selection.chosen[baseline].get(eval_set)) is None:
                unpaired.append(f"{arm.label} on {selection.titles[eval_set]}, which {baseline.label} lacks")
                continue
            step = _step_to_compare(selection, arm, result.step, baseline, other.step)
            by_step = {own.step: own for own in selection.history.get(baseline, {}).get(eval_set, [other])}
            if (peer := by_step.get(step)) is None:
                unpaired.append(f"{arm.label} at step {result.step}, as {baseline.label} is at {other.step}")
                continue
            warnings += [*judge_notes(arm, [result]), *judge_notes(baseline, [peer])]
            for column, k in _columns(selection, eval_set).items():
                cells[column] = estimate_cell(result.minus(peer, k), result, "+", peer)
        for key in selection.metrics if {arm, baseline} <= selection.steps.keys() else ():
            step = _step_to_compare(selection, arm, selection.steps[arm], baseline, selection.steps[baseline])
            if step and (ours := reading(arm, key, selection.steps[arm])) and (theirs := reading(baseline, key, step)):
                cells[LOGGED, key] = estimate_cell(ours.minus(theirs), ours, "+", theirs)
        if cells:
            labels = {"method": arm.label, "against": baseline.label}
            rows.append(Row(labels | seeds_and_step(cell.result for cell in cells.values()), cells))
    notes = [
        selection.rule,
        *dict.fromkeys(warnings),
        interval_note(rows),
        *_logged_notes(selection),
        "Paired by problem, and by seed where both arms have the same seeds. "
        "The intervals are not corrected for the number of comparisons.",
    ]
    if any(arm.start != other.start for arm, other in selection.baselines.items()) and not _is_picked(selection):
        notes.append("Where one of the two is a branch, the baseline is taken at the row's step.")
    for message in dict.fromkeys(unpaired):
        log.warning("not compared: %s", message)
        notes.append(f"Not compared: {message}.")
    names = dict.fromkeys(baseline.name for baseline in selection.baselines.values())
    title = f"Difference from {' or '.join(names)} (points)"
    return Table("differences", title, _used_columns(selection, rows), rows, notes)


def _step_to_compare(
    selection: Selection, arm: Arm, step: int | None, baseline: Arm, baseline_step: int | None
) -> int | None:
    """The baseline's step that may be held against the arm's. It is -1 if none may."""
    if step == baseline_step or _is_picked(selection) or not (arm.method and baseline.method):
        return baseline_step
    if arm.start != baseline.start:
        return step
    return baseline_step if (step, baseline_step) == (_end(arm), _end(baseline)) else -1


def _is_picked(selection: Selection) -> bool:
    """Whether each arm has a best step of its own."""
    return selection.checkpoint == "best" or selection.select_on is not None


def _end(arm: Arm) -> int:
    return arm.start + arm.settings["steps"]


def _is_final(arm: Arm, *results: Result) -> bool:
    return not arm.method or all(result.step == _end(arm) for result in results)


def _logged_notes(selection: Selection) -> list[str]:
    note = (
        "Logged metrics are in their own units, with intervals over seeds alone. Each is a mean over the tenth of the "
        "steps that ends at the row's step, ten at most, or its last value if it is a score or was not logged there."
    )
    return [note] if selection.metrics else []


def _columns(selection: Selection, eval_set: EvalSet) -> dict[Column, int]:
    """An eval_set's columns, each with the k of the pass@k that it holds."""
    title, n = selection.titles[eval_set], eval_set.samples
    return {(title, f"avg@{n}"): 1} | ({(title, f"pass@{n}"): n} if n > 1 else {})


def _used_columns(selection: Selection, rows: list[Row]) -> list[Column]:
    columns = [column for eval_set in selection.titles for column in _columns(selection, eval_set)]
    columns += [(LOGGED, key) for key in selection.metrics]
    return [column for column in columns if any(column in row.cells for row in rows)]
