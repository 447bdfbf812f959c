"""STEER: give less weight to the tokens that would move entropy most, in either direction."""

from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeFloat
from torch import Tensor

from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.grpo import GRPO

SMALLEST_SCALE = 0.02


class SteerReweight(GRPO):
    """GRPO's loss times min_weight^(u / max u), where u = |A r (1 - p) (log p + H)|."""

    source: ClassVar[str] = "arXiv 2510.10150; the exponential, symmetric form of its authors' code"
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Lower method.min_weight"

    min_weight: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The weight of the token with the largest u."""
    clip_high: NonNegativeFloat = 0.28
    dual_clip: Annotated[float, Field(gt=1)] | None = 10.0

    def plan(self, rollout: Rollout) -> Plan:
        plan = super().plan(rollout)
        self.state["scale"] = max(_entropy_change(rollout, plan.advantage).max().item(), SMALLEST_SCALE)
        return plan

    def loss(self, tokens: Tokens) -> Loss:
        loss, change = super().loss(tokens), _entropy_change(tokens, tokens.advantage * tokens.ratio)
        return Loss(loss.value * self.min_weight ** (change / self.state["scale"]).clamp(max=1), loss.clipped)


def _entropy_change(tokens: Rollout | Tokens, weight: Tensor) -> Tensor:
    return (weight * (1 - tokens.p) * (tokens.logp + tokens.entropy)).abs().detach()
