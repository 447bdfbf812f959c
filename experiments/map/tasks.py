"""The map's tasks, each with its tuning and its reported runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.findings.effects import avg_gap, best_tried, pass_gap, scored_on
from analysis.findings.experiment import Results
from analysis.results import final_result

TASKS = ("taught32", "countdown", "long96", "plain40", "skewed32", "dim32", "blind32")
METHODS = ("grpo", "entropic", "track", "maxrl")
GAPS = {"avg@16": avg_gap, "pass@16": pass_gap}
LAB = "Paths and Countdown"

Gap = Callable[[Arm, Arm], Effect]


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


def load_task(results: Results, name: str) -> Task:
    preview = results.arm(f"preview_{name}")
    if name == "plain40":
        headline = Results(results.folder.parents[1] / "headline/results")
        arms = {method: scored_on(headline.arm(method), "paths_test") for method in METHODS}
        return Task(name, preview, headline.arms("tune_"), arms)
    arms = {method: results.arm(f"{name}_{method}") for method in METHODS}
    return Task(name, preview, results.arms(f"tune_{name}_"), arms)
