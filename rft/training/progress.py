"""The progress bar. In a log file it is a line every few seconds instead."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from rft.config import Config

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress_bar(config: Config, done: int, visible: bool) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a function that takes each step's metrics."""
    console, name = Console(stderr=True), Path(config.out).name
    animated = visible and console.is_terminal
    columns = TextColumn("{task.fields[name]}", markup=False), BarColumn(20), TextColumn("{task.description}")
    bar = Progress(*columns, console=console, refresh_per_second=2)
    task = bar.add_task(f"step {done}/{config.steps}", total=config.steps, completed=done, name=name)
    started = last_line = time.monotonic()

    def show(row: dict[str, Any]) -> None:
        nonlocal last_line
        step, now = row["step"], time.monotonic()
        left = timedelta(seconds=round((now - started) / (step - done) * (config.steps - step)))
        text = f"step {step}/{config.steps}  reward {row['reward']:.3f}  entropy {row['entropy']:.3f}  {left} left"
        bar.update(task, completed=step, description=text)
        if not animated and (now - last_line >= SECONDS_BETWEEN_LINES or step in (done + 1, config.steps)):
            log.info(f"{name}  {text}")
            last_line = now

    if animated:
        with bar:
            yield show
    else:
        yield show
