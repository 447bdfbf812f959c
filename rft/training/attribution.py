"""Each token's share of a step's change of entropy, for the real network and optimiser.

Let g be the gradient of the probes' mean entropy, P the diagonal by which AdamW scales a gradient in this update, and
w_t the loss's derivative by token t's log p. The token moves that entropy by -w_t (grad log p_t . P g). The dot
products of all tokens are one forward-mode pass along -P g.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rft.policy import Response
from rft.training.forward_mode import score_slopes
from rft.training.lookahead import Lookahead
from rft.training.optimizer import Optimizer
from rft.training.probes import ProbeReading, Probes
from rft.training.sensitivity import Sensitivity
from rft.training.update import LossGradient


@dataclass(frozen=True)
class Shares:
    """In nats of the probes' mean entropy."""

    before: ProbeReading
    after: ProbeReading
    source: dict[str, float]
    """Sums to `measured`."""
    tokens: Tensor
    """[the rollout's tokens]: through each one's log p in the method's loss."""
    entropy_term: Tensor
    """[the rollout's tokens]: through each one's H and E[S] there."""

    @property
    def measured(self) -> float:
        return float(self.after.entropy.mean() - self.before.entropy.mean())

    @property
    def metrics(self) -> dict[str, float]:
        values = {"entropy": float(self.before.entropy.mean()), "measured": self.measured, **self.source}
        return {f"ledger/probes/{name}": value for name, value in values.items()}


class Attribution:
    """Open one before a step's updates, let it observe each, and close it after them."""

    def __init__(self, probes: Probes, optimizer: Optimizer, responses: list[Response], step: int) -> None:
        self.probes, self.responses, self.before = probes, responses, probes.read(step - 1)
        self.policy, self.temperature = probes.policy, probes.sampling.temperature
        self.lookahead = Lookahead(Sensitivity(self.policy, optimizer, self.before.responses, self.temperature))
        self.row_of_token = torch.repeat_interleave(torch.tensor([len(response.tokens) for response in responses]))
        self.by_token = torch.zeros(3, len(self.row_of_token), dtype=torch.float64)  # log p, entropy term, KL
        self.source = {"weight_decay": 0.0, "momentum": 0.0}
        self.updates = 0

    def observe(self, gradient: LossGradient) -> None:
        if not self.updates:
            # Not sooner: it depends on this step's learning rate.
            self.source["momentum"] += self._in_flight(self.before.entropy.mean())
        self.updates += 1
        if (preview := self.lookahead.preview()) is None:
            return
        mine = gradient.by_logp, gradient.by_entropy, gradient.by_expected_s, gradient.kl_by_logp
        by_logp, by_entropy, by_expected_s, kl_by_logp = loss_by = self.policy.ranks.sum(torch.stack(mine)).double()
        rows = self.row_of_token[loss_by.any(0)].unique().tolist()
        slopes = score_slopes(self.policy, preview.direction, self.responses, rows, self.temperature)
        logp, entropy, expected_s = slopes
        shares = by_logp * logp, by_entropy * entropy + by_expected_s * expected_s, kl_by_logp * logp
        self.by_token += torch.stack(shares)
        self.source["momentum"] += preview.by_momentum
        self.source["weight_decay"] += preview.by_weight_decay

    def close(self) -> Shares:
        before, after = self.before, self.probes.read(self.before.step + 1)
        moved = self.probes.entropy(before.responses).mean()
        source = dict(zip(("tokens", "entropy_term", "kl"), self.by_token.sum(1).tolist(), strict=True)) | self.source
        source["momentum"] -= self._in_flight(moved)
        unexplained = moved - before.entropy.mean() - sum(source.values())
        source |= {"prefixes": float(after.entropy.mean() - moved), "unexplained": float(unexplained)}
        return Shares(before, after, source, self.by_token[0], self.by_token[1])

    def _in_flight(self, entropy: float) -> float:
        """The change that momentum has yet to bring, from the probes' `entropy` under the current weights."""
        if not self.lookahead.beta1:
            return 0.0
        with self.lookahead.at_rest():
            return float(self.probes.entropy(self.before.responses).mean() - entropy)
