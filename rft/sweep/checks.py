"""Mistakes that a valid config can still hold, found now rather than after hours in a queue."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rft.config import GraderSettings
from rft.data import load_problems
from rft.data.load import REGISTERED
from rft.errors import UserError
from rft.methods import build_algorithm
from rft.reward import Grader
from rft.run.folder import RunFolder
from rft.run.sameness import as_started
from rft.sweep.expand import Run


def check_inputs(runs: Sequence[Run]) -> None:
    """Rewards, data files and model folders. The Hub is not asked."""
    rewards = {run.config.reward for run in runs} | {e.reward for run in runs for e in run.evaluations}
    for reward in filter(None, rewards):
        with Grader(reward, GraderSettings()):
            pass
    for model in {run.config.model for run in runs}:
        if model.startswith(("/", ".", "~")) and not Path(model).expanduser().is_dir():
            raise UserError(f"model: there is no folder {model}")
    for source, prompt_column, answer_column in {source for run in runs for source in _sources(run)}:
        if source not in REGISTERED:
            load_problems(source, prompt_column, answer_column, or_usual=True)


def _sources(run: Run) -> Iterator[tuple[str, str | None, str | None]]:
    """Each set that the run reads, with the columns named for it."""
    data = run.config.data
    for source in (data.train, *data.eval):
        yield source, data.prompt_column, data.answer_column
    for entry in run.evaluations:
        for source in entry.data:
            yield source, entry.prompt_column or data.prompt_column, entry.answer_column or data.answer_column


def check_folders(runs: Sequence[Run]) -> None:
    """A folder from an earlier version of the sweep file must hold the same run."""
    for run in runs:
        config = as_started(run.config)
        RunFolder(config).check_contents(build_algorithm(config.method).follows_schedule)
