"""The model with its output layer set apart, so that logits exist only for response tokens, a chunk at a time."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from rft.distributed import Ranks
from rft.policy.packing import Response, pack
from rft.policy.schedule import schedule
from rft.scoring import Head, TokenScores

FILLER = Response(prompt=[0], tokens=[0])
"""For a pass that a rank must make although it has no response left."""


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
        """log p, H and E[S], each [tokens]: those of all responses, end to end."""
        predictors = self._predictors_in_two_passes if self.rope_switch else self._predictors
        hidden, targets = predictors(responses)
        return self.head.score(hidden, targets, temperature)

    def _predictors(self, responses: Sequence[Response]) -> tuple[Tensor, Tensor]:
        """The hidden state that predicts each response token, [tokens, width], and that token, [tokens]."""
        packed = pack(responses, self.ranks.device, self.shares_prefixes)
        with self.autocast():
            hidden, _ = self.hidden_states(**packed.inputs, use_cache=False)
        return hidden.flatten(0, 1).index_select(0, packed.predictors), packed.targets

    def _predictors_in_two_passes(self, responses: Sequence[Response]) -> tuple[Tensor, Tensor]:
        """One on each side of LongRoPE's switch. With sharded layers, even a side that is empty here needs its pass."""
        is_long = torch.tensor([response.length > (self.rope_switch or 0) for response in responses])
        short, long = ([responses[row] for row in side.nonzero()[:, 0]] for side in (~is_long, is_long))
        passes = [self._predictors(side or [FILLER]) for side in (short, long)]
        hidden, targets = map(torch.cat, zip(*passes, strict=True))
        lengths = torch.tensor([len(response.tokens) for response in responses])
        # Where each token now stands. A filler in place of the short side comes first.
        places = is_long.repeat_interleave(lengths).argsort(stable=True).argsort() + (not short)
        return hidden[places], targets[places]

    def hidden_states(self, **inputs: Any) -> tuple[Tensor, Any]:
        """The output layer's input and the model's output, from the model's own forward pass less its logits."""
        captured = []

        def capture(layer: nn.Module, arguments: tuple[Tensor]) -> Tensor:
            captured.append(arguments[0])
            return arguments[0][:, :0].detach()  # no positions, so the layer has nothing to compute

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
            mine = start + self.ranks.rank
            if mine < len(batches):
                yield batches[mine], self([responses[row] for row in batches[mine]], temperature)
                continue
            filler = self([FILLER], temperature).logp
            if filler.requires_grad:
                (0 * filler).sum().backward()

    @torch.no_grad()
    def score(self, responses: Sequence[Response], temperature: float) -> TokenScores:
        """What `forward` gives, for any number of responses, on every rank's CPU."""
        mine = [
            (rows, torch.stack(scores).cpu())
            for rows, scores in self.passes(responses, range(len(responses)), temperature)
        ]
        passes = self.ranks.concatenate(mine)  # each with its rows, and their scores [3, tokens]
        rows = torch.tensor([row for rows, _ in passes for row in rows])
        lengths = torch.tensor([len(response.tokens) for response in responses])
        in_order = rows.repeat_interleave(lengths[rows]).argsort(stable=True)
        return TokenScores(*torch.cat([scores for _, scores in passes], dim=1)[:, in_order])

    @contextmanager
    def whole(self) -> Iterator[None]:
        """Gathers a sharded model and takes FSDP2's hooks off it, for passes without a backward pass.

        Each rank can then sample at its own pace. The hooks wait on streams, which a CUDA graph cannot capture.
        """
        with ExitStack() as restore:
            sharded: list[Any] = [module for module in self.modules() if hasattr(module, "unshard")]
            for module in sharded:
                module.unshard()
                restore.callback(module.reshard)
                for hooks in (module._forward_pre_hooks, module._forward_hooks):
                    restore.callback(hooks.update, dict(hooks))
                    hooks.clear()
            yield


def unsharded(tensor: Any) -> Tensor:
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def local_shard(tensor: Any) -> Tensor:
    return tensor.to_local() if hasattr(tensor, "to_local") else tensor
