"""The ledger: the change of entropy that a step's updates caused, two predictions of it, and the papers' statistics."""

import torch
from torch import Tensor

from rft.instruments.probes import Probes
from rft.policy.policy import local_shard
from rft.training.trainer import Observer, Step
from rft.training.update import Batch, Trace

REGIONS = ("e1", "e2", "e3", "e4")


def regions(advantage: Tensor, logp: Tensor, entropy: Tensor) -> dict[str, Tensor]:
    """Masks of E1 (A > 0, likely), E2 (A > 0, unlikely), E3 (A < 0, likely) and E4 (A < 0, unlikely).

    A token is likely if its surprisal is below the entropy of its position.
    """
    likely = -logp < entropy
    masks = [sign & side for sign in (advantage > 0, advantage < 0) for side in (likely, ~likely)]
    return dict(zip(REGIONS, masks, strict=True))


class Ledger(Observer):
    def __init__(self, probes: Probes, every: int) -> None:
        self.probes, self.every = probes, every
        self.gradient: list[Tensor] = []
        """Of the mean entropy, by each weight. Empty in a step that has no entry."""

    def before_updates(self, batch: Batch) -> None:
        step = batch.rollout.step
        if step % self.every:
            return
        if self.trainer.config.ledger.own_batch:
            responses, entropy = batch.responses, self.probes.entropy(batch.responses)
        else:
            reading = self.probes.read(step - 1)
            responses, entropy = reading.responses, reading.entropy
        self.measured_on = self.probes.sensitivity(responses)
        self.gradient = self.measured_on.entropy_gradient()
        self.entropy_before, self.height_before = entropy.mean(), self._height()
        # [T] each, summed over epochs: how often a token was clipped, and -w S_c for its weight w in the loss.
        self.clipped, self.predicted = torch.zeros(2, len(batch.rollout.logp))

    def on_gradient(self, trace: Trace) -> None:
        if self.gradient:
            self.clipped[trace.span] += trace.clipped
            self.predicted[trace.span] += trace.by_logp * trace.s_centred

    def after_updates(self, step: Step) -> dict[str, float]:
        entry = self._entry(step) if self.gradient else {}
        self.gradient = []
        previous = self.trainer.history[-1] if self.trainer.history else {}
        if "ledger/measured" in previous:
            entry["resampling"] = step.metrics["entropy"] - previous["entropy"] - previous["ledger/measured"]
        return {f"ledger/{key}": value for key, value in entry.items()}

    def _entry(self, step: Step) -> dict[str, float]:
        rollout, advantage = step.batch.rollout, step.batch.selection.plan.advantage
        s_centred = rollout.s_centred.double()
        entry = {
            "predicted_logit": step.metrics["lr"] * self.predicted.sum().item(),
            "predicted_param": self._height() - self.height_before,
            "s_star": rollout.s_star.double().mean().item(),
            "s_centred": s_centred.mean().item(),
            "covariance": (advantage * (s_centred - s_centred.mean())).mean().item(),
        }
        if self.probes.measures_changes:
            entry["measured"] = self.probes.entropy(self.measured_on.responses).mean() - self.entropy_before
        masks = regions(advantage, rollout.logp, rollout.entropy)
        changes = {name: self.predicted[mask].sum().item() for name, mask in masks.items()}
        for name, mask in masks.items():
            entry[f"{name}/tokens"] = mask.double().mean().item()
            entry[f"{name}/clipped"] = self.clipped[mask].sum().item() / (self.clipped.sum().item() or 1)
            entry[f"{name}/predicted"] = changes[name] / (sum(map(abs, changes.values())) or 1)
        return entry

    def _height(self) -> float:
        """The entropy gradient dotted with the weights. In float64, differences of it need no copy of them."""
        weights = (local_shard(weight.detach()) for weight in self.trainer.optimizer.parameters.values())
        return self.measured_on.dot(self.gradient, weights)
