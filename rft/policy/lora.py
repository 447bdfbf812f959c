"""LoRA through peft: a trained low-rank term on each linear layer, beside frozen weights."""

import functools
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rft.config import LoraSettings
from rft.errors import UserError
from rft.policy.packing import Response
from rft.policy.policy import Policy, unsharded
from rft.scoring import TokenScores
from rft.weights import base_model

ADAPTER = "default"


def add_adapters(model: Any, settings: LoraSettings, seed: int) -> None:
    """Adapts every linear layer but the output layer, and freezes the rest. The adapters start by adding 0."""
    import peft

    # A mixture keeps its experts in stacks of matrices, which are no linear layers. A depthwise convolution is thin.
    experts = [name for name, weight in model.named_parameters() if weight.ndim == 3 and min(weight.shape) > 1]
    if experts and not settings.freeze_experts:
        raise UserError(
            f"lora.rank: adapters cannot reach this model's experts, such as {experts[0]}, so those would not learn. "
            "Train all weights with lora.rank=0, or only the other layers with lora.freeze_experts=true"
        )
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
    for layer in map(model.get_submodule, linear):
        layer.forward = functools.partial(_adapted_forward, layer)


def _adapted_forward(layer: Any, inputs: Tensor) -> Tensor:
    """In bf16, peft adds the adapter's term to a product that is already rounded, which rounds a small term away.

    Here it joins the product's own sum, which is kept in fp32.
    """
    if not torch.is_autocast_enabled("cuda" if inputs.is_cuda else "cpu"):
        return type(layer).forward(layer, inputs)
    weight, bias = layer.base_layer.weight, layer.base_layer.bias
    rows = inputs.reshape(-1, inputs.shape[-1])
    term = layer.lora_B[ADAPTER](layer.lora_A[ADAPTER](rows) * layer.scaling[ADAPTER])
    outputs = torch.addmm(term, rows, weight if layer.fan_in_fan_out else weight.T).view(*inputs.shape[:-1], -1)
    return outputs if bias is None else outputs + bias.to(outputs.dtype)


def read_with_adapter(source: str, read: Callable[[str], Any]) -> Any:
    """A plain model: the base model, which `read` loads, with the adapter in `source` merged into it."""
    import peft

    with tempfile.TemporaryDirectory() as links:
        # Where the base model lies beside the adapter, transformers would attach the adapter in a way of its own.
        for path in Path(source).resolve().glob("*"):
            if not path.name.startswith("adapter_"):
                Path(links, path.name).symlink_to(path)
        base = base_model(source)
        model = read(links if base == source else base)
    with warnings.catch_warnings(record=True, action="always") as caught:
        adapted = peft.PeftModel.from_pretrained(model, source, torch_device="cpu")
        # An adapter on one of two tied layers must not be merged into the other.
        for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
            if hasattr(layer, "base_layer"):
                layer.base_layer.weight = nn.Parameter(layer.base_layer.weight.detach().clone())
        if adapted.active_peft_config.is_prompt_learning or any("missing adapter keys" in str(w) for w in caught):
            raise UserError(f"model: the adapter in {source} lacks weights for the layers of its base model, {base}")
        return adapted.merge_and_unload().requires_grad_(True)


@torch.no_grad()
def merged_weight(layer: Any, dtype: torch.dtype) -> Tensor:
    """W + (alpha / rank) B A. peft's own merge overwrites W, and knows no shards."""
    base, b, a = (unsharded(part.weight) for part in (layer.base_layer, layer.lora_B[ADAPTER], layer.lora_A[ADAPTER]))
    factors = (a.T, b.T) if layer.fan_in_fan_out else (b, a)
    # W as the policy multiplies by it.
    merged = base.to(dtype).float().addmm(*factors, alpha=layer.scaling[ADAPTER])
    return round_stochastically(merged) if dtype == torch.bfloat16 else merged


def round_stochastically(weight: Tensor) -> Tensor:
    """fp32 to bf16, up or down with the chances that make it right on average, and the same at every call.

    An adapter changes most weights by less than half of bf16's step, so rounding to the nearest would undo it.
    """
    generator = torch.Generator(weight.device).manual_seed(0)
    noise = torch.randint(1 << 16, weight.shape, generator=generator, dtype=torch.int32, device=weight.device)
    # A bf16 is the upper 16 bits of an fp32.
    return ((weight.view(torch.int32) + noise) >> 16).to(torch.int16).view(torch.bfloat16)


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
