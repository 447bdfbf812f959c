"""The entropy that a run should have at each step."""

import itertools
from typing import Any, Self

import numpy as np
from pydantic import PositiveInt, field_validator, model_validator

from rft.methods.base import Rollout
from rft.methods.parts import Control, Plain

Curve = float | list[tuple[float, float]]


class Targeted(Plain, Control):
    """A control that has an entropy target."""

    target: Curve | None
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines."""
    relative: bool = False
    """Values are multiples of the first step's entropy."""
    start: PositiveInt = 1
    """The step at which control switches on. Until then it does nothing."""

    @field_validator("target", mode="wrap")
    @classmethod
    def _check_curve(cls, value: Any, parse: Any) -> Curve | None:
        try:
            curve = parse(value)
        except ValueError:
            raise ValueError(f"must be a number or [[fraction of the run, value], ...], not {value!r}") from None
        if curve is None:
            return None
        points = _points(curve)
        if not points or any(level <= 0 for _, level in points):
            raise ValueError("needs values above 0")
        fractions = [fraction for fraction, _ in points]
        if fractions[0] < 0 or fractions[-1] > 1 or any(a >= b for a, b in itertools.pairwise(fractions)):
            raise ValueError("each point starts with a fraction of the run, from 0 to 1 and in rising order")
        return curve

    @model_validator(mode="after")
    def _relative_to_something(self) -> Self:
        if self.relative and self.target is None:
            raise ValueError("relative=true needs a target")
        return self

    @property
    def follows_schedule(self) -> bool:
        return isinstance(self.target, list)

    def goal(self, rollout: Rollout, ahead: float = 0) -> float:
        """The target in nats, at this step or some steps ahead of it."""
        assert self.target is not None
        progress = rollout.progress + ahead / max(rollout.steps - 1, 1)
        fractions, levels = zip(*_points(self.target), strict=True)
        level = float(np.interp(progress, fractions, levels))
        return level * rollout.initial_entropy if self.relative else level

    def waiting(self, rollout: Rollout) -> bool:
        return rollout.step < self.start

    def report(self, rollout: Rollout, alpha: float, saturated: bool) -> dict[str, float]:
        goal = self.goal(rollout)
        metrics = {"control/target": goal, "control/alpha": alpha}
        if self.waiting(rollout):
            return metrics | {"control/waiting": 1}
        return metrics | {
            "control/miss": rollout.mean_entropy / goal - 1,
            "control/saturated": int(saturated),
        }


def _points(curve: Curve) -> list[tuple[float, float]]:
    return curve if isinstance(curve, list) else [(0.0, curve)]
