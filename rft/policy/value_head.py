"""A critic's network: the policy's architecture, with one number a position in place of the logits."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rft.scoring import Head, TokenScores


def add_value_head(model: Any) -> None:
    """It becomes part of the model, so that it is sharded and trained with it. Every value starts at 0."""
    output = model.get_output_embeddings()
    if output.weight is not model.get_input_embeddings().weight:
        output.requires_grad_(False)
    model.value_head = nn.Linear(output.in_features, 1)
    for weight in model.value_head.parameters():
        nn.init.zeros_(weight)


@dataclass(frozen=True)
class ValueHead(Head):
    """Gives the value of the prefix before each token as its first score, so a critic runs in a policy's passes."""

    linear: Any = None

    def score(self, hidden: Tensor, tokens: Tensor, temperature: float) -> TokenScores:
        with torch.autocast(hidden.device.type, enabled=False):
            value = hidden.float() @ self.linear.weight[0].float() + self.linear.bias.float()
        return TokenScores(value, torch.zeros_like(value), torch.zeros_like(value))
