"""On which tasks entropy control pays, and whether a short GRPO run tells."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import CORRELATION, POINTS, Claim, Effect, above, below
from analysis.findings.effects import END, avg_gap, best_tried, mean, pass_gap, scored_on, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from analysis.plots.style import GREY
from analysis.results import final_result, select
from analysis.stats import correlation, mean_of_seeds
from analysis.tables import Cell, Column, Row, Table, estimate_cell, interval_note

TASKS = ("taught32", "countdown", "plain40", "skewed32", "dim32", "blind32")
METHODS = ("grpo", "entropic", "track", "maxrl")
GAPS = {"avg@16": avg_gap, "pass@16": pass_gap}
LAB = "Paths and Countdown"

Gap = Callable[[Arm, Arm], Effect]
Sign = Callable[[Arm], float]


@dataclass(frozen=True)
class Task:
    name: str
    preview: Arm
    """100 steps of an untuned GRPO, on the tuning seeds and the dev set."""
    tried: list[Arm]
    arms: dict[str, Arm]

    @property
    def stall(self) -> float:
        """From the tuning runs, so that it shares no noise with the gains."""
        return never_solved(best_tried([arm for arm in self.tried if arm.method == "grpo"]))

    def gain(self, gap: Gap, methods: Sequence[str] = ("entropic", "track"), over: str = "grpo") -> float:
        return float(np.mean([gap(self.arms[method], self.arms[over]).estimate.mean for method in methods]))


def never_solved(arm: Arm) -> float:
    return float((final_result(arm).correct == 0).mean())


def coverage_gained(arm: Arm) -> float:
    (untrained,) = select([arm], 0).chosen[arm].values()
    return float((untrained.correct == 0).mean()) - never_solved(arm)


def entropy_left(arm: Arm) -> float:
    last, first = mean("entropy", steps_of(arm, END)), mean("entropy", slice(1, 1))
    return float(np.mean([last(run) / first(run) for run in arm.runs]))


SIGNS = {"problems never solved": never_solved, "change in pass@16": coverage_gained, "entropy left": entropy_left}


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
        *(predicts(tasks, name, sign) for name, sign in SIGNS.items()),
    ]
    tables = [gain_table(tasks), preview_table(tasks), survey_table(results)]
    tuned = [name for name in (*TASKS, "long96") if name != "plain40"]
    tables += [tuning_table(results.arms(f"tune_{name}_"), f"tuning_{name}", name) for name in tuned]
    figure = plots.figure(*(gain_panel(tasks, *gap) for gap in GAPS.items()), shared_legend=True)
    stalled = [task for task in tasks if task.name in ("dim32", "blind32")]
    return Findings.join("The map", [Findings(claims, tables, {"map": figure}), higher_curve(results, stalled)])


def higher_curve(results: Results, tasks: list[Task]) -> Findings:
    """Added after tuning had shown that on these tasks the default curve lies below GRPO's own entropy."""
    higher = [(task, results.arm(f"higher_{task.name}", "Track, twice the curve")) for task in tasks]
    claims = [
        Claim(
            f"Where GRPO stalls badly, Track with twice its curve beats {tasks[0].arms[other].label} on both scores",
            "ours",
            "The difference of held-out scores.",
            [
                above(f"{metric} on {task.name}", gap(arm, task.arms[other]))
                for task, arm in higher
                for metric, gap in GAPS.items()
            ],
            "higher",
            headline=True,
            lab=LAB,
        )
        for other in ("grpo", "maxrl")
    ]
    panels = [
        plots.curves(f"Entropy on {task.name} (nats)", [*task.arms.values(), arm], targets=False) for task, arm in higher
    ]
    tried = tuning_table(results.arms("higher_tune_"), "tuning_higher", "Higher curves on dim32")
    return Findings(claims, [tried], {"higher": plots.figure(*panels, shared_legend=True)})


def load_task(results: Results, name: str) -> Task:
    preview = results.arm(f"preview_{name}")
    if name == "plain40":
        headline = Results(results.folder.parents[1] / "headline/results")
        arms = {method: scored_on(headline.arm(method), "paths_test") for method in METHODS}
        return Task(name, preview, headline.arms("tune_"), arms)
    arms = {method: results.arm(f"{name}_{method}") for method in METHODS}
    return Task(name, preview, results.arms(f"tune_{name}_"), arms)


def beats_on_average(tasks: list[Task], method: str, other: str) -> Claim:
    tests = [
        above(metric, Effect(mean_of_seeds([task.gain(gap, [method], other) for task in tasks]), POINTS))
        for metric, gap in GAPS.items()
    ]
    arms = tasks[0].arms
    text = f"On an average task, {arms[method].label} beats a tuned {arms[other].label} on both avg@k and pass@k"
    how = "The mean difference of held-out scores, with its interval over tasks."
    return Claim(text, "ours", how, tests, "map", headline=method == "track", lab=LAB)


def stall_against_gain(tasks: list[Task], gap: Gap) -> Effect:
    return Effect(correlation([task.stall for task in tasks], [task.gain(gap) for task in tasks]), CORRELATION)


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


def gain_panel(tasks: list[Task], metric: str, gap: Gap) -> plots.Panel:
    def draw(axes: Axes) -> None:
        x = np.array([100 * task.stall for task in tasks])
        pens = plots.legend_pens(axes, [tasks[0].arms[method] for method in METHODS[1:]], markers=True)
        for number, (method, pen) in enumerate(zip(METHODS[1:], pens.values(), strict=True)):
            estimates = [gap(task.arms[method], task.arms["grpo"]).estimate for task in tasks]
            y, low, high = 100 * np.array([[e.mean, e.low, e.high] for e in estimates]).T
            axes.errorbar(x + 0.5 * (number - 1), y, [y - low, high - y], fmt=pen.marker, color=pen.colour)
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set(title=f"Gain over GRPO in {metric} (points)", xlabel="problems that GRPO never solves (%)")

    return draw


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
