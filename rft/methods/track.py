"""Track: follow any entropy curve, with no gains to tune."""

import functools
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, model_validator

from rft.methods.base import Loss, Plan, Rollout, Term, Tokens
from rft.methods.control.actuators import (
    calm_entropy_penalty,
    entropy_penalty,
    lost_entropy_penalty,
    reweight_by_advantage,
    reweight_by_discriminator,
)
from rft.methods.control.adaptive import Reading, adaptive
from rft.methods.control.targets import Curve, Targeted
from rft.methods.grpo import GRPO
from rft.methods.selecting import Share

MEASURE_EVERY = 5
SMALLEST_NOISE = 0.01
SMALLEST_ENTROPY = 1e-8

Actuator = Literal["restore", "bonus", "reweight", "discriminator"]


class Track(Targeted, GRPO):
    """Follows an entropy curve, with a controller that measures its own gain."""

    source: ClassVar[str] = "this project"
    when_idle: ClassVar[str] = "Set method.actuator=bonus, which acts on every token"
    when_stuck: ClassVar[str] = (
        "Give method.target a gentler slope, or raise optim.lr. Above the first entropy, set method.actuator=bonus"
    )
    when_runaway: ClassVar[str] = "Lower method.target"

    target: Curve = [(0, 1), (0.3, 0.6), (0.7, 0.4), (0.9, 0.15), (1, 0.08)]
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines. The default curve is relative."""
    actuator: Actuator = "restore"
    """A signed entropy bonus that lifts no token above the initial model's entropy, the plain bonus, \
EntroPIC's reweighting, or token weights 1 + alpha sign(A S_c)."""
    ceiling: Annotated[float, Field(gt=1)] | None = 1.5
    """`bonus` does not raise the entropy of a response that is above this multiple of the target; null is off."""
    tau: Share = 0.5
    """`reweight` acts on tokens above this probability."""

    @model_validator(mode="before")
    @classmethod
    def _default_curve_is_relative(cls, options: dict[str, Any]) -> dict[str, Any]:
        return options if "target" in options else {"relative": True, **options}

    @property
    def reweights(self) -> bool:
        return self.actuator in ("reweight", "discriminator")

    @property
    def skips_zero_advantage(self) -> bool:
        return self.reweights

    @property
    def reads_expected_s(self) -> bool:
        return self.actuator == "discriminator" or super().reads_expected_s

    @property
    def term(self) -> Term:
        """Without the caps on a bonus, which only weaken the response."""
        terms: dict[str, Term] = {
            "restore": entropy_penalty,
            "bonus": entropy_penalty,
            "reweight": functools.partial(reweight_by_advantage, tau=self.tau),
            "discriminator": reweight_by_discriminator,
        }
        return terms[self.actuator]

    def plan(self, rollout: Rollout) -> Plan:
        plan, alpha = super().plan(rollout), 0.0
        # The response depends on the optimiser's state, and the first step makes that.
        if rollout.step > 1 and not self.waiting(rollout):
            goals = self.goal(rollout), self.goal(rollout, ahead=1)
            alpha = adaptive(self.state, self._read(rollout, plan), *goals)
            plan = plan.logging({"control/response": self.state.get("response", 0.0)})
        self.state.update(alpha=alpha, goal=self.goal(rollout))
        return plan.logging(self.report(rollout, alpha, saturated=abs(alpha) == 1))

    def _read(self, rollout: Rollout, plan: Plan) -> Reading:
        response = None
        if rollout.step <= MEASURE_EVERY or rollout.step % MEASURE_EVERY == 0 or "response" not in self.state:
            assert rollout.entropy_response is not None
            response = -rollout.entropy_response(self.term, plan.advantage)
        return Reading(max(rollout.mean_entropy, SMALLEST_ENTROPY), _noise(rollout), response, rollout.momentum)

    def loss(self, tokens: Tokens) -> Loss:
        loss, alpha = super().loss(tokens), self.state["alpha"]
        if self.reweights:
            # These reweight GRPO's gradient, and a clipped token has none.
            assert loss.clipped is not None
            return loss.plus(alpha * self.term(tokens).masked_fill(loss.clipped, 0))
        if alpha < 0 and self.actuator == "restore":
            return loss.plus(alpha * lost_entropy_penalty(tokens))
        if alpha < 0 and self.ceiling:
            return loss.plus(alpha * calm_entropy_penalty(tokens, self.ceiling * self.state["goal"]))
        return loss.plus(alpha * entropy_penalty(tokens))


class Steer(Track):
    """A second name for track. It has no default curve, and its default actuator is the plain bonus."""

    target: Curve
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines."""
    actuator: Actuator = "bonus"
    """As for track."""


def _noise(rollout: Rollout) -> float:
    """The relative standard error of the mean entropy, from its spread over prompts."""
    prompts, samples = rollout.rewards.shape
    units = rollout.response // samples if prompts >= samples else rollout.response
    deviations = torch.bincount(units, rollout.entropy.double() - rollout.mean_entropy)
    error = deviations.std().item() * len(deviations) ** 0.5 / len(units)
    return max(error / max(rollout.mean_entropy, SMALLEST_ENTROPY), SMALLEST_NOISE)
