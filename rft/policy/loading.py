"""Loads a policy from the Hub or a folder."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.utils.checkpoint import checkpoint
from transformers.modeling_layers import GradientCheckpointingLayer

from rft.config import ComputeSettings, LoraSettings
from rft.distributed import Ranks
from rft.errors import UserError, suggest
from rft.policy.cpu import keep_freed_memory, speed_up_linears
from rft.policy.lora import add_adapters, read_with_adapter, round_stochastically
from rft.policy.policy import Policy
from rft.policy.probing import choose_attention, measure_head
from rft.policy.value_head import ValueHead, add_value_head
from rft.registry import MODELS
from rft.settings import Settings
from rft.weights import MERGED_MARK, is_adapter

log = logging.getLogger(__name__)

MICRO_BATCH_TOKENS = {"cpu": 768, "cuda": 16384}


def resolve_model(name: str, settings: Settings | None = None) -> str:
    """What `from_pretrained` takes for `name`."""
    transformers.logging.disable_progress_bar()
    if name in MODELS:
        return str(MODELS[name].make(settings))
    folder = Path(name).expanduser()
    if folder.is_dir():
        return str(folder / "model" if (folder / "run.json").exists() else folder)
    if name.startswith(("/", ".", "~")):
        raise UserError(f"model: there is no folder {name}")
    if ":" in name:
        raise UserError(f"model: there is no model `{name}`. {suggest(name, MODELS)}")
    with explained(name):
        # If it is an adapter, this caches the file that names its base model.
        transformers.utils.find_adapter_config_file(name)
    return name


def uses_bf16(compute: ComputeSettings, device: torch.device) -> bool:
    return compute.precision == "bf16" or (compute.precision == "auto" and device.type == "cuda")


@contextmanager
def explained(source: str) -> Iterator[None]:
    """Turns transformers' failures to load into a message with a remedy."""
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        remedy = (
            "The folder needs the files that `save_pretrained` writes, for a causal LM and its tokenizer."
            if Path(source).is_dir()
            else "There is no folder of that name here. Check the Hub id. Without internet, run "
            f"`hf download {source} --local-dir DIR` elsewhere and set model=DIR."
        )
        raise UserError(f"model: cannot load {source}: {str(error).strip().splitlines()[0]}\n{remedy}") from error


def load_policy(
    source: str,
    compute: ComputeSettings,
    ranks: Ranks,
    longest: int,
    micro_batch_tokens: int | None = None,
    lora: LoraSettings | None = None,
    seed: int = 0,
    value_head: bool = False,
) -> Policy:
    """fp32 weights, sharded if there are several ranks, for sequences of up to `longest` tokens.

    `seed` decides the initial values of `lora`'s adapters. With `value_head`, it is a critic's network.
    """
    cuda, bf16 = ranks.device.type == "cuda", uses_bf16(compute, ranks.device)
    if cuda:
        # cuDNN, which an H100 prefers, builds a plan for each new shape, and ours change with every pass.
        torch.backends.cuda.enable_cudnn_sdp(False)
    else:
        keep_freed_memory()
    # Autocast does not reach the grouped product that a mixture of experts uses by default.
    options = {"experts_implementation": "eager"} if bf16 and ranks.size == 1 else {}

    def extend(model: Any) -> Any:
        if lora and lora.rank:
            add_adapters(model, lora, seed)
        if value_head:
            add_value_head(model)
        return model

    def read() -> Any:
        return extend(_read_plain_model(source, bf16, **options))

    def wrap(model: Any) -> Policy:
        return Policy(model, ranks, bf16, micro_batch_tokens or MICRO_BATCH_TOKENS[ranks.device.type])

    if ranks.size == 1:
        policy = wrap(read().to(ranks.device))
        speed_up_linears(policy.model.base_model)
    else:
        from rft.policy.sharding import load_sharded

        policy = load_sharded(read, lambda empty: wrap(extend(empty)), ranks)

    policy.compile_setting, policy.merges_responses = compute.compile, compute.merge_responses
    compiles = (cuda if compute.compile is None else compute.compile) and _compiler_works(ranks.device)
    with policy.whole():
        policy.head = dataclasses.replace(
            measure_head(policy), dtype=torch.bfloat16 if bf16 else None, compile=compiles
        )
        choose_attention(policy, longest, compute.share_prefixes)
    if value_head:
        policy.head = ValueHead(policy.head.layer, linear=policy.model.value_head)
    if cuda if compute.activation_checkpointing is None else compute.activation_checkpointing:
        # transformers' own switch acts only in training mode, which would turn dropout on.
        for layer in policy.modules():
            if isinstance(layer, GradientCheckpointingLayer):
                layer.forward = functools.partial(_recomputed_in_backward, layer.forward)
    return policy


def _read_plain_model(source: str, bf16: bool, **options: Any) -> Any:
    """In fp32, on the CPU. A stored adapter is merged into its base model."""

    def read(source: str) -> Any:
        return transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32, **options)

    with explained(source):
        model = read_with_adapter(source, read) if is_adapter(source) else read(source)
    was_merged = vars(model.config).pop(MERGED_MARK, False)
    if bf16 and (is_adapter(source) or was_merged):
        for weight in model.parameters():
            weight.data.copy_(round_stochastically(weight.data))
    return model


@functools.cache
def _compiler_works(device: torch.device) -> bool:
    """Triton needs a C compiler too, which many compute nodes lack."""
    try:
        torch.compile(lambda zeros: zeros + 1)(torch.zeros(2, device=device))
    except Exception as error:  # compilers and drivers raise all sorts
        log.warning(f"torch.compile fails here, so tokens are scored without it, more slowly.\n{error!s:.300}")
        return False
    return True


def _recomputed_in_backward(forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kwargs)
    return checkpoint(functools.partial(forward, **kwargs), *args, use_reentrant=False)
