"""How a rollout's mean entropy responds to the weights. Nothing here changes them or the optimiser."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from rft.methods.base import Term, Tokens, entropy_penalty
from rft.policy import Policy, Response
from rft.policy.policy import local_shard
from rft.training.optimizer import Optimizer


@dataclass(frozen=True)
class Sensitivity:
    policy: Policy
    optimizer: Optimizer
    responses: list[Response]
    temperature: float

    def gradient(self, term: Term, advantage: Tensor) -> list[Tensor]:
        """This rank's shard of the gradient, by each weight, of the token mean of `term` at ratio 1."""
        lengths = torch.tensor([len(response.tokens) for response in self.responses])
        advantages = advantage.split(lengths.tolist())
        for rows, scores in self.policy.passes(self.responses, range(len(self.responses)), self.temperature):
            logp, entropy, expected_s = (score.cpu() for score in scores)
            response = torch.repeat_interleave(lengths[rows])
            own_advantage = torch.cat([advantages[row] for row in rows])
            token = torch.tensor([token for row in rows for token in self.responses[row].tokens])
            values = term(Tokens(logp, entropy, expected_s, response, logp.detach(), own_advantage, token=token))
            (values.sum() / len(advantage)).backward()
        gradients = [
            local_shard(torch.zeros_like(weight) if weight.grad is None else weight.grad)
            for weight in self.optimizer.parameters.values()
        ]
        self.policy.zero_grad()
        return gradients

    def entropy_gradient(self) -> list[Tensor]:
        return self.gradient(entropy_penalty, torch.zeros(sum(len(response.tokens) for response in self.responses)))

    def dot(self, first: Iterable[Tensor], second: Iterable[Tensor]) -> float:
        """In float64, over all ranks' shards."""
        products = [a.flatten().double() @ b.flatten().double() for a, b in zip(first, second, strict=True)]
        return self.policy.ranks.sum(torch.stack(products).sum()).item()

    def entropy_response(self, term: Term, advantage: Tensor) -> float:
        """The first-order change of entropy in one step, per unit of `term` that stays in the loss."""
        of_entropy = self.entropy_gradient()
        of_term = of_entropy if term is entropy_penalty else self.gradient(term, advantage)
        return self.dot(of_entropy, self.optimizer.steady_change(of_term))
