"""Advantages: a number for each response or token, from the rewards."""

import math
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from rft.errors import UserError
from rft.methods.base import STD_FLOOR, Plan, Rollout, group_advantages
from rft.methods.parts import (
    ActorCritic,
    GroupAdvantage,
    Plain,
    Share,
)


class GroupRelative(Plain, GroupAdvantage):
    """A = (R - the group's mean) / (its standard deviation + 1e-6)."""

    source: ClassVar[str] = "GRPO, arXiv 2402.03300"


class DrGRPO(GroupRelative):
    """A = R - the group's mean."""

    source: ClassVar[str] = "arXiv 2503.20783"

    divide_by_std: bool = False


class RLOO(GroupRelative):
    """A = R - the mean of the group's other rewards."""

    source: ClassVar[str] = "arXiv 2402.14740"

    divide_by_std: Literal[False] = False
    """That would make it GRPO."""

    def advantages(self, rollout: Rollout) -> Tensor:
        samples = rollout.rewards.shape[1]
        return super().advantages(rollout) * samples / (samples - 1)


class OverlongPenalty(GroupRelative):
    """GRPO's, of the reward less a penalty that grows linearly over the last tokens before the limit."""

    source: ClassVar[str] = "DAPO, arXiv 2503.14476, eq. 13"

    overlong_share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """The share of rollout.max_new_tokens over which it grows: the paper's 4,096 of 20,480."""
    overlong_penalty: NonNegativeFloat = 0.5
    """Its size at the limit. The paper's is 1 beside rewards of -1 and 1, which is 0.5 beside 0 and 1."""

    def advantages(self, rollout: Rollout) -> Tensor:
        assert rollout.max_new_tokens
        lengths = torch.bincount(rollout.response).view_as(rollout.rewards).double()
        unused = 1 - lengths / rollout.max_new_tokens
        overrun = (1 - unused / self.overlong_share).clamp(min=0)
        return group_advantages(rollout.rewards - self.overlong_penalty * overrun, self.divide_by_std)


class MaxRL(GroupRelative):
    """A = (R - m) / (m + 1e-6), where m is the group's mean reward."""

    source: ClassVar[str] = "arXiv 2602.02710"

    divide_by_std: Literal[False] = False
    """The mean takes the deviation's place."""

    def advantages(self, rollout: Rollout) -> Tensor:
        # The paper's rewards are 0 or 1. A mean of signed rewards could vanish, or turn the advantages round.
        scale = rollout.rewards.abs().mean(1, keepdim=True) + STD_FLOOR
        return group_advantages(rollout.rewards, divide_by_std=False) / scale


class QAE(GroupRelative):
    """The baseline is a quantile of the group's rewards, in place of their mean."""

    source: ClassVar[str] = "arXiv 2509.22611"

    quantile: Share = 0.4
    """With rewards of 0 and 1, the baseline is 0 up to a success rate of 1 - quantile, and 1 above it."""

    def advantages(self, rollout: Rollout) -> Tensor:
        baseline = np.quantile(rollout.rewards.numpy(), self.quantile, axis=1, keepdims=True, method="inverted_cdf")
        centred = rollout.rewards - torch.from_numpy(baseline)
        return centred / (rollout.rewards.std(1, keepdim=True) + STD_FLOOR) if self.divide_by_std else centred


class PassAtK(GroupRelative):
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


class PKPO(GroupRelative):
    """A right answer earns the share of its sets of k in which no other is right."""

    source: ClassVar[str] = "arXiv 2505.15201, for rewards of 0 and 1"

    k: PositiveInt = 4
    """The size of a set; at most rollout.samples. The default is our choice."""
    baseline: bool = True
    """Subtract the mean of what the group's other answers earn. Without it, the gradient of pass@k is unbiased."""
    divide_by_std: Literal[False] = False
    """Dividing would cancel the weight that k gives a group."""

    @property
    def signs(self) -> set[int]:
        return {-1, 1} if self.baseline else {1}

    def advantages(self, rollout: Rollout) -> Tensor:
        samples, right = rollout.correct.shape[1], rollout.correct.double()
        if self.k > samples:
            raise UserError(f"method.k is {self.k}, but must be at most rollout.samples, which is {samples}")
        weight = all_wrong(samples - right.sum(1, keepdim=True), samples - 1, self.k - 1)
        return weight * ((right - right.mean(1, keepdim=True)) * samples / (samples - 1) if self.baseline else right)


def all_wrong(wrong: Tensor, among: int, drawn: int) -> Tensor:
    """The chance that `drawn` of `among` answers, without replacement, all come from the `wrong` ones."""
    return wrong.new_tensor([[math.comb(int(count), drawn) / math.comb(among, drawn)] for count in wrong])


class WReinforce(GroupRelative):
    """Advantage +0.1 for right answers and -1 for wrong ones."""

    source: ClassVar[str] = "the authors' code, TianHongZXY/RLVR-Decomposed at a5d4e7c"

    divide_by_std: Literal[False] = False
    """There is no group to divide by."""
    right: float = 0.1
    """The advantage of a right answer."""
    wrong: float = -1.0
    """The advantage of any other."""

    @property
    def signs(self) -> set[int]:
        return {1 if value > 0 else -1 for value in (self.right, self.wrong) if value}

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


class GAE(Plain, ActorCritic):
    """Generalised advantage estimation on a critic's values, with the reward at a response's last token."""

    source: ClassVar[str] = "arXiv 1707.06347 and 1506.02438; defaults as in verl"

    gamma: Share = 1.0
    """The discount for each token."""
    lam: Share = 1.0
    """GAE's lambda: 1 takes the reward less the value, and 0 the next value less this one."""
    centre: bool = True
    """Subtract the advantages' mean over the rollout's tokens."""
    divide_by_std: bool = True
    """Divide advantages by their standard deviation over the rollout's tokens."""
    value_clip: PositiveFloat | None = 0.5
    """A value gains nothing by moving further than this in one rollout's updates; null is off."""

    def plan(self, rollout: Rollout) -> Plan:
        assert rollout.value is not None
        advantage = generalised_advantage(rollout, rollout.value, self.gamma, self.lam)
        target = advantage + rollout.value
        spread = target.var(correction=0).item()
        metrics = {
            "critic/value": rollout.value.mean().item(),
            "critic/explained_variance": 1 - advantage.var(correction=0).item() / spread if spread else 0.0,
        }
        if self.centre:
            advantage = advantage - advantage.mean()
        if self.divide_by_std:
            advantage = advantage / (advantage.std() + STD_FLOOR)
        return Plan(advantage.to(rollout.logp.dtype), {"value_target": target.float()}, metrics)

    def value_loss(self, value: Tensor, old_value: Tensor, extra: dict[str, Tensor]) -> Tensor:
        error = (value - extra["value_target"]).square()
        if self.value_clip is not None:
            bounded = value.clamp(old_value - self.value_clip, old_value + self.value_clip)
            error = torch.maximum(error, (bounded - extra["value_target"]).square())
        return error / 2


def generalised_advantage(rollout: Rollout, value: Tensor, gamma: float, lam: float) -> Tensor:
    """A_t = delta_t + gamma lam A_{t+1}, where delta_t = gamma V_{t+1} - V_t, or R - V_t at the last token."""
    value, to_end = value.double(), rollout.length - 1 - rollout.position
    delta = torch.where(to_end == 0, rollout.rewards.flatten()[rollout.response], gamma * value.roll(-1)) - value
    by_distance = delta.new_zeros(int(to_end.max()) + 1, rollout.rewards.numel())  # [tokens to the end, responses]
    by_distance[to_end, rollout.response] = delta
    for distance in range(1, len(by_distance)):
        by_distance[distance] += gamma * lam * by_distance[distance - 1]
    return by_distance[to_end, rollout.response]
