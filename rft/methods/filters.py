"""Filters: which tokens train."""

import math
from typing import ClassVar, Literal

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from rft.methods.base import Loss, Rollout, Tokens
from rft.methods.parts import (
    Filter,
    Plain,
    Share,
)
from rft.methods.selecting import SIGNS, Samples, Selection, covariance, of_class, top_tokens

SMALLEST_SIGMA = 1e-12


class ClipB(Plain, Filter):
    """Drops negative samples' tokens with S* - mean(S*) < -mu std(S*)."""

    source: ClassVar[str] = "arXiv 2602.03392, algorithm 4.1; defaults from the authors' code in Trinity-RFT 0.6.0"
    when_idle: ClassVar[str] = "Lower method.mu"

    mu: NonNegativeFloat = 2.5
    """The lower bound, in standard deviations."""
    mu_plus: NonNegativeFloat | None = None
    """The upper bound of the paper's two-sided mask. The authors' code has none."""
    samples: Samples = "negative"
    """The advantages that the mask applies to: negative, non_positive, positive or all."""

    @property
    def signs(self) -> set[int]:
        return SIGNS[self.samples]

    def outliers(self, deviation: Tensor, advantage: Tensor) -> Tensor:
        sigma = deviation.std(correction=0)
        if sigma < SMALLEST_SIGMA:
            return torch.zeros_like(deviation, dtype=torch.bool)
        outside = deviation < -self.mu * sigma
        if self.mu_plus is not None:
            outside |= deviation > self.mu_plus * sigma
        return outside & of_class(advantage, self.samples)

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        return ~self.outliers(rollout.s_star - rollout.s_star.mean(), advantage)


class ClipV(ClipB):
    """Drops negative samples' tokens with S_c < -mu std(S_c), up to a cap."""

    source: ClassVar[str] = "arXiv 2602.03392, algorithm 4.2; defaults from the authors' code in Trinity-RFT 0.6.0"
    when_idle: ClassVar[str] = "Lower method.mu, and raise method.cap or set it to null"

    mu: NonNegativeFloat = 8.5
    """The lower bound, in standard deviations."""
    samples: Samples = "non_positive"
    """The advantages that the mask applies to: negative, non_positive, positive or all."""
    cap: Share | None = 1e-4
    """Drop at most this share of all tokens (but at least one), the furthest out first. The paper has no cap."""

    @property
    def reads_expected_s(self) -> bool:
        return True

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        deviation = rollout.s_centred
        dropped = self.outliers(deviation, advantage)
        if self.cap is None:
            return ~dropped
        # Tokens with A = 0 have no gradient to lose, and stand outside the cap.
        return ~(top_tokens(deviation.abs(), self.cap, among=dropped & (advantage != 0)) | (dropped & (advantage == 0)))


class SignMask(Plain, Filter):
    """Keeps only, or masks, the tokens with one sign of advantage and one sign of S*."""

    source: ClassVar[str] = "arXiv 2602.03392, figure 1"

    action: Literal["keep", "mask"] = "keep"
    """`keep` trains on the chosen tokens alone; `mask` on all the others."""
    samples: Literal["positive", "negative"] = "positive"
    """The sign of the advantage."""
    sign: Literal["positive", "negative"] = "positive"
    """The sign of S*."""
    other_samples: Literal["keep", "mask"] | None = None
    """What happens to samples of the other sign. By default the opposite of `action`."""

    @property
    def signs(self) -> set[int]:
        return SIGNS[self.samples]

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        in_class, has_sign = of_class(advantage, self.samples), of_class(rollout.s_star, self.sign)
        within = has_sign if self.action == "keep" else ~has_sign
        others_train = self.other_samples == "keep" if self.other_samples else self.action == "mask"
        return within | ~in_class if others_train else within & in_class


class GroupMask(Plain, Filter):
    """Masks the high- or the low-probability tokens of positive or negative samples."""

    source: ClassVar[str] = "arXiv 2511.15248, figure 2; tau is that of the paper's method"
    when_idle: ClassVar[str] = "Change method.tau"

    samples: Literal["positive", "negative"] = "positive"
    """The sign of the advantage."""
    probability: Literal["high", "low"] = "high"
    """Above tau, or not."""
    tau: Share = 0.95
    """Where high probability starts."""

    @property
    def signs(self) -> set[int]:
        return SIGNS[self.samples]

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        return ~(of_class(advantage, self.samples) & ((rollout.p > self.tau) == (self.probability == "high")))


class ClipCov(Plain, Filter):
    """Zeroes the loss of a random share of tokens, among those with low < cov < high."""

    source: ClassVar[str] = "arXiv 2505.22617; constants from its authors' scripts, which set both clips to 1"
    when_idle: ClassVar[str] = "Raise method.share, or lower method.low"

    share: Share = 2e-4
    """Of all tokens; at least one, unless it is 0."""
    low: float = 1.0
    """A candidate's (A - mean A)(log p - mean log p) is above this."""
    high: float = 5.0
    """And below this."""
    renormalise: bool = False
    """Dropped tokens also leave the loss's denominator."""
    select: Selection = "update"
    """Pick in each update, among unclipped tokens and by the current log p, as the authors do; or once a rollout."""

    @property
    def reselects(self) -> bool:
        return self.select == "update"

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        return self._draw(covariance(rollout.logp, advantage))

    def reselect(self, tokens: Tokens, loss: Loss) -> Tensor:
        cov = covariance(tokens.logp, tokens.advantage)
        return self._draw(cov if loss.clipped is None else cov.masked_fill(loss.clipped, -torch.inf))

    def _draw(self, cov: Tensor) -> Tensor:
        return ~top_tokens(torch.rand(len(cov)), self.share, among=(self.low < cov) & (cov < self.high))


class DMMPT(Plain, Filter):
    """In right responses whose mean entropy is below sigma, masks tokens with p >= tau."""

    source: ClassVar[str] = "arXiv 2507.19766, eqs. 9 and 10 and section 4.1"
    when_idle: ClassVar[str] = "Raise method.sigma, or lower method.tau"

    tau: Share = 0.99
    """The probability from which a token counts as mastered."""
    sigma: NonNegativeFloat = 0.2
    """The entropy, in nats, below which a response is masked."""
    renormalise: bool = False
    """Dropped tokens also leave the loss's denominator."""

    @property
    def signs(self) -> set[int]:
        return {1}

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        right = rollout.per_token(rollout.correct).bool()
        return ~(right & (rollout.response_mean(rollout.entropy) < self.sigma) & (rollout.p >= self.tau))


class TopEntropy(Plain, Filter):
    """Keeps the tokens whose entropy is at or above a quantile of the rollout's."""

    source: ClassVar[str] = "arXiv 2506.01939, which pairs it with Clip-Higher"
    when_idle: ClassVar[str] = "Raise method.quantile"

    quantile: Share = 0.8
    """0 keeps every token."""

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        # torch.quantile refuses more than 2^24 values, and a rollout can have more tokens.
        rank = math.ceil(self.quantile * (len(rollout.entropy) - 1)) + 1
        return rollout.entropy >= rollout.entropy.kthvalue(rank).values
