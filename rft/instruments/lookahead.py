"""Entropy and its gradient where the weights are heading. Weights, gradients and the optimiser are left as found.

With momentum, a gradient g moves the weights over many updates, by -P g in all, where P is AdamW's rate for each
weight. So an update is followed at the resting point z = w - P m beta1 / (1 - beta1), where the weights would end up
if no more gradients came. Each gradient moves z at once. Without momentum, z is w.
"""

import functools
import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor

from rft.policy.policy import local_shard
from rft.training.sensitivity import Sensitivity

# Gauss's rule is exact up to the fourth order of a move. The midpoint alone cannot follow a tiny model's large steps.
GAUSS_POINTS = 0.5 - 3**0.5 / 6, 0.5 + 3**0.5 / 6


@dataclass(frozen=True)
class Preview:
    """What the coming update does to the entropy at the resting point."""

    direction: dict[str, Tensor]
    """By weight. Its dot product with any part of the loss's gradient is the change that this part causes."""
    by_momentum: float
    """From earlier gradients, as AdamW corrects their bias and changes its rates."""
    by_weight_decay: float


class Lookahead:
    def __init__(self, probed: Sensitivity) -> None:
        self.probed, self.weights = probed, probed.policy.trained_parameters()
        self.optimizer = probed.optimizer
        self.group = self.optimizer.adamw.param_groups[0]
        self.beta1, self.beta2 = self.group["betas"]
        self.reach = self.beta1 / (1 - self.beta1)

    def at_rest(self) -> AbstractContextManager[None]:
        """Within it, the weights are at the resting point."""
        return self._shifted(self._in_flight)

    def preview(self) -> Preview | None:
        """Call it when the weights hold an update's gradient. None if that is not finite, and so will be refused."""
        norm, clip = self.optimizer.clipping()
        if not math.isfinite(norm):
            return None
        decay = self.group["lr"] * self.group["weight_decay"]

        slopes = self._mean_slopes(clip, decay)
        direction, products = {}, []
        for name, weight in self.weights.items():
            (rate, _, move), slope = self._coming(weight, clip), slopes.pop(0)
            direction[name] = torch.empty_like(weight)
            along = torch.mul(slope, rate.mul_(-clip), out=local_shard(direction[name]))
            pairs = (along, weight.grad), (slope, move), (slope, weight.detach())
            products.append(torch.stack([first.flatten() @ local_shard(second).flatten() for first, second in pairs]))
        by_gradient, by_move, by_size = self.probed.policy.ranks.sum(torch.stack(products).double().sum(0)).tolist()
        return Preview(direction, by_move - by_gradient if self.beta1 else 0.0, -decay * by_size)

    def _mean_slopes(self, clip: float, decay: float) -> list[Tensor]:
        """The entropy's gradient, averaged along the coming move. Times the move, it is the change."""

        def along(part: float, weight: Tensor) -> Tensor:
            _, in_flight, move = self._coming(weight, clip)
            return move.add_(local_shard(weight.detach()), alpha=-decay).mul_(part).add_(in_flight)

        slopes = []
        for part in GAUSS_POINTS:
            with self._shifted(functools.partial(along, part)):
                slopes.append(self.probed.entropy_gradient())
        return [first.lerp_(second, 0.5) for first, second in zip(*slopes, strict=True)]

    def _state(self, weight: Tensor) -> tuple[Tensor, Tensor, float]:
        state = self.optimizer.adamw.state[weight]
        return local_shard(state["exp_avg"]), local_shard(state["exp_avg_sq"]), state["step"].item()

    def _rate(self, squares: Tensor, updates: float) -> Tensor:
        scale = (squares / (1 - self.beta2 ** max(updates, 1))).sqrt_().add_(self.group["eps"])
        # A weight that has never had a gradient stays put, and lr / eps would only magnify terms that cancel.
        return squares.sign().div_(scale).mul_(self.group["lr"])

    def _in_flight(self, weight: Tensor) -> Tensor:
        """z - w"""
        momentum, squares, updates = self._state(weight)
        return self._rate(squares, updates).mul_(momentum).mul_(-self.reach) if self.beta1 else squares.new_zeros(())

    def _coming(self, weight: Tensor, clip: float) -> tuple[Tensor, Tensor, Tensor]:
        """The coming update's P, z - w before it, and how far it moves z apart from weight decay."""
        (momentum, squares, updates), gradient = self._state(weight), clip * local_shard(weight.grad)
        rate = self._rate(squares.lerp(gradient.square(), 1 - self.beta2), updates + 1)
        in_flight, now_and_later = self._in_flight(weight), 1 / (1 - self.beta1 ** (updates + 1)) + self.reach
        return rate, in_flight, gradient.lerp_(momentum, self.beta1).mul_(rate).mul_(-now_and_later).sub_(in_flight)

    @contextmanager
    def _shifted(self, shift: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Within it, weights are moved and have no gradient. Both come back bit for bit."""
        saved = [(weight, local_shard(weight.detach()).clone(), weight.grad) for weight in self.weights.values()]
        try:
            for weight in self.weights.values():
                local_shard(weight.detach()).add_(shift(weight))
                weight.grad = None
            yield
        finally:
            for weight, value, gradient in saved:
                local_shard(weight.detach()).copy_(value)
                weight.grad = gradient
