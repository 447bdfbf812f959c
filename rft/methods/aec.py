"""Adaptive entropy control: an entropy bonus that acts, and grows, only while entropy is below a target."""

from typing import ClassVar

from pydantic import NonNegativeFloat

from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.control.actuators import entropy_penalty
from rft.methods.control.controllers import stepper
from rft.methods.control.targets import Curve, Targeted
from rft.methods.grpo import GRPO


class AEC(Targeted, GRPO):
    """An entropy bonus whose coefficient steps up while entropy is below the target, and down otherwise."""

    source: ClassVar[str] = "Skywork-OR1's code at 64e96af, with the constants of its 7B script"
    when_idle: ClassVar[str] = "Entropy is above the target, where AEC rests: raise method.target"
    when_stuck: ClassVar[str] = "Raise method.limit and method.delta, or lower method.target"
    when_runaway: ClassVar[str] = "Lower method.limit"

    target: Curve = 0.2
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines."""
    delta: NonNegativeFloat = 1e-4
    """The coefficient's change in one step."""
    limit: NonNegativeFloat = 5e-3
    """The largest coefficient."""

    @property
    def skips_zero_advantage(self) -> bool:
        return self.state["bonus"] == 0

    def plan(self, rollout: Rollout) -> Plan:
        too_low = rollout.mean_entropy < self.goal(rollout)
        bonus = 0.0 if self.waiting(rollout) else stepper(self.state, too_low, self.delta, self.limit)
        self.state["bonus"] = bonus
        metrics = self.report(rollout, -bonus, saturated=0 < bonus == self.limit)
        # The target is a floor, so being above it is no miss.
        return super().plan(rollout).logging(metrics if too_low else metrics | {"control/miss": 0.0})

    def loss(self, tokens: Tokens) -> Loss:
        return super().loss(tokens).plus(-self.state["bonus"] * entropy_penalty(tokens))
