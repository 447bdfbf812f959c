"""EntroPIC: a PI controller shifts weight between positive and negative samples to hold entropy at a target."""

from typing import ClassVar, Literal

from pydantic import NonNegativeFloat

from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.control.actuators import reweight_by_advantage
from rft.methods.control.controllers import proportional_integral
from rft.methods.control.targets import Curve, Targeted
from rft.methods.grpo import GRPO
from rft.methods.selecting import Share


class EntroPIC(Targeted, GRPO):
    """Adds -alpha r |A| on tokens with p > tau, where alpha = kp e + ki sum(e) and e = entropy - target."""

    source: ClassVar[str] = "arXiv 2511.15248, eqs. 4 and 9; defaults from section 5.1 and the authors' code"
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Lower method.tau"
    when_stuck: ClassVar[str] = "Lower method.tau, raise method.kp and method.ki, or move method.target"
    when_runaway: ClassVar[str] = "Lower method.ki, or set method.anti_windup=true"

    target: Curve = 0.1
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines."""
    kp: NonNegativeFloat = 1.0
    """The proportional gain."""
    ki: NonNegativeFloat = 0.01
    """The integral gain; 0 gives P control."""
    tau: Share = 0.95
    """Only tokens above this probability are reweighted; 0 gives the all-token form."""
    normalisation: Literal["code", "paper"] = "code"
    """The authors' code averages the term over tokens above tau, the paper over all tokens."""
    anti_windup: bool = False
    """Stop integrating while alpha is at its limit."""
    integrate: Literal["rollout", "update"] = "rollout"
    """Add the error to the integral once a rollout, as in the paper, or once an update, as the authors' code does."""

    def plan(self, rollout: Rollout) -> Plan:
        alpha = 0.0
        if not self.waiting(rollout):
            error = rollout.mean_entropy - self.goal(rollout)
            ki = self.ki * (rollout.updates if self.integrate == "update" else 1)
            alpha = proportional_integral(self.state, error, self.kp, ki, self.anti_windup)
        share = (rollout.p > self.tau).double().mean().item() if self.normalisation == "code" else 1.0
        self.state["weight"] = alpha / share if share else 0.0
        return super().plan(rollout).logging(self.report(rollout, alpha, saturated=abs(alpha) == 1))

    def loss(self, tokens: Tokens) -> Loss:
        return super().loss(tokens).plus(self.state["weight"] * reweight_by_advantage(tokens, self.tau))
