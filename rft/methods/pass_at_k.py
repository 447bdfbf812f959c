"""Pass@k training and PKPO: reward a set of k answers if any of them is right."""

from math import comb
from typing import ClassVar, Literal

import torch
from pydantic import PositiveInt
from torch import Tensor

from rft.errors import UserError
from rft.methods.base import STD_FLOOR, Rollout
from rft.methods.grpo import GRPO


class PassAtK(GRPO):
    """An answer's advantage is the mean advantage of the sets of k that hold it."""

    source: ClassVar[str] = "arXiv 2508.10751, its analytical form"

    k: PositiveInt = 4
    """The size of a set; less than rollout.samples. The default is our choice."""

    def advantages(self, rollout: Rollout) -> Tensor:
        samples, right = rollout.correct.shape[1], rollout.correct.double().sum(1, keepdim=True)
        if self.k >= samples:
            raise UserError(f"method.k is {self.k}, but must be less than rollout.samples, which is {samples}")
        fail = all_wrong(samples - right, samples, self.k)
        if_right = fail / ((fail * (1 - fail)).sqrt() + STD_FLOOR) if self.divide_by_std else fail
        return torch.where(rollout.correct, if_right, -if_right * right / (samples - right).clamp(min=1))


class PKPO(GRPO):
    """A right answer earns the share of its sets of k in which no other is right."""

    source: ClassVar[str] = "arXiv 2505.15201, for rewards of 0 and 1"

    k: PositiveInt = 4
    """The size of a set; at most rollout.samples. The default is our choice."""
    baseline: bool = True
    """Subtract the mean of what the group's other answers earn. Without it, the gradient of pass@k is unbiased."""
    divide_by_std: Literal[False] = False
    """Dividing would cancel the weight that k gives a group."""

    def advantages(self, rollout: Rollout) -> Tensor:
        samples, right = rollout.correct.shape[1], rollout.correct.double()
        if self.k > samples:
            raise UserError(f"method.k is {self.k}, but must be at most rollout.samples, which is {samples}")
        weight = all_wrong(samples - right.sum(1, keepdim=True), samples - 1, self.k - 1)
        return weight * ((right - right.mean(1, keepdim=True)) * samples / (samples - 1) if self.baseline else right)


def all_wrong(wrong: Tensor, among: int, drawn: int) -> Tensor:
    """The chance that `drawn` of `among` answers, without replacement, all come from the `wrong` ones."""
    return wrong.new_tensor([[comb(int(count), drawn) / comb(among, drawn)] for count in wrong])
