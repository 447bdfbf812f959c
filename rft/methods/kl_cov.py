"""KL-Cov: no clip, and a pull back to the sampling policy on the tokens of highest covariance."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from rft.methods.base import Loss, Method, Plan, Rollout, Tokens
from rft.methods.selecting import Selection, Share, covariance, top_tokens


class KLCov(Method):
    """-r A, plus beta |log r| on the top share of tokens by (A - mean A)(log p - mean log p)."""

    source: ClassVar[str] = "arXiv 2505.22617; constants from its authors' 7B script"
    needs_several_updates: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Raise method.share or optim.updates"

    share: Share = 2e-3
    """Of all tokens; at least one, unless it is 0."""
    beta: NonNegativeFloat = 1.0
    """The weight of the penalty."""
    select: Selection = "update"
    """Pick tokens in each update by the current log p, as the authors do, or once a rollout by the old one."""

    @property
    def reselects(self) -> bool:
        return self.select == "update"

    def plan(self, rollout: Rollout) -> Plan:
        advantage = super().plan(rollout).advantage
        return Plan(advantage, self._penalised(rollout.logp, advantage))

    def reselect(self, tokens: Tokens) -> dict[str, Tensor]:
        return self._penalised(tokens.logp, tokens.advantage)

    def _penalised(self, logp: Tensor, advantage: Tensor) -> dict[str, Tensor]:
        return {"penalised": top_tokens(covariance(logp, advantage), self.share)}

    def loss(self, tokens: Tokens) -> Loss:
        penalty = self.beta * tokens.log_ratio.abs() * tokens.extra["penalised"]
        return Loss(-tokens.ratio * tokens.advantage + penalty)
