"""Each token's share of a step's change of entropy, for the real network and optimiser.

Let g be the gradient of the probes' mean entropy, P the diagonal by which AdamW scales a gradient in this update, and
w_t the loss's derivative by token t's log p. The token moves that entropy by -w_t (grad log p_t . P g). The dot
products of all tokens are one forward-mode pass along -P g.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from rft.errors import UserError
from rft.instruments.forward_mode import check_forward_mode, score_slopes
from rft.instruments.lookahead import Lookahead
from rft.instruments.probes import ProbeReading, Probes
from rft.training.trainer import Observer, Step, Trainer
from rft.training.update import Batch, Trace


@dataclass(frozen=True)
class Shares:
    """In nats of the probes' mean entropy."""

    before: ProbeReading
    after: ProbeReading
    source: dict[str, float]
    """Sums to `measured`."""
    tokens: Tensor
    """[T]: through each one's log p in the method's loss."""
    entropy_term: Tensor
    """[T]: through each one's H and E[S] there."""

    @property
    def measured(self) -> float:
        return float(self.after.entropy.mean() - self.before.entropy.mean())


class Attribution(Observer):
    def __init__(self, probes: Probes, every: int) -> None:
        self.probes, self.every = probes, every
        self.due = False
        self.shares: Shares | None = None
        """Of the last step, if it was attributed."""

    def start(self, trainer: Trainer) -> None:
        super().start(trainer)
        if not self.probes.measures_changes:
            raise UserError(
                "with several ranks in bf16, rounding hides a step's change of entropy, so it cannot be attributed. "
                "Train with compute.precision=fp32 or on one rank, or set ledger.probes=0"
            )
        check_forward_mode(trainer.policy)

    def before_updates(self, batch: Batch) -> None:
        self.due, self.shares = self.every > 0 and batch.rollout.step % self.every == 0, None
        if not self.due:
            return
        self.batch, self.before = batch, self.probes.read(batch.rollout.step - 1)
        self.lookahead = Lookahead(self.probes.sensitivity(self.before.responses))
        self.by_token = torch.zeros(3, len(batch.rollout.logp), dtype=torch.float64)  # [log p, entropy term, KL; T]
        self.source: dict[str, float] = {}

    def on_gradient(self, trace: Trace) -> None:
        if not self.due:
            return
        if not self.source:
            # Not sooner: what momentum has in flight depends on this step's learning rate.
            self.source = {"weight_decay": 0.0, "momentum": self._in_flight(self.before.entropy.mean())}
        preview = self.lookahead.preview()
        if preview is None:
            return
        loss_by = torch.stack([trace.by_logp, trace.by_entropy, trace.by_expected_s, trace.kl_by_logp]).double()
        rows = self.batch.rollout.response[trace.span][loss_by.any(0)].unique().tolist()
        temperature = self.probes.sampling.temperature
        slopes = score_slopes(self.trainer.policy, preview.direction, self.batch.responses, rows, temperature)
        logp, entropy, expected_s = slopes[:, trace.span]  # [M] each
        by_logp, by_entropy, by_expected_s, kl_by_logp = loss_by
        shares = by_logp * logp, by_entropy * entropy + by_expected_s * expected_s, kl_by_logp * logp
        self.by_token[:, trace.span] += torch.stack(shares)
        self.source["momentum"] += preview.by_momentum
        self.source["weight_decay"] += preview.by_weight_decay

    def after_updates(self, step: Step) -> dict[str, float]:
        if not self.due:
            return {}
        before, after = self.before, self.probes.read(self.before.step + 1)
        moved = self.probes.entropy(before.responses).mean()  # the old responses, under the new weights
        source = dict(zip(("tokens", "entropy_term", "kl"), self.by_token.sum(1).tolist(), strict=True)) | self.source
        source["momentum"] -= self._in_flight(moved)
        unexplained = moved - before.entropy.mean() - sum(source.values())
        source |= {"prefixes": float(after.entropy.mean() - moved), "unexplained": float(unexplained)}
        self.shares = Shares(before, after, source, self.by_token[0], self.by_token[1])
        values = {"entropy": before.entropy.mean(), "measured": self.shares.measured, **source}
        return {f"ledger/probes/{name}": value for name, value in values.items()}

    def _in_flight(self, entropy: float) -> float:
        """The change that momentum has yet to bring, from the probes' `entropy` under the current weights."""
        if not self.lookahead.beta1:
            return 0.0
        with self.lookahead.at_rest():
            return float(self.probes.entropy(self.before.responses).mean() - entropy)
