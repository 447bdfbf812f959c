"""One step of training: problems -> sample -> grade -> score tokens -> method plans -> updates -> ledger."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rft.config import Config
from rft.errors import UserError
from rft.evaluation.evaluator import Evaluator
from rft.methods.algorithm import Algorithm
from rft.methods.base import Rollout
from rft.policy import Policy
from rft.reward.functions import TrainerState
from rft.rollout import Sampling, request_seed
from rft.rollout.collector import Collector, Group, describe_groups
from rft.rollout.gap import compare_with_engine
from rft.rollout.prompts import PromptStream
from rft.run.checkpoints import load_checkpoint
from rft.scoring import TokenScores
from rft.training import ledger
from rft.training.attribution import Attribution, Shares
from rft.training.critic import Critic
from rft.training.divergence import require_finite, weight_norm
from rft.training.optimizer import Optimizer
from rft.training.probes import Probes
from rft.training.sensitivity import Sensitivity
from rft.training.update import Batch, Updater


@dataclass(frozen=True)
class Step:
    metrics: dict[str, Any]
    groups: list[Group]
    batch: Batch
    shares: Shares | None = None
    """If the step was attributed."""


@dataclass
class Trainer:
    config: Config
    policy: Policy
    optimizer: Optimizer
    algorithm: Algorithm
    stream: PromptStream
    collector: Collector
    updater: Updater
    held_out: list[Evaluator]
    initial_model: Callable[[], Policy]
    """Loads it at the first call."""
    critic: Critic | None = None
    probes: Probes | None = None
    initial_entropy: float | None = None

    def step(self, step: int) -> Step:
        config, settings, ranks = self.config, self.config.rollout, self.policy.ranks
        started = time.perf_counter()
        seed_global_generators(request_seed(config.seed, step, 0, 0))

        # Sample and grade: [prompts] groups of [samples] responses.
        sampling = Sampling(settings.samples, settings.max_new_tokens, settings.temperature)
        state = TrainerState(step - 1, config.steps, epoch=self.stream.position / len(self.stream.usable))
        groups, sampled = self.collector.collect_informative(
            self.stream, settings.prompts, sampling, settings.dynamic_rounds, state
        )
        responses = [response for group in groups for response in group.responses]

        # Score: log p, H and E[S], each [tokens], flat over all responses.
        sensitivity = Sensitivity(self.policy, self.optimizer, responses, settings.temperature)
        rollout = self._score(step, groups, sensitivity)
        require_finite(step, ranks, logits=rollout.logp + rollout.entropy)
        gap, importance = compare_with_engine(responses, rollout.logp, config.vllm, self.policy.bf16)
        sampled_at = time.perf_counter()

        # Plan: the method's advantages and its filters' mask, each [tokens].
        # Seeded again, since each rank has graded its own share, and a reward may draw random numbers.
        seed_global_generators(request_seed(config.seed, step, 0, 0))
        eligible = torch.tensor([not (settings.mask_truncated and response.truncated) for response in responses])
        eligible &= torch.tensor([verdict.scored for group in groups for verdict in group.verdicts])
        batch = Batch(responses, rollout, self.algorithm.select(rollout, eligible[rollout.response]), importance)
        require_finite(step, ranks, advantages=batch.selection.plan.advantage)

        # Update, with the ledger reading entropy before and after.
        ledger_due = step % (config.ledger.every or 1) == 0
        entry = ledger.Entry(sensitivity, batch) if ledger_due and config.ledger.every else None
        attribution = Attribution(self.probes, self.optimizer, responses, step) if ledger_due and self.probes else None
        updating_at = time.perf_counter()
        update_metrics, trace = self.updater.update(batch, attribution.observe if attribution else None)
        loss, grad_norm = update_metrics["loss"], update_metrics["grad_norm"]
        require_finite(step, ranks, loss=loss, gradient=grad_norm, weights=weight_norm(self.optimizer))
        if self.critic:
            update_metrics |= self.critic.update(batch)
            require_finite(step, ranks, critic=update_metrics["critic/grad_norm"] + weight_norm(self.critic.optimizer))
        updated_at = time.perf_counter()
        shares = attribution.close() if attribution else None
        ledger_metrics = (entry.close(trace) if entry else {}) | (shares.metrics if shares else {})

        metrics = {
            "step": step,
            "entropy": rollout.mean_entropy,
            **describe_groups(sampled),
            "zero_advantage_frac": (batch.selection.plan.advantage == 0).double().mean().item(),
            **update_metrics,
            **batch.selection.plan.metrics,
            **gap,
            **ledger_metrics,
            "time/rollout": sampled_at - started,
            "time/update": updated_at - updating_at,
            "time/step": time.perf_counter() - started,
        }
        return Step(metrics, groups, batch, shares)

    def _score(self, step: int, groups: list[Group], sensitivity: Sensitivity) -> Rollout:
        optim, responses = self.config.optim, sensitivity.responses
        known = [response.scores for response in responses if response.scores is not None]
        # In bf16, the sampler's rounding would pass for a change of policy in every update after the first.
        if len(known) < len(responses) or (self.policy.bf16 and optim.updates > 1):
            scores = self.policy.score(responses, self.config.rollout.temperature)
        else:
            scores = TokenScores(*torch.from_numpy(np.concatenate(known)).T.contiguous())
        if self.initial_entropy is None:
            self.initial_entropy = scores.entropy.double().mean().item()
        return Rollout(
            *scores,
            response=torch.repeat_interleave(torch.tensor([len(response.tokens) for response in responses])),
            rewards=torch.tensor([group.rewards for group in groups], dtype=torch.float64),
            correct=torch.tensor([[verdict.status == "correct" for verdict in group.verdicts] for group in groups]),
            step=step,
            steps=self.config.steps,
            initial_entropy=self.initial_entropy,
            momentum=optim.betas[0] ** optim.updates,
            entropy_response=sensitivity.entropy_response,
            updates=optim.updates,
            value=self.critic.values(responses) if self.critic else None,
            token=torch.from_numpy(np.array([token for response in responses for token in response.tokens])),
            score_initial=lambda: self.initial_model().score(responses, self.config.rollout.temperature),
        )

    def evaluate(self, step: int) -> dict[str, float]:
        run = Path(self.config.out).expanduser()
        results = [evaluator.record(self.collector, run, step) for evaluator in self.held_out]
        return {key: value for result in results for key, value in result.items()}

    def tensors(self) -> dict[str, torch.Tensor]:
        """The weights and the optimisers' state, as views that a checkpoint reads and writes in place."""
        return self.optimizer.tensors() | (self.critic.tensors() if self.critic else {})

    def state_dict(self) -> dict[str, Any]:
        """All but the tensors. Every random number derives from the seed, the step and the data position."""
        return {
            "position": self.stream.position,
            "initial_entropy": self.initial_entropy,
            "method": self.algorithm.state_dict(),
            "has_critic": self.critic is not None,
            "warm_start_seed": self.config.warm_start_seed,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stream.position, self.initial_entropy = state["position"], state["initial_entropy"]
        self.algorithm.load_state_dict(state["method"])

    def branch_from(self, checkpoint: Path) -> None:
        """Takes another run's weights, optimiser and data position, and its critic if both have one."""
        state = load_checkpoint(checkpoint, self.optimizer.tensors(), self.policy.ranks)
        theirs, ours = state.get("warm_start_seed", 0), self.config.warm_start_seed
        if theirs != ours and self.config.model.startswith("lab:"):
            raise UserError(
                f"init_from: {checkpoint} grew from the warm start of seed {theirs}, and this run has that of seed "
                f"{ours}. Set own_warm_start=true seed={theirs}"
            )
        self.stream.position = state["position"]
        if self.critic and state.get("has_critic"):
            load_checkpoint(checkpoint, self.critic.tensors(), self.policy.ranks)


def seed_global_generators(seed: int) -> None:
    """A method or a reward that draws random numbers then resumes exactly, and agrees across ranks."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
