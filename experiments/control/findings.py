"""Whether track does no harm, and whether it beats the best baseline."""

from collections.abc import Callable
from dataclasses import replace

from matplotlib.figure import Figure

from analysis import plots
from analysis.arms import Arm
from analysis.cells import Cell, Column, Row, Table, estimate_cell
from analysis.evaluations import Evaluation
from analysis.findings.claims import POINTS, Effect
from analysis.findings.effects import avg_scores, pass_scores, same_seed
from analysis.findings.experiment import Findings, Results
from analysis.results import final_result
from analysis.stats import difference, mean_of_seeds
from experiments.control.arms import AT_THE_SAME_RATE, COLD, LABELS, SMOLLM2, TASKS, baseline_of
from experiments.control.searches import search_tables

SCORES = {"avg@k": avg_scores, "pass@k": pass_scores}
ADDING_TRACK = [("track", "grpo"), ("both_grpo", "grpo"), ("track_maxrl", "maxrl"), ("both_maxrl", "maxrl")]
COMPARED = [
    *ADDING_TRACK,
    ("maxrl_cold", "maxrl"),
    ("both_maxrl", "maxrl_cold"),
    ("track_maxrl_cold", "maxrl_cold"),
    ("maxrl", "grpo"),
    ("pkpo", "maxrl"),
    *(("track", other) for other in ("entropic", "repo_r", "entrocraft", "curve")),
]
UNSTABLE = "refrain"
"""Whether a method collapses there depends on which of two rates its search happened to choose."""
ILLUSTRATED, SHOWN = "dim32", ("maxrl", "track", "track_maxrl")

Study = dict[str, dict[str, Arm]]
"""By task, then by the key in LABELS."""


def findings(results: Results) -> Findings:
    study = {task: arms_of(results, task) for task in TASKS}
    for run in results.runs[f"{SMOLLM2}_grpo"]:
        # Some seeds ran with the reward's file in another folder. Its code is the same, but not its digest.
        run.record.pop("plugins")
    pretrained = {"SmolLM2": arms_of(results, SMOLLM2)}
    filled = {task: with_same_rates(arms) for task, arms in study.items()}
    tables = [mean_table(filled), score_table(study | pretrained), *search_tables(results)]
    return Findings([], tables, {"control": figure(study)}, "Track", {"harm": harm(filled | pretrained)})


def arms_of(results: Results, task: str) -> dict[str, Arm]:
    """Runs that were also evaluated at half the temperature give a second arm."""
    arms: dict[str, Arm] = {}
    for key, label in LABELS.items():
        name = f"{task}_{key.removesuffix(COLD)}"
        if name in results.runs:
            arm = _tested_at(results.arm(name, label), 0.5 if key.endswith(COLD) else 1)
            arms |= {key: arm} if arm.runs[0].evaluations else {}
    return arms


def with_same_rates(arms: dict[str, Arm]) -> dict[str, Arm]:
    return {key: arms[tuned] for key, tuned in AT_THE_SAME_RATE.items()} | arms


def _tested_at(arm: Arm, temperature: float) -> Arm:
    def counts(evaluation: Evaluation) -> bool:
        eval_set = evaluation.eval_set
        return dict(eval_set.sampling)["temperature"] == temperature and not eval_set.benchmark.endswith("_dev")

    return replace(arm, runs=[replace(run, evaluations=list(filter(counts, run.evaluations))) for run in arm.runs])


def gain(arm: Arm, other: Arm, metric: str) -> Effect:
    """Paired by problem and on the seeds of `arm`, at whatever temperature each was evaluated."""
    paired = replace(other, runs=[same_seed(other, run) for run in arm.runs])
    ours, theirs = final_result(arm), final_result(paired)
    assert ours.eval_set.fingerprint == theirs.eval_set.fingerprint
    return Effect(difference(SCORES[metric](ours), SCORES[metric](theirs), same_seeds=True), POINTS)


def gains(study: Study, key: str, over: str, metric: str) -> dict[str, Effect]:
    """By task, where both ran."""
    return {task: gain(arms[key], arms[over], metric) for task, arms in study.items() if {key, over} <= arms.keys()}


def on_average(by_task: dict[str, Effect]) -> Effect:
    """With Student's interval over the tasks."""
    return Effect(mean_of_seeds([effect.estimate.mean for effect in by_task.values()]), POINTS)


def harm(study: Study) -> str:
    lines = []
    for key, over in ADDING_TRACK:
        losses = [
            f"{metric} on {task}, {' '.join(effect.text())}"
            for metric in SCORES
            for task, effect in gains(study, key, over, metric).items()
            if effect.estimate.high < 0
        ]
        lines.append(f"- {LABELS[key]} against {LABELS[over]}: {'; '.join(losses) or 'none'}.\n")
    return "".join(lines)


def mean_table(study: Study) -> Table:
    stable = {task: arms for task, arms in study.items() if task != UNSTABLE}
    rows = []
    for key, over in COMPARED:
        cells: dict[Column, Cell] = {}
        for heading, tasks in (("all tasks:", study), (f"without {UNSTABLE}:", stable)):
            for metric in SCORES:
                cells[heading, metric] = estimate_cell(on_average(gains(tasks, key, over, metric)).estimate, sign="+")
        count = sum({key, over} <= arms.keys() for arms in study.values())
        rows.append(Row({"method": LABELS[key], "over": LABELS[over], "tasks": str(count)}, cells))
    note = "Points, averaged over the toy tasks on which both ran. Brackets: Student's 95% intervals over tasks."
    return Table("means", "Mean gains", list(cells), rows, [note])


def score_table(study: Study) -> Table:
    rows = []
    for task, arms in study.items():
        for key, arm in arms.items():
            result, over = final_result(arm), baseline_of(key)
            labels = {"task": task, "method": arm.label, "rate": f"{arm.settings['optim.lr']:g}"}
            labels |= {"seeds": str(len(arm.runs)), "gain over": LABELS[over] if over else ""}
            cells: dict[Column, Cell] = {}
            for metric, k in zip(SCORES, (1, result.eval_set.samples), strict=True):
                cells["held-out", metric] = estimate_cell(result.estimate(k), result)
            for metric in SCORES if over else ():
                estimate = gain(arm, arms[over], metric).estimate
                cells["gain in", metric] = estimate_cell(estimate, result, "+", final_result(arms[over]))
            rows.append(Row(labels, cells))
    note = (
        "Scores in percent on each task's test set, at the last step, with k = 16, or 8 on SmolLM2. "
        "Gains are in points. Brackets: 95% intervals over seeds and problems."
    )
    return Table("scores", "Every task and arm", list(rows[1].cells), rows, [note])


def figure(study: Study) -> Callable[[], Figure]:
    arms = study[ILLUSTRATED]
    pens = plots.assign_pens([arms[key] for key in ("grpo", *SHOWN)])
    at_one_rate = {
        replace(arm, runs=arms["both_maxrl"].runs) if arm is arms["track_maxrl"] else arm: pen
        for arm, pen in pens.items()
    }
    panels = [plots.curves(f"Entropy on {ILLUSTRATED}, at one rate (nats)", at_one_rate, targets=False)]
    stable = {task: ran for task, ran in study.items() if task != UNSTABLE}
    for metric in SCORES:
        by_arm = {arms[key]: gains(stable, key, "grpo", metric) for key in SHOWN}
        with_mean = {arm: by_task | {"mean": on_average(by_task)} for arm, by_task in by_arm.items()}
        panels.append(plots.intervals(f"{metric.replace('k', '16')} over GRPO (points)", pens, with_mean))
    return plots.figure(*panels, shared_legend=True)
