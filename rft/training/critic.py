"""The critic of an actor-critic method: a second network with an optimiser of its own.

It shares no trained weight with the policy, so the value loss cannot move the policy's entropy.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from rft.config import OptimSettings
from rft.methods.parts import ActorCritic
from rft.policy import Policy, Response
from rft.training.optimizer import Optimizer
from rft.training.update import Batch, minibatches


class Critic:
    def __init__(self, network: Policy, method: ActorCritic, optim: OptimSettings) -> None:
        """`network` has a value head."""
        self.network, self.method = network, method
        self.optimizer = Optimizer(network, optim.model_copy(update={"lr": method.critic_lr}))

    def values(self, responses: Sequence[Response]) -> Tensor:
        """[tokens], on every rank."""
        return self.network.score(responses, temperature=1)[0]

    def update(self, batch: Batch) -> dict[str, float]:
        """One update for each of the policy's, on the same responses."""
        self.optimizer.set_step(batch.rollout.step, batch.rollout.steps)
        losses, norms = [], []
        for rows in minibatches(len(batch.responses), self.optimizer.settings):
            losses.append(self.accumulate_gradient(batch, rows))
            norms.append(self.optimizer.apply())
        loss = self.network.ranks.sum(torch.stack(losses).mean()).item()
        return {"critic/loss": loss, "critic/grad_norm": math.fsum(norms) / len(norms)}

    def accumulate_gradient(self, batch: Batch, rows: list[int]) -> Tensor:
        """Backpropagates the token mean of the value loss over consecutive `rows`, and returns this rank's part of it.

        Filters choose the tokens that train the policy. The critic learns from those that they drop too.
        """
        old_value, eligible, extra = batch.rollout.value, batch.selection.eligible, batch.selection.plan.extra
        assert old_value is not None
        count = eligible[batch.span(rows)].sum().clamp(min=1)
        total = torch.zeros(())
        for micro_batch, (value, *_) in self.network.passes(batch.responses, rows, temperature=1):
            index = batch.index(micro_batch)
            own_extra = {name: values[index] for name, values in extra.items()}
            loss = (self.method.value_loss(value.cpu(), old_value[index], own_extra) * eligible[index]).sum() / count
            loss.backward()
            total += loss.detach()
        return total

    def tensors(self) -> dict[str, Tensor]:
        return {f"critic/{name}": tensor for name, tensor in self.optimizer.tensors().items()}
