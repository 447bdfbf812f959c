"""The optimiser's updates on one rollout.

A rollout is split into minibatches, one an update, and a minibatch into micro-batches, one a forward and backward
pass. Each token's weight in the loss is fixed before that second split, so the split cannot change the result.

Tensors are flat over tokens, one response after another. [T] is the rollout's tokens, [M] a minibatch's, and [t] a
micro-batch's.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from rft.config import Config, OptimSettings
from rft.methods.algorithm import Algorithm, MaskedPlan
from rft.methods.base import LOG_RATIO_LIMIT, Rollout, Tokens
from rft.policy import Policy, Response
from rft.scoring import TokenScores
from rft.training.optimizer import Optimizer


@dataclass(frozen=True)
class Batch:
    responses: list[Response]
    rollout: Rollout
    selection: MaskedPlan
    importance: Tensor | None = None
    """[T]: a further weight, for a sampler whose distribution is not quite the policy's."""

    @functools.cached_property
    def starts(self) -> list[int]:
        """Where each response begins among the T tokens, and then T."""
        return [0, *itertools.accumulate(len(response.tokens) for response in self.responses)]

    def span(self, rows: Sequence[int]) -> slice:
        """The tokens of consecutive responses."""
        return slice(self.starts[rows[0]], self.starts[rows[-1] + 1])

    def index(self, rows: Iterable[int]) -> Tensor:
        """The places of any responses' tokens."""
        return torch.from_numpy(np.concatenate([np.arange(self.starts[row], self.starts[row + 1]) for row in rows]))


@dataclass(frozen=True)
class Trace:
    """What one update's loss made of its tokens, for the metrics and for observers.

    Each tensor is [M], the same on every rank, and 0 for a response that needed no pass.
    """

    span: slice
    """Which of the T tokens they are."""
    weight: Tensor
    log_ratio: Tensor
    s_centred: Tensor
    loss: Tensor
    """The method's, times the weight."""
    clipped: Tensor
    by_logp: Tensor
    """The derivative of that loss by the token's log p. The next two are by its H and its E[S]."""
    by_entropy: Tensor
    by_expected_s: Tensor
    kl: Tensor
    kl_by_logp: Tensor
    """The weighted KL penalty's derivative, which `by_logp` leaves out."""


@dataclass
class Updater:
    policy: Policy
    reference: Policy | None
    """The initial model, if there is a KL penalty."""
    optimizer: Optimizer
    algorithm: Algorithm
    config: Config

    def update(self, batch: Batch, on_gradient: Sequence[Callable[[Trace], None]] = ()) -> dict[str, float]:
        optim, rollout = self.config.optim, batch.rollout
        lr = self.optimizer.set_step(rollout.step, rollout.steps)
        if self.policy.ranks.size > 1:
            self.algorithm.rehearse(rollout, batch.selection)
        losses, grad_norms, clipped, kl = [], [], 0.0, 0.0
        for number, minibatch in enumerate(minibatches(len(batch.responses), optim)):
            trace = self.accumulate_gradient(batch, minibatch, on_policy=number == 0)
            for observe in on_gradient:
                observe(trace)
            grad_norms.append(self.optimizer.apply())
            losses.append((trace.loss + optim.kl * trace.weight * trace.kl).sum().item())
            clipped += trace.clipped.sum().item()
            kl += trace.kl.sum().item()

        visits = len(rollout.logp) * optim.epochs
        metrics = {
            "loss": sum(losses) / optim.updates,
            "grad_norm": fmean(grad_norms),
            "lr": lr,
            "skipped_updates": 0,  # a gradient that is not finite ends the run
            "clip_frac": clipped / visits,
            "dropped_frac": (~batch.selection.kept).float().mean().item(),
        }
        if self.reference is not None:
            metrics["kl"] = kl / visits
        return metrics

    def accumulate_gradient(self, batch: Batch, minibatch: Sequence[int], on_policy: bool) -> Trace:
        """Backpropagates one update's loss, over the consecutive responses that `minibatch` numbers."""
        settings, span = self.config.rollout, batch.span(minibatch)
        if self.algorithm.reselects and not (on_policy and len(minibatch) == len(batch.responses)):
            # The method chooses its tokens again, from this update's responses under the current weights.
            current = self.policy.score([batch.responses[row] for row in minibatch], settings.temperature)
            with torch.no_grad():
                tokens = _detached_tokens(batch, batch.index(minibatch), current, on_policy)
                self.algorithm.reselect(batch.selection, tokens, span)

        # A token's weight is its masks over the denominator of the whole minibatch.
        weights = self.algorithm.weights(batch.selection, batch.rollout.response, span, settings.max_new_tokens)  # [M]
        if batch.importance is not None:
            weights = weights * batch.importance[span]
        rows = self._rows_with_gradient(batch, span, weights)
        reference_logps = self._reference_logps(batch, rows)
        traced = torch.zeros(len(fields(Trace)) - 1, len(weights))  # [Trace's tensors, M]

        for micro_batch, scores in self.policy.passes(batch.responses, rows, settings.temperature):
            index = batch.index(micro_batch)  # [t], into [T]
            weight = weights[index - span.start].float()  # [t]

            # From the loss back to three scores a token. The graph is cut there, so that their gradients show.
            tokens = _detached_tokens(batch, index, scores, on_policy)
            leaves = tokens.logp, tokens.entropy, tokens.expected_s  # [t] each
            loss = self.algorithm.loss(tokens)
            weighted = weight * loss.value
            weighted.sum().backward()
            by_scores = torch.stack([_gradient_or_zero(leaf) for leaf in leaves])  # [3, t]
            kl = torch.zeros(len(index))
            if reference_logps is not None:
                kl = k3(tokens.logp, reference_logps.pop(0))
                (self.config.optim.kl * weight * kl).sum().backward()

            # From the scores back to the model's weights.
            pairs = zip(scores, leaves, strict=True)
            used = [(score, leaf.grad.to(score.device)) for score, leaf in pairs if leaf.grad is not None]
            torch.autograd.backward([score for score, _ in used], [gradient for _, gradient in used])

            with torch.no_grad():
                clipped = torch.zeros(len(index)) if loss.clipped is None else loss.clipped & (weight != 0)
                kl_by_logp = _gradient_or_zero(tokens.logp) - by_scores[0]
                columns = weight, tokens.log_ratio, tokens.s_centred, weighted, clipped, *by_scores, kl, kl_by_logp
                traced[:, index - span.start] = torch.stack(columns).float()
        return Trace(span, *self.policy.ranks.sum(traced))

    def _rows_with_gradient(self, batch: Batch, span: slice, weights: Tensor) -> list[int]:
        """The responses of a minibatch that need a pass. Late in a run, most groups have no advantage."""
        needed = weights != 0  # [M]
        if self.algorithm.skips_zero_advantage and self.reference is None:
            needed &= batch.selection.plan.advantage[span] != 0
        return batch.rollout.response[span][needed].unique_consecutive().tolist()

    @torch.no_grad()
    def _reference_logps(self, batch: Batch, rows: list[int]) -> list[Tensor] | None:
        """[t] for each of this rank's passes."""
        if self.reference is None:
            return None
        passes = self.reference.passes(batch.responses, rows, self.config.rollout.temperature)
        return [scores.logp.cpu() for _, scores in passes]


def minibatches(responses: int, optim: OptimSettings) -> list[list[int]]:
    """The numbers of each update's responses."""
    parts = np.array_split(np.arange(responses), optim.updates // optim.epochs)
    return [part.tolist() for part in parts] * optim.epochs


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
