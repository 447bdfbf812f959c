"""CE-GPPO: a clipped token keeps a gradient of fixed size."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat

from rft.methods.base import Loss, Tokens
from rft.methods.grpo import GRPO


class CEGPPO(GRPO):
    """Past a threshold, log p has the weight beta_low (1 - clip_low) A or beta_high (1 + clip_high) A."""

    source: ClassVar[str] = "arXiv 2509.20712; constants from its authors' code"
    needs_several_updates: ClassVar[bool] = True
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Few ratios reach a threshold: raise optim.updates, optim.epochs or optim.lr"

    beta_low: NonNegativeFloat = 0.75
    """The paper's beta 1, for tokens clipped below. More lowers entropy."""
    beta_high: NonNegativeFloat = 1.0
    """Its beta 2, for tokens clipped above. More raises entropy."""

    def loss(self, tokens: Tokens) -> Loss:
        loss, ratio = super().loss(tokens), tokens.ratio
        assert loss.clipped is not None
        # A token past the dual clip stays without a gradient.
        below, above = loss.clipped & (ratio < 1), loss.clipped & (tokens.advantage > 0)
        scale = torch.where(below, self.beta_low, self.beta_high) * ratio / ratio.detach()
        return Loss(loss.value * scale.where(below | above, 1), loss.clipped)
