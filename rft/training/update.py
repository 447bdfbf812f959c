"""The optimiser's updates on one rollout.

A rollout is split into minibatches, one an update, and a minibatch into micro-batches, one a forward and backward
pass. Each token's weight in the loss is fixed before that second split, so the split cannot change the result.

Tensors are flat over tokens, one response after another. [T] is the rollout's tokens, [M] a minibatch's, and [t] a
micro-batch's.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from rft.config import Config, OptimSettings
from rft.methods.algorithm import Algorithm, MaskedPlan
from rft.methods.base import LOG_RATIO_LIMIT, Rollout, Tokens, group_advantages
from rft.policy import Policy, Response
from rft.scoring import TokenScores
from rft.training.optimizer import Optimizer
from rft.training.trace import Trace


@dataclass(frozen=True)
class Batch:
    responses: list[Response]
    rollout: Rollout
    selection: MaskedPlan
    importance: Tensor | None = None
    """[T]: a further weight, for a sampler whose distribution is not quite the policy's."""


@dataclass(frozen=True)
class LossGradient:
    """The derivative of one update's loss by each token's scores. Each is [T], and 0 outside this rank's passes."""

    by_logp: Tensor
    by_entropy: Tensor
    by_expected_s: Tensor
    kl_by_logp: Tensor
    """The KL penalty's, which `by_logp` leaves out."""


class Updater:
    def __init__(
        self, policy: Policy, reference: Policy | None, optimizer: Optimizer, algorithm: Algorithm, config: Config
    ) -> None:
        self.policy, self.reference, self.optimizer = policy, reference, optimizer
        self.algorithm, self.config = algorithm, config

    def update(
        self, batch: Batch, observe: Callable[[LossGradient], None] | None = None
    ) -> tuple[dict[str, float], Trace]:
        """`observe` is called in each update, when the weights have their gradient and have not yet moved."""
        optim, rollout = self.config.optim, batch.rollout
        lr = self.optimizer.set_step(rollout.step, rollout.steps)
        if self.policy.ranks.size > 1:
            self.algorithm.rehearse(rollout, batch.selection)
        trace = Trace.empty(len(rollout.logp))
        grad_norms = []
        for number, minibatch in enumerate(minibatches(len(batch.responses), optim)):
            gradient = self.accumulate_gradient(batch, minibatch, trace, on_policy=number == 0)
            if observe:
                observe(gradient)
            grad_norms.append(self.optimizer.apply())

        trace = trace.summed_over(self.policy.ranks)
        trace.predicted.mul_(lr)
        return self._metrics(batch, trace, grad_norms, lr), trace

    def accumulate_gradient(self, batch: Batch, minibatch: np.ndarray, trace: Trace, on_policy: bool) -> LossGradient:
        """Backpropagates one update's loss, over the consecutive responses that `minibatch` numbers."""
        rollout, settings = batch.rollout, self.config.rollout
        starts = [0, *itertools.accumulate(len(response.tokens) for response in batch.responses)]
        span = slice(starts[minibatch[0]], starts[minibatch[-1] + 1])  # M of the T tokens
        if self.algorithm.reselects and not (on_policy and len(minibatch) == len(batch.responses)):
            current = self.policy.score([batch.responses[row] for row in minibatch], settings.temperature)
            with torch.no_grad():
                tokens = _detached_tokens(batch, torch.arange(span.start, span.stop), current, on_policy)
                self.algorithm.reselect(batch.selection, tokens, span)
        weights = self.algorithm.weights(batch.selection, rollout.response, span, settings.max_new_tokens)  # [M]
        if batch.importance is not None:
            weights = weights * batch.importance[span]
        rows = self._rows_with_gradient(batch, span, weights)
        reference_logps = self._reference_logps(batch, rows)
        grpo_advantage = rollout.per_token(group_advantages(rollout.rewards))  # [T]
        by_scores, kl_by_logp = torch.zeros(3, len(rollout.logp)), torch.zeros(len(rollout.logp))

        for micro_batch, scores in self.policy.passes(batch.responses, rows, settings.temperature):
            index = torch.cat([torch.arange(starts[row], starts[row + 1]) for row in micro_batch])  # [t], into [T]
            weight = weights[index - span.start].float()  # [t]

            # From the loss back to three scores a token, where the graph is cut so that their gradients show.
            tokens = _detached_tokens(batch, index, scores, on_policy)
            leaves = tokens.logp, tokens.entropy, tokens.expected_s  # [t] each
            loss = self.algorithm.loss(tokens)
            (weight * loss.value).sum().backward()
            by_scores[:, index] = torch.stack([_gradient_or_zero(leaf) for leaf in leaves])
            trace.record(index, tokens, loss, weight, by_scores[:, index], grpo_advantage[index].float())
            if reference_logps is not None:
                kl = k3(tokens.logp, reference_logps.pop(0))  # [t]
                penalty = self.config.optim.kl * weight * kl
                penalty.sum().backward()
                kl_by_logp[index] = _gradient_or_zero(tokens.logp) - by_scores[0, index]
                trace.loss[index] += penalty.detach()
                trace.kl[index] += kl.detach()

            # From the scores back to the model's weights.
            pairs = zip(scores, leaves, strict=True)
            used = [(score, leaf.grad.to(score.device)) for score, leaf in pairs if leaf.grad is not None]
            torch.autograd.backward([score for score, _ in used], [gradient for _, gradient in used])
        return LossGradient(by_scores[0], by_scores[1], by_scores[2], kl_by_logp)

    def _rows_with_gradient(self, batch: Batch, span: slice, weights: Tensor) -> list[int]:
        """The responses of a minibatch that need a pass."""
        needed = weights != 0  # [M]
        if self.algorithm.method.skips_zero_advantage and self.reference is None:
            needed &= batch.selection.plan.advantage[span] != 0
        return batch.rollout.response[span][needed].unique().tolist()

    @torch.no_grad()
    def _reference_logps(self, batch: Batch, rows: list[int]) -> list[Tensor] | None:
        """[t] for each of this rank's passes."""
        if self.reference is None:
            return None
        passes = self.reference.passes(batch.responses, rows, self.config.rollout.temperature)
        return [scores.logp.cpu() for _, scores in passes]

    def _metrics(self, batch: Batch, trace: Trace, grad_norms: list[float], lr: float) -> dict[str, float]:
        optim = self.config.optim
        dropped = ~batch.selection.kept
        touched = (trace.touched > 0) | (dropped & (batch.selection.plan.advantage != 0))
        metrics = {
            "loss": trace.loss.sum().item() / optim.updates,
            "grad_norm": sum(grad_norms) / len(grad_norms),
            "lr": lr,
            "skipped_updates": 0,  # for the first release's readers: a gradient that is not finite now ends the run
            "clip_frac": trace.clipped.mean().item() / optim.epochs,
            "dropped_frac": dropped.float().mean().item(),
            "touched_frac": touched.float().mean().item(),
        }
        if self.reference is not None:
            metrics["kl"] = trace.kl.mean().item() / optim.epochs
        return metrics


def minibatches(responses: int, optim: OptimSettings) -> list[np.ndarray]:
    """The numbers of each update's responses."""
    return np.array_split(np.arange(responses), optim.updates // optim.epochs) * optim.epochs


def k3(logp: Tensor, reference_logp: Tensor) -> Tensor:
    """Schulman's non-negative estimate of KL(policy, reference)."""
    log_ratio = (reference_logp - logp).clamp(-LOG_RATIO_LIMIT, LOG_RATIO_LIMIT)
    return log_ratio.expm1() - log_ratio


def _detached_tokens(batch: Batch, index: Tensor, scores: TokenScores, on_policy: bool) -> Tokens:
    """What a method's loss sees of a micro-batch: its scores as new leaves, and its part of the plan."""
    leaves = TokenScores(*(score.detach().cpu().requires_grad_() for score in scores))
    return batch.selection.tokens(batch.rollout, index, leaves, on_policy)


def _gradient_or_zero(leaf: Tensor) -> Tensor:
    return torch.zeros(len(leaf)) if leaf.grad is None else leaf.grad.float()
