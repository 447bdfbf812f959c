"""PPO: advantages by token, from a critic and generalised advantage estimation, under GRPO's clipped objective."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor

from rft.methods.base import STD_FLOOR, ActorCritic, Plan, Rollout
from rft.methods.grpo import GRPO
from rft.methods.selecting import Share


class PPO(ActorCritic, GRPO):
    """GAE on a critic's values, with the reward at a response's last token."""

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
