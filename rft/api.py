"""Training as a user calls it: the trainer, with the observers that the config asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rft.config import Config
from rft.distributed import join_ranks
from rft.methods import build_algorithm
from rft.monitors import BySet, Health, ProgressBar, Samples, Touched, Wandb
from rft.reward import Rewards
from rft.training.build import build_trainer, load_data
from rft.training.loop import Outcome, run
from rft.training.resume import continued
from rft.training.trainer import Observer, Trainer


def train(config: Config, observers: Sequence[Observer] = ()) -> Outcome:
    """Trains in `config.out`, resuming if that holds part of this run. With several ranks, each calls it."""
    config = continued(config)
    return run(config, [*measuring(config), *observers, Samples(), Health(), Wandb(), ProgressBar()])


@contextmanager
def open_trainer(config: Config, observers: Sequence[Observer] = ()) -> Iterator[Trainer]:
    """A trainer with no run folder, for a script that steps it by hand."""
    with Rewards.of_run(config) as rewards, join_ranks(config.compute) as ranks:
        trainer = build_trainer(config, build_algorithm(config.method), load_data(config), rewards, ranks)
        with trainer.watched_by([*measuring(config), *observers]):
            yield trainer


def measuring(config: Config) -> list[Observer]:
    """The observers that add to a step's metrics."""
    observers = [Touched(), BySet()]
    if config.ledger.every or config.ledger.probes:
        from rft.instruments import instruments_for

        observers += instruments_for(config)
    return observers
