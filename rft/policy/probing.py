"""Finds out, by running the model, what its logits are and whether our attention reproduces its own.

Measuring spares us a table of architectures, which would be wrong for the next one.
"""

import logging
import re
from typing import Any

import numpy as np
import torch
from torch import nn

from rft.errors import UserError
from rft.policy import attention
from rft.policy.packing import Response, pack
from rft.policy.policy import Policy
from rft.scoring import Head
from rft.settings import flatten

log = logging.getLogger(__name__)

FAR_PAST_ANY_CAP = 2.0**20
LONG_PROBE = 128
LENGTH_LIMIT = re.compile("window|chunk|original_max_position")


@torch.no_grad()
def measure_head(policy: Policy) -> Head:
    """Reads the logits' scale and cap from what the model makes of known outputs of its last layer."""
    layer, device = policy.head.layer, policy.ranks.device
    unsupported = UserError(f"model: {type(policy.model).__name__} has an output layer that is not supported")
    if not isinstance(layer, nn.Linear):
        raise unsupported
    raw = torch.linspace(-40, 40, layer.out_features, device=device)
    raw[:2] = torch.tensor([1 / FAR_PAST_ANY_CAP, FAR_PAST_ANY_CAP])
    with layer.register_forward_hook(lambda *_: raw.clone()[None, None]):
        logits = policy.model(input_ids=torch.zeros((1, 1), dtype=torch.long, device=device)).logits[0, 0]
    scale, ceiling = logits[0].item() * FAR_PAST_ANY_CAP, logits[1].item()
    is_capped = ceiling < 0.5 * scale * FAR_PAST_ANY_CAP
    head = Head(layer, scale, cap=ceiling if is_capped else None)
    if logits.shape != raw.shape or not torch.allclose(head.temper(raw, 1.0), logits.float(), atol=1e-4):
        raise unsupported
    return head


@torch.no_grad()
def choose_attention(policy: Policy, longest: int, share_prefixes: bool) -> None:
    """Switches the model to our attention, if that is wanted and gives its own results up to `longest` tokens."""
    model, config = policy.model, policy.model.config.get_text_config()
    if getattr(config, "attn_logit_softcapping", None):
        # transformers' default attention drops the cap without a word.
        model.set_attn_implementation("eager")
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope" and rope["original_max_position_embeddings"] < longest:
        policy.rope_switch = rope["original_max_position_embeddings"]
    if not share_prefixes:
        return
    own = getattr(model.config, "_attn_implementation", None) or "eager"
    reason = _known_obstacle(policy, longest) or _disagreement(policy, longest)
    reason = next(filter(None, policy.ranks.gather(reason)), None)  # all ranks must choose alike
    if reason:
        model.set_attn_implementation(own)
        log.warning(f"{type(model).__name__} runs on its own attention and cache, which is slower: {reason}")
    policy.shares_prefixes = not reason


def _known_obstacle(policy: Policy, longest: int) -> str | None:
    config = policy.model.config.get_text_config()
    if policy.rope_switch:
        return f"its LongRoPE changes past {policy.rope_switch} tokens, and this run's sequences reach {longest}"
    ours = {"full_attention", "sliding_attention"}
    if (getattr(config, "attention_chunk_size", None) or longest) >= longest:
        ours.add("chunked_attention")
    others = set(getattr(config, "layer_types", None) or ()) - ours
    if others:
        return f"it has {min(others)} layers"
    return None if policy.model.is_backend_compatible() else "its attention cannot be replaced"


def _disagreement(policy: Policy, longest: int) -> str | None:
    """Holds one pass over short and long responses against the model's own forward pass on each alone."""
    device, responses = policy.ranks.device, _probes(policy, longest)
    expected = []
    for response in responses:
        ids = torch.tensor([response.prompt + response.tokens], device=device)
        expected.append(policy.hidden_states(input_ids=ids, use_cache=False)[0][0, len(response.prompt) - 1 : -1])
    policy.model.set_attn_implementation(attention.IMPLEMENTATION)
    packed = pack(responses, device, share_prefixes=True)
    callers: list[nn.Module] = []

    def attend(layer: nn.Module, *states: Any) -> Any:
        callers.append(layer)
        return packed.inputs["attend"](layer, *states)

    hidden = policy.hidden_states(**packed.inputs | {"attend": attend}, use_cache=False)[0][0, packed.predictors]
    # If the tree is right, tokens meet in attention alone. Then so is the decoder, which has one cache a layer.
    if len(set(callers)) < len(callers):
        return "a layer attends more than once"
    tolerance = 5e-2 if hidden.dtype == torch.bfloat16 else 1e-4
    for response, own, ours in zip(responses, expected, hidden.split(list(map(len, expected))), strict=True):
        error = (ours - own).float().norm() / own.float().norm()
        if not error < tolerance:
            return f"shared-prefix attention is {error:.1g} from its own (relative) on {response.length} tokens"
    return None


def _probes(policy: Policy, longest: int) -> list[Response]:
    """The long one passes every limit in the config that the run's sequences can pass."""
    settings = flatten(policy.model.config.get_text_config().to_dict())
    limits = [value for key, value in settings if LENGTH_LIMIT.search(key) and type(value) is int and value < longest]
    length = min(longest, max([LONG_PROBE, *(limit + limit // 4 for limit in limits)]))
    vocabulary = policy.head.layer.out_features
    tokens = np.random.default_rng(0).integers(vocabulary, size=max(length - 3, 1)).tolist()
    pairs = [([3, 1, 4], [1, 5, 2, 6]), ([3, 1, 4], [2, 6, 5]), ([2, 7], [1, 3, 2]), ([3, 1, 4], tokens)]
    return [Response([i % vocabulary for i in prompt], [i % vocabulary for i in rest]) for prompt, rest in pairs]
