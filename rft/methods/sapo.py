"""SAPO: a smooth gate in place of the clip."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat

from rft.methods.base import Aggregation, Loss, Method, Tokens


class SAPO(Method):
    """Replaces the clipped ratio by (4 / t) sigmoid(t (r - 1))."""

    source: ClassVar[str] = "arXiv 2511.20347; constants as in Trinity-RFT, and the mean as in verl and TRL"
    needs_several_updates: ClassVar[bool] = True
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "The ratios stay near 1: raise optim.updates or optim.lr"

    aggregation: Aggregation = "sequence_mean"
    t_positive: PositiveFloat = 1.0
    """The gate's temperature where A > 0."""
    t_negative: PositiveFloat = 1.05
    """Elsewhere."""

    def loss(self, tokens: Tokens) -> Loss:
        t = torch.full_like(tokens.p, self.t_negative).masked_fill(tokens.advantage > 0, self.t_positive)
        return Loss(-4 / t * torch.sigmoid(t * (tokens.ratio - 1)) * tokens.advantage)
