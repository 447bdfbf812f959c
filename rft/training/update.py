"""The optimiser steps on one rollout. All weights and denominators are fixed before it is cut into passes."""

import itertools
import logging
import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rft.config import Config
from rft.errors import UserError
from rft.methods.algorithm import Algorithm, MaskedPlan
from rft.methods.base import LOG_RATIO_LIMIT, Loss, Rollout, Tokens, group_advantages
from rft.methods.grpo import GRPO, clipped_loss
from rft.policy import Policy, Response
from rft.scoring import TokenScores
from rft.training.optimizer import Optimizer

log = logging.getLogger(__name__)

PLAIN = GRPO()


@dataclass(frozen=True)
class Batch:
    responses: list[Response]
    rollout: Rollout
    selection: MaskedPlan
    importance: Tensor | None = None
    """[tokens]: a further weight, for a sampler whose distribution is not quite the policy's."""


@dataclass(frozen=True)
class Trace:
    """What the updates did to each token of the rollout, summed over epochs."""

    loss: Tensor
    kl: Tensor
    clipped: Tensor
    touched: Tensor
    """Its gradient differs from plain GRPO's."""
    predicted: Tensor
    """-lr w S_c, where w is the weight that the loss really gave to its log-probability."""

    @torch.no_grad()
    def record(self, index: Tensor, tokens: Tokens, loss: Loss, weight: Tensor, plain_advantage: Tensor) -> None:
        """Call it once the weighted loss has been backpropagated to `tokens`."""
        by_logp = torch.zeros_like(weight) if tokens.logp.grad is None else tokens.logp.grad
        plain = clipped_loss(tokens.ratio, plain_advantage, PLAIN.clip_low, PLAIN.clip_high, PLAIN.dual_clip)
        assert plain.clipped is not None
        # Unclipped, -r A is its own derivative by log p.
        touched = ~torch.isclose(by_logp, weight * plain.value * ~plain.clipped, rtol=1e-4, atol=0)
        for other in (tokens.entropy.grad, tokens.expected_s.grad):
            if other is not None:
                touched |= other != 0
        self.touched[index] += touched
        self.loss[index] += weight * loss.value
        self.predicted[index] += by_logp * tokens.s_centred
        if loss.clipped is not None:
            self.clipped[index] += loss.clipped & (weight != 0)


class Updater:
    def __init__(
        self, policy: Policy, reference: Policy | None, optimizer: Optimizer, algorithm: Algorithm, config: Config
    ) -> None:
        self.policy, self.reference, self.optimizer = policy, reference, optimizer
        self.algorithm, self.config = algorithm, config

    def update(self, batch: Batch) -> tuple[dict[str, float], Trace]:
        optim, rollout = self.config.optim, batch.rollout
        lr = self.optimizer.set_step(rollout.step, rollout.steps)
        parts = np.array_split(np.arange(len(batch.responses)), optim.updates // optim.epochs)
        tally = torch.zeros(5, len(rollout.logp))
        norms = []
        for number, part in enumerate(parts * optim.epochs):
            self.accumulate_gradient(batch, part, Trace(*tally), on_policy=number == 0)
            norms.append(self.optimizer.apply())
        applied = [norm for norm in norms if math.isfinite(norm)]
        if skipped := len(norms) - len(applied):
            log.warning(f"step {rollout.step}: skipped {skipped} of {len(norms)} updates: non-finite gradient")

        trace = Trace(*self.policy.ranks.sum(tally))
        trace.predicted.mul_(lr)
        dropped = ~batch.selection.kept
        touched = (trace.touched > 0) | (dropped & (batch.selection.plan.advantage != 0))
        metrics = {
            "loss": trace.loss.sum().item() / optim.updates,
            "grad_norm": sum(applied) / len(applied) if applied else math.nan,
            "lr": lr,
            "skipped_updates": skipped,
            "clip_frac": trace.clipped.mean().item() / optim.epochs,
            "dropped_frac": dropped.float().mean().item(),
            "touched_frac": touched.float().mean().item(),
        }
        if self.reference is not None:
            metrics["kl"] = trace.kl.mean().item() / optim.epochs
        return metrics, trace

    def accumulate_gradient(self, batch: Batch, part: np.ndarray, trace: Trace, on_policy: bool) -> None:
        """Adds the gradient of one update's loss, over the consecutive responses in `part`."""
        rollout, plan = batch.rollout, batch.selection.plan
        starts = [0, *itertools.accumulate(len(response.tokens) for response in batch.responses)]
        span = slice(starts[part[0]], starts[part[-1] + 1])
        weights = self.algorithm.weights(batch.selection, rollout.response, span, self.config.rollout.max_new_tokens)
        if batch.importance is not None:
            weights = weights * batch.importance[span]
        needed = weights != 0
        if self.algorithm.method.skips_zero_advantage and self.reference is None:
            needed &= plan.advantage[span] != 0
        rows = rollout.response[span][needed].unique().tolist()
        plain_advantage, anchors = group_advantages(rollout.rewards).flatten(), self._reference_logp(batch, rows)

        for micro_batch, scores in self.policy.passes(batch.responses, rows, self.config.rollout.temperature):
            index = torch.from_numpy(np.concatenate([np.arange(starts[row], starts[row + 1]) for row in micro_batch]))
            tokens = _detached_tokens(batch, index, scores, on_policy)
            leaves, weight = (tokens.logp, tokens.entropy, tokens.expected_s), weights[index - span.start].float()
            loss = self._method_loss(tokens)
            (weight * loss.value).sum().backward()
            trace.record(index, tokens, loss, weight, plain_advantage[rollout.response[index]].float())
            if anchors is not None:
                kl = k3(tokens.logp, anchors.pop(0))
                (penalty := self.config.optim.kl * weight * kl).sum().backward()
                trace.loss[index] += penalty.detach()
                trace.kl[index] += kl.detach()
            pairs = zip(scores, leaves, strict=True)
            used = [(score, leaf.grad.to(score.device)) for score, leaf in pairs if leaf.grad is not None]
            torch.autograd.backward([score for score, _ in used], [gradient for _, gradient in used])

    def _method_loss(self, tokens: Tokens) -> Loss:
        loss = self.algorithm.method.loss(tokens)
        if not isinstance(loss, Loss) or loss.value.shape != tokens.logp.shape or not loss.value.requires_grad:
            raise UserError(
                f"method {self.algorithm.name}: `loss` must return rft.Loss(value), with one differentiable "
                "value for each token"
            )
        return loss

    @torch.no_grad()
    def _reference_logp(self, batch: Batch, rows: list[int]) -> list[Tensor] | None:
        """One tensor for each of this rank's passes."""
        if self.reference is None:
            return None
        passes = self.reference.passes(batch.responses, rows, self.config.rollout.temperature)
        return [scores.logp.cpu() for _, scores in passes]


def k3(logp: Tensor, reference_logp: Tensor) -> Tensor:
    """Schulman's non-negative estimate of KL(policy, reference)."""
    log_ratio = (reference_logp - logp).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    return log_ratio.expm1() - log_ratio


def _detached_tokens(batch: Batch, index: Tensor, scores: TokenScores, on_policy: bool) -> Tokens:
    """The loss is a function of three numbers a token. Cutting the graph there shows its gradient by each."""
    rollout, plan = batch.rollout, batch.selection.plan
    logp, entropy, expected_s = (score.detach().cpu().requires_grad_() for score in scores)
    return Tokens(
        logp,
        entropy,
        expected_s,
        response=rollout.response[index].unique_consecutive(return_inverse=True)[1],
        # Before any update the ratio is exactly 1, whatever rounding separates the sampler from this pass.
        old_logp=logp.detach() if on_policy else rollout.logp[index],
        advantage=plan.advantage[index],
        extra={name: values[index] for name, values in plan.extra.items()},
    )
