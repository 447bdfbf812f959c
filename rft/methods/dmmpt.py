"""DMMPT: dynamic masking of well-mastered positive tokens."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from rft.methods.base import Filter, Rollout
from rft.methods.selecting import Share


class DMMPT(Filter):
    """In right responses whose mean entropy is below sigma, masks tokens with p >= tau."""

    source: ClassVar[str] = "arXiv 2507.19766, eqs. 9 and 10 and section 4.1"
    when_idle: ClassVar[str] = "Raise method.sigma, or lower method.tau"

    tau: Share = 0.99
    """The probability from which a token counts as mastered."""
    sigma: NonNegativeFloat = 0.2
    """The entropy, in nats, below which a response is masked."""
    renormalise: bool = False
    """Dropped tokens also leave the loss's denominator."""

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        right = rollout.per_token(rollout.correct).bool()
        return ~(right & (rollout.response_mean(rollout.entropy) < self.sigma) & (rollout.p >= self.tau))
