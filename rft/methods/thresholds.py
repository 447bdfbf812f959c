"""The objectives of flexible entropy control, whose clip thresholds depend on the token's probability.

    upper(p) = 0.5 - 0.25 p    raises entropy
    lower(p) = 0.3 - 0.13 p    lowers it

p is the current policy's, detached. ID, DID and OD blend each with the constant threshold over a run.
"""

from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from rft.methods.base import Plan, Rollout, Tokens
from rft.methods.objectives import Clip, OffPolicy
from rft.methods.parts import Bound, Share


class RegionClip(OffPolicy, Clip):
    """Widens the clip for one region: E1 (A > 0, likely), E2 (A > 0, unlikely), E3 (A < 0, likely) or E4."""

    source: ClassVar[str] = "arXiv 2602.09782, section 3 and appendix C.1; the exact mask is our reading"
    when_idle: ClassVar[str] = "Raise optim.updates or optim.lr, or set method.others=freeze"

    region: Literal["e1", "e2", "e3", "e4"] = "e1"
    """E1 and E4 should lower entropy, E2 and E3 raise it."""
    width: NonNegativeFloat = 0.3
    """The region's threshold."""
    likely: Share = 0.7
    """A token is likely above this probability."""
    unlikely: Share = 0.3
    """A token is unlikely below this probability."""
    others: Literal["clip", "freeze"] = "clip"
    """Other tokens are clipped as usual, or lose their gradient once they have moved their advantage's way."""

    def bounds(self, tokens: Tokens) -> tuple[Bound, Bound]:
        inside = tokens.p > self.likely if self.region in ("e1", "e3") else tokens.p < self.unlikely
        low, high = (self.clip_low, self.clip_high) if self.others == "clip" else (0.0, 0.0)
        widened = torch.full_like(tokens.p, self.width)
        if self.region in ("e1", "e2"):
            return low, widened.where(inside, high)
        return widened.where(inside, low), high


class DynamicClip(OffPolicy, Clip):
    source: ClassVar[str] = "arXiv 2602.09782, section 4 and appendix C.2"

    upper_slope: float = -0.25
    """The dynamic upper threshold is upper_slope p + upper_intercept."""
    upper_intercept: float = 0.5
    """Its value at p = 0."""
    lower_slope: float = -0.13
    """The dynamic lower threshold is lower_slope p + lower_intercept."""
    lower_intercept: float = 0.3
    """Its value at p = 0."""

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        """The weights of the dynamic lower and upper thresholds at this step. The constants have the rest."""
        raise NotImplementedError

    def thresholds(self, p: Tensor) -> tuple[Tensor, Tensor]:
        lower, upper = self.state["blend"]
        return (
            torch.lerp(torch.full_like(p, self.clip_low), self.lower_slope * p + self.lower_intercept, lower),
            torch.lerp(torch.full_like(p, self.clip_high), self.upper_slope * p + self.upper_intercept, upper),
        )

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        self.state["blend"] = list(self.blend(rollout))
        lower, upper = self.thresholds(rollout.p)
        return plan.logging({"clip/lower": lower.mean().item(), "clip/upper": upper.mean().item()})

    def bounds(self, tokens: Tokens) -> tuple[Bound, Bound]:
        return self.thresholds(tokens.p)


class DynamicUpper(DynamicClip):
    """The dynamic upper threshold alone."""

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        return 0.0, 1.0


class DynamicLower(DynamicClip):
    """The dynamic lower threshold alone."""

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        return 1.0, 0.0


class TwoPhase(DynamicClip):
    phase_ratio: Annotated[float, Field(gt=0, lt=1)] = 0.5
    """The share of the run in phase I. Away from 0.5, stretching each phase linearly is our choice."""
    phase_two: Literal["formula", "prose"] = "formula"
    """The paper's formula jumps to the dynamic lower threshold and fades it out; its prose fades it in."""

    @property
    def follows_schedule(self) -> bool:
        return True

    def upper_weight(self, elapsed: float) -> float:
        """Once `elapsed` of phase I has passed. Phase II keeps the last value."""
        raise NotImplementedError

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        if rollout.progress <= self.phase_ratio:
            return 0.0, self.upper_weight(rollout.progress / self.phase_ratio)
        elapsed = (rollout.progress - self.phase_ratio) / (1 - self.phase_ratio)
        return 1 - elapsed if self.phase_two == "formula" else elapsed, self.upper_weight(1.0)


class ID(TwoPhase):
    """Increase, then decrease: the dynamic upper threshold fades out, then the lower one acts."""

    def upper_weight(self, elapsed: float) -> float:
        return 1 - elapsed


class DID(TwoPhase):
    """Decrease, increase, decrease: the dynamic upper threshold fades in and stays, then the lower one acts."""

    def upper_weight(self, elapsed: float) -> float:
        return elapsed


class OD(DynamicClip):
    """Oscillatory decay: boost from when entropy falls to a floor until it passes a falling ceiling."""

    has_controller: ClassVar[bool] = True
    when_stuck: ClassVar[str] = "The thresholds move entropy too little: raise optim.updates or optim.epochs"

    floor: Share = 0.2
    """As a share of the first step's entropy. The ceiling falls from that entropy to the floor."""

    @property
    def follows_schedule(self) -> bool:
        return True

    def band(self, rollout: Rollout) -> tuple[float, float]:
        low = self.floor * rollout.initial_entropy
        return low, low + (rollout.initial_entropy - low) * (1 - rollout.progress)

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        low, high = self.band(rollout)
        held = self.state.get("on", False) and rollout.mean_entropy <= high
        boost = self.state["on"] = rollout.mean_entropy <= low or held
        return float(not boost), float(boost)

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        plan = super().prepare(rollout, plan)
        low, high = self.band(rollout)
        nearest = min(max(rollout.mean_entropy, low), high)
        miss = rollout.mean_entropy / max(nearest, 1e-8) - 1
        state = {"boost": int(self.state["on"]), "low": low, "high": high, "miss": miss}
        return plan.logging({f"control/{key}": value for key, value in state.items()})
