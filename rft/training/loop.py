"""A run from start to end: claim the folder, resume, then step, record and checkpoint until done or told to stop."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from rft.config import Config
from rft.distributed import Ranks, join_ranks
from rft.files import write_jsonl
from rft.methods import build_algorithm
from rft.plugins import plugin_digests
from rft.policy import save_model
from rft.reward import Grader
from rft.run.checkpoints import find_checkpoint, load_checkpoint, save_checkpoint, serialise
from rft.run.folder import RunFolder, checkpoints_of, step_name
from rft.run.sameness import as_started, non_default_keys
from rft.run.wandb import Mirror
from rft.training import ledger
from rft.training.build import build_trainer, load_data
from rft.training.health import Health
from rft.training.progress import progress_bar
from rft.training.samples import sample_rows
from rft.training.signals import StopRequest, catch_stop_signals
from rft.training.trainer import Trainer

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
        Grader(config.reward, config.grader) as grader,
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
        plugins = plugin_digests([config.reward, algorithm.name, *(name for name, _ in algorithm.filters)])
        finished = ranks.on_leader(lambda: folder.finished)
        if not finished:
            ranks.on_leader(lambda: held.enter_context(folder.running()))
            ranks.on_leader(lambda: folder.set_record(non_default=non_default_keys(config, algorithm.components)))
        ranks.on_leader(lambda: folder.note_plugins(plugins))
        if finished:
            log.info(f"{folder.path} has finished its {config.steps} steps")
            return Outcome(folder.path, config.steps)
        data.warn_of_overlap()
        return _run(build_trainer(config, algorithm, data, grader, ranks), folder, ranks, stop)


def _run(trainer: Trainer, folder: RunFolder, ranks: Ranks, stop: StopRequest) -> Outcome:
    config = trainer.config
    step = _restore(trainer, folder, ranks)
    history = ranks.on_leader(lambda: folder.roll_back(step))
    health = Health(trainer.algorithm, config.steps)

    def due(every: int) -> bool:
        return every > 0 and (step % every == 0 or step == config.steps)

    def agreed_signal() -> int:
        return max(ranks.gather(stop.signal))

    initial = trainer.evaluate(0) if step == 0 and config.eval.every and not agreed_signal() else {}
    signal = agreed_signal()
    with progress_bar(config, step, ranks.leader) as show, Mirror(config, history, ranks.leader) as mirror:
        while step < config.steps and not signal:
            step = folder.step = step + 1
            result = trainer.step(step)
            row = result.metrics | ledger.resampling(history, result.metrics["entropy"])
            if step == 1:
                # Not a row of its own: readers count on every row being a step, with its entropy and reward.
                row |= {f"initial/{key}": value for key, value in initial.items()}
            if due(config.eval.every):
                row |= trainer.evaluate(step)
            history.append(row)
            if ranks.leader:
                if due(config.log.samples_every):
                    rows = sample_rows(result, trainer.collector.codec, config.log.samples)
                    write_jsonl(folder.path / "samples" / f"{step_name(step)}.jsonl", rows)
                folder.append_metrics(row)
                health.check(history)
                mirror.log(row)
                show(row)
            signal, state = agreed_signal(), {"step": step, **trainer.state_dict()}
            if signal or due(config.checkpoint.every) or step == config.steps:
                ranks.on_leader(folder.flush)
                save_checkpoint(folder.path, trainer.tensors(), state, config.checkpoint.keep, ranks)
            elif step == 1:
                # A state that cannot be saved should cost one step, not all up to the first checkpoint.
                serialise(state)

    if step < config.steps:
        ranks.on_leader(lambda: folder.set_record(state="stopped"))
        log.info(f"stopped after step {step}; run the same command to resume")
        return Outcome(folder.path, step, signal)
    save_model(trainer.policy, trainer.collector.codec.tokenizer, folder.path / "model")
    ranks.on_leader(lambda: folder.set_record(state="finished", finished_at=step))
    return Outcome(folder.path, step)


def _restore(trainer: Trainer, folder: RunFolder, ranks: Ranks) -> int:
    """Loads the latest checkpoint, or else the one to start from. Returns the steps that are done."""
    if saved := ranks.on_leader(lambda: checkpoints_of(folder.path)):
        state = load_checkpoint(saved[-1], trainer.tensors(), ranks)
        trainer.load_state_dict(state)
        log.info(f"resuming after step {state['step']}")
        return state["step"]
    if source := trainer.config.init_from:
        parent = ranks.on_leader(lambda: find_checkpoint(source))
        state = load_checkpoint(parent, trainer.optimizer.tensors(), ranks)
        trainer.stream.position = state["position"]
        if trainer.critic and state.get("has_critic"):
            load_checkpoint(parent, trainer.critic.tensors(), ranks)
        ranks.on_leader(lambda: folder.set_record(parent=str(parent)))
        log.info(f"starting from {parent}")
    return 0
