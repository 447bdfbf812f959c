"""Whether track does no harm, and whether it beats the best baseline."""

from collections.abc import Callable
from dataclasses import astuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import plots
from analysis.arms import Arm
from analysis.cells import Cell, Column, Row, Table, estimate_cell
from analysis.findings.claims import POINTS, Claim, Effect, above
from analysis.findings.effects import avg_gap, pass_gap, scored_on
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from analysis.plots.style import GREY
from analysis.results import final_result
from analysis.stats import mean_of_seeds

TASKS = ("taught32", "skewed32", "dim32", "blind32", "plain40", "long96", "countdown", "order", "glossary", "refrain")
ARMS = {
    "grpo": "GRPO",
    "maxrl": "MaxRL",
    "track": "Track",
    "track_maxrl": "Track + MaxRL",
    "pkpo": "PKPO",
    "entropic": "EntroPIC",
    "repo_r": "REPO-R",
    "entrocraft": "Entrocraft",
    "curve": "Track on a curve",
    "floor_grpo": "Floor alone",
    "cooling_grpo": "Cooling alone",
    "floor_maxrl": "Floor alone + MaxRL",
    "cooling_maxrl": "Cooling alone + MaxRL",
    "maxrl_cold": "MaxRL at temperature 0.5",
    "grpo_again": "GRPO, at half the rate (afterwards)",
    "track_again": "Track, at half the rate (afterwards)",
    "track_maxrl_again": "Track + MaxRL, at half the rate (afterwards)",
    "clip_b": "Clip_B",
    "id": "ID, 4 updates",
    "grpo_4": "GRPO, 4 updates",
}
GAPS = {"avg@k": avg_gap, "pass@k": pass_gap}
ILLUSTRATED, SHOWN = "dim32", ("maxrl", "track", "track_maxrl")

Gap = Callable[[Arm, Arm], Effect]
Study = dict[str, dict[str, Arm]]
"""By task, then by the key in ARMS."""


def findings(results: Results) -> Findings:
    study = {task: arms_of(results, task) for task in TASKS}
    claims = [
        beats(study, "track", "grpo"),
        beats(study, "maxrl", "grpo"),
        beats(study, "track_maxrl", "maxrl"),
        beats(study, "track_maxrl", "grpo"),
    ]
    tried = [
        tuning_table(tries_of(results, f"{kind}_{task}_"), f"tuning_{kind}_{task}", f"{title} on {task}")
        for kind, title in (("rule", "The rule's variants"), ("tune", "Learning rates"))
        for task in (*TASKS, "smollm2")
        if tries_of(results, f"{kind}_{task}_")
    ]
    scores = score_table(study | {"SmolLM2": arms_of(results, "smollm2")})
    return Findings(claims, [scores, *tried], {"control": figure(study)}, "Track", {"harm": harm(study)})


def arms_of(results: Results, task: str) -> dict[str, Arm]:
    arms = {key: results.arm(f"{task}_{key}", label) for key, label in ARMS.items() if f"{task}_{key}" in results.runs}
    return {key: scored_on(arm, "paths_test") for key, arm in arms.items()} if task == "plain40" else arms


def tries_of(results: Results, prefix: str) -> list[Arm]:
    return [results.arm(name, name.removeprefix(prefix)) for name in sorted(results.runs) if name.startswith(prefix)]


def gains(study: Study, gap: Gap, key: str, over: str) -> dict[str, Effect]:
    """By task, where both ran."""
    return {task: gap(arms[key], arms[over]) for task, arms in study.items() if key in arms}


def on_average(by_task: dict[str, Effect]) -> Effect:
    """With Student's interval over the tasks."""
    return Effect(mean_of_seeds([effect.estimate.mean for effect in by_task.values()]), POINTS)


def beats(study: Study, key: str, over: str) -> Claim:
    tests = [above(metric, on_average(gains(study, gap, key, over))) for metric, gap in GAPS.items()]
    tasks = sum(key in arms for arms in study.values())
    how = f"The mean gain over {tasks} tasks, with its interval over tasks."
    return Claim(f"{ARMS[key]} beats a tuned {ARMS[over]} on both scores", "ours", how, tests)


def harm(study: Study) -> str:
    lines = []
    for key, over in (("track", "grpo"), ("track_maxrl", "maxrl")):
        losses = [
            f"{metric} on {task}, {' '.join(effect.text())}"
            for metric, gap in GAPS.items()
            for task, effect in gains(study, gap, key, over).items()
            if effect.estimate.high < 0
        ]
        lines.append(f"- {ARMS[key]} is clearly worse than {ARMS[over]} in: {'; '.join(losses) or 'nothing'}.\n")
    return "".join(lines)


def score_table(study: Study) -> Table:
    rows = []
    for task, arms in study.items():
        baseline = final_result(arms["grpo"])
        for key, arm in arms.items():
            result = final_result(arm)
            cells: dict[Column, Cell] = {}
            for metric, k in zip(GAPS, (1, result.eval_set.samples), strict=True):
                cells["held-out", metric] = estimate_cell(result.estimate(k), result)
            # Results at another temperature are not paired.
            if key != "grpo" and result.eval_set == baseline.eval_set:
                for metric, gap in GAPS.items():
                    cells["gain in", metric] = estimate_cell(gap(arm, arms["grpo"]).estimate, result, "+")
            rows.append(Row({"task": task, "method": arm.label, "seeds": str(len(arm.runs))}, cells))
    note = (
        "Scores in percent on each task's test set, at the last step, with k = 16, or 8 on SmolLM2. "
        "Gains are points over GRPO. Brackets: 95% intervals over seeds and problems."
    )
    return Table("scores", "Every task and arm", list(rows[1].cells), rows, [note])


def figure(study: Study) -> Callable[[], Figure]:
    arms = study[ILLUSTRATED]
    pens = plots.assign_pens([arms[key] for key in ("grpo", *SHOWN)])
    complete = {task: ran for task, ran in study.items() if set(SHOWN) <= ran.keys()}

    def gain_panel(metric: str, gap: Gap) -> plots.Panel:
        def draw(axes: Axes) -> None:
            for number, key in enumerate(SHOWN):
                by_task, pen = gains(complete, gap, key, "grpo"), pens[arms[key]]
                estimates = [effect.estimate for effect in (*by_task.values(), on_average(by_task))]
                mean, low, high = 100 * np.array([astuple(estimate) for estimate in estimates]).T
                rows = np.arange(len(mean)) + 0.25 * (number - 1)
                axes.errorbar(mean, rows, xerr=[mean - low, high - mean], fmt="o", color=pen.colour, ms=3, lw=1)
            axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
            axes.set_yticks(range(len(complete) + 1), [*complete, "mean"])
            axes.set(title=f"Gain in {metric.replace('k', '16')} (points)", ylim=(len(complete) + 0.5, -0.5))

        return draw

    entropy = plots.curves(f"Entropy on {ILLUSTRATED} (nats)", pens, targets=False)
    return plots.figure(entropy, *(gain_panel(*entry) for entry in GAPS.items()), shared_legend=True)
