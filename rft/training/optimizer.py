"""AdamW with warm-up, decay and gradient clipping, which refuses a non-finite gradient."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from rft.config import OptimSettings
from rft.policy import Policy
from rft.policy.policy import local_shard, unsharded

CLIP_SMOOTHING = 0.2


class Optimizer:
    def __init__(self, policy: Policy, settings: OptimSettings) -> None:
        self.settings = settings
        self.parameters = policy.trained_parameters()
        self.adamw = torch.optim.AdamW(
            self.parameters.values(),
            settings.lr,
            settings.betas,
            weight_decay=settings.weight_decay,
            fused=True,
        )
        # AdamW would create its state at the first step. A checkpoint needs it from the start, to load into.
        for parameter in self.parameters.values():
            self.adamw.state[parameter] = {
                "step": torch.zeros((), device=policy.ranks.device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        self.clip_factor = torch.ones(())
        """The recent mean of what clipping scaled the gradient by."""

    def set_step(self, step: int, steps: int) -> float:
        """Sets and returns the learning rate of a step, counted from 1, in a run of `steps`."""
        share = min(1, step / max(self.settings.warmup, 1))
        if self.settings.decay:
            share = min(share, (steps - step + 1) / (self.settings.decay * steps))
        self.adamw.param_groups[0]["lr"] = lr = self.settings.lr * share
        return lr

    def apply(self) -> float:
        """Takes a step and clears the gradient. Returns its norm; if that is not finite, no step was taken."""
        norm, factor = self.clipping()
        if math.isfinite(norm):
            if factor < 1:
                for gradient in self._gradients():
                    gradient.mul_(factor)
            self.clip_factor += CLIP_SMOOTHING * (factor - self.clip_factor)
            self.adamw.step()
        self.adamw.zero_grad()
        return norm

    def clipping(self) -> tuple[float, float]:
        """The gradient's norm, and the factor that clipping will scale it by."""
        norm = unsharded(torch.nn.utils.get_total_norm(self._gradients(), foreach=True)).item()
        return norm, self.settings.grad_clip / norm if 0 < self.settings.grad_clip < norm else 1.0

    def norm(self) -> float:
        """Of this rank's shards of the weights. It overflows before they do, since it sums their squares."""
        shards = [local_shard(weight.detach()) for weight in self.parameters.values()]
        return torch.nn.utils.get_total_norm(shards, foreach=True).item()

    def _gradients(self) -> list[Tensor]:
        for parameter in self.parameters.values():
            if parameter.grad is None:
                # Momentum and weight decay act even when no response needed a gradient pass.
                parameter.grad = torch.zeros_like(parameter)
        return [weight.grad for weight in self.parameters.values() if weight.grad is not None]

    def steady_change(self, gradients: Iterable[Tensor]) -> Iterator[Tensor]:
        """How far a small, lasting addition to the gradient moves each weight's shard in one rollout's updates."""
        group = self.adamw.param_groups[0]
        reach = self.settings.updates * group["lr"] * self.clip_factor.item()
        for parameter, gradient in zip(self.parameters.values(), gradients, strict=True):
            yield adamw_change(gradient, self.adamw.state[parameter], group, reach)

    def tensors(self) -> dict[str, Tensor]:
        """The weights and AdamW's state by name, as views that a checkpoint reads and writes in place."""
        tensors = {"clip_factor": self.clip_factor}
        for name, parameter in self.parameters.items():
            tensors[f"weight/{name}"] = parameter.detach()
            tensors |= {f"{kind}/{name}": value for kind, value in self.adamw.state[parameter].items()}
        return tensors


def adamw_change(gradient: Tensor, state: Mapping[str, Tensor], group: Mapping[str, Any], reach: float) -> Tensor:
    """-reach `gradient`, in AdamW's scale. It is 0 for a weight that has had no gradient yet, and so has no scale."""
    squares = local_shard(state["exp_avg_sq"])
    scale = (squares / (1 - group["betas"][1] ** state["step"])).sqrt() + group["eps"]
    return torch.where(squares > 0, -reach * gradient / scale, 0)
