"""Our tables: arms by benchmarks, each arm's difference from its baseline, and the settings that were tried."""

from collections.abc import Iterable

from analysis.arms import Arm
from analysis.cells import LOGGED, Cell, Column, Row, Table, estimate_cell, interval_note, seeds_and_step
from analysis.errors import log
from analysis.evaluations import METRICS, EvalSet
from analysis.results import Selection, describe
from analysis.scores import LoggedValues, Result, reading
from analysis.trends import trend_table

__all__ = ["Cell", "Column", "Row", "Table", "estimate_cell", "interval_note", "our_tables", "seeds_and_step"]

LOGGED_NOTE = (
    "Logged metrics are in their own units, with intervals over seeds alone. Each is a mean over the tenth of the "
    "steps that ends at the row's step, ten at most, or its last value if it is a score or was not logged there."
)


def our_tables(selection: Selection) -> list[Table]:
    """Those that have a row."""
    tables = [_scores(selection), _differences(selection), _tuning(selection), trend_table(selection.arms)]
    return [table for table in tables if table.rows]


def _scores(selection: Selection) -> Table:
    rows, left_out = [], list(selection.left_out)
    for arm, results in selection.chosen.items():
        cells = {}
        for eval_set, result in results.items():
            for column, metric in _columns(selection, eval_set).items():
                estimate = result.mean_of(metric)
                if estimate:
                    cells[column] = estimate_cell(estimate, result, percent=metric != "distinct")
        for key in selection.metrics if arm in selection.steps else ():
            logged = reading(arm, key, selection.steps[arm])
            if logged:
                cells[LOGGED, key] = estimate_cell(logged.estimate(), logged)
                left_out += _lacking(logged, key)
        if cells:
            cells |= _missing_cells(selection, arm)
            rows.append(Row({"method": arm.label} | seeds_and_step(cell.result for cell in cells.values()), cells))
    notes = [selection.rule, *_notes_on_cells(selection, rows)]
    for eval_set, title in selection.titles.items():
        results_shown = [own[eval_set] for own in selection.chosen.values() if eval_set in own]
        if results_shown:
            notes.append(f"{title}: {describe(eval_set)}.{_note_on_set(results_shown)}")
    if selection.checkpoint == "last" and not _is_picked(selection):
        for arm, results in selection.chosen.items():
            if arm.method and any(result.step != _end(arm) for result in results.values()):
                notes.append(f"{arm.label} is scored before the end of its {arm.settings['steps']} steps.")
    if any(arm.start for arm in selection.arms):
        notes.append("A branch's steps include those before it branched.")
    for message in left_out:
        log.warning("left out of the scores: %s", message)
        notes.append(f"Left out: {message}.")
    return Table("scores", "Held-out scores (%)", _used_columns(selection, rows), rows, notes, may_split=True)


def _missing_cells(selection: Selection, arm: Arm) -> dict[Column, Cell]:
    cells = {}
    for eval_set, results in selection.at_other_steps.get(arm, {}).items():
        nearest = min(results, key=lambda result: abs((result.step or 0) - selection.steps[arm]))
        average = next(iter(_columns(selection, eval_set)))
        cells[average] = Cell("no score", mark=f"evaluated at step {nearest.step}, not {selection.steps[arm]}")
    return cells


def _differences(selection: Selection) -> Table:
    rows, unpaired, left_out = [], [], list(selection.left_out)
    for arm, baseline in selection.baselines.items():
        cells: dict[Column, Cell] = {}
        for eval_set, result in selection.chosen[arm].items():
            peer = _peer(selection, arm, result, baseline)
            if isinstance(peer, str):
                unpaired.append(peer)
            else:
                cells |= _score_gains(_columns(selection, eval_set), result, peer, _other_verifiers(arm, baseline))
        for key in selection.metrics if {arm, baseline} <= selection.steps.keys() else ():
            step = _step_to_compare(selection, arm, selection.steps[arm], baseline, selection.steps[baseline])
            ours = reading(arm, key, selection.steps[arm])
            theirs = reading(baseline, key, step) if step else None
            if ours and theirs:
                cells[LOGGED, key] = estimate_cell(ours.minus(theirs), ours, "+", theirs)
                left_out += _lacking(ours, key) + _lacking(theirs, key)
            elif ours:
                unpaired.append(f"{key} of {arm.label} at step {ours.step}, where {baseline.label} has none to match")
        if cells:
            labels = {"method": arm.label, "against": baseline.label}
            rows.append(Row(labels | seeds_and_step(cell.result for cell in cells.values()), cells))
    notes = [
        selection.rule,
        *_notes_on_cells(selection, rows),
        "Paired by problem, and by seed where both arms have the same seeds. "
        "The intervals are not corrected for the number of comparisons.",
    ]
    if any(arm.start != other.start for arm, other in selection.baselines.items()) and not _is_picked(selection):
        notes.append("Where one of the two is a branch, the baseline is taken at the row's step.")
    notes += [f"Left out: {message}." for message in dict.fromkeys(left_out)]
    for message in dict.fromkeys(unpaired):
        log.warning("not compared: %s", message)
        notes.append(f"Not compared: {message}.")
    names = dict.fromkeys(baseline.name for baseline in selection.baselines.values())
    title = f"Difference from {' or '.join(names)} (points)"
    return Table("differences", title, _used_columns(selection, rows), rows, notes, may_split=True)


def _tuning(selection: Selection) -> Table:
    rows = []
    for arm, trial in selection.trials.items():
        cells = {
            (selection.titles[result.eval_set], f"avg@{result.eval_set.samples}"): estimate_cell(
                result.estimate(1), result
            )
            for result in trial.results
        }
        labels = {"method": arm.label, "reported": "yes" if arm in selection.arms else "no"}
        rows.append(Row(labels | seeds_and_step(trial.results), cells))
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    note = "Each at its best step. These scores made the choice, so they are optimistic, and are no result."
    any_lost = any(arm not in selection.arms for arm in selection.trials)
    return Table("tuning", "Settings tried (%)", columns, rows if any_lost else [], [note, interval_note(rows)])


def _peer(selection: Selection, arm: Arm, result: Result, baseline: Arm) -> Result | str:
    """The baseline's result that may be held against `result`, or why there is none."""
    theirs = selection.chosen[baseline]
    other = theirs.get(result.eval_set)
    if not other:
        other = next((own for own in theirs.values() if _shared_problems(result, own)), None)
    if not other:
        return f"{arm.label} on {selection.titles[result.eval_set]}, which {baseline.label} lacks"
    step = _step_to_compare(selection, arm, result.step, baseline, other.step)
    by_step = {own.step: own for own in selection.history.get(baseline, {}).get(other.eval_set, [other])}
    return by_step.get(step) or f"{arm.label} at step {result.step}, as {baseline.label} is at {other.step}"


def _shared_problems(result: Result, other: Result) -> list[str]:
    """Found by their text. There are none if the two are known to have been sampled differently."""
    samplings = {result.eval_set.sampling, other.eval_set.sampling} - {()}
    theirs = set(other.problem_ids) if len(samplings) < 2 else set()
    return [problem for problem in result.problem_ids if problem in theirs]


def _score_gains(columns: dict[Column, str], result: Result, peer: Result, marks: list[str]) -> dict[Column, Cell]:
    if result.eval_set != peer.eval_set:
        shared = _shared_problems(result, peer)
        if len(shared) < max(result.eval_set.problems, peer.eval_set.problems):
            marks = [*marks, f"on {len(shared)} shared problems"]
        result, peer = result.on(shared), peer.on(shared)
    cells = {}
    for column, metric in columns.items():
        gain = result.gain_over(peer, metric)
        if gain:
            cells[column] = estimate_cell(gain, result, "+", peer, percent=metric != "distinct", marks=marks)
    return cells


def _other_verifiers(arm: Arm, baseline: Arm) -> list[str]:
    """A mark, if different rewards decided what is right."""
    names = []
    for side in (arm, baseline):
        spec = side.settings.get("correct") or side.settings.get("reward")
        if spec:
            names.append(str(spec[0] if isinstance(spec, list) else spec).rpartition(":")[2])
    return [f"graded by {' against '.join(names)}"] if len(set(names)) == 2 else []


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


def _lacking(logged: LoggedValues, key: str) -> list[str]:
    return [f"{run.name} ({run.state}) has no {key} at step {logged.step}" for run in logged.missing]


def _notes_on_cells(selection: Selection, rows: list[Row]) -> list[str]:
    notes = [interval_note(rows)]
    if any("shaped reward" in cell.mark for row in rows for cell in row.cells.values()):
        notes.append("A reward with values other than 0 and 1 gives no accuracy. Name a verifier with correct=.")
    return [*notes, LOGGED_NOTE] if selection.metrics else notes


def _note_on_set(results: Iterable[Result]) -> str:
    evaluations = [evaluation for result in results for evaluation in result.evaluations.values()]
    kinds = {evaluation.classes.of_answers for evaluation in evaluations if evaluation.classes}
    note = ""
    if kinds and evaluations[0].eval_set.samples > 1:
        counted = " or ".join("answers" if of_answers else "right responses" for of_answers in sorted(kinds))
        note += f" distinct@k is the number of different {counted}."
    foreign = dict.fromkeys(evaluation.model for evaluation in evaluations if evaluation.sampled_elsewhere)
    if foreign and evaluations[0].eval_set.sampling:
        note += f" Another tool sampled {', '.join(foreign)}, in a way that is not known."
    return note


def _columns(selection: Selection, eval_set: EvalSet) -> dict[Column, str]:
    """A set's columns, each with its metric. With one sample there is only avg."""
    metrics = METRICS if eval_set.samples > 1 else METRICS[:1]
    return {(selection.titles[eval_set], f"{metric}@{eval_set.samples}"): metric for metric in metrics}


def _used_columns(selection: Selection, rows: list[Row]) -> list[Column]:
    columns = [column for eval_set in selection.titles for column in _columns(selection, eval_set)]
    columns += [(LOGGED, key) for key in selection.metrics]
    return [column for column in columns if any(column in row.cells for row in rows)]
