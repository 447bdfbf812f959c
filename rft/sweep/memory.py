"""An estimate of a run's peak memory on each GPU, from the model's shape. It has not been measured."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
from pydantic import PositiveInt

from rft.config import Config
from rft.errors import UserError
from rft.methods import find
from rft.methods.base import ActorCritic
from rft.policy.loading import MICRO_BATCH_TOKENS
from rft.scoring import CHUNK_ELEMENTS
from rft.settings import Settings, validate

GB = 2**30
RUNTIME_BYTES = 3 * GB  # CUDA's context, NCCL's buffers and fragmentation


class Shape(Settings):
    """A dense decoder with gated feed-forward layers, in the words of its config.json."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    tie_word_embeddings: bool = False

    @property
    def query_size(self) -> int:
        return self.head_dim * self.num_attention_heads if self.head_dim else self.hidden_size

    @property
    def key_size(self) -> int:
        heads = self.num_attention_heads
        return self.query_size // heads * (self.num_key_value_heads or heads)

    @property
    def layer_parameters(self) -> int:
        return self.hidden_size * (2 * self.query_size + 2 * self.key_size + 3 * self.intermediate_size)

    @property
    def embedding_parameters(self) -> int:
        return self.vocab_size * self.hidden_size * (1 if self.tie_word_embeddings else 2)

    @property
    def parameters(self) -> int:
        return self.num_hidden_layers * self.layer_parameters + self.embedding_parameters

    def adapter_parameters(self, rank: int) -> int:
        """Each of a layer's seven matrices adds `rank` times the sum of its sides."""
        sides = 7 * self.hidden_size + 2 * self.query_size + 2 * self.key_size + 3 * self.intermediate_size
        return self.num_hidden_layers * rank * sides


@dataclass(frozen=True)
class Estimate:
    """The GB that each GPU must have, in each phase of a step."""

    update: float
    rollout: float
    """With a cache for one group at full length. A sampler uses what more it finds."""


def find_shape(model: str, stated: Mapping[str, Mapping[str, Any]]) -> Shape | None:
    """From the sweep file, the model's folder or the Hub's local cache. It never opens a connection."""
    if model in stated:
        return validate(Shape, stated[model], f"shapes.{model}.")
    folder = Path(model).expanduser()
    try:
        found = [path for path in (folder / "config.json", folder / "model" / "config.json") if path.is_file()]
        source = found[0] if found else huggingface_hub.try_to_load_from_cache(model, "config.json")
        values = json.loads(Path(str(source)).read_bytes())
        if any("experts" in key for key in values):
            return None
        return validate(Shape, {key: values[key] for key in Shape.model_fields if key in values})
    except (OSError, ValueError, UserError):
        return None


def estimate(config: Config, shape: Shape, gpus: int) -> Estimate:
    width = 4 if config.compute.precision == "fp32" else 2
    longest = config.data.max_prompt_tokens + config.rollout.max_new_tokens
    tokens = max(config.optim.micro_batch_tokens or MICRO_BATCH_TOKENS["cuda"], longest)
    trained = shape.adapter_parameters(config.lora.rank) or shape.parameters
    # The frozen weights are the base of the adapters, or else the reference model of a KL term.
    frozen = shape.parameters if config.lora.rank or config.optim.kl else 0
    # All in fp32, and each trained weight has AdamW's two moments.
    resident = RUNTIME_BYTES + (12 * trained + 4 * frozen) / gpus
    if issubclass(find(config.method.get("name", "grpo")), ActorCritic):
        # The critic is a model of its own. Its gradient and the policy's are never held together.
        resident += (12 * trained + (4 * shape.parameters if config.lora.rank else 0)) / gpus

    # The ledger holds the entropy's gradient through the updates.
    gradients = (4 + 4 * bool(config.ledger.every)) * trained / gpus
    gathered = (width + (0 if config.lora.rank else 4)) * (shape.embedding_parameters + 2 * shape.layer_parameters)
    kept_by_layer = width * tokens * (10 * shape.hidden_size + 4 * shape.intermediate_size)
    if config.compute.activation_checkpointing is False:
        activations = shape.num_hidden_layers * kept_by_layer
    else:
        activations = width * tokens * shape.hidden_size * shape.num_hidden_layers + 2 * kept_by_layer
    logits = 3 * 4 * CHUNK_ELEMENTS["cuda"]

    cached_tokens = config.data.max_prompt_tokens + config.rollout.samples * config.rollout.max_new_tokens
    sampler = width * (shape.parameters + 2 * shape.key_size * shape.num_hidden_layers * cached_tokens)
    update = resident + gradients + gathered + activations + logits
    if config.ledger.probes:
        # Saved weights and two more gradients; and for forward mode, the whole model and a direction on every rank.
        update += 12 * trained / gpus + width * (shape.parameters + trained)
    if config.rollout.backend != "vllm":
        return Estimate(update / GB, (resident + sampler) / GB)
    # The engine takes its share of the GPU whatever it needs, and the trainer has the rest.
    share = config.vllm.memory_fraction
    rest = max(1 - share, 0.01)
    rollout = max(resident / rest, sampler / config.vllm.tensor_parallel / share)
    return Estimate(update / (1 if config.vllm.sleep else rest) / GB, rollout / GB)
