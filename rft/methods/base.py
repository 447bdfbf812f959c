"""The interface of a method: plan once from the whole rollout, then give an elementwise loss.

A method never sees micro-batches, ranks or devices, so no memory setting can change the algorithm.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import torch
from pydantic import NonNegativeFloat, PrivateAttr
from torch import Tensor

from rft.errors import UserError
from rft.scoring import TokenScores, centred_discriminator, discriminator
from rft.settings import Settings

Aggregation = Literal["token_mean", "sequence_mean", "fixed_length"]

# exp() of more overflows in products, and then even a clipped loss has a NaN gradient.
LOG_RATIO_LIMIT = 20.0
STD_FLOOR = 1e-6


@dataclass(frozen=True)
class _Scored:
    """Flat over tokens, one response after another."""

    logp: Tensor
    entropy: Tensor
    expected_s: Tensor
    response: Tensor
    """The index of each token's response, from 0."""
    token: Tensor = field(default=None, kw_only=True)  # type: ignore[assignment]
    """Its id in the vocabulary."""
    score_initial: Callable[[], TokenScores] | None = field(default=None, kw_only=True)
    """Scores them under the initial model. That costs a forward pass a step, and memory for that model."""

    @property
    def length(self) -> Tensor:
        """The number of tokens in its response."""
        return torch.bincount(self.response)[self.response]

    @property
    def position(self) -> Tensor:
        """Its place in its response, from 0."""
        return torch.arange(len(self.response)) - torch.searchsorted(self.response, self.response)

    @property
    def ref_logp(self) -> Tensor:
        """Its log-probability under the initial model, computed only if asked for."""
        return self._initial.logp

    @property
    def ref_entropy(self) -> Tensor:
        """The initial model's entropy at its position, from the same pass."""
        return self._initial.entropy

    @functools.cached_property
    def _initial(self) -> TokenScores:
        if self.score_initial is None:
            raise UserError("`ref_logp` and `ref_entropy` are known only to a trainer's rollout and its tokens")
        return self.score_initial()

    @property
    def p(self) -> Tensor:
        """The token's probability, detached."""
        return self.logp.detach().exp()

    @property
    def s_star(self) -> Tensor:
        return discriminator(self.logp, self.entropy)

    @property
    def s_centred(self) -> Tensor:
        return centred_discriminator(self.logp, self.entropy, self.expected_s)

    def response_mean(self, values: Tensor) -> Tensor:
        """For each token, the mean of `values` over its response."""
        lengths = torch.bincount(self.response)
        return (values.new_zeros(len(lengths)).index_add(0, self.response, values) / lengths)[self.response]


@dataclass(frozen=True)
class Rollout(_Scored):
    """A step's whole rollout, from all ranks, detached, under the weights that sampled it."""

    rewards: Tensor
    """[prompts, samples]"""
    step: int
    """From 1."""
    steps: int
    initial_entropy: float
    """The mean entropy of the run's first step."""
    momentum: float = 0.0
    """The share of the optimiser's momentum that outlasts one step."""
    entropy_response: Callable[["Term", Tensor], float] | None = None
    """Given a term and advantages, measures the change of entropy in a step, per unit of that term in the loss.
    It costs a gradient pass or two."""
    correct: Tensor = None  # type: ignore[assignment]
    """[prompts, samples]: true where the judge calls the answer right. If not given, a reward of 1 or more."""
    updates: int = 1
    """The optimiser's steps on this rollout."""
    value: Tensor | None = None
    """[tokens]: the critic's value of the prefix before each token, if the method has a critic."""

    def __post_init__(self) -> None:
        if self.correct is None:
            object.__setattr__(self, "correct", self.rewards >= 1)

    @property
    def progress(self) -> float:
        """0 at the first step, 1 at the last."""
        return (self.step - 1) / max(self.steps - 1, 1)

    @property
    def mean_entropy(self) -> float:
        return self.entropy.double().mean().item()

    def per_token(self, by_response: Tensor) -> Tensor:
        return by_response.flatten().to(self.logp.dtype)[self.response]


@dataclass(frozen=True)
class Plan:
    """What a method decides before the updates."""

    advantage: Tensor
    """[tokens]"""
    extra: dict[str, Tensor] = field(default_factory=dict)
    """Further [tokens] tensors, which `loss` finds in `Tokens.extra`."""
    metrics: dict[str, float] = field(default_factory=dict)
    """Logged with the step."""

    def logging(self, metrics: dict[str, float]) -> "Plan":
        return Plan(self.advantage, self.extra, self.metrics | metrics)


@dataclass(frozen=True)
class Tokens(_Scored):
    """Some whole responses, under the current weights. `logp`, `entropy` and `expected_s` carry gradients."""

    old_logp: Tensor
    advantage: Tensor
    extra: dict[str, Tensor] = field(default_factory=dict)

    @property
    def log_ratio(self) -> Tensor:
        return (self.logp - self.old_logp).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)

    @property
    def ratio(self) -> Tensor:
        return self.log_ratio.exp()


Term = Callable[[Tokens], Tensor]


@dataclass(frozen=True)
class Loss:
    value: Tensor
    """[tokens], to be minimised. The trainer weighs and sums it."""
    clipped: Tensor | None = None
    """[tokens], true where a clip acted."""

    def plus(self, term: Tensor) -> "Loss":
        return Loss(self.value + term, self.clipped)


class Component(Settings):
    """What methods and filters share. Fields are options; the docstring's first line is the summary."""

    source: ClassVar[str] = ""
    """Where the definition and the defaults come from."""
    when_idle: ClassVar[str] = "Check the method's options"
    """The advice when it touches almost no tokens."""
    _state: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def state(self) -> dict[str, Any]:
        """Saved in checkpoints. It holds numbers, strings, tensors, and lists and dicts of them."""
        return self._state

    @property
    def follows_schedule(self) -> bool:
        """Whether it reads the run's length, so that a run cannot be extended by raising `steps`."""
        return not type(self).__module__.startswith("rft.")

    @property
    def reads_expected_s(self) -> bool:
        """Whether it may read `expected_s` or `s_centred`, which cost memory inside TRL."""
        return not type(self).__module__.startswith("rft.")

    @property
    def reselects(self) -> bool:
        """Whether `reselect` is called before each of several updates. That costs a forward pass."""
        return False


class Method(Component):
    aggregation: Aggregation = "token_mean"
    """An update's loss is the mean over its tokens, the mean of its responses' means, \
or the sum over responses x max_new_tokens."""
    divide_by_std: bool = True
    """Divide advantages by the group's standard deviation."""

    needs_several_updates: ClassVar[bool] = False
    """True if it acts only once the ratio has left 1."""
    vanishes_at_zero_advantage: ClassVar[bool] = False
    """True if the loss is 0 wherever the advantage is. Such responses then need no gradient pass."""
    when_stuck: ClassVar[str] = "Check the method's options"
    """The advice when its controller is saturated or far from the target."""
    when_runaway: ClassVar[str] = "Weaken the method's options that raise it"
    """The advice when entropy runs away."""

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        # The promise is about one particular loss, so a new loss does not inherit it.
        if "loss" in vars(cls) and "vanishes_at_zero_advantage" not in vars(cls):
            cls.vanishes_at_zero_advantage = False

    @property
    def skips_zero_advantage(self) -> bool:
        return self.vanishes_at_zero_advantage

    def advantages(self, rollout: Rollout) -> Tensor:
        """[prompts, samples]"""
        return group_advantages(rollout.rewards, self.divide_by_std)

    def plan(self, rollout: Rollout) -> Plan:
        """Called once a step, on every rank alike. This is the place to update `state`."""
        return Plan(rollout.per_token(self.advantages(rollout)))

    def loss(self, tokens: Tokens) -> Loss:
        """Called for any split of the rollout into whole responses. It must not change `state`."""
        raise NotImplementedError

    def reselect(self, tokens: Tokens) -> dict[str, Tensor]:
        """New values of `Plan.extra`, from all of one update's tokens under the current weights."""
        raise NotImplementedError


class ActorCritic(Method):
    """A method for which the trainer keeps a critic, whose values it finds in `Rollout.value`."""

    critic_lr: NonNegativeFloat = 1e-5
    """The critic's learning rate. Its other settings are the policy's, under `optim`."""

    def value_loss(self, value: Tensor, old_value: Tensor, extra: dict[str, Tensor]) -> Tensor:
        """[tokens], to be minimised by the critic. `extra` is their part of the plan's."""
        raise NotImplementedError


class Filter(Component):
    """Chooses the tokens that train, under any method's loss."""

    renormalise: bool = True
    """Dropped tokens also leave the loss's denominator."""

    objective_defaults: ClassVar[dict[str, Any]] = {}
    """GRPO's options when the filter is used as `method.name`."""

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        """[tokens], false where the token gives no gradient."""
        raise NotImplementedError

    def reselect(self, tokens: Tokens, loss: Loss) -> Tensor:
        """As `keep`, from all of one update's tokens under the current weights, and the method's loss on them."""
        raise NotImplementedError


def group_advantages(rewards: Tensor, divide_by_std: bool = True) -> Tensor:
    # Measured from the group's first reward, so that equal rewards give exactly 0 however the mean rounds.
    offsets = rewards - rewards[:, :1]
    centred = offsets - offsets.mean(1, keepdim=True)
    return centred / (offsets.std(1, keepdim=True) + STD_FLOOR) if divide_by_std else centred
