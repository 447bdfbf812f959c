"""Warnings about a run that is not doing what it was asked, each with the setting to change."""

import logging
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from rft.methods.algorithm import Algorithm
from rft.methods.base import Component

log = logging.getLogger(__name__)

WINDOW = 20
FEW_TOKENS_A_STEP = 2
FEW_TOKENS_SHARE = 1e-5
FAR_FROM_TARGET = 0.2
RUNAWAY_FACTOR = 2.0
RUNAWAY_NATS = 0.5

Row = dict[str, Any]


class Health:
    """Warns once of each fault, from the last `WINDOW` steps, or from all of a shorter run at its end."""

    def __init__(self, algorithm: Algorithm, steps: int) -> None:
        self.algorithm, self.steps = algorithm, steps
        self.warned: set[str] = set()

    def check(self, history: Sequence[Row]) -> None:
        for fault, message in self._faults(history):
            if fault not in self.warned:
                self.warned.add(fault)
                log.warning(f"step {history[-1]['step']}: {message}")

    def _faults(self, history: Sequence[Row]) -> Iterator[tuple[str, str]]:
        method, recent = self.algorithm.method, history[-WINDOW:]
        first, entropy = history[0]["entropy"], min(row["entropy"] for row in history[-3:])
        expected = max(first, history[-1].get("control/target", 0))
        if entropy > max(RUNAWAY_FACTOR * expected, expected + RUNAWAY_NATS):
            advice = f"{method.when_runaway}, or lower optim.lr"
            yield "runaway", f"entropy is running away: {entropy:.2f} nats, from {first:.2f}. {advice}"
        if len(recent) < min(WINDOW, self.steps):
            return

        def mean(key: str) -> float:
            return fmean(row.get(key) or 0 for row in recent)

        span = f"in the last {len(recent)} steps"
        if mean("zero_advantage_frac") == 1:
            advice = "Read samples/, then check reward and rollout.max_new_tokens, or use easier problems"
            yield "no signal", f"every advantage was 0 {span}, so the reward taught nothing. {advice}"
        elif not mean("control/waiting"):
            for name, component, key in self._meant_to_act():
                touched = fmean(row[key] * row["tokens"] for row in recent)
                if touched < max(FEW_TOKENS_A_STEP, FEW_TOKENS_SHARE * mean("tokens")):
                    count = f"{touched:.1f} of {mean('tokens'):.0f} tokens a step {span}"
                    yield name, f"{name} did almost nothing: it touched {count}. {component.when_idle}"
        first_miss, last_miss = (abs(row.get("control/miss") or 0) for row in (recent[0], recent[-1]))
        if last_miss < first_miss / 2:
            # On its way to a distant target, a controller is rightly far off and at its limit.
            return
        if mean("control/saturated") >= 0.9:
            yield "saturated", f"the controller sat at its limit {span}. {method.when_stuck}"
        if abs(miss := mean("control/miss")) > FAR_FROM_TARGET:
            distance = f"{abs(miss):.0%} {'above' if miss > 0 else 'below'}"
            yield "far", f"entropy was {distance} its target {span}. {method.when_stuck}"

    def _meant_to_act(self) -> Iterator[tuple[str, Component, str]]:
        """Each part that should set the run apart from GRPO, with the metric of the tokens that it touches."""
        if self.algorithm.name != "grpo" and not self.algorithm.named_after_filter:
            yield self.algorithm.name, self.algorithm.method, "touched_frac"
        for name, token_filter in self.algorithm.filters:
            yield name, token_filter, f"filter/{name}"
