"""Attention that computes each shared prefix once, plugged into transformers' attention interface.

The model keeps its own layers. Only the attention call is ours: each forward pass brings an `attend`
function, which knows how its tokens are laid out.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from transformers import AttentionInterface

IMPLEMENTATION = "rft_shared_prefix"
QUERIES_AT_ONCE = 512


class Form(NamedTuple):
    """How a layer turns the products of queries and keys into scores."""

    scale: float
    window: int | None = None
    """A query sees this many keys, its own included."""
    cap: float | None = None

    def scores(self, scaled_products: Tensor, distance: Tensor) -> Tensor:
        """`distance` is the query's position less the key's. It may overwrite the products."""
        scores = (scaled_products / self.cap).tanh() * self.cap if self.cap else scaled_products
        return scores.masked_fill_(self.unseen(distance), -torch.inf)

    def unseen(self, distance: Tensor) -> Tensor:
        return (distance < 0) | (distance >= self.window) if self.window else distance < 0


Attend = Callable[[nn.Module, Tensor, Tensor, Tensor, Form], Tensor]
"""(layer, query, key, value [batch, heads, tokens, dim], form) -> output [batch, tokens, heads, dim]"""


def causal_attention(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
    """The queries stand at the keys' last positions. Memory is linear in the length, with a window or a cap too."""
    length, sharers = query.shape[2], query.shape[1] // key.shape[1]
    earlier = key.shape[2] - length
    window = min(form.window or key.shape[2], key.shape[2])
    plain = window == length and not earlier and not form.cap
    # Of CUDA's fused kernels, only flash attention takes grouped heads, and it takes neither fp32 nor a mask.
    if sharers > 1 and not (plain and (query.is_cpu or query.dtype != torch.float32)):
        key, value = key.repeat_interleave(sharers, dim=1), value.repeat_interleave(sharers, dim=1)
    if plain:
        return nn.functional.scaled_dot_product_attention(
            query, key, value, is_causal=True, scale=form.scale, enable_gqa=query.shape[1] != key.shape[1]
        ).transpose(1, 2)

    attend: Callable[..., Tensor] = functools.partial(_attend_last, form)
    if torch.is_grad_enabled():
        attend = functools.partial(checkpoint, attend, use_reentrant=False)
    outputs = []
    for start in range(0, length, QUERIES_AT_ONCE):
        end = start + QUERIES_AT_ONCE
        seen = slice(max(earlier + start - window + 1, 0), earlier + end)
        outputs.append(attend(query[:, :, start:end], key[:, :, seen], value[:, :, seen]).transpose(1, 2))
    return torch.cat(outputs, dim=1)


def _attend_last(form: Form, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """For queries that stand at the last positions of the keys."""
    positions = torch.arange(key.shape[2], dtype=torch.int32, device=key.device)
    distance = positions[-query.shape[2] :, None] - positions
    if not form.cap:
        seen = ~form.unseen(distance)
        return nn.functional.scaled_dot_product_attention(query, key, value, attn_mask=seen, scale=form.scale)
    return form.scores((query @ key.mT).float() * form.scale, distance).softmax(-1).to(value.dtype) @ value


@dataclass(frozen=True)
class PrefixTree:
    """Sequences stored as a tree: the model sees one token for each distinct prefix.

    Only attention needs whole sequences. It unfolds the tree into blocks of right-padded rows of similar length,
    where causal attention needs no mask for the padding, and folds the result back.
    """

    blocks: list[tuple[int, int]]
    """The rows and the length of each."""
    nodes: Tensor
    """[places]: the node at each place of the flattened blocks."""
    places: Tensor
    """[nodes]: a place where each node stands."""

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
        def unfold(states: Tensor) -> list[Tensor]:
            by_place = states.squeeze(0).transpose(0, 1).index_select(0, self.nodes)
            parts = by_place.split([rows * length for rows, length in self.blocks])
            return [part.unflatten(0, block).transpose(1, 2) for part, block in zip(parts, self.blocks, strict=True)]

        blocks = zip(unfold(query), unfold(key), unfold(value), strict=True)
        outputs = [causal_attention(layer, *states, form).flatten(0, 1) for states in blocks]
        return torch.cat(outputs).index_select(0, self.places)[None]


def _dispatch(
    layer: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None = None,
    *,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    attend: Attend = causal_attention,
    **_: Any,
) -> tuple[Tensor, None]:
    form = Form(scaling or query.shape[-1] ** -0.5, sliding_window, softcap)
    # Under autocast, rotary embeddings leave queries and keys in fp32.
    return attend(layer, query.to(value.dtype), key.to(value.dtype), value, form).contiguous(), None


AttentionInterface.register(IMPLEMENTATION, _dispatch)
