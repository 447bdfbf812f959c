"""Ways to advance a batch of responses by a token. All prefill each prompt once for its whole group."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rft.policy import Policy
from rft.policy.attention import Form, causal_attention
from rft.policy.packing import pad

NEVER = 1 << 30
"""The position of padding: so far in the future that no query sees it."""
# A shorter one saves less than its own products cost at every token.
SHORTEST_COMMON_PREFIX = 128


class Decoder(ABC):
    idle_share = 0.0
    """How many of its rows may be finished ones, before `keep` pays."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.device = policy, policy.ranks.device

    @abstractmethod
    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        """Starts `samples` rows for each prompt. Returns the last hidden states, [prompts, width]."""

    @abstractmethod
    def advance(self, tokens: Tensor) -> Tensor:
        """Feeds each live row its token. Returns the hidden states, [rows, width]."""

    @abstractmethod
    def keep(self, rows: Tensor) -> None:
        """From now on, row i is the one that was `rows[i]`."""


def common_prefix_length(prompts: Sequence[list[int]]) -> int:
    """Of a long start that several prompts share, such as worked examples, or 0. It leaves each a token or more."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    length = len(list(itertools.takewhile(lambda column: len(set(column)) == 1, columns)))
    return length if len(prompts) > 1 and length >= SHORTEST_COMMON_PREFIX else 0


@dataclass
class _LayerCache:
    prompt_keys: Tensor
    """[prompts, kv heads, prompt length after the common prefix, dim]"""
    prompt_values: Tensor
    keys: Tensor
    """[rows, kv heads, max_new_tokens, dim], allocated once and filled in place."""
    values: Tensor


class SharedPromptDecoder(Decoder):
    """Stores keys and values once at each level: what all prompts start with, a group's prompt, a row's own tokens."""

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        ids = torch.from_numpy(pad(prompts)).to(self.device)  # [prompts, longest]
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=self.device)
        columns = torch.arange(ids.shape[1], device=self.device)
        self.prompt_count, self.samples = len(prompts), samples
        self.prompt_width, self.capacity = ids.shape[1], max_new_tokens - 1
        self.layers: dict[nn.Module, _LayerCache] = {}
        self.common: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        """The common prefix's keys and values, each [kv heads, its length, dim]."""
        self.generated = 0
        self.slot = torch.full((1,), -1, device=self.device)
        """Where in the cache the newest token stands. It is a tensor, so that a replayed graph sees it change."""
        self.rows = self.first_rows = torch.arange(len(prompts) * samples, device=self.device)
        """Each live row's number now, and the one that it had among prompts x samples."""
        self.rows_may_have_left = False
        self.starts = lengths.repeat_interleave(samples)[:, None]  # [rows, 1]
        of_prompt = torch.where(columns < self.starts, columns, NEVER)
        of_own = self.starts + torch.arange(self.capacity, device=self.device)
        self.key_positions = torch.cat([of_prompt, of_own], dim=1)  # [rows, prompt_width + capacity]

        common, run = common_prefix_length(prompts), functools.partial(self.policy.hidden_states, use_cache=False)
        if common:
            run(input_ids=ids[:1, :common], attend=self._attend_common_prefix)
        hidden, _ = run(input_ids=ids[:, common:], position_ids=columns[None, common:], attend=self._attend_prompts)
        return hidden[torch.arange(len(prompts), device=self.device), lengths - common - 1]

    def _attend_common_prefix(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
        self.common[layer] = key[0].float().contiguous(), value[0].contiguous()
        return causal_attention(layer, query, key, value, form)

    def _attend_prompts(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
        prompts, kv_heads, length, _ = key.shape
        # Keys stay fp32, as the scores of fused attention do: Qwen's are too large to round to bf16.
        stored = key.float().contiguous(), value.contiguous()
        # With a spare place, a step never reads a whole buffer, which would be compiled as a case of its own.
        buffers = [states.new_zeros(len(self.rows), kv_heads, self.capacity + 1, states.shape[-1]) for states in stored]
        self.layers[layer] = _LayerCache(*stored, *buffers)
        if layer not in self.common:
            return causal_attention(layer, query, key, value, form)

        # Each prompt needs a copy of the common prefix here. So few go at once that the copies fit in `key`'s size.
        common_keys, common_values = self.common[layer]
        at_once = max(prompts * length // (common_keys.shape[1] + length), 1)
        outputs = []
        for queries, keys, values in zip(query.split(at_once), key.split(at_once), value.split(at_once), strict=True):
            keys = torch.cat([common_keys.expand(len(keys), -1, -1, -1).to(keys.dtype), keys], dim=2)
            values = torch.cat([common_values.expand(len(values), -1, -1, -1), values], dim=2)
            outputs.append(causal_attention(layer, queries, keys, values, form))
        return torch.cat(outputs)

    def advance(self, tokens: Tensor) -> Tensor:
        self.generated += 1
        self.slot += 1
        return self.step(tokens)

    def step(self, tokens: Tensor) -> Tensor:
        """Reads the cache up to `slot`, and writes there. Doing so again changes nothing."""
        inputs = self.inputs(tokens, self.key_positions[:, : self.prompt_width + self.generated])
        return self.policy.hidden_states(**inputs)[0][:, 0]

    def inputs(self, tokens: Tensor, key_positions: Tensor) -> dict[str, Any]:
        """The model's arguments. Attention reads as much of the cache as `key_positions` covers."""
        positions = self.starts + self.slot  # [rows, 1]
        attend = functools.partial(self._attend, (positions - key_positions)[:, None, None])
        return {"input_ids": tokens[:, None], "position_ids": positions, "use_cache": False, "attend": attend}

    def keep(self, rows: Tensor) -> None:
        self.rows, self.rows_may_have_left = torch.arange(len(rows), device=self.device), True
        moved = (rows != self.rows).nonzero()[:, 0]
        if len(moved):
            sources = rows[moved]
            for cache in self.layers.values():
                for states in (cache.keys[:, :, : self.generated], cache.values[:, :, : self.generated]):
                    states.index_copy_(0, moved, states.index_select(0, sources))
        self.first_rows = self.first_rows[rows]
        self.starts, self.key_positions = self.starts[rows], self.key_positions[rows]

    def _attend(
        self, distance: Tensor, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form
    ) -> Tensor:
        """One softmax over the keys of all three levels. `distance` is [rows, 1, 1, keys]."""
        cache, common = self.layers[layer], self.common.get(layer)
        rows, heads, _, dim = query.shape
        cache.keys[self.rows, :, self.slot] = key[:, :, 0].float()
        cache.values[self.rows, :, self.slot] = value[:, :, 0]
        span = distance.shape[-1] - self.prompt_width
        keys, values = cache.keys[:rows, :, :span], cache.values[:rows, :, :span]
        # The query heads that share a key head stand where a sequence's queries would, so no key is copied.
        query = query.reshape(rows, key.shape[1], -1, dim).float() * form.scale  # [rows, kv heads, sharers, dim]
        with torch.autocast(query.device.type, enabled=False):
            on_prompt = self._by_row(self._by_prompt(query) @ cache.prompt_keys.mT)
            on_common = [torch.einsum("rhqd,hsd->rhqs", query, common[0])] if common else []
            products = torch.cat([*on_common, on_prompt, query @ keys.mT], dim=-1)  # [rows, kv heads, sharers, keys]
        weights = form.scores(products, distance).softmax(-1).to(value.dtype)
        widths = [self.prompt_width - on_prompt.shape[-1], on_prompt.shape[-1], span]
        of_common, of_prompt, of_own = weights.split(widths, dim=-1)
        output = self._by_row(self._by_prompt(of_prompt) @ cache.prompt_values) + of_own @ values
        if common:
            output += torch.einsum("rhqs,hsd->rhqd", of_common, common[1])
        return output.reshape(rows, 1, heads, -1)

    def _by_prompt(self, by_row: Tensor) -> Tensor:
        """[rows, kv heads, sharers, x] -> [prompts, kv heads, samples * sharers, x]; finished rows are zero."""
        if self.rows_may_have_left:
            all_rows = by_row.new_zeros(self.prompt_count * self.samples, *by_row.shape[1:])
            by_row = all_rows.index_copy_(0, self.first_rows, by_row)
        return by_row.unflatten(0, (self.prompt_count, self.samples)).transpose(1, 2).flatten(2, 3)

    def _by_row(self, by_prompt: Tensor) -> Tensor:
        all_rows = by_prompt.unflatten(2, (self.samples, -1)).transpose(1, 2).flatten(0, 1)
        return all_rows.index_select(0, self.first_rows) if self.rows_may_have_left else all_rows


class PlainDecoder(Decoder):
    """The model's own attention and cache, on left-padded rows. It serves every architecture."""

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        self.ids = torch.from_numpy(pad([prompt[::-1] for prompt in prompts])).flip(1).to(self.device)
        self.mask = torch.from_numpy(pad([[1] * len(prompt) for prompt in prompts])).flip(1).to(self.device)
        self.cache = None
        hidden = self._forward()
        self.keep(torch.arange(len(prompts), device=self.device).repeat_interleave(samples))
        return hidden

    def advance(self, tokens: Tensor) -> Tensor:
        self.ids = torch.cat([self.ids, tokens[:, None]], dim=1)
        self.mask = nn.functional.pad(self.mask, (0, 1), value=1)
        if self.ids.shape[1] - 1 == self.policy.rope_switch:
            self.cache = None  # its keys hold positions in the earlier encoding
        return self._forward()

    def keep(self, rows: Tensor) -> None:
        self.ids, self.mask = self.ids[rows], self.mask[rows]
        if self.cache is not None:
            self.cache.reorder_cache(rows)

    def _forward(self) -> Tensor:
        unseen = slice(None) if self.cache is None else slice(-1, None)
        hidden, output = self.policy.hidden_states(
            input_ids=self.ids[:, unseen],
            attention_mask=self.mask,
            position_ids=(self.mask.cumsum(1) - 1).clamp(min=0)[:, unseen],
            past_key_values=self.cache,
            use_cache=True,
        )
        self.cache = getattr(output, "past_key_values", None)
        return hidden[:, -1]
