"""Mistakes that a valid config can still hold, found now rather than after hours in a queue."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from rft.config import READING, GraderSettings
from rft.data.load import REGISTERED
from rft.errors import UserError
from rft.methods import build_algorithm
from rft.reward import Rewards
from rft.reward.functions import load_problems_for
from rft.run.folder import RunFolder
from rft.run.sameness import as_started
from rft.sweep.expand import Run


def check_inputs(runs: Sequence[Run]) -> None:
    """Rewards, data files and model folders. The Hub is not asked."""
    trained = {tuple(run.config.all_rewards) for run in runs}
    evaluated = {tuple(entry.all_rewards) for run in runs for entry in run.evaluations}
    for rewards in (trained | evaluated) - {()}:
        with Rewards(dict.fromkeys(rewards, 1.0), GraderSettings()):
            pass
    for model in {run.config.model for run in runs}:
        if model.startswith(("/", ".", "~")) and not Path(model).expanduser().is_dir():
            raise UserError(f"model: there is no folder {model}")
    for rewards, source, reading in {source for run in runs for source in _sources(run)}:
        if source not in REGISTERED:
            load_problems_for(rewards, source, or_usual=True, **dict(reading))


def _sources(run: Run) -> Iterator[tuple[tuple[str, ...], str, frozenset[tuple[str, Any]]]]:
    """Each set that the run reads, with the rewards that are called on it and the settings that it is read by."""
    data, rewards = run.config.data, tuple(run.config.all_rewards)
    reading = data.model_dump(include=READING)
    yield rewards, data.train, frozenset(reading.items())
    for source in data.eval:
        yield rewards[:1], source, frozenset(reading.items())
    for entry in run.evaluations:
        its_reading = reading | entry.model_dump(include=READING, exclude_unset=True)
        for source in entry.data:
            yield (*entry.all_rewards, *rewards)[:1], source, frozenset(its_reading.items())


def check_folders(runs: Sequence[Run]) -> None:
    """A folder from an earlier version of the sweep file must hold the same run."""
    for run in runs:
        config = as_started(run.config)
        RunFolder(config).check_contents(build_algorithm(config.method).follows_schedule)
