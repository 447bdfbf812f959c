"""Objectives: the loss of a token. Those whose clip thresholds vary are in thresholds.py."""

from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor

from rft.methods.base import Loss, Plan, Rollout, Tokens
from rft.methods.parts import Aggregation, ClippedObjective, Objective, Plain, Share, clipped_loss
from rft.methods.selecting import Selection, covariance, top_tokens

SMALLEST_STEER_SCALE = 0.02


class Clip(Plain, ClippedObjective):
    """PPO's clip: -min(r A, clip(r, 1 - clip_low, 1 + clip_high) A)."""

    source: ClassVar[str] = "arXiv 1707.06347; token mean and dual clip as in verl and Trinity-RFT"


class OffPolicy(Plain, Objective):
    """An objective that is the plain clip for as long as the ratio is 1."""

    needs_several_updates: ClassVar[bool] = True
    when_idle: ClassVar[str] = "The ratios stay near 1: raise optim.updates, optim.epochs or optim.lr"


class ClipHigher(OffPolicy, Clip):
    """A wider upper threshold, which lets unlikely good tokens rise further."""

    source: ClassVar[str] = "DAPO, arXiv 2503.14476"

    clip_high: NonNegativeFloat = 0.28


class ClipLower(OffPolicy, Clip):
    """A wider lower threshold, which lets bad tokens fall further."""

    source: ClassVar[str] = "named but not defined in arXiv 2602.09782; mirroring Clip-Higher is our choice"

    clip_low: NonNegativeFloat = 0.28


class GSPO(OffPolicy, Clip):
    """Clips the geometric mean of a response's ratios."""

    source: ClassVar[str] = "arXiv 2507.18071; constants as in Trinity-RFT"
    vanishes_at_zero_advantage: ClassVar[bool] = True

    aggregation: Aggregation = "sequence_mean"
    clip_low: NonNegativeFloat = 3e-4
    clip_high: NonNegativeFloat = 4e-4
    dual_clip: Annotated[float, Field(gt=1)] | None = None

    def loss(self, tokens: Tokens) -> Loss:
        # The response's value with the token's own gradient. The sum is GSPO's, and a filter can still mask a token.
        log_ratio = tokens.response_mean(tokens.log_ratio.detach()) + (tokens.logp - tokens.logp.detach())
        return clipped_loss(log_ratio.exp(), tokens.advantage, *self.bounds(tokens), self.dual_clip)


class CEGPPO(OffPolicy, Clip):
    """Past a threshold, log p has the weight beta_low (1 - clip_low) A or beta_high (1 + clip_high) A."""

    source: ClassVar[str] = "arXiv 2509.20712; constants from its authors' code"
    vanishes_at_zero_advantage: ClassVar[bool] = True

    beta_low: NonNegativeFloat = 0.75
    """The paper's beta 1, for tokens clipped below. More lowers entropy."""
    beta_high: NonNegativeFloat = 1.0
    """Its beta 2, for tokens clipped above. More raises entropy."""

    def loss(self, tokens: Tokens) -> Loss:
        loss, ratio = super().loss(tokens), tokens.ratio
        assert loss.clipped is not None
        # A token past the dual clip stays without a gradient.
        below, above = loss.clipped & (ratio < 1), loss.clipped & (tokens.advantage > 0)
        scale = torch.where(below, self.beta_low, self.beta_high) * ratio / ratio.detach()
        return Loss(loss.value * scale.where(below | above, 1), loss.clipped)


class SAPO(OffPolicy):
    """Replaces the clipped ratio by (4 / t) sigmoid(t (r - 1))."""

    source: ClassVar[str] = "arXiv 2511.20347; constants as in Trinity-RFT, and the mean as in verl and TRL"
    vanishes_at_zero_advantage: ClassVar[bool] = True

    aggregation: Aggregation = "sequence_mean"
    t_positive: PositiveFloat = 1.0
    """The gate's temperature where A > 0."""
    t_negative: PositiveFloat = 1.05
    """Elsewhere."""

    def loss(self, tokens: Tokens) -> Loss:
        t = torch.full_like(tokens.p, self.t_negative).masked_fill(tokens.advantage > 0, self.t_positive)
        return Loss(-4 / t * torch.sigmoid(t * (tokens.ratio - 1)) * tokens.advantage)


class CISPO(OffPolicy):
    """-stopgrad(clip(r, 1 - clip_low, 1 + clip_high)) A log p."""

    source: ClassVar[str] = "arXiv 2506.13585; bounds as in Trinity-RFT (verl has 0.2 on both sides)"
    vanishes_at_zero_advantage: ClassVar[bool] = True

    clip_low: NonNegativeFloat = 1.0
    """The weight is at least 1 - clip_low."""
    clip_high: NonNegativeFloat = 0.28
    """The weight is at most 1 + clip_high."""

    def loss(self, tokens: Tokens) -> Loss:
        ratio = tokens.ratio.detach()
        weight = ratio.clamp(1 - self.clip_low, 1 + self.clip_high)
        return Loss(-weight * tokens.advantage * tokens.logp, (weight != ratio) & (tokens.advantage != 0))


class DPPO(OffPolicy):
    """-stopgrad(min(r, cap)) A log p, until p has moved by more than delta in the direction of A."""

    source: ClassVar[str] = "arXiv 2602.04879, the binary total variation; the cap as in verl"
    vanishes_at_zero_advantage: ClassVar[bool] = True

    delta: Share = 0.2
    """How far a probability may move from the sampling policy's."""
    cap: PositiveFloat = 20.0
    """The largest weight."""

    def loss(self, tokens: Tokens) -> Loss:
        outside = torch.sign(tokens.advantage) * (tokens.p - tokens.old_logp.exp()) > self.delta
        weight = tokens.ratio.detach().clamp(max=self.cap).masked_fill(outside, 0)
        return Loss(-weight * tokens.advantage * tokens.logp, outside)


class KLCov(OffPolicy):
    """-r A, plus beta |log r| on the top share of tokens by (A - mean A)(log p - mean log p)."""

    source: ClassVar[str] = "arXiv 2505.22617; constants from its authors' 7B script"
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

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        return replace(plan, extra=plan.extra | self._penalised(rollout.logp, plan.advantage))

    def reselect(self, tokens: Tokens) -> dict[str, Tensor]:
        return self._penalised(tokens.logp, tokens.advantage)

    def _penalised(self, logp: Tensor, advantage: Tensor) -> dict[str, Tensor]:
        return {"penalised": top_tokens(covariance(logp, advantage), self.share)}

    def loss(self, tokens: Tokens) -> Loss:
        penalty = self.beta * tokens.log_ratio.abs() * tokens.extra["penalised"]
        return Loss(-tokens.ratio * tokens.advantage + penalty)


class SteerReweight(Clip):
    """STEER: the clipped loss times min_weight^(u / max u), where u = |A r (1 - p) (log p + H)|."""

    source: ClassVar[str] = "arXiv 2510.10150; the exponential, symmetric form of its authors' code"
    vanishes_at_zero_advantage: ClassVar[bool] = True
    when_idle: ClassVar[str] = "Lower method.min_weight"

    min_weight: Annotated[float, Field(gt=0, le=1)] = 0.8
    """The weight of the token with the largest u."""
    clip_high: NonNegativeFloat = 0.28
    dual_clip: Annotated[float, Field(gt=1)] | None = 10.0

    def prepare(self, rollout: Rollout, plan: Plan) -> Plan:
        self.state["scale"] = max(_entropy_change(rollout, plan.advantage).max().item(), SMALLEST_STEER_SCALE)
        return plan

    def loss(self, tokens: Tokens) -> Loss:
        loss, change = super().loss(tokens), _entropy_change(tokens, tokens.advantage * tokens.ratio)
        return Loss(loss.value * self.min_weight ** (change / self.state["scale"]).clamp(max=1), loss.clipped)


def _entropy_change(tokens: Rollout | Tokens, weight: Tensor) -> Tensor:
    return (weight * (1 - tokens.p) * (tokens.logp + tokens.entropy)).abs().detach()
