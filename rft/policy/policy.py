"""The model with its output layer set apart, so that logits exist only for response tokens, a chunk at a time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rft.distributed import Ranks
from rft.policy.packing import Response, pack
from rft.policy.schedule import schedule
from rft.scoring import Head, TokenScores

FILLER = Response(prompt=[0], tokens=[0])
ADAPTER = "default"


class Policy(nn.Module):
    def __init__(self, model: Any, ranks: Ranks, bf16: bool, micro_batch_tokens: int) -> None:
        super().__init__()
        # Always in eval mode: with dropout, the policy that is trained would not be the one that sampled.
        self.model = model.eval()
        self.ranks, self.bf16, self.micro_batch_tokens = ranks, bf16, micro_batch_tokens
        self.head = Head(model.get_output_embeddings())
        self.shares_prefixes = self.merges_responses = False
        self.compile_setting: bool | None = None
        self.rope_switch: int | None = None
        """Past this length, LongRoPE encodes all of a pass's positions in another way."""
        self.adapted: dict[str, Any] = {
            name: layer for name, layer in model.named_modules() if hasattr(layer, "lora_A")
        }
        """The layers that have a LoRA adapter."""

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        """All of the model's, or only the adapters'."""
        return {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}

    def forward(self, responses: Sequence[Response], temperature: float) -> TokenScores:
        """Scores the responses' tokens, end to end in one flat tensor each."""
        if self.rope_switch is None:
            return self.head.score(*self.predictors(responses), temperature)
        # Each side of the switch has a pass. With sharded layers, so must a side that is empty on this rank.
        past = torch.tensor([response.length > self.rope_switch for response in responses])
        sides = [[responses[row] for row in side.nonzero()[:, 0]] for side in (~past, past)]
        hidden, targets = map(torch.cat, zip(*(self.predictors(side or [FILLER]) for side in sides), strict=True))
        lengths = torch.tensor([len(response.tokens) for response in responses])
        order = past.repeat_interleave(lengths).argsort(stable=True).argsort() + (not sides[0])
        return self.head.score(hidden[order], targets[order], temperature)

    def predictors(self, responses: Sequence[Response]) -> tuple[Tensor, Tensor]:
        """From one pass: the hidden state that predicts each response token, and the token."""
        packed = pack(responses, self.ranks.device, self.shares_prefixes)
        with self.autocast():
            hidden, _ = self.hidden_states(**packed.inputs, use_cache=False)
        return hidden.flatten(0, 1).index_select(0, packed.predictors), packed.targets

    def hidden_states(self, **inputs: Any) -> tuple[Tensor, Any]:
        """The output layer's input and the model's output, from the model's own forward pass less its logits."""
        captured = []

        def capture(layer: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            captured.append(arguments[0])
            return arguments[0][:, :0].detach()

        with self.head.layer.register_forward_pre_hook(capture):
            output = self.model(**inputs)
        return captured.pop(), output

    def autocast(self) -> AbstractContextManager[Any]:
        return torch.autocast(self.ranks.device.type, torch.bfloat16, enabled=self.bf16)

    @contextmanager
    def in_fp32(self) -> Iterator[None]:
        """For differences that bf16 would round away. Sharded weights arrive in bf16 all the same."""
        bf16, head = self.bf16, self.head
        if self.ranks.size == 1:
            self.bf16, self.head = False, dataclasses.replace(head, dtype=None)
        try:
            yield
        finally:
            self.bf16, self.head = bf16, head

    def passes(
        self, responses: Sequence[Response], rows: Sequence[int], temperature: float
    ) -> Iterator[tuple[list[int], TokenScores]]:
        """Scores this rank's share of `rows`, a micro-batch at a time. The caller may backpropagate each.

        Sharded layers need every rank in every pass, so a rank that runs out makes passes that add nothing.
        """
        batches = schedule(responses, rows, self.micro_batch_tokens, self.ranks.size, self.shares_prefixes)
        for start in range(0, len(batches), self.ranks.size):
            if (mine := start + self.ranks.rank) < len(batches):
                yield batches[mine], self([responses[row] for row in batches[mine]], temperature)
            elif (filler := self([FILLER], temperature).logp).requires_grad:
                (0 * filler).sum().backward()

    @torch.no_grad()
    def score(self, responses: Sequence[Response], temperature: float) -> TokenScores:
        """Every response's scores, on every rank's CPU."""
        mine = [
            (rows, torch.stack(scores).cpu())
            for rows, scores in self.passes(responses, range(len(responses)), temperature)
        ]
        passes = self.ranks.concatenate(mine)
        rows = torch.tensor([row for rows, _ in passes for row in rows])
        lengths = torch.tensor([len(response.tokens) for response in responses])
        in_order = rows.repeat_interleave(lengths[rows]).argsort(stable=True)
        return TokenScores(*torch.cat([scores for _, scores in passes], dim=1)[:, in_order])

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Gathers a sharded model, so that each rank can sample at its own pace."""
        sharded: list[Any] = [module for module in self.modules() if hasattr(module, "unshard")]
        for module in sharded:
            module.set_reshard_after_forward(False, recurse=False)
            module.unshard()
        try:
            yield
        finally:
            for module in sharded:
                module.set_reshard_after_forward(True, recurse=False)
                module.reshard()

    def full_weights(self) -> Iterable[tuple[str, Tensor]]:
        """Each weight of the plain model, unsharded and with its adapter merged in. Every rank must read all."""
        for name, parameter in self.model.named_parameters():
            owner, wrapped, kind = name.partition(".base_layer.")
            if wrapped:
                layer = self.adapted[owner]
                yield f"{owner}.{kind}", merged_weight(layer) if kind == "weight" else unsharded(parameter.detach())
            elif ".lora_" not in name:
                yield name, unsharded(parameter.detach())


@torch.no_grad()
def merged_weight(layer: Any) -> Tensor:
    """W + (alpha / rank) B A. peft's own merge overwrites W, and knows no shards."""
    base, b, a = (unsharded(part.weight) for part in (layer.base_layer, layer.lora_B[ADAPTER], layer.lora_A[ADAPTER]))
    return base.addmm(*((a.T, b.T) if layer.fan_in_fan_out else (b, a)), alpha=layer.scaling[ADAPTER])


def unsharded(tensor: Any) -> Tensor:
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def local_shard(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor
