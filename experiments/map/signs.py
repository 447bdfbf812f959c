"""What GRPO alone shows of a task, and whether that predicts the gain from control."""

from collections.abc import Callable

import numpy as np

from analysis.arms import Arm
from analysis.findings.claims import POINTS, Claim, Effect, below
from analysis.findings.effects import END, mean, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.results import final_result, select
from analysis.stats import mean_of_seeds
from analysis.tables import Cell, Row, Table
from experiments.map.tasks import GAPS, LAB, Task, never_solved

Sign = Callable[[Arm], float]


def coverage_gained(arm: Arm) -> float:
    (untrained,) = select([arm], 0).chosen[arm].values()
    return float((untrained.correct == 0).mean()) - never_solved(arm)


def entropy_left(arm: Arm) -> float:
    last, first = mean("entropy", steps_of(arm, END)), mean("entropy", slice(1, 1))
    return float(np.mean([last(run) / first(run) for run in arm.runs]))


SIGNS = {"problems never solved": never_solved, "change in pass@16": coverage_gained, "entropy left": entropy_left}


def early_signs(results: Results, tasks: list[Task]) -> Findings:
    claims = [predicts(tasks, name, sign) for name, sign in SIGNS.items()]
    return Findings(claims, [preview_table(tasks), survey_table(results)])


def predicts(tasks: list[Task], name: str, sign: Sign) -> Claim:
    signs = np.array([sign(task.preview) for task in tasks])
    tests = [
        below(metric, Effect(mean_of_seeds(excess_errors(signs, np.array([t.gain(gap) for t in tasks]))), POINTS))
        for metric, gap in GAPS.items()
    ]
    text = f"The {name} after 100 steps of GRPO can predict what the controllers gain"
    how = "Each task's gain is predicted by a line fitted to the other tasks. Its error, minus that of their mean."
    return Claim(text, "ours", how, tests, lab=LAB)


def excess_errors(signs: np.ndarray, gains: np.ndarray) -> list[float]:
    """For each task: the error of a line through the others, minus the error of their mean."""
    excess = []
    for held_out, (sign, gain) in enumerate(zip(signs, gains, strict=True)):
        other_signs, other_gains = np.delete(signs, held_out), np.delete(gains, held_out)
        predicted = np.polyval(np.polyfit(other_signs, other_gains, 1), sign)
        excess.append(float(abs(predicted - gain) - abs(other_gains.mean() - gain)))
    return excess


def preview_table(tasks: list[Task]) -> Table:
    rows = []
    for task in tasks:
        cells = {("tuned:", "problems never solved"): _percent(task.stall)}
        cells |= {("100 steps:", name): _percent(sign(task.preview)) for name, sign in SIGNS.items()}
        rows.append(Row({"task": task.name}, cells))
    note = "In percent, on the dev sets, with the tuning seeds."
    return Table("previews", "What GRPO shows", list(rows[0].cells), rows, [note])


def survey_table(results: Results) -> Table:
    arms = {name.removeprefix("survey_"): results.arm(name) for name in results.runs if name.startswith("survey_")}
    rows = []
    for name, arm in sorted(arms.items(), key=lambda item: never_solved(item[1])):
        shares = {"avg@16": final_result(arm).scores(1).mean(), "problems never solved": never_solved(arm)}
        rows.append(Row({"task": name}, {("GRPO's", key): _percent(share) for key, share in shares.items()}))
    return Table("survey", "The survey", list(rows[0].cells), rows, ["In percent, on the dev sets, with seed 100."])


def _percent(share: float) -> Cell:
    return Cell(f"{100 * share:z.0f}", 100 * share)
