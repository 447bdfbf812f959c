"""A decoder for short responses that often agree: rows that have said the same so far are computed once."""

import functools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rft.policy.attention import Form, causal_attention
from rft.policy.packing import pad
from rft.rollout.decoders import NEVER, Decoder


class MergingDecoder(Decoder):
    """The model sees one branch for each distinct prefix. Branches fork, so the cache is copied at every token."""

    def prefill(self, prompts: Sequence[list[int]], samples: int, max_new_tokens: int) -> Tensor:
        ids = torch.from_numpy(pad(prompts)).to(self.device)
        branches, columns = (torch.arange(size, device=self.device) for size in ids.shape)
        self.branch_of_row = branches.repeat_interleave(samples)
        self.lengths = torch.tensor([[len(prompt)] for prompt in prompts], device=self.device)  # [branches, 1]
        self.key_positions = torch.where(columns < self.lengths, columns, NEVER)  # [branches, tokens]
        self.layers: dict[nn.Module, tuple[Tensor, Tensor]] = {}
        """Keys and values, each [branches, kv heads, tokens, dim]."""

        def attend(layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form) -> Tensor:
            self.layers[layer] = key.float(), value
            return causal_attention(layer, query, key, value, form)

        hidden, _ = self.policy.hidden_states(input_ids=ids, position_ids=columns[None], use_cache=False, attend=attend)
        return hidden[branches, self.lengths[:, 0] - 1]

    def advance(self, tokens: Tensor) -> Tensor:
        vocabulary = self.policy.head.layer.out_features
        # A new branch is a distinct pair of an old one and a token.
        forks, self.branch_of_row = (self.branch_of_row * vocabulary + tokens).unique(return_inverse=True)
        parents = forks // vocabulary
        positions = self.lengths[parents]
        self.lengths, self.key_positions = positions + 1, torch.cat([self.key_positions[parents], positions], dim=1)
        attend = functools.partial(self._attend, parents, (positions - self.key_positions)[:, None, None])
        hidden, _ = self.policy.hidden_states(
            input_ids=(forks % vocabulary)[:, None], position_ids=positions, use_cache=False, attend=attend
        )
        return hidden[:, 0].index_select(0, self.branch_of_row)

    def keep(self, rows: Tensor) -> None:
        self.branch_of_row = self.branch_of_row[rows]

    def _attend(
        self, parents: Tensor, distance: Tensor, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, form: Form
    ) -> Tensor:
        """Sums of products, since at these sizes a batch of matrix products takes several times as long."""
        keys, values = self.layers[layer]
        keys = torch.cat([keys.index_select(0, parents), key.float()], dim=2)
        values = torch.cat([values.index_select(0, parents), value], dim=2)
        self.layers[layer] = keys, values
        branches, heads, _, dim = query.shape
        query = query.reshape(branches, key.shape[1], -1, 1, dim).float() * form.scale
        weights = form.scores((query * keys[:, :, None]).sum(-1), distance).softmax(-1)
        return (weights[..., None] * values[:, :, None]).sum(-2).to(value.dtype).reshape(branches, 1, heads, -1)
