"""MaxRL: raise the logarithm of each problem's success rate, so that hard problems weigh most."""

from typing import ClassVar, Literal

from torch import Tensor

from rft.methods.base import STD_FLOOR, Rollout, group_advantages
from rft.methods.grpo import GRPO


class MaxRL(GRPO):
    """A = (R - m) / (m + 1e-6), where m is the group's mean reward."""

    source: ClassVar[str] = "arXiv 2602.02710"

    divide_by_std: Literal[False] = False
    """The mean takes the deviation's place."""

    def advantages(self, rollout: Rollout) -> Tensor:
        # The paper's rewards are 0 or 1. A mean of signed rewards could vanish, or turn the advantages round.
        scale = rollout.rewards.abs().mean(1, keepdim=True) + STD_FLOOR
        return group_advantages(rollout.rewards, divide_by_std=False) / scale
