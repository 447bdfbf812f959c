"""A higher curve for the tasks on which tuning showed track's default to lie below GRPO's own entropy."""

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, above
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from experiments.map.tasks import GAPS, Task


def higher_arms(results: Results, tasks: list[Task]) -> list[tuple[Task, Arm]]:
    stalled = (task for task in tasks if task.name in ("dim32", "blind32"))
    return [(task, results.arm(f"higher_{task.name}", "Track at twice its curve")) for task in stalled]


def higher_curve(results: Results, higher: list[tuple[Task, Arm]]) -> Findings:
    claims = [
        Claim(
            f"Where GRPO stalls badly, Track at twice its curve beats {label} on both scores",
            "ours",
            "The difference of held-out scores.",
            [
                above(f"{metric} on {task.name}", gap(arm, task.arms[other]))
                for task, arm in higher
                for metric, gap in GAPS.items()
            ],
            "higher",
            headline=other == "grpo",
            lab="Paths",
        )
        for other, label in (("grpo", "GRPO"), ("maxrl", "MaxRL"))
    ]
    panels = [
        plots.curves(f"Entropy on {task.name} (nats)", [*task.arms.values(), arm], targets=False)
        for task, arm in higher
    ]
    tried = tuning_table(results.arms("higher_tune_"), "tuning_higher", "Higher curves on dim32")
    return Findings(claims, [tried], {"higher": plots.figure(*panels, shared_legend=True)})
