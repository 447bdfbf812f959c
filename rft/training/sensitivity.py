"""How a rollout's mean entropy responds to the weights. Nothing here changes them or the optimiser."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from rft.methods.base import Term, Tokens
from rft.methods.control.actuators import entropy_penalty
from rft.policy import Policy, Response
from rft.policy.policy import local_shard
from rft.training.optimizer import Optimizer


@dataclass(frozen=True)
class Sensitivity:
    policy: Policy
    optimizer: Optimizer
    responses: Sequence[Response]
    temperature: float

    def gradient(self, term: Term, advantage: Tensor) -> tuple[float, list[Tensor]]:
        """The token mean of `term` at ratio 1, and this rank's shard of its gradient by each weight."""
        lengths = torch.tensor([len(response.tokens) for response in self.responses])
        advantages, total = advantage.split(lengths.tolist()), torch.zeros((), dtype=torch.float64)
        for rows, scores in self.policy.passes(self.responses, range(len(self.responses)), self.temperature):
            logp, entropy, expected_s = (score.cpu() for score in scores)
            response = torch.repeat_interleave(lengths[rows])
            own_advantage = torch.cat([advantages[row] for row in rows])
            token = torch.tensor([token for row in rows for token in self.responses[row].tokens])
            values = term(Tokens(logp, entropy, expected_s, response, logp.detach(), own_advantage, token=token))
            (values.sum() / len(advantage)).backward()
            total += values.detach().double().sum()
        gradients = [
            local_shard(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            for weight in self.policy.trained_parameters().values()
        ]
        self.policy.zero_grad()
        return self.policy.ranks.sum(total).item() / len(advantage), gradients

    def dot(self, first: Iterable[Tensor], second: Iterable[Tensor]) -> float:
        """In float64, over all ranks' shards."""
        products = [a.flatten().double() @ b.flatten().double() for a, b in zip(first, second, strict=True)]
        return self.policy.ranks.sum(torch.stack(products).sum()).item()

    def entropy_response(self, term: Term, advantage: Tensor) -> float:
        """The first-order change of entropy in one step, per unit of `term` that stays in the loss."""
        _, of_entropy = self.gradient(entropy_penalty, advantage)
        of_term = of_entropy if term is entropy_penalty else self.gradient(term, advantage)[1]
        return self.dot(of_entropy, self.optimizer.steady_change(of_term))
