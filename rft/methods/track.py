"""Track: hold entropy above a floor while the policy still fails, then cool it. Or follow a given curve."""

import math
from collections.abc import Callable
from typing import Annotated, ClassVar, Literal, Self

import torch
from pydantic import Field, NonNegativeFloat, model_validator
from torch import Tensor

from rft.methods.adaptive import Reading, adaptive, balancing_alpha, clamp
from rft.methods.base import Loss, Plan, Rollout, Tokens, entropy_penalty
from rft.methods.controls import reweight_by_advantage
from rft.methods.parts import Share
from rft.methods.targets import Curve, Targeted

MEASURE_EVERY = 5
SMALLEST_NOISE = 0.01
SMALLEST_ENTROPY = 1e-8
ENTROPY_MEMORY, REWARD_MEMORY = 0.9, 0.95
"""Of the running means."""
ONLY_LOWER, EITHER_WAY = (0, 1), (-1, 1)
"""The limits of alpha."""
DEFAULT_RULE = {"floor_power", "brake", "errors", "cooling", "cool_to", "cool_power", "cool_holds"}

Actuator = Literal["restore", "bonus", "reweight", "discriminator"]


class Track(Targeted):
    """Holds entropy above a floor that falls with the errors, then cools it. With a target, it follows that."""

    source: ClassVar[str] = "this project"
    when_idle: ClassVar[str] = "Set method.actuator=bonus, which acts on every token"
    when_stuck: ClassVar[str] = (
        "Give method.target a gentler slope, or raise optim.lr. Above the first entropy, set method.actuator=bonus"
    )
    when_runaway: ClassVar[str] = "Set a method.target, or a lower one"

    target: Curve | None = None
    """Nats, or points [[fraction of the run, value], ...] joined by straight lines. It replaces floor and cooling."""
    floor_power: NonNegativeFloat | None = 0.5
    """The floor is the peak entropy times the share of errors that is left, to this power; null is no floor."""
    brake: Annotated[float, Field(gt=0, le=1)] | None = 0.9
    """Below the floor, it cancels at most this share of entropy's fall; null holds the floor at any price."""
    errors: Literal["responses", "groups"] = "responses"
    """An error is how far a response's reward, or a group's best, falls short of the best reward seen."""
    cooling: Annotated[float, Field(ge=0, lt=1)] = 0.4
    """The share of the run, at its end, over which entropy is brought down; 0 is off."""
    cool_to: Annotated[float, Field(gt=0, le=1)] = 0.1
    """The lowest that the cooling goes, as a share of the peak entropy."""
    cool_power: NonNegativeFloat | None = 2.0
    """Nor does it go below the peak times the share of errors that is left, to this power; null is off."""
    cool_holds: bool = False
    """While it cools, it also holds entropy up to the falling goal."""
    actuator: Actuator = "restore"
    """A signed entropy bonus that lifts no token above the initial model's entropy, the plain bonus, \
EntroPIC's reweighting, or token weights 1 + alpha sign(A S_c)."""
    ceiling: Annotated[float, Field(gt=1)] | None = 1.5
    """`bonus` does not raise the entropy of a response that is above this multiple of the goal; null is off."""
    tau: Share = 0.5
    """`reweight` acts on tokens above this probability."""

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        changed = self.model_dump(include=DEFAULT_RULE, exclude_defaults=True)
        if self.target is not None and changed:
            raise ValueError(f"{min(changed)} has no effect beside a target, which replaces the floor and the cooling")
        return self

    @property
    def reweights(self) -> bool:
        return self.actuator in ("reweight", "discriminator")

    @property
    def needs_both_signs(self) -> bool:
        return self.actuator == "reweight"

    @property
    def skips_zero_advantage(self) -> bool:
        return self.reweights or (self.target is None and self.state["alpha"] == 0)

    @property
    def reads_expected_s(self) -> bool:
        return self.actuator == "discriminator"

    # Once a step: choose a goal, and the alpha that leads there.

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        if self.target is None:
            metrics = self._floor_then_cool(rollout, plan)
        else:
            alpha = self._steer(rollout, plan, self.goal(rollout), self.goal(rollout, ahead=1), EITHER_WAY)
            metrics = self.report(rollout, alpha, saturated=abs(alpha) == 1)
        if self._running(rollout):
            metrics["control/response"] = self.state.get("response", 0.0)
        return plan.logging(metrics)

    def _floor_then_cool(self, rollout: Rollout, plan: Plan) -> dict[str, float]:
        state = self.state
        smooth = self._running_mean("smooth", max(rollout.mean_entropy, SMALLEST_ENTROPY), ENTROPY_MEMORY)
        # A peak that the controller itself caused would lift the floor, and so the next peak.
        if state.get("alpha", 0) >= 0:
            state["peak"] = max(state.get("peak", 0), smooth)
        errors_left = self._errors_left(rollout)

        steps_left = rollout.steps - rollout.step + 1
        if steps_left <= self.cooling * rollout.steps:
            # A policy that still fails often has nothing to sharpen towards, and would only lose coverage.
            earned = 0.0 if self.cool_power is None else errors_left**self.cool_power
            # A geometric fall from wherever it is, so a run that is extended just cools more slowly.
            goal = state.get("cooled", smooth)
            end = min(max(self.cool_to, earned) * state["peak"], goal)
            state["cooled"] = goal * (end / goal) ** (1 / steps_left)
            alpha = self._steer(rollout, plan, goal, state["cooled"], EITHER_WAY if self.cool_holds else ONLY_LOWER)
            return {"control/target": goal, "control/alpha": alpha, "control/waiting": int(alpha == 0)}

        state.pop("cooled", None)
        floor = 0.0 if self.floor_power is None else state["peak"] * errors_left**self.floor_power
        goal = max(floor, SMALLEST_ENTROPY)
        alpha = self._steer(rollout, plan, goal, goal, (self._strongest_bonus(), 0))
        return {"control/floor": floor, "control/alpha": alpha, "control/waiting": int(alpha == 0)}

    def _strongest_bonus(self) -> float:
        """A policy that cannot improve at the floor would never lower it, and so would be held there for good."""
        if self.brake is None:
            return -1
        return clamp(self.brake * balancing_alpha(self.state), -1, 0)

    def _errors_left(self, rollout: Rollout) -> float:
        """How far the reward is from the best seen, as a share of the furthest that it has been."""
        state = self.state
        # Not the batch's rewards: dynamic sampling leaves the solved problems out of those.
        rewards = rollout.sampled_rewards.nan_to_num(-math.inf)
        if self.errors == "groups":
            rewards = rewards.amax(1)
        rewards = rewards[rewards.isfinite()]
        if len(rewards):
            reward = self._running_mean("reward", rewards.mean().item(), REWARD_MEMORY)
            state["best"] = max(state.get("best", reward), rewards.max().item(), reward)
            state["lowest"] = min(state.get("lowest", reward), reward)
        furthest = state.get("best", 0) - state.get("lowest", 0)
        return (state["best"] - state["reward"]) / furthest if furthest else 1.0

    def _running_mean(self, key: str, value: float, memory: float) -> float:
        self.state[key] = memory * self.state.get(key, value) + (1 - memory) * value
        return self.state[key]

    def _running(self, rollout: Rollout) -> bool:
        # The response depends on the optimiser's state, and the first step makes that.
        return rollout.step > 1 and not self.waiting(rollout)

    def _steer(self, rollout: Rollout, plan: Plan, goal: float, next_goal: float, limits: tuple[float, float]) -> float:
        alpha = 0.0
        if self._running(rollout):
            alpha = adaptive(self.state, self._read(rollout, plan), goal, next_goal, limits)
        self.state.update(alpha=alpha, goal=goal)
        return alpha

    def _read(self, rollout: Rollout, plan: Plan) -> Reading:
        response = None
        if rollout.step <= MEASURE_EVERY or rollout.step % MEASURE_EVERY == 0 or "response" not in self.state:
            assert rollout.entropy_response is not None
            # Without the caps on a bonus, which only weaken the response.
            term = self._reweighting if self.reweights else entropy_penalty
            response = -rollout.entropy_response(term, plan.advantage)
        return Reading(max(rollout.mean_entropy, SMALLEST_ENTROPY), _noise(rollout), response, rollout.momentum)

    # For each micro-batch: alpha times the actuator's term, which lowers entropy.

    def loss(self, tokens: Tokens, objective: Callable[[Tokens], Loss]) -> Loss:
        loss = objective(tokens)
        term = self._reweighting(tokens) if self.reweights else self._entropy(tokens)
        if self.reweights and loss.clipped is not None:
            # A clipped token has no gradient to reweight.
            term = term.masked_fill(loss.clipped, 0)
        return loss.plus(self.state["alpha"] * term)

    def _entropy(self, tokens: Tokens) -> Tensor:
        raising = self.state["alpha"] < 0
        if raising and self.actuator == "restore":
            # It gives back what training took, and so cannot heap entropy on tokens that the reward ignores.
            return tokens.entropy.minimum(tokens.ref_entropy)
        if raising and self.ceiling:
            # A plain bonus finds entropy where that costs no reward: it turns hopeless prompts' answers into noise.
            calm = tokens.response_mean(tokens.entropy.detach()) < self.ceiling * self.state["goal"]
            return tokens.entropy * calm
        return tokens.entropy

    def _reweighting(self, tokens: Tokens) -> Tensor:
        if self.actuator == "reweight":
            return reweight_by_advantage(tokens, self.tau)
        # Weights of 1 + alpha sign(A S_c): more for the tokens whose update lowers entropy.
        return -tokens.ratio * tokens.advantage.abs() * tokens.s_centred.detach().sign()


class Steer(Track):
    """Track on a curve that you give, with the plain bonus as its actuator."""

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
