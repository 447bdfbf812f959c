"""Entropy regularisation."""

from typing import ClassVar

from rft.methods.base import Loss, Tokens
from rft.methods.control.actuators import entropy_penalty
from rft.methods.grpo import GRPO


class EntropyBonus(GRPO):
    """Subtracts a constant times the entropy from the loss."""

    source: ClassVar[str] = "Ent-Reg in arXiv 2602.09782, which gives no constant; the default is our choice"
    when_idle: ClassVar[str] = "Raise method.coefficient"
    when_runaway: ClassVar[str] = "Lower method.coefficient"

    coefficient: float = 1e-3
    """Positive raises entropy."""

    def loss(self, tokens: Tokens) -> Loss:
        return super().loss(tokens).plus(-self.coefficient * entropy_penalty(tokens))
