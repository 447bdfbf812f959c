"""One step of training: problems -> sample -> grade -> score tokens -> the method plans -> updates.

Tensors are flat over the step's T response tokens, one response after another.
"""

import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from rft.config import Config
from rft.errors import UserError
from rft.methods.algorithm import Algorithm
from rft.methods.base import Rollout, Term
from rft.policy import Policy, Response
from rft.reward import TrainerState
from rft.rollout import Sampling, request_seed
from rft.rollout.collector import Collector, Group, describe_groups
from rft.rollout.gap import compare_with_engine
from rft.rollout.prompts import PromptStream
from rft.run.checkpoints import load_checkpoint
from rft.scoring import TokenScores
from rft.training.critic import Critic
from rft.training.optimizer import Optimizer
from rft.training.update import Batch, Trace, Updater

if TYPE_CHECKING:
    from rft.evaluation.evaluator import Evaluator

WHEN_DIVERGED = {
    "logits": "Lower optim.lr or, if the weights were as loaded, check model and compute.precision",
    "advantages": "Look for a division by 0 in the method, as by the deviation of a group of equal rewards",
    "loss": "Lower optim.lr, or check the method's loss",
    "gradient": "Lower optim.lr, or check the method's loss",
    "weights": "Lower optim.lr",
    "critic": "Lower method.critic_lr",
}


class Diverged(UserError):
    """A number is not finite. All that the run logged or saved after that would be noise."""


@dataclass(frozen=True)
class Step:
    metrics: dict[str, Any]
    """The step's row of metrics.jsonl."""
    batch: Batch
    groups: list[Group]
    """Those that were trained on."""
    sampled: list[Group]
    """With those that dynamic sampling set aside, in the order of the prompt stream."""


class Observer:
    """Watches a run, and leaves the weights and the optimiser as it finds them. Override any of these."""

    def start(self, trainer: "Trainer") -> None:
        """The model is loaded, and a resumed run is restored."""
        self.trainer = trainer

    def before_updates(self, batch: Batch) -> None:
        """The responses are graded and scored, and the method has made its plan."""

    def on_gradient(self, trace: Trace) -> None:
        """In each update, when the weights hold its gradient and have not yet moved."""

    def after_updates(self, step: Step) -> dict[str, float]:
        """Returns metrics to log with the step."""
        return {}

    def on_log(self, step: Step) -> None:
        """The step's metrics are complete. Only rank 0 calls this, so it is the place to write files."""

    def close(self, failed: bool) -> None:
        """The last call, however the run ends."""


Watcher = TypeVar("Watcher", bound=Observer)


@dataclass
class Trainer:
    config: Config
    policy: Policy
    optimizer: Optimizer
    algorithm: Algorithm
    stream: PromptStream
    collector: Collector
    updater: Updater
    held_out: list["Evaluator"]
    initial_model: Callable[[], Policy]
    """Loads it at the first call."""
    critic: Critic | None = None
    observers: list[Observer] = field(default_factory=list)
    history: list[dict[str, Any]] = field(default_factory=list)
    """The metrics of every step that the run has logged."""
    initial_entropy: float | None = None

    def step(self, number: int) -> Step:
        """Steps count from 1. Every rank calls it, and gets the same result."""
        config, settings = self.config, self.config.rollout
        started = time.perf_counter()
        seed = request_seed(config.seed, number, 0, 0)

        # Sample and grade: [prompts] groups of [samples] responses.
        seed_global_generators(seed)
        sampling = Sampling(settings.samples, settings.max_new_tokens, settings.temperature)
        state = TrainerState(number - 1, config.steps, epoch=self.stream.position / len(self.stream.usable))
        groups, sampled = self.collector.collect_informative(
            self.stream, settings.prompts, sampling, settings.dynamic_rounds, state
        )
        responses = [response for group in groups for response in group.responses]

        # Score: log p, the entropy H and E[S], each [T], under the weights that sampled.
        rollout = self._score(number, groups, responses, sampled)
        self.require_finite(number, logits=rollout.logp + rollout.entropy)
        gap, importance = compare_with_engine(responses, rollout.logp, config.vllm, self.policy.bf16)
        sampled_at = time.perf_counter()

        # Plan: the method's advantages and its filters' masks, each [T].
        # Seeded again, since each rank has graded its own share, and a reward may draw random numbers.
        seed_global_generators(seed)
        masked = torch.tensor([settings.mask_truncated and response.truncated for response in responses])
        scored = torch.tensor([verdict.scored for group in groups for verdict in group.verdicts])
        selection = self.algorithm.select(rollout, eligible=(scored & ~masked)[rollout.response])
        self.require_finite(number, advantages=selection.plan.advantage)
        batch = Batch(responses, rollout, selection, importance)

        # Update the policy, then the critic if the method has one.
        for observer in self.observers:
            observer.before_updates(batch)
        updating_at = time.perf_counter()
        updated = self.updater.update(batch, [observer.on_gradient for observer in self.observers])
        self.require_finite(number, loss=updated["loss"], gradient=updated["grad_norm"], weights=self.optimizer.norm())
        if self.critic:
            updated |= self.critic.update(batch)
            self.require_finite(number, critic=updated["critic/grad_norm"] + self.critic.optimizer.norm())

        metrics = {
            "step": number,
            "entropy": rollout.mean_entropy,
            **describe_groups(sampled),
            "zero_advantage_frac": (selection.plan.advantage == 0).double().mean().item(),
            **updated,
            **selection.plan.metrics,
            **gap,
            "time/rollout": sampled_at - started,
            "time/update": time.perf_counter() - updating_at,
        }
        step = Step(metrics, batch, groups, sampled)
        for observer in self.observers:
            metrics |= {key: float(value) for key, value in observer.after_updates(step).items()}
        metrics["time/step"] = time.perf_counter() - started
        return step

    def _score(self, number: int, groups: list[Group], responses: list[Response], sampled: list[Group]) -> Rollout:
        optim, temperature = self.config.optim, self.config.rollout.temperature
        # The torch sampler has scored its tokens already. In bf16 its rounding would pass for a change of policy
        # in every update after the first.
        known = [response.scores for response in responses if response.scores is not None]  # [length, 3] each
        if len(known) < len(responses) or (self.policy.bf16 and optim.updates > 1):
            scores = self.policy.score(responses, temperature)
        else:
            scores = TokenScores(*torch.from_numpy(np.concatenate(known)).T.contiguous())
        if self.initial_entropy is None:
            self.initial_entropy = scores.entropy.double().mean().item()

        def entropy_response(term: Term, advantage: Tensor) -> float:
            from rft.training.sensitivity import Sensitivity  # few methods ask

            return Sensitivity(self.policy, self.optimizer, responses, temperature).entropy_response(term, advantage)

        lengths = [len(response.tokens) for response in responses]
        return Rollout(
            *scores,
            response=torch.from_numpy(np.repeat(np.arange(len(responses)), lengths)),  # [T]
            token=torch.from_numpy(np.array([token for response in responses for token in response.tokens])),  # [T]
            rewards=torch.tensor([group.rewards for group in groups], dtype=torch.float64),  # [prompts, samples]
            correct=torch.tensor([[verdict.status == "correct" for verdict in group.verdicts] for group in groups]),
            sampled_rewards=torch.tensor([group.scores for group in sampled], dtype=torch.float64),
            step=number,
            steps=self.config.steps,
            max_new_tokens=self.config.rollout.max_new_tokens,
            updates=optim.updates,
            momentum=optim.betas[0] ** optim.updates,
            initial_entropy=self.initial_entropy,
            value=self.critic.values(responses) if self.critic else None,
            # Each of these costs a pass, so it runs only if the method asks.
            entropy_response=entropy_response,
            score_initial=lambda: self.initial_model().score(responses, temperature),
        )

    def require_finite(self, step: int, **values: Tensor | float) -> None:
        """Raises on every rank if one has a NaN or an infinity. The first of `values` that has one is the cause."""

        def check() -> None:
            for name, value in values.items():
                finite = value.isfinite().all() if isinstance(value, Tensor) else math.isfinite(value)
                if not finite:
                    cause = f"NaN or overflow in the {name}. {WHEN_DIVERGED[name]}"
                    raise Diverged(f"the run diverged at step {step}: {cause}")

        self.policy.ranks.on_each(check)

    @contextmanager
    def watched_by(self, observers: Sequence[Observer]) -> Iterator[None]:
        failed = True
        try:
            for observer in observers:
                observer.start(self)
                self.observers.append(observer)
            yield
            failed = False
        finally:
            for observer in self.observers:
                observer.close(failed)

    def report(self, step: Step) -> None:
        def call_observers() -> None:
            for observer in self.observers:
                observer.on_log(step)

        self.policy.ranks.on_leader(call_observers)

    def observer(self, kind: type[Watcher]) -> Watcher:
        return next(observer for observer in self.observers if isinstance(observer, kind))

    def evaluate(self, step: int) -> dict[str, float]:
        """Scores the held-out sets, and writes their completions to the run's `evals/`."""
        metrics: dict[str, float] = {}
        for evaluator in self.held_out:
            metrics |= evaluator.record(self.collector, Path(self.config.out).expanduser(), step)
        return metrics

    def tensors(self) -> dict[str, Tensor]:
        """The weights and the optimisers' state, as views that a checkpoint reads and writes in place."""
        return self.optimizer.tensors() | (self.critic.tensors() if self.critic else {})

    def state_dict(self) -> dict[str, Any]:
        """All but the tensors. Every random number derives from the seed, the step and the data position."""
        return {
            "position": self.stream.position,
            "initial_entropy": self.initial_entropy,
            "method": self.algorithm.state_dict(),
            "has_critic": self.critic is not None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stream.position = state["position"]
        self.initial_entropy = state["initial_entropy"]
        self.algorithm.load_state_dict(state["method"])

    def branch_from(self, checkpoint: Path) -> None:
        """Takes another run's weights, optimiser and data position, and its critic if both have one."""
        state = load_checkpoint(checkpoint, self.optimizer.tensors(), self.policy.ranks)
        self.stream.position = state["position"]
        if self.critic and state.get("has_critic"):
            load_checkpoint(checkpoint, self.critic.tensors(), self.policy.ranks)


def seed_global_generators(seed: int) -> None:
    """A method or a reward that draws random numbers then resumes exactly, and agrees across ranks."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)
