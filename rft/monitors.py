"""The observers that every run has."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from rft.files import write_jsonl
from rft.methods.base import group_advantages
from rft.methods.parts import GRPO, Part, clipped_loss
from rft.rollout.collector import describe_groups
from rft.run.folder import step_name
from rft.run.wandb import Mirror
from rft.training.loop import is_due
from rft.training.trainer import Observer, Step, Trainer
from rft.training.update import Batch, Trace

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10
WINDOW = 20
FEW_TOKENS_A_STEP = 2
FEW_TOKENS_SHARE = 1e-5
FAR_FROM_TARGET = 0.2
RUNAWAY_FACTOR = 2.0
RUNAWAY_NATS = 0.5

Row = dict[str, Any]


class Touched(Observer):
    """`touched_frac`: the share of tokens whose gradient is not the one that plain GRPO would give them."""

    def start(self, trainer: Trainer) -> None:
        self.grpo = GRPO()

    def before_updates(self, batch: Batch) -> None:
        self.advantage = batch.rollout.per_token(group_advantages(batch.rollout.rewards))  # [T]
        self.touched = torch.zeros(len(self.advantage), dtype=torch.bool)

    def on_gradient(self, trace: Trace) -> None:
        grpo, span = self.grpo, trace.span
        plain = clipped_loss(trace.log_ratio.exp(), self.advantage[span], grpo.clip_low, grpo.clip_high, grpo.dual_clip)
        assert plain.clipped is not None
        # Unclipped, -r A is its own derivative by log p.
        as_grpo = torch.isclose(trace.by_logp, (trace.weight * plain.value * ~plain.clipped).float(), 1e-4, 0)
        self.touched[span] |= ~as_grpo | (trace.by_entropy != 0) | (trace.by_expected_s != 0)

    def after_updates(self, step: Step) -> dict[str, float]:
        selection = step.batch.selection
        dropped = ~selection.kept & (selection.plan.advantage != 0)
        return {"touched_frac": (self.touched | dropped).float().mean().item()}


class BySet(Observer):
    """The reward and the entropy of each set of a mix, in the steps that drew from it."""

    def after_updates(self, step: Step) -> dict[str, float]:
        stream, rollout = self.trainer.stream, step.batch.rollout
        if len(stream.names) == 1:
            return {}
        drawn = enumerate(step.sampled, start=stream.position - len(step.sampled))
        set_of = {id(group): stream.draw(position)[0] for position, group in drawn}
        group_of_token = rollout.response // rollout.rewards.shape[1]
        set_of_token = torch.tensor([set_of[id(group)] for group in step.groups])[group_of_token]  # [T]
        metrics = {}
        for number, name in enumerate(stream.names):
            sampled = [group for group in step.sampled if set_of[id(group)] == number]
            entropy = rollout.entropy[set_of_token == number].double().mean().item()
            if sampled:
                metrics[f"train/{name}/reward"] = describe_groups(sampled)["reward"]
            if not math.isnan(entropy):
                metrics[f"train/{name}/entropy"] = entropy
        return metrics


class Samples(Observer):
    """Writes a few responses with their tokens' statistics: whole groups, those with unequal rewards first."""

    def on_log(self, step: Step) -> None:
        config, rollout = self.trainer.config, step.batch.rollout
        if is_due(rollout.step, config.log.samples_every, config.steps):
            size = config.rollout.samples
            rows = sorted(range(len(step.batch.responses)), key=lambda row: not step.groups[row // size].informative)
            path = Path(config.out).expanduser() / "samples" / f"{step_name(rollout.step)}.jsonl"
            write_jsonl(path, self._described(step, rows[: config.log.samples]))

    def _described(self, step: Step, rows: list[int]) -> Iterator[Row]:
        rollout = step.batch.rollout
        statistics = {name: getattr(rollout, name) for name in ("logp", "entropy", "s_star", "s_centred")}
        for row in rows:
            number, member = divmod(row, self.trainer.config.rollout.samples)
            group, tokens = step.groups[number], step.batch.span([row])
            verdict = group.verdicts[member]
            yield {
                "step": rollout.step,
                "prompt": group.problem.prompt,
                "answer": group.problem.answer,
                "completion": group.completions[member],
                "reward": verdict.reward,
                "correct": verdict.status == "correct",
                **verdict.metrics,
                **({"extra": verdict.extra} if verdict.extra else {}),
                "advantage": step.batch.selection.plan.advantage[tokens].mean().item(),
                "tokens": self.trainer.collector.tokenizer.pieces(group.responses[member].tokens),
                **{name: [round(x, 4) for x in values[tokens].tolist()] for name, values in statistics.items()},
            }


class Wandb(Observer):
    def start(self, trainer: Trainer) -> None:
        config, leader = trainer.config, trainer.policy.ranks.leader
        self.mirror = Mirror(Path(config.out), config, trainer.history) if leader else None

    def on_log(self, step: Step) -> None:
        if self.mirror:
            self.mirror.log(step.metrics)

    def close(self, failed: bool) -> None:
        if self.mirror:
            self.mirror.close(failed)


class ProgressBar(Observer):
    """In a log file it is a line every few seconds instead."""

    def __init__(self, steps: int = 0) -> None:
        """`steps` is how many are to come, if not the rest of the run."""
        self.steps, self.last_line = steps, -math.inf
        columns = BarColumn(20), TextColumn("{task.description}", markup=False)
        self.bar = Progress(*columns, console=Console(stderr=True), refresh_per_second=2)

    def start(self, trainer: Trainer) -> None:
        self.config = trainer.config
        self.bar.add_task("", total=self.steps or self.config.steps - len(trainer.history))
        if trainer.policy.ranks.leader and self.bar.console.is_terminal:
            self.bar.start()

    def on_log(self, step: Step) -> None:
        (task,), row = self.bar.tasks, step.metrics
        self.bar.advance(task.id)
        left = timedelta(seconds=round((task.elapsed or 0) / task.completed * (task.remaining or 0)))
        place = f"{Path(self.config.out).name}  step {row['step']}/{self.config.steps}"
        task.description = f"{place}  reward {row['reward']:.3f}  entropy {row['entropy']:.3f}  {left} left"
        due = time.monotonic() - self.last_line >= SECONDS_BETWEEN_LINES or not task.remaining
        if due and not self.bar.live.is_started:
            log.info(task.description)
            self.last_line = time.monotonic()

    def close(self, failed: bool) -> None:
        self.bar.live.stop()


class Health(Observer):
    """Warns once of each fault, from the last `WINDOW` steps, or from all of a shorter run at its end."""

    def start(self, trainer: Trainer) -> None:
        self.algorithm, self.steps, self.history = trainer.algorithm, trainer.config.steps, trainer.history
        self.warned: set[str] = set()

    def on_log(self, step: Step) -> None:
        for fault, message in self._faults(self.history):
            if fault not in self.warned:
                self.warned.add(fault)
                log.warning(f"step {self.history[-1]['step']}: {message}")

    def _faults(self, history: Sequence[Row]) -> Iterator[tuple[str, str]]:
        method, recent = self.algorithm.distinctive or Part, history[-WINDOW:]
        first, entropy = history[0]["entropy"], min(row["entropy"] for row in history[-3:])
        expected = max(first, history[-1].get("control/target", 0))
        if entropy > max(RUNAWAY_FACTOR * expected, expected + RUNAWAY_NATS):
            advice = f"{method.when_runaway}, or lower optim.lr"
            yield "runaway", f"entropy is running away: {entropy:.2f} nats, from {first:.2f}. {advice}"
        if len(recent) < min(WINDOW, self.steps):
            return

        def mean(key: str) -> float:
            return fmean(row.get(key) or 0 for row in recent)

        span = f"in the last {len(recent)} steps"
        if mean("zero_advantage_frac") == 1:
            advice = "Read samples/, then check reward and rollout.max_new_tokens, or use easier problems"
            yield "no signal", f"every advantage was 0 {span}, so the reward taught nothing. {advice}"
        elif not mean("control/waiting"):
            for name, component, key in self._meant_to_act():
                touched = fmean(row[key] * row["tokens"] for row in recent)
                if touched < max(FEW_TOKENS_A_STEP, FEW_TOKENS_SHARE * mean("tokens")):
                    count = f"{touched:.1f} of {mean('tokens'):.0f} tokens a step {span}"
                    yield name, f"{name} did almost nothing: it touched {count}. {component.when_idle}"
        first_miss, last_miss = (abs(row.get("control/miss") or 0) for row in (recent[0], recent[-1]))
        if last_miss < first_miss / 2:
            # On its way to a distant target, a controller is rightly far off and at its limit.
            return
        if mean("control/saturated") >= 0.9:
            yield "saturated", f"the controller sat at its limit {span}. {method.when_stuck}"
        miss = mean("control/miss")
        if abs(miss) > FAR_FROM_TARGET:
            distance = f"{abs(miss):.0%} {'above' if miss > 0 else 'below'}"
            yield "far", f"entropy was {distance} its target {span}. {method.when_stuck}"

    def _meant_to_act(self) -> Iterator[tuple[str, Part, str]]:
        """Each part that should set the run apart from GRPO, with the metric of the tokens that it touches."""
        if self.algorithm.distinctive:
            yield self.algorithm.label, self.algorithm.distinctive, "touched_frac"
        for name, token_filter in self.algorithm.filters:
            yield name, token_filter, f"filter/{name}"
