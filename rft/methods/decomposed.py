"""REINFORCE with fixed advantages for right and wrong answers, and no group baseline."""

from typing import ClassVar, Literal

import torch
from torch import Tensor

from rft.methods.base import Rollout
from rft.methods.grpo import GRPO


class WReinforce(GRPO):
    """Advantage +0.1 for right answers and -1 for wrong ones."""

    source: ClassVar[str] = "the authors' code, TianHongZXY/RLVR-Decomposed at a5d4e7c"

    divide_by_std: Literal[False] = False
    """There is no group to divide by."""
    right: float = 0.1
    """The advantage of a right answer."""
    wrong: float = -1.0
    """The advantage of any other."""

    def advantages(self, rollout: Rollout) -> Tensor:
        return torch.full_like(rollout.rewards, self.wrong).masked_fill(rollout.correct, self.right)


class NSR(WReinforce):
    """Negative samples only: -1 for wrong answers, 0 for right ones."""

    right: float = 0.0
    """The advantage of a right answer."""


class PSR(WReinforce):
    """Positive samples only: +1 for right answers, 0 for wrong ones."""

    right: float = 1.0
    """The advantage of a right answer."""
    wrong: float = 0.0
    """The advantage of any other."""
