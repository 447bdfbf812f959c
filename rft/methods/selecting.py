"""Ways to pick tokens that several methods share."""

import math
from typing import Literal

import torch
from torch import Tensor

Samples = Literal["negative", "non_positive", "positive", "all"]
SIGNS = {"negative": {-1}, "non_positive": {-1}, "positive": {1}, "all": {-1, 1}}
Selection = Literal["update", "rollout"]


def of_class(advantage: Tensor, samples: Samples) -> Tensor:
    if samples == "all":
        return torch.ones_like(advantage, dtype=torch.bool)
    return {"negative": torch.lt, "non_positive": torch.le, "positive": torch.gt}[samples](advantage, 0)


def top_tokens(score: Tensor, share: float, among: Tensor | None = None) -> Tensor:
    """A mask of the highest scores: `share` of all tokens, rounded down but at least one, unless it is 0."""
    among = torch.ones_like(score, dtype=torch.bool) if among is None else among
    count = max(math.floor(share * len(score)), 1) if share else 0
    best = score.masked_fill(~among, -torch.inf).topk(count).indices
    return torch.zeros_like(among).index_fill_(0, best, True) & among


def covariance(logp: Tensor, advantage: Tensor) -> Tensor:
    """Each token's term in Cov(A, log p)."""
    return (advantage - advantage.mean()) * (logp - logp.mean())
