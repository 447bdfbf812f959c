"""QAE: hard problems train on their successes alone, and easy ones on their failures."""

from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from rft.methods.base import STD_FLOOR, Rollout
from rft.methods.grpo import GRPO
from rft.methods.selecting import Share


class QAE(GRPO):
    """The baseline is a quantile of the group's rewards, in place of their mean."""

    source: ClassVar[str] = "arXiv 2509.22611"

    quantile: Share = 0.4
    """With rewards of 0 and 1, the baseline is 0 up to a success rate of 1 - quantile, and 1 above it."""

    def advantages(self, rollout: Rollout) -> Tensor:
        baseline = np.quantile(rollout.rewards.numpy(), self.quantile, axis=1, keepdims=True, method="inverted_cdf")
        centred = rollout.rewards - torch.from_numpy(baseline)
        return centred / (rollout.rewards.std(1, keepdim=True) + STD_FLOOR) if self.divide_by_std else centred
