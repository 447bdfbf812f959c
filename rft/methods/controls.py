"""The published controls of entropy. `control/alpha` is positive where one lowers entropy. Ours is in track.py."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, Literal, Self

from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor

from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.parts import (
    Control,
    Plain,
    Share,
)
from rft.methods.targets import Curve, Targeted


class EntropyBonus(Plain, Control):
    """Subtracts a constant times the entropy from the loss."""

    source: ClassVar[str] = "Ent-Reg in arXiv 2602.09782, which gives no constant; the default is our choice"
    when_idle: ClassVar[str] = "Raise method.coefficient"
    when_runaway: ClassVar[str] = "Lower method.coefficient"

    coefficient: float = 1e-3
    """Positive raises entropy."""

    def term(self, tokens: Tokens) -> Tensor:
        return -self.coefficient * tokens.entropy


class AEC(Targeted):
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

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        too_low = rollout.mean_entropy < self.goal(rollout)
        bonus = 0.0 if self.waiting(rollout) else self._step(too_low)
        self.state["bonus"] = bonus
        metrics = self.report(rollout, -bonus, saturated=0 < bonus == self.limit)
        # The target is a floor, so being above it is no miss.
        return plan.logging(metrics if too_low else metrics | {"control/miss": 0.0})

    def _step(self, too_low: bool) -> float:
        """Returns the bonus that the step before decided on, as the authors' code does."""
        coefficient = self.state.get("coefficient", 0.0)
        bonus = coefficient * self.state.get("too_low", False)
        coefficient += self.delta if too_low else -self.delta
        self.state.update(coefficient=min(max(coefficient, 0), self.limit), too_low=too_low)
        return bonus

    def term(self, tokens: Tokens) -> Tensor:
        return -self.state["bonus"] * tokens.entropy


class EntroPIC(Targeted):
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

    @property
    def needs_both_signs(self) -> bool:
        return True

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        alpha = 0.0 if self.waiting(rollout) else self._proportional_integral(rollout)
        share = (rollout.p > self.tau).double().mean().item() if self.normalisation == "code" else 1.0
        self.state["weight"] = alpha / share if share else 0.0
        return plan.logging(self.report(rollout, alpha, saturated=abs(alpha) == 1))

    def _proportional_integral(self, rollout: Rollout) -> float:
        """kp e_t + ki sum_{k<t} e_k, within [-1, 1]."""
        error = rollout.mean_entropy - self.goal(rollout)
        ki = self.ki * (rollout.updates if self.integrate == "update" else 1)
        integral = self.state.setdefault("integral", 0.0)
        demand = self.kp * error + ki * integral
        winding_up = abs(demand) >= 1 and demand * error > 0
        if not (self.anti_windup and winding_up):
            self.state["integral"] = integral + error
        return min(max(demand, -1), 1)

    def term(self, tokens: Tokens) -> Tensor:
        return self.state["weight"] * reweight_by_advantage(tokens, self.tau)


def reweight_by_advantage(tokens: Tokens, tau: float) -> Tensor:
    """Times alpha, it weighs tokens with p > tau by 1 + alpha where A > 0, and by 1 - alpha where A < 0."""
    return -tokens.ratio * tokens.advantage.abs() * (tokens.p > tau)


class RepoR(Targeted):
    """REPO-R: A becomes A (1 - sign(A) zeta log p), and zeta doubles or halves to move entropy to the target."""

    source: ClassVar[str] = "arXiv 2603.11682; constants from SkyRL's example, and the target is our choice"
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Raise method.zeta_min"
    when_stuck: ClassVar[str] = "Raise method.zeta_max, or move method.target"
    when_runaway: ClassVar[str] = "Lower method.target"

    target: Curve | None = None
    """Nats, or points [[fraction of the run, value], ...]. By default the first step's entropy."""
    zeta: float = 1e-3
    """Its first value. Positive raises entropy."""
    zeta_min: PositiveFloat = 1e-4
    """Its smallest size, below which it changes sign."""
    zeta_max: PositiveFloat = 0.05
    """Its largest size."""

    @model_validator(mode="after")
    def _fits_under_its_largest_size(self) -> Self:
        if max(abs(self.zeta), self.zeta_min) > self.zeta_max:
            raise ValueError(f"neither zeta nor zeta_min may be larger than zeta_max ({self.zeta_max})")
        return self

    def goal(self, rollout: Rollout, ahead: float = 0) -> float:
        return rollout.initial_entropy if self.target is None else super().goal(rollout, ahead)

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        zeta = 0.0
        if not self.waiting(rollout):
            zeta = self._adapt(self.state.get("zeta") or self.zeta, self.goal(rollout) - rollout.mean_entropy)
        self.state["zeta"] = zeta
        return plan.logging(self.report(rollout, -zeta, saturated=abs(zeta) == self.zeta_max))

    def _adapt(self, zeta: float, shortfall: float) -> float:
        if not shortfall:
            return zeta
        if zeta * shortfall > 0:  # it already pushes the right way
            return math.copysign(min(2 * abs(zeta), self.zeta_max), zeta)
        return zeta / 2 if abs(zeta) / 2 >= self.zeta_min else math.copysign(self.zeta_min, shortfall)

    def loss(self, tokens: Tokens, objective: Callable[[Tokens], Loss]) -> Loss:
        scale = 1 - tokens.advantage.sign() * self.state["zeta"] * tokens.logp.detach()
        return objective(replace(tokens, advantage=tokens.advantage * scale.clamp(min=0)))


class Entrocraft(Targeted):
    """Above a band of entropy only right responses train, with A = 1, and below it only wrong ones, with A = -1."""

    source: ClassVar[str] = "arXiv 2604.26326; the switch and the band of its authors' code, whose rewards are -1 and 1"
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Entropy stays in the band, where Entrocraft rests: lower method.band"
    when_stuck: ClassVar[str] = "Raise optim.lr, or move method.target"
    when_runaway: ClassVar[str] = "Lower method.target"

    target: Curve = [(0, 0.65), (1, 0.45)]
    """The middle of the band: nats, or points [[fraction of the run, value], ...] joined by straight lines."""
    band: NonNegativeFloat = 0.1
    """Its width, in the target's unit."""

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        error = rollout.mean_entropy - self.goal(rollout)
        width = self.band * (rollout.initial_entropy if self.relative else 1)
        side = 0.0
        if abs(error) > width / 2 and not self.waiting(rollout):
            side = math.copysign(1, error)
            trained = rollout.correct if side > 0 else ~rollout.correct
            plan = replace(plan, advantage=side * rollout.per_token(trained))
        return plan.logging(self.report(rollout, side, saturated=False))
