"""The four kinds of part that make a method, and the bases for a whole method in one class.

    once a step:       advantage.plan -> control.prepare -> objective.prepare -> each filter.keep
    each micro-batch:  control.loss, which wraps objective.loss

Fields are options, and the first line of a class's docstring is its summary in `rft methods`.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PrivateAttr
from torch import Tensor

from rft.methods.base import Loss, Plan, Rollout, Tokens, group_advantages
from rft.settings import Settings

Aggregation = Literal["token_mean", "sequence_mean", "fixed_length"]
Share = Annotated[float, Field(ge=0, le=1)]
Bound = Tensor | float


class Part(Settings):
    source: ClassVar[str] = ""
    """Where the definition and the defaults come from."""
    when_idle: ClassVar[str] = "Check the method's options"
    """The advice when it touches almost no tokens."""
    when_stuck: ClassVar[str] = "Check the method's options"
    """The advice when its controller is saturated or far from the target."""
    when_runaway: ClassVar[str] = "Weaken the method's options that raise it"
    """The advice when entropy runs away."""
    _state: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> dict[str, Any]:
        """Saved in checkpoints. It holds numbers, strings, tensors, and lists and dicts of them."""
        return self._state

    @property
    def follows_schedule(self) -> bool:
        """Whether it may read the run's length, so that a run cannot be extended by raising `steps`."""
        return True

    @property
    def reads_expected_s(self) -> bool:
        """Whether it may read `expected_s` or `s_centred`, which cost memory inside TRL."""
        return True

    @property
    def reselects(self) -> bool:
        """Whether `reselect` is called before each of several updates. That costs a forward pass."""
        return False


class Plain(Part):
    """Declares that a part reads neither the run's length nor E[S]."""

    @property
    def follows_schedule(self) -> bool:
        return False

    @property
    def reads_expected_s(self) -> bool:
        return False


class Advantage(Part):
    """Turns rewards into a number for each response or token."""

    @property
    def signs(self) -> set[int]:
        """Those that its advantages can have, 0 aside."""
        return {-1, 1}

    def advantages(self, rollout: Rollout) -> Tensor:
        """[prompts, samples]"""
        raise NotImplementedError

    def plan(self, rollout: Rollout) -> Plan:
        """Called once a step, on every rank alike. Override it for advantages by token, or to update `state`."""
        return Plan(rollout.per_token(self.advantages(rollout)))


class ActorCritic(Advantage):
    """An advantage for which the trainer keeps a critic, whose values it finds in `Rollout.value`."""

    critic_lr: NonNegativeFloat = 1e-5
    """The critic's learning rate. Its other settings are the policy's, under `optim`."""

    def value_loss(self, value: Tensor, old_value: Tensor, extra: dict[str, Tensor]) -> Tensor:
        """[tokens], to be minimised by the critic. `extra` is their part of the plan's."""
        raise NotImplementedError


class _InTheLoss(Part):
    vanishes_at_zero_advantage: ClassVar[bool] = False
    """True if its loss is 0 wherever the advantage is. Such responses then need no gradient pass."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        # The promise is about one particular loss, so a new loss does not inherit it.
        if vars(cls).keys() & {"loss", "term"} and "vanishes_at_zero_advantage" not in vars(cls):
            cls.vanishes_at_zero_advantage = False

    @property
    def skips_zero_advantage(self) -> bool:
        """The same promise, for this step alone."""
        return self.vanishes_at_zero_advantage

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        """Called once a step, on every rank alike. This is the place to update `state`."""
        return plan


class Objective(_InTheLoss):
    """Gives the loss of a token."""

    aggregation: Aggregation = "token_mean"
    """An update's loss is the mean over its tokens, the mean of its responses' means, \
or the sum over responses x max_new_tokens."""

    needs_several_updates: ClassVar[bool] = False
    """True if it acts only once the ratio has left 1."""
    has_controller: ClassVar[bool] = False
    """True if it steers entropy by feedback."""

    def loss(self, tokens: Tokens) -> Loss:
        """Called for any split of the rollout into whole responses. It must not change `state`."""
        raise NotImplementedError

    def reselect(self, tokens: Tokens) -> dict[str, Tensor]:
        """New values of `Plan.extra`, from all of one update's tokens under the current weights."""
        raise NotImplementedError


class Control(_InTheLoss):
    """Acts on entropy, through a term added to the loss or a change to the advantages."""

    @property
    def needs_both_signs(self) -> bool:
        """Whether it acts by shifting weight between positive and negative samples."""
        return False

    def term(self, tokens: Tokens) -> Tensor:
        """[tokens], added to the objective's loss. It must not change `state`."""
        return torch.zeros_like(tokens.logp)

    def loss(self, tokens: Tokens, objective: Callable[[Tokens], Loss]) -> Loss:
        return objective(tokens).plus(self.term(tokens))


class Filter(Part):
    """Chooses the tokens that train."""

    renormalise: bool = True
    """Dropped tokens also leave the loss's denominator."""

    @property
    def signs(self) -> set[int]:
        """Those of the advantages that it acts on."""
        return {-1, 1}

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        """[tokens], false where the token gives no gradient."""
        raise NotImplementedError

    def reselect(self, tokens: Tokens, loss: Loss) -> Tensor:
        """As `keep`, from all of one update's tokens under the current weights, and the method's loss on them."""
        raise NotImplementedError


class GroupAdvantage(Advantage):
    divide_by_std: bool = True
    """Divide advantages by the group's standard deviation."""

    def advantages(self, rollout: Rollout) -> Tensor:
        return group_advantages(rollout.rewards, self.divide_by_std)


class ClippedObjective(Objective):
    vanishes_at_zero_advantage: ClassVar[bool] = True

    clip_low: NonNegativeFloat = 0.2
    """Where A < 0, the gradient stops once the ratio is below 1 - clip_low."""
    clip_high: NonNegativeFloat = 0.2
    """Where A > 0, the gradient stops once the ratio is above 1 + clip_high."""
    dual_clip: Annotated[float, Field(gt=1)] | None = 3.0
    """Where A < 0, the gradient also stops above this ratio; null is off."""

    def bounds(self, tokens: Tokens) -> tuple[Bound, Bound]:
        """How far the ratio may go below and above 1."""
        return self.clip_low, self.clip_high

    def loss(self, tokens: Tokens) -> Loss:
        return clipped_loss(tokens.ratio, tokens.advantage, *self.bounds(tokens), self.dual_clip)


class Method(GroupAdvantage, Objective):
    """An advantage and an objective in one class."""


class GRPO(Method, ClippedObjective):
    """Group-relative advantages and PPO's clip, to subclass."""

    vanishes_at_zero_advantage: ClassVar[bool] = True


def clipped_loss(ratio: Tensor, advantage: Tensor, low: Bound, high: Bound, dual_clip: float | None) -> Loss:
    """-min(r A, clip(r, 1 - low, 1 + high) A), and at most -dual_clip A where A < 0."""
    fixed = ratio.detach()
    bounded = torch.where(advantage > 0, fixed.clamp(max=1 + high), fixed.clamp(min=1 - low))
    if dual_clip is not None:
        bounded = torch.where(advantage < 0, bounded.clamp(max=dual_clip), bounded)
    clipped = (bounded != fixed) & (advantage != 0)
    return Loss(-advantage * torch.where(clipped, bounded, ratio), clipped)
