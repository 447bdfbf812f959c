"""On which tasks entropy control pays."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import CORRELATION, POINTS, Claim, Effect, above
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from analysis.plots.style import GREY
from analysis.results import final_result
from analysis.stats import correlation, mean_of_seeds
from analysis.tables import Cell, Column, Row, Table, estimate_cell, interval_note
from experiments.map.field import whole_field
from experiments.map.higher import higher_arms, higher_curve
from experiments.map.signs import early_signs
from experiments.map.tasks import GAPS, LAB, METHODS, TASKS, Gap, Task, load_task


def findings(results: Results) -> Findings:
    tasks = sorted((load_task(results, name) for name in TASKS), key=lambda task: task.stall)
    claims = [
        *(beats_on_average(tasks, method, "grpo") for method in METHODS[1:]),
        beats_on_average(tasks, "track", "maxrl"),
        Claim(
            "The more problems a tuned GRPO never solves, the more the controllers gain",
            "ours",
            "The correlation over tasks, with the mean of the two controllers' gains.",
            [above(metric, stall_against_gain(tasks, gap)) for metric, gap in GAPS.items()],
            "map",
            headline=True,
            lab=LAB,
        ),
    ]
    tried = [tuning_table(task.tried, f"tuning_{task.name}", task.name) for task in tasks if task.name != "plain40"]
    higher = higher_arms(results, tasks)
    parts = [
        Findings(claims, [gain_table(tasks), *tried], {"map": lambda: gain_figure(tasks, higher)}),
        early_signs(results, tasks),
        higher_curve(results, higher),
        whole_field(results, next(arm for task, arm in higher if task.name == "dim32")),
    ]
    return Findings.join("The map", parts)


def beats_on_average(tasks: list[Task], method: str, other: str) -> Claim:
    tests = [
        above(metric, Effect(mean_of_seeds([task.gain(gap, [method], other) for task in tasks]), POINTS))
        for metric, gap in GAPS.items()
    ]
    arms = tasks[0].arms
    text = f"On an average task, {arms[method].label} beats a tuned {arms[other].label} on both avg@k and pass@k"
    how = "The mean difference of held-out scores, with its interval over tasks."
    return Claim(text, "ours", how, tests, "map", headline=other == "grpo", lab=LAB)


def stall_against_gain(tasks: list[Task], gap: Gap) -> Effect:
    return Effect(correlation([task.stall for task in tasks], [task.gain(gap) for task in tasks]), CORRELATION)


def gain_table(tasks: list[Task]) -> Table:
    rows = []
    for task in tasks:
        grpo = task.arms["grpo"]
        for (metric, gap), k in zip(GAPS.items(), (1, 16), strict=True):
            cells: dict[Column, Cell] = {("GRPO's", "score"): estimate_cell(final_result(grpo).estimate(k))}
            for arm in (task.arms[method] for method in METHODS[1:]):
                cells["gain of", arm.label] = estimate_cell(gap(arm, grpo).estimate, final_result(arm), "+")
            rows.append(Row({"task": task.name, "metric": metric, "seeds": str(len(grpo.runs))}, cells))
    note = f"Scores in percent, and gains in points, on each task's test set. {interval_note(rows)}"
    return Table("gains", "Gains over a tuned GRPO", list(rows[0].cells), rows, [note])


def gain_figure(tasks: list[Task], higher: list[tuple[Task, Arm]]) -> Figure:
    figure = plots.figure(*(gain_panel(tasks, higher, *gap) for gap in GAPS.items()), shared_legend=True)()
    figure.set_size_inches(10.2, 3.4)
    return figure


def gain_panel(tasks: list[Task], higher: list[tuple[Task, Arm]], metric: str, gap: Gap) -> plots.Panel:
    series = [*([(task, task.arms[method]) for task in tasks] for method in METHODS[1:]), higher]

    def draw(axes: Axes) -> None:
        places = {task.name: place for place, task in enumerate(tasks)}
        pens = plots.legend_pens(axes, [pairs[0][1] for pairs in series], markers=True)
        for number, (pairs, pen) in enumerate(zip(series, pens.values(), strict=True)):
            x = [places[task.name] + 0.18 * (number - 1) for task, _ in pairs]
            estimates = [gap(arm, task.arms["grpo"]).estimate for task, arm in pairs]
            y, low, high = 100 * np.array([[e.mean, e.low, e.high] for e in estimates]).T
            axes.errorbar(x, y, [y - low, high - y], fmt=pen.marker, color=pen.colour, markersize=4, linewidth=1)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_xticks(range(len(tasks)), [f"{task.stall:.0%}\n{task.name}" for task in tasks])
        axes.set(title=f"Gain in {metric} (points)", xlabel="problems that a tuned GRPO never solves")

    return draw
