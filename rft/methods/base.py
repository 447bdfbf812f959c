"""What a method's parts see and return: never micro-batches, ranks or devices, so no memory setting changes it."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from rft.errors import UserError
from rft.scoring import TokenScores, centred_discriminator, discriminator

# exp() of more overflows in products, and then even a clipped loss has a NaN gradient.
LOG_RATIO_LIMIT = 20.0
STD_FLOOR = 1e-6


@dataclass(frozen=True)
class _Scored:
    """Flat over tokens, one response after another."""

    logp: Tensor
    entropy: Tensor
    """H, of the whole distribution at the token's position."""
    expected_s: Tensor
    """E[S]: the mean of `s_star` over that distribution."""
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
        """The discriminator S* = p (H + log p). Raising the token's logit lowers H where it is positive."""
        return discriminator(self.logp, self.entropy)

    @property
    def s_centred(self) -> Tensor:
        """S_c = S* - E[S]. To first order, a policy-gradient step changes H by -A S_c times its size."""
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
    """[prompts, samples]: true where the answer is right. If not given, a reward of 1 or more."""
    sampled_rewards: Tensor = None  # type: ignore[assignment]
    """[groups, samples]: also of the groups that dynamic sampling dropped, and NaN where a response got no score."""
    updates: int = 1
    """The optimiser's steps on this rollout."""
    max_new_tokens: int | None = None
    """The longest that a response may be."""
    value: Tensor | None = None
    """[tokens]: the critic's value of the prefix before each token, if the method has a critic."""

    def __post_init__(self) -> None:
        if self.correct is None:
            object.__setattr__(self, "correct", self.rewards >= 1)
        if self.sampled_rewards is None:
            object.__setattr__(self, "sampled_rewards", self.rewards)

    @property
    def progress(self) -> float:
        """0 at the first step, 1 at the last."""
        return (self.step - 1) / max(self.steps - 1, 1)

    @property
    def mean_entropy(self) -> float:
        return self.entropy.double().mean().item()

    def per_token(self, by_response: Tensor) -> Tensor:
        """Gives each token its response's value, from [prompts, samples] or [responses]."""
        if by_response.numel() != self.rewards.numel():
            raise UserError(
                f"the method gave values of shape {list(by_response.shape)}, where one for each response is "
                f"{list(self.rewards.shape)}. For advantages by token, override `plan` and return rft.Plan(values)"
            )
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
"""Something to add to the loss of each token."""


def entropy_penalty(tokens: Tokens) -> Tensor:
    return tokens.entropy


@dataclass(frozen=True)
class Loss:
    value: Tensor
    """[tokens], to be minimised. The trainer weighs and sums it."""
    clipped: Tensor | None = None
    """[tokens], true where a clip acted."""

    def plus(self, term: Tensor) -> "Loss":
        return Loss(self.value + term, self.clipped)


def group_advantages(rewards: Tensor, divide_by_std: bool = True) -> Tensor:
    # Measured from the group's first reward, so that equal rewards give exactly 0 however the mean rounds.
    offsets = rewards - rewards[:, :1]
    centred = offsets - offsets.mean(1, keepdim=True)
    return centred / (offsets.std(1, keepdim=True) + STD_FLOOR) if divide_by_std else centred
