"""A run from start to end: claim the folder, resume, then step, record and checkpoint until done or told to stop."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.distributed import Ranks, join_ranks
from rft.files import write_jsonl
from rft.methods import build_algorithm
from rft.plugins import plugin_digests
from rft.policy import Response, save_model
from rft.reward import Rewards
from rft.run.checkpoints import (
    find_checkpoint,
    load_newest_sound,
    prune_checkpoints,
    save_checkpoint,
    serialise,
    set_aside,
)
from rft.run.folder import RunFolder, checkpoints_of, step_name
from rft.run.sameness import as_started, non_default_keys
from rft.run.wandb import Mirror
from rft.signals import Abandoned, StopRequest, catch_stop_signals
from rft.training import ledger
from rft.training.breakdown import write_breakdown
from rft.training.build import build_trainer, load_data
from rft.training.divergence import Diverged, require_finite
from rft.training.health import Health
from rft.training.progress import progress_bar
from rft.training.samples import sample_rows
from rft.training.trainer import Step, Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    folder: Path
    step: int
    """The last step that is done."""
    signal: int = 0
    """The signal that stopped the run early, or 0 if it finished."""


def train(config: Config) -> Outcome:
    """Trains in `config.out`, resuming if that holds part of this run. With several ranks, each calls it."""
    config = as_started(config)
    algorithm = build_algorithm(config.method)
    algorithm.check(config.optim.updates)
    folder = RunFolder(config)
    with (
        catch_stop_signals() as stop,
        Rewards.of_run(config) as rewards,
        join_ranks(config.compute) as ranks,
        ExitStack() as held,
    ):
        if not ranks.leader:
            # The ranks would all say the same.
            held.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
        ranks.on_leader(lambda: held.enter_context(folder.claim(algorithm.follows_schedule)))
        data = ranks.on_leader(lambda: load_data(config))
        ranks.on_leader(lambda: folder.accept_data(data.describe()))
        plugins = plugin_digests([*config.all_rewards, algorithm.name, *(name for name, _ in algorithm.filters)])
        finished = ranks.on_leader(lambda: folder.finished)
        if not finished:
            ranks.on_leader(lambda: held.enter_context(folder.running()))
            ranks.on_leader(lambda: folder.set_record(non_default=non_default_keys(config, algorithm.components)))
        ranks.on_leader(lambda: folder.note_plugins(plugins))
        if finished:
            log.info(f"{folder.path} has finished its {config.steps} steps")
            return Outcome(folder.path, config.steps)
        data.warn_of_overlap()
        try:
            return Loop(build_trainer(config, algorithm, data, rewards, ranks), folder, ranks, stop).run()
        except Diverged as error:
            if not (saved := checkpoints_of(folder.path)):
                raise
            remedy = f"To go on from the last checkpoint, choose another out and add init_from={saved[-1]}"
            raise Diverged(f"{error}\n{remedy}") from None


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder, ranks: Ranks, stop: StopRequest) -> None:
        self.trainer, self.folder, self.ranks, self.stop = trainer, folder, ranks, stop
        self.config, self.health = trainer.config, Health(trainer.algorithm, trainer.config.steps)
        self.step = self.saved_step = 0
        self.state: dict[str, Any] = {}
        """The trainer's, after `step`."""
        self.probe: list[Response] = []
        """One of that step's responses, to try the weights on before they are saved."""
        self.history: list[dict[str, Any]] = []

    def run(self) -> Outcome:
        config, folder, ranks = self.config, self.folder, self.ranks
        self._restore()
        if self._owes_evaluation():
            self.history[-1] |= self._evaluate()
            ranks.on_leader(lambda: folder.write_metrics(self.history))
        self._take_steps()
        self._save()

        if self.step < config.steps or self._owes_evaluation():
            ranks.on_leader(lambda: folder.set_record(state="stopped"))
            log.info(f"stopped after step {self.step}; run the same command to resume")
            return Outcome(folder.path, self.step, self._signal())
        save_model(self.trainer.policy, self.trainer.collector.codec.tokenizer, folder.path / "model")
        ranks.on_leader(lambda: prune_checkpoints(folder.path, config.checkpoint.keep))
        ranks.on_leader(lambda: folder.set_record(state="finished", finished_at=self.step))
        return Outcome(folder.path, self.step)

    def _take_steps(self) -> None:
        config, ranks = self.config, self.ranks
        initial = self._evaluate() if self.step == 0 and not self._signal() else {}
        with (
            progress_bar(config, self.step, ranks.leader) as show,
            Mirror(config, self.history, ranks.leader) as mirror,
        ):
            while self.step < config.steps and not self._signal():
                self.folder.step = self.step + 1
                try:
                    result = self.trainer.step(self.step + 1)
                except Abandoned as error:
                    # It was still grading, so the weights are those of the step before.
                    log.info(f"gave up step {self.step + 1}: {error}")
                    self.folder.step = self.step
                    return
                self.step += 1
                self.state = {"step": self.step, **self.trainer.state_dict()}
                self.probe = result.batch.responses[:1]
                row = result.metrics | ledger.resampling(self.history, result.metrics["entropy"]) | self._evaluate()
                if self.step == 1:
                    # Not a row of its own: readers count on every row being a step, with its entropy and reward.
                    row |= {f"initial/{key}": value for key, value in initial.items()}
                self.history.append(row)
                ranks.on_leader(partial(self._record, result))
                if ranks.leader:
                    mirror.log(row)
                    show(row)
                if self._due(config.checkpoint.every):
                    self._save()
                elif self.step == 1:
                    # A state that cannot be saved should cost one step, not all up to the first checkpoint.
                    serialise(self.state)

    def _due(self, every: int) -> bool:
        return every > 0 and (self.step % every == 0 or self.step == self.config.steps)

    def _signal(self) -> int:
        """The stop signal that any rank has had, or 0."""
        return max(self.ranks.gather(self.stop.signal))

    def _evaluate(self) -> dict[str, float]:
        """Empty if none is due, or if it was abandoned."""
        try:
            return self.trainer.evaluate(self.step) if self._due(self.config.eval.every) else {}
        except Abandoned as error:
            log.info(f"gave up the evaluation of step {self.step}: {error}")
            return {}

    def _owes_evaluation(self) -> bool:
        due = self.history and self.trainer.held_out and self._due(self.config.eval.every)
        return bool(due) and not any(key.startswith("eval/") for key in self.history[-1])

    def _record(self, result: Step) -> None:
        if self._due(self.config.log.samples_every):
            rows = sample_rows(result, self.trainer.collector.codec, self.config.log.samples)
            write_jsonl(self.folder.path / "samples" / f"{step_name(self.step)}.jsonl", rows)
        write_breakdown(self.folder.path, result, self.trainer.collector.codec)
        self.folder.append_metrics(self.history[-1])
        self.health.check(self.history)

    def _save(self) -> None:
        if self.saved_step == self.step:
            return
        trainer, folder, ranks = self.trainer, self.folder, self.ranks
        # The next step would find this, but only after these weights had replaced a sound checkpoint.
        scores = trainer.policy.score(self.probe, self.config.rollout.temperature)
        require_finite(self.step, ranks, logits=scores.logp + scores.entropy)
        ranks.on_leader(folder.flush)
        save_checkpoint(folder.path, trainer.tensors(), self.state, ranks)
        self.saved_step = self.step
        if keep := self.config.checkpoint.keep:
            # Until the run has finished, there is always one to fall back on.
            ranks.on_leader(lambda: prune_checkpoints(folder.path, max(keep, 2)))

    def _restore(self) -> None:
        """Loads the newest sound checkpoint, or else the one to start from, and drops what was logged after it."""
        trainer, folder, ranks = self.trainer, self.folder, self.ranks
        faults: dict[Path, str] = {}
        if saved := ranks.on_leader(folder.resumable):
            state, faults = load_newest_sound(saved, trainer.tensors(), ranks)
            trainer.load_state_dict(state)
            self.step = self.saved_step = state["step"]
            log.info(f"resuming after step {self.step}")
        elif source := self.config.init_from:
            parent = ranks.on_leader(lambda: find_checkpoint(source))
            trainer.branch_from(parent)
            ranks.on_leader(lambda: folder.set_record(parent=str(parent)))
            log.info(f"starting from {parent}")
        ranks.on_leader(lambda: set_aside(faults))
        self.history = ranks.on_leader(lambda: folder.roll_back(self.step))
        for fault in faults.values():
            log.warning(f"{fault}. It is renamed to *.damaged, and the run goes back to step {self.step}")
