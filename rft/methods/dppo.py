"""DPPO: a trust region on the change of a token's probability, in place of its ratio."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat

from rft.methods.base import Loss, Method, Tokens
from rft.methods.selecting import Share


class DPPO(Method):
    """-stopgrad(min(r, cap)) A log p, until p has moved by more than delta in the direction of A."""

    source: ClassVar[str] = "arXiv 2602.04879, the binary total variation; the cap as in verl"
    needs_several_updates: ClassVar[bool] = True
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "The ratios stay near 1: raise optim.updates, optim.epochs or optim.lr"

    delta: Share = 0.2
    """How far a probability may move from the sampling policy's."""
    cap: PositiveFloat = 20.0
    """The largest weight."""

    def loss(self, tokens: Tokens) -> Loss:
        outside = torch.sign(tokens.advantage) * (tokens.p - tokens.old_logp.exp()) > self.delta
        weight = tokens.ratio.detach().clamp(max=self.cap).masked_fill(outside, 0)
        return Loss(-weight * tokens.advantage * tokens.logp, outside)
