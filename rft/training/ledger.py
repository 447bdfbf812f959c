"""Why entropy moved: the change that a step's updates caused, beside two predictions of it.

The ledger only reads the weights, so a run with it is bit-identical to a run without.
"""

from torch import Tensor

from rft.methods.control.actuators import entropy_penalty
from rft.policy.policy import local_shard
from rft.training.sensitivity import Sensitivity
from rft.training.trace import Trace
from rft.training.update import Batch

REGIONS = ("e1", "e2", "e3", "e4")


def regions(advantage: Tensor, logp: Tensor, entropy: Tensor) -> dict[str, Tensor]:
    """Masks of E1 (A > 0, likely), E2 (A > 0, unlikely), E3 (A < 0, likely) and E4 (A < 0, unlikely).

    A token is likely if its surprisal is below the entropy of its position.
    """
    likely = -logp < entropy
    masks = [sign & side for sign in (advantage > 0, advantage < 0) for side in (likely, ~likely)]
    return dict(zip(REGIONS, masks, strict=True))


class Entry:
    """Open one before the updates, and close it after them."""

    def __init__(self, sensitivity: Sensitivity, batch: Batch) -> None:
        self.sensitivity, self.policy, self.batch = sensitivity, sensitivity.policy, batch
        advantage = batch.selection.plan.advantage
        with self.policy.in_fp32():
            self.entropy_before, self.gradient = sensitivity.gradient(entropy_penalty, advantage)
        self.height_before = self._height()

    def _height(self) -> float:
        """The entropy gradient dotted with the weights. In float64, differences of it need no copy of them."""
        weights = (local_shard(weight.detach()) for weight in self.policy.trained_parameters().values())
        return self.sensitivity.dot(self.gradient, weights)

    def close(self, trace: Trace) -> dict[str, float]:
        rollout, advantage = self.batch.rollout, self.batch.selection.plan.advantage
        with self.policy.in_fp32():
            scores = self.policy.score(self.batch.responses, self.sensitivity.temperature)
        s_centred = rollout.s_centred.double()
        entry = {
            "measured": scores.entropy.double().mean().item() - self.entropy_before,
            "predicted_logit": trace.predicted.sum().item(),
            "predicted_param": self._height() - self.height_before,
            "s_star": rollout.s_star.double().mean().item(),
            "s_centred": s_centred.mean().item(),
            "covariance": (advantage * (s_centred - s_centred.mean())).mean().item(),
        }
        masks = regions(advantage, rollout.logp, rollout.entropy)
        changes = {name: trace.predicted[mask].sum().item() for name, mask in masks.items()}
        for name, mask in masks.items():
            entry[f"{name}/tokens"] = mask.double().mean().item()
            entry[f"{name}/clipped"] = trace.clipped[mask].sum().item() / (trace.clipped.sum().item() or 1)
            entry[f"{name}/predicted"] = changes[name] / (sum(map(abs, changes.values())) or 1)
        return {f"ledger/{key}": value for key, value in entry.items()}


def resampling(history: list[dict[str, float]], entropy: float) -> dict[str, float]:
    """The part of the change since the previous step that the updates did not cause on their own prefixes."""
    if not history or "ledger/measured" not in (previous := history[-1]):
        return {}
    return {"ledger/resampling": entropy - previous["entropy"] - previous["ledger/measured"]}
