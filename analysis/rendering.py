"""Turns the figures into files, on all of this process's cores: drawing takes most of the analysis's time."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.figure import Figure

from analysis.figures import FIGURES
from analysis.results import Selection
from analysis.runs import log
from analysis.style import assign_pens, paper_style, to_bytes


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    inches: float
    """Its width."""
    files: dict[str, bytes]
    """By extension."""


Draw = Callable[[], Figure | None]

_inherited: list[Callable[[str], Drawing | None]] = []


def render_figures(selection: Selection, extensions: Sequence[str], workers: int | None = None) -> list[Drawing]:
    """The figures that have data. The bytes do not depend on `workers`."""
    if not (pens := assign_pens(list(selection.chosen))):
        return []
    # Read before the fork, so that each file is read once and this process reports its faults.
    for run in (run for arm in selection.arms for run in arm.runs):
        _ = run.metrics
    draws = {draw.__name__: partial(draw, selection, pens) for draw in FIGURES}
    captions = {draw.__name__: " ".join((draw.__doc__ or "").split()) for draw in FIGURES}
    drawings = [replace(d, caption=captions[d.name]) for d in render_named(draws, extensions, workers)]
    if absent := [name for name in draws if all(drawing.name != name for drawing in drawings)]:
        log.warning("no data for these figures: %s", ", ".join(absent))
    return drawings


def render_named(draws: Mapping[str, Draw], extensions: Sequence[str], workers: int | None = None) -> list[Drawing]:
    """Without captions. A function that gives no figure is skipped."""
    render = partial(_render, draws, extensions)
    # Forked workers have the runs without a copy. Only Linux forks safely.
    workers = min(workers or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1), len(draws))
    if workers <= 1:
        return list(filter(None, map(render, draws)))
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherited.append, (render,)) as pool:
        return list(filter(None, pool.map(_render_inherited, draws)))


def _render(draws: Mapping[str, Draw], extensions: Sequence[str], name: str) -> Drawing | None:
    with paper_style():
        if not (figure := draws[name]()):
            return None
    return Drawing(
        name, "", figure.get_figwidth(), {extension: to_bytes(figure, extension) for extension in extensions}
    )


def _render_inherited(name: str) -> Drawing | None:
    return _inherited[-1](name)
