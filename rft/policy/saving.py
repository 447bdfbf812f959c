"""The policy as a plain model: its weights by their usual names, and a folder for `from_pretrained`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from rft.files import new_folder, write_json
from rft.policy.lora import merged_weight
from rft.policy.policy import Policy, unsharded
from rft.policy.text import ChatTokenizer
from rft.weights import MERGED_MARK


def plain_weights(policy: Policy, dtype: torch.dtype = torch.float32) -> Iterator[tuple[str, Tensor]]:
    """Each weight, unsharded and with its adapter merged in. Every rank must read all."""
    for name, parameter in policy.model.named_parameters():
        # peft keeps the weight of an adapted layer as LAYER.base_layer.weight.
        layer, _, kind = name.partition(".base_layer.")
        if kind == "weight":
            yield f"{layer}.weight", merged_weight(policy.adapted[layer], dtype)
        elif ".lora_" not in name:
            yield name.replace(".base_layer.", "."), unsharded(parameter.detach()).to(dtype)


def save_model(policy: Policy, tokenizer: Any, folder: Path) -> None:
    """Writes whole fp32 weights, the tokenizer and the stop tokens. Every rank must call it."""
    model = policy.model
    weights = {name: weight.cpu() for name, weight in plain_weights(policy) if policy.ranks.leader}

    def write() -> None:
        saved = model.state_dict().keys()
        buffers = {name: buffer.cpu() for name, buffer in model.named_buffers() if name in saved}
        if policy.adapted:
            setattr(model.config, MERGED_MARK, True)
        with new_folder(folder) as scratch:
            # transformers refuses to save some generation configs that it loads, such as top_k without do_sample.
            generation, model.generation_config = model.generation_config, transformers.GenerationConfig()
            model.save_pretrained(scratch, state_dict=weights | buffers)
            model.generation_config = generation
            generation.to_json_file(scratch / "generation_config.json", use_diff=True)
            tokenizer.save_pretrained(scratch)
            declare_stops(scratch)

    policy.ranks.on_leader(write)


def declare_stops(folder: Path) -> None:
    """Lists all that ends a response here in the generation config, which is where `generate` and vLLM look."""
    path = folder / "generation_config.json"
    write_json(path, json.loads(path.read_bytes()) | {"eos_token_id": ChatTokenizer(str(folder)).eos_ids})
