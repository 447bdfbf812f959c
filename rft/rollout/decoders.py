"""Ways to advance a batch of responses by a token. All prefill each prompt once for its whole group."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from rft.policy import Policy
from rft.policy.attention import Form, causal_attention
from rft.policy.packing import pad

NEVER = 1 << 30
# A shorter one saves less than its own products cost at every token.
SHORTEST_STEM = 128


class Decoder(Protocol):
    idle_share: float
    """How many of its rows may be finished ones, before `keep` pays."""

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        """Starts `samples` rows for each prompt. Returns the last hidden states, [prompts, width]."""
        ...

    def advance(self, tokens: Tensor) -> Tensor:
        """Feeds each live row its token. Returns the hidden states, [rows, width]."""
        ...

    def keep(self, rows: Tensor) -> None:
        """From now on, row i is the one that was `rows[i]`."""
        ...


def shared_stem(prompts: Sequence[list[int]]) -> list[int]:
    """The long start that several prompts have in common, such as worked examples. It leaves each a token or more."""
    columns = zip(*(prompt[:-1] for prompt in prompts), strict=False)
    stem = [column[0] for column in itertools.takewhile(lambda column: len(set(column)) == 1, columns)]
    return stem if len(prompts) > 1 and len(stem) >= SHORTEST_STEM else []


@dataclass
class _LayerCache:
    prompt_keys: Tensor
    """[prompts, kv heads, prompt length after the stem, dim]"""
    prompt_values: Tensor
    keys: Tensor
    """[rows, kv heads, max_new_tokens, dim], allocated once and filled in place."""
    values: Tensor


class SharedPromptDecoder:
    """Stores a prompt's keys and values once, and copies neither them nor grouped heads while decoding."""

    idle_share = 0.0

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.layers: dict[nn.Module, _LayerCache] = {}
        self.stems: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        """Keys and values of what all prompts start with, each [kv heads, stem length, dim]."""
        self.generated = 0
        self.gaps = False
        """Whether rows may have left their seats."""
        self.slot = torch.full((1,), -1, device=policy.ranks.device)
        """Where in the cache the newest token stands."""

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        device = self.policy.ranks.device
        ids, stem = torch.from_numpy(pad(prompts)).to(device), len(shared_stem(prompts))
        lengths = torch.tensor([len(prompt) for prompt in prompts], device=device)
        self.prompt_count, self.samples = len(prompts), samples
        self.rows = self.seats = torch.arange(len(prompts) * samples, device=device)
        """Each live row's place among prompts x samples."""
        self.starts = lengths.repeat_interleave(samples)[:, None]
        self.prompt_width, self.capacity = ids.shape[1], max_new_tokens - 1
        columns = torch.arange(self.prompt_width, device=device)
        own = self.starts + torch.arange(self.capacity, device=device)
        self.key_positions = torch.cat([torch.where(columns < self.starts, columns, NEVER), own], dim=1)
        """[rows, prompt's keys and own keys]. Padding stands in the far future."""

        def attend(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
            # With a spare place, a step never reads a whole buffer, which would be compiled as a case of its own.
            shape = (len(self.seats), key.shape[1], self.capacity + 1)
            # Keys stay fp32, as the scores of fused attention do: Qwen's are too large to round to bf16.
            prompt = key.float().contiguous(), value.contiguous()
            buffers = (states.new_zeros(*shape, states.shape[-1]) for states in prompt)
            self.layers[layer] = _LayerCache(*prompt, *buffers)
            return (self._attend_after_stem if stem else causal_attention)(layer, query, key, value, form)

        if stem:
            self.policy.hidden_states(input_ids=ids[:1, :stem], use_cache=False, attend=self._attend_stem)
        positions = columns[None, stem:]
        hidden, _ = self.policy.hidden_states(
            input_ids=ids[:, stem:], position_ids=positions, use_cache=False, attend=attend
        )
        return hidden[torch.arange(len(prompts), device=device), lengths - stem - 1]

    def _attend_stem(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
        self.stems[layer] = key[0].float().contiguous(), value[0].contiguous()
        return causal_attention(layer, query, key, value, form)

    def _attend_after_stem(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
        """Each prompt needs a copy of the stem here. So few go at once that the copies are no larger than `key`."""
        stems, (prompts, _, length, _) = self.stems[layer], key.shape
        at_once, outputs = max(prompts * length // (stems[0].shape[1] + length), 1), []
        for queries, *own in zip(query.split(at_once), key.split(at_once), value.split(at_once), strict=True):
            keys, values = (
                torch.cat([shared.expand(len(queries), -1, -1, -1).to(states.dtype), states], dim=2)
                for shared, states in zip(stems, own, strict=True)
            )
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
        positions = self.starts + self.slot
        attend = functools.partial(self._attend, (positions - key_positions)[:, None, None])
        return {"input_ids": tokens[:, None], "position_ids": positions, "use_cache": False, "attend": attend}

    def keep(self, rows: Tensor) -> None:
        self.rows, self.gaps = torch.arange(len(rows), device=rows.device), True
        moved = (rows != self.rows).nonzero()[:, 0]
        if len(moved):
            sources = rows[moved]
            for cache in self.layers.values():
                for states in (cache.keys[:, :, : self.generated], cache.values[:, :, : self.generated]):
                    states.index_copy_(0, moved, states.index_select(0, sources))
        self.seats, self.starts, self.key_positions = self.seats[rows], self.starts[rows], self.key_positions[rows]

    def _attend(
        self, distance: Tensor, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form
    ) -> Tensor:
        """One softmax over the keys of the stem, of the group's prompt, and of the row's own tokens."""
        cache, (rows, heads, _, dim) = self.layers[layer], query.shape
        cache.keys[self.rows, :, self.slot] = key[:, :, 0].float()
        cache.values[self.rows, :, self.slot] = value[:, :, 0]
        span, stem = distance.shape[-1] - self.prompt_width, self.stems.get(layer)
        keys, values = cache.keys[:rows, :, :span], cache.values[:rows, :, :span]
        # The query heads that share a key head stand where a sequence's queries would.
        query = query.reshape(rows, key.shape[1], -1, dim).float() * form.scale
        with torch.autocast(query.device.type, enabled=False):
            on_prompt = self._by_row(self._by_prompt(query) @ cache.prompt_keys.mT, query.shape[2])
            on_stem = [torch.einsum("rhqd,hsd->rhqs", query, stem[0])] if stem else []
            products = torch.cat([*on_stem, on_prompt, query @ keys.mT], dim=-1)
        weights = form.scores(products, distance).softmax(-1).to(value.dtype)
        widths = [self.prompt_width - on_prompt.shape[-1], on_prompt.shape[-1], span]
        of_stem, of_prompt, of_own = weights.split(widths, dim=-1)
        output = self._by_row(self._by_prompt(of_prompt) @ cache.prompt_values, query.shape[2]) + of_own @ values
        if stem:
            output += torch.einsum("rhqs,hsd->rhqd", of_stem, stem[1])
        return output.reshape(rows, 1, heads, -1)

    def _by_prompt(self, by_row: Tensor) -> Tensor:
        """[rows, kv heads, sharers, x] -> [prompts, kv heads, samples * sharers, x]; finished rows are zero."""
        if self.gaps:
            by_row = by_row.new_zeros(self.prompt_count * self.samples, *by_row.shape[1:]).index_copy_(
                0, self.seats, by_row
            )
        return by_row.unflatten(0, (self.prompt_count, self.samples)).transpose(1, 2).flatten(2, 3)

    def _by_row(self, by_prompt: Tensor, sharers: int) -> Tensor:
        by_seat = by_prompt.unflatten(2, (-1, sharers)).transpose(1, 2).flatten(0, 1)
        return by_seat.index_select(0, self.seats) if self.gaps else by_seat


class PlainDecoder:
    """The model's own attention and cache, on left-padded rows. It serves every architecture."""

    idle_share = 0.0

    def __init__(self, policy: Policy) -> None:
        self.policy = policy

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        device = self.policy.ranks.device
        self.ids = torch.from_numpy(pad([prompt[::-1] for prompt in prompts])).flip(1).to(device)
        self.mask = torch.from_numpy(pad([[1] * len(prompt) for prompt in prompts])).flip(1).to(device)
        self.cache = None
        hidden = self._forward()
        self.keep(torch.arange(len(prompts), device=device).repeat_interleave(samples))
        return hidden

    def advance(self, tokens: Tensor) -> Tensor:
        self.ids = torch.cat([self.ids, tokens[:, None]], dim=1)
        self.mask = nn.functional.pad(self.mask, (0, 1), value=1)
        if self.ids.shape[1] - 1 == self.policy.rope_switch:
            self.cache = None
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
