"""LoRA through peft: a trained low-rank term on each linear layer, beside frozen weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from rft.config import LoraSettings
from rft.policy.packing import Response
from rft.policy.policy import ADAPTER, Policy
from rft.scoring import TokenScores


def add_adapters(model: Any, settings: LoraSettings, seed: int) -> None:
    """Adapts every linear layer but the output layer, and freezes the rest. The adapters start by adding 0."""
    import peft

    linear = [
        name
        for name, layer in model.named_modules()
        if type(layer) in (nn.Linear, Conv1D) and layer is not model.get_output_embeddings()
    ]
    config = peft.LoraConfig(
        r=settings.rank,
        lora_alpha=settings.alpha,
        target_modules=linear,
        fan_in_fan_out=any(isinstance(layer, Conv1D) for layer in model.modules()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        peft.inject_adapter_in_model(config, model, ADAPTER)


class WithoutAdapters(Policy):
    """The model as it was loaded, on the frozen weights of a policy with adapters. It gives no gradient."""

    def __init__(self, policy: Policy) -> None:
        super().__init__(policy.model, policy.ranks, policy.bf16, policy.micro_batch_tokens)
        self.policy, self.shares_prefixes = policy, policy.shares_prefixes

    @torch.no_grad()
    def forward(self, responses: Sequence[Response], temperature: float) -> TokenScores:
        # peft's own switch would also change `requires_grad`, which FSDP2 does not expect.
        self._scale_adapters(0)
        try:
            return self.policy(responses, temperature)
        finally:
            self._scale_adapters(1)

    def _scale_adapters(self, factor: float) -> None:
        for layer in self.adapted.values():
            layer.set_scale(ADAPTER, factor)
