"""On which tasks entropy control pays, and whether a short GRPO run tells."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import POINTS, Claim, Effect, above, below
from analysis.findings.effects import END, avg_gap, mean, pass_gap, scored_on, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.results import final_result
from analysis.stats import mean_of_seeds
from analysis.tables import Cell, Column, Row, Table, estimate_cell, interval_note

TASKS = ("taught32", "long96", "wide48", "countdown", "short32", "plain40", "blind32")
METHODS = ("entropic", "track", "maxrl")
GAPS = {"avg@16": avg_gap, "pass@16": pass_gap}
Gap = Callable[[Arm, Arm], Effect]


@dataclass(frozen=True)
class Task:
    name: str
    survey: Arm
    """One GRPO run, with a tuning seed and the dev set."""
    grpo: Arm
    others: list[Arm]


def never_solved(survey: Arm) -> float:
    return float((final_result(survey).correct == 0).mean())


def entropy_left(survey: Arm) -> float:
    (run,) = survey.runs
    return mean("entropy", steps_of(survey, END))(run) / mean("entropy", slice(1, 1))(run)


SIGNS = {"the share of problems that it never solves": never_solved, "the share of its entropy left": entropy_left}


def findings(results: Results) -> Findings:
    tasks = sorted((task(results, name) for name in TASKS), key=lambda task: never_solved(task.survey))
    claims = [
        Claim(
            f"In one GRPO run, {text} predicts what the controllers gain",
            "ours",
            "Each task's gain is predicted by a line fitted to the other tasks. Its error, minus that of their mean.",
            [below(metric, excess_error(tasks, sign, gap)) for metric, gap in GAPS.items()],
            "map",
            headline=sign is never_solved,
            lab="Paths",
        )
        for text, sign in SIGNS.items()
    ]
    claims += [
        Claim(
            f"On an average task, the controllers gain {metric}",
            "ours",
            "The mean over tasks of the two controllers' mean gain, with its interval over tasks.",
            [above(metric, Effect(mean_of_seeds(list(gains(tasks, gap))), POINTS))],
            "map",
            lab="Paths",
        )
        for metric, gap in GAPS.items()
    ]
    figure = plots.figure(*(gain_panel(tasks, *gap) for gap in GAPS.items()), shared_legend=True)
    return Findings(claims, [gain_table(tasks), survey_table(results)], {"map": figure}, "The map")


def task(results: Results, name: str) -> Task:
    if name == "plain40":
        headline = Results(results.folder.parents[1] / "headline/results")
        arms = [scored_on(headline.arm(method), "paths_test") for method in ("grpo", *METHODS)]
    else:
        arms = [results.arm(f"{name}_{method}") for method in ("grpo", *METHODS)]
    return Task(name, results.arm(f"survey_{name}"), arms[0], arms[1:])


def gains(tasks: list[Task], gap: Gap) -> np.ndarray:
    """For each task, the mean of EntroPIC's and Track's."""
    return np.array([np.mean([gap(arm, task.grpo).estimate.mean for arm in task.others[:2]]) for task in tasks])


def excess_error(tasks: list[Task], sign: Callable[[Arm], float], gap: Gap) -> Effect:
    x, y = np.array([sign(task.survey) for task in tasks]), gains(tasks, gap)
    excess = []
    for held_out in range(len(tasks)):
        rest = np.arange(len(tasks)) != held_out
        predicted = np.polyval(np.polyfit(x[rest], y[rest], 1), x[held_out])
        excess.append(abs(predicted - y[held_out]) - abs(y[rest].mean() - y[held_out]))
    return Effect(mean_of_seeds(excess), POINTS)


def gain_panel(tasks: list[Task], metric: str, gap: Gap) -> plots.Panel:
    def draw(axes: Axes) -> None:
        x = np.array([100 * never_solved(task.survey) for task in tasks])
        for number, pen in enumerate(plots.legend_pens(axes, tasks[0].others, markers=True).values()):
            estimates = [gap(task.others[number], task.grpo).estimate for task in tasks]
            y, low, high = 100 * np.array([[e.mean, e.low, e.high] for e in estimates]).T
            axes.errorbar(x + 0.5 * (number - 1), y, [y - low, high - y], fmt=pen.marker, color=pen.colour)
        axes.axhline(0, color="grey", linewidth=0.8, zorder=0)
        axes.set(title=f"Gain over GRPO in {metric} (points)", xlabel="problems that a GRPO run never solves (%)")

    return draw


def gain_table(tasks: list[Task]) -> Table:
    rows = []
    for task in tasks:
        own = final_result(task.grpo)
        for arm in task.others:
            cells: dict[Column, Cell] = {}
            for (metric, gap), k in zip(GAPS.items(), (1, 16), strict=True):
                cells["GRPO's", metric] = Cell(f"{100 * own.scores(k).mean():.1f}", 100 * own.scores(k).mean())
                cells["gain in", metric] = estimate_cell(gap(arm, task.grpo).estimate, final_result(arm), "+")
            rows.append(Row({"task": task.name, "method": arm.label, "seeds": str(len(arm.runs))}, cells))
    note = f"Scores in percent, and gains in points, on each task's test set. {interval_note(rows)}"
    return Table("gains", "Gains over GRPO", list(rows[0].cells), rows, [note])


def survey_table(results: Results) -> Table:
    rows = []
    for name in (name for name in results.runs if name.startswith("survey_")):
        arm = results.arm(name)
        shares = {"avg@16": final_result(arm).scores(1).mean(), "never solved": never_solved(arm)}
        shares["entropy left"] = entropy_left(arm)
        labels = {"task": name.removeprefix("survey_"), "steps": str(arm.settings["steps"])}
        rows.append(Row(labels, {("GRPO's", key): Cell(f"{100 * v:.0f}", 100 * v) for key, v in shares.items()}))
    rows.sort(key=lambda row: row.cells["GRPO's", "never solved"].value or 0)
    return Table("tuning_survey", "The survey", list(rows[0].cells), rows, ["In percent, on dev sets, with seed 100."])
