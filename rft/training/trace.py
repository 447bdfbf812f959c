"""What a step's updates did to each token, for the metrics and the ledger. Training does not read it."""

from dataclasses import dataclass, fields

import torch
from torch import Tensor

from rft.distributed import Ranks
from rft.methods.base import Loss, Tokens
from rft.methods.grpo import GRPO, clipped_loss

PLAIN = GRPO()


@dataclass(frozen=True)
class Trace:
    """Each is [the rollout's tokens], summed over epochs."""

    loss: Tensor
    kl: Tensor
    clipped: Tensor
    touched: Tensor
    """Its gradient differs from plain GRPO's."""
    predicted: Tensor
    """-lr w S_c, where w is the weight that the loss really gave to its log-probability."""

    @classmethod
    def empty(cls, tokens: int) -> "Trace":
        return cls(*torch.zeros(len(fields(cls)), tokens))

    def summed_over(self, ranks: Ranks) -> "Trace":
        return Trace(*ranks.sum(torch.stack(list(vars(self).values()))))

    @torch.no_grad()
    def record(
        self, index: Tensor, tokens: Tokens, loss: Loss, weight: Tensor, by_scores: Tensor, grpo_advantage: Tensor
    ) -> None:
        """`by_scores` [3, tokens] is the weighted loss's derivative by log p, H and E[S]."""
        by_logp = by_scores[0]
        plain = clipped_loss(tokens.ratio, grpo_advantage, PLAIN.clip_low, PLAIN.clip_high, PLAIN.dual_clip)
        assert plain.clipped is not None
        # Unclipped, -r A is its own derivative by log p.
        as_grpo = torch.isclose(by_logp, (weight * plain.value * ~plain.clipped).float(), rtol=1e-4, atol=0)
        self.touched[index] += ~as_grpo | by_scores[1:].any(0)
        self.loss[index] += weight * loss.value
        self.predicted[index] += by_logp * tokens.s_centred
        if loss.clipped is not None:
            self.clipped[index] += loss.clipped & (weight != 0)
