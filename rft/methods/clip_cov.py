"""Clip-Cov: drop a random few of the tokens that drive the covariance of advantage and log-probability."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from rft.methods.base import Filter, Loss, Rollout, Tokens
from rft.methods.selecting import Selection, Share, covariance, top_tokens


class ClipCov(Filter):
    """Zeroes the loss of a random share of tokens, among those with low < cov < high."""

    source: ClassVar[str] = "arXiv 2505.22617; constants from its authors' scripts, which set both clips to 1"
    when_idle: ClassVar[str] = "Raise method.share, or lower method.low"
    objective_defaults: ClassVar[dict[str, Any]] = {"clip_low": 1.0, "clip_high": 1.0, "dual_clip": None}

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
