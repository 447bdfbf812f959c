"""A run from start to end: claim the folder, resume, then step, log and checkpoint until done or told to stop."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from rft.config import Config
from rft.distributed import join_ranks
from rft.methods import build_algorithm
from rft.methods.algorithm import Algorithm
from rft.policy import Response, save_model
from rft.reward import Rewards
from rft.run.checkpoints import load_newest_sound, save_checkpoint, serialise
from rft.run.folder import RunFolder, checkpoints_of, ranked_steps
from rft.run.stored import chosen_keys, non_default_keys
from rft.signals import StopRequest, catch_stop_signals
from rft.training.build import Data, build_trainer, load_data
from rft.training.resume import find_parent, identify_model
from rft.training.trainer import Diverged, Observer, Trainer

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    folder: Path
    step: int
    """The last step that is done."""
    signal: int = 0
    """The signal that stopped the run early, or 0 if it finished."""


def run(config: Config, observers: Sequence[Observer]) -> Outcome:
    algorithm = build_algorithm(config.method)
    algorithm.check(config.optim.updates)
    folder = RunFolder(config)
    with (
        catch_stop_signals() as stop,
        Rewards.of_run(config) as rewards,
        join_ranks(config.compute) as ranks,
        ExitStack() as held,
    ):
        data = ranks.on_leader(lambda: held.enter_context(_opened(folder, algorithm)))
        if data is None:
            log.info(f"{folder.path} has finished its {config.steps} steps")
            return Outcome(folder.path, config.steps)
        trainer = build_trainer(config, algorithm, data, rewards, ranks)
        try:
            return Loop(trainer, ranks.led(folder), stop).run(observers)
        except Diverged as error:
            saved = checkpoints_of(folder.path)
            if not saved:
                raise
            remedy = f"To go on from the last checkpoint, choose another out and add init_from={saved[-1]}"
            raise Diverged(f"{error}\n{remedy}") from None


@contextmanager
def _opened(folder: RunFolder, algorithm: Algorithm) -> Iterator[Data | None]:
    """Holds the folder, and gives the problems to train on, or None if the run has finished.

    A folder that holds another run is refused before anything in it changes.
    """
    config = folder.config
    with folder.claim(algorithm.follows_schedule):
        has_begun = bool(folder.record)
        data = load_data(config)
        folder.accept_data(data.describe())
        folder.accept_code()
        if folder.finished:
            yield None
            return
        if folder.step:
            folder.accept_model(identify_model(config))
        non_default = non_default_keys(config, algorithm.components)
        chosen = chosen_keys(folder.record, config) if has_begun else non_default
        with folder.running():
            folder.set_record(non_default=non_default, chosen=chosen)
            yield data


class Loop:
    def __init__(self, trainer: Trainer, folder: RunFolder, stop: StopRequest) -> None:
        """Every rank runs all of this. It is `folder` that leaves the writing to one of them."""
        self.trainer, self.folder, self.stop = trainer, folder, stop
        self.config, self.ranks = trainer.config, trainer.policy.ranks
        self.step = self.saved_step = 0
        self.last_responses: list[Response] = []

    def run(self, observers: Sequence[Observer]) -> Outcome:
        config, trainer, folder = self.config, self.trainer, self.folder
        self._restore()
        with trainer.watched_by(observers):
            self._take_steps()
            self._save()

        if self.step < config.steps:
            folder.set_record(state="stopped")
            log.info(f"stopped after step {self.step}; run the same command to resume")
            return Outcome(folder.path, self.step, self._signal())
        save_model(trainer.policy, trainer.collector.tokenizer.hf, folder.path / "model")
        folder.finish(ranked_steps(trainer.history))
        return Outcome(folder.path, self.step)

    def _restore(self) -> None:
        """Loads the newest sound checkpoint, or else the one to branch from, and drops what was logged after it."""
        config, trainer, folder = self.config, self.trainer, self.folder
        model = identify_model(config)  # one from the Hub may have arrived only now
        folder.accept_model(model)
        saved = folder.resumable()
        damaged: dict[Path, str] = {}
        if saved:
            state, damaged = load_newest_sound(saved, trainer.tensors(), self.ranks)
            trainer.load_state_dict(state)
            self.step = self.saved_step = state["step"]
            log.info(f"resuming after step {self.step}")
        elif config.init_from:
            parent = find_parent(config, model)
            trainer.branch_from(parent)
            folder.set_record(parent=str(parent))
            log.info(f"starting from {parent}")
        trainer.history = folder.roll_back(self.step, damaged)

    def _take_steps(self) -> None:
        config, trainer = self.config, self.trainer
        initial = self._evaluate() if self.step == 0 and not self._signal() else {}
        while self.step < config.steps and not self._signal():
            self.step += 1
            step = trainer.step(self.step)
            self.last_responses = step.batch.responses
            step.metrics.update(self._evaluate())
            if self.step == 1:
                # Not a row of its own: readers count on every row being a step, with its entropy and reward.
                step.metrics.update({f"initial/{key}": value for key, value in initial.items()})
            trainer.history.append(step.metrics)
            self.folder.append_metrics(step.metrics)
            trainer.report(step)
            is_best = self._due(config.eval.every) and ranked_steps(trainer.history)[:1] == [self.step]
            if self._due(config.checkpoint.every) or (is_best and config.checkpoint.every):
                self._save()
            elif self.step == 1:
                # A state that cannot be saved should cost one step, not all up to the first checkpoint.
                serialise(trainer.state_dict())

    def _evaluate(self) -> dict[str, float]:
        return self.trainer.evaluate(self.step) if self._due(self.config.eval.every) else {}

    def _save(self) -> None:
        if self.saved_step == self.step:
            return
        trainer, folder = self.trainer, self.folder
        # The next step would find this, but only after these weights had replaced a sound checkpoint.
        scores = trainer.policy.score(self.last_responses[:1], self.config.rollout.temperature)
        trainer.require_finite(self.step, logits=scores.logp + scores.entropy)
        folder.flush()
        save_checkpoint(folder.path, trainer.tensors(), {"step": self.step, **trainer.state_dict()}, self.ranks)
        folder.note_checkpoint(ranked_steps(trainer.history))
        self.saved_step = self.step

    def _due(self, every: int) -> bool:
        return is_due(self.step, every, self.config.steps)

    def _signal(self) -> int:
        """The stop signal that any rank has had, or 0."""
        return max(self.ranks.gather(self.stop.signal))


def is_due(step: int, every: int, steps: int) -> bool:
    """At every `every`th step and at the last, unless `every` is 0."""
    return every > 0 and (step % every == 0 or step == steps)
