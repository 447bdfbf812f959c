"""Turns the figures into files, on all of this process's cores: drawing takes most of the analysis's time."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from matplotlib.figure import Figure

from analysis.errors import log
from analysis.plots import layout
from analysis.plots.standard import FIGURES
from analysis.plots.style import assign_pens, find_fonts, paper_style, to_bytes
from analysis.results import Selection


@dataclass(frozen=True)
class Drawing:
    name: str
    caption: str
    inches: float
    """Its width."""
    files: dict[str, bytes]
    """By extension."""
    boxes: str = ""
    """The characters that no installed font has."""


Draw = Callable[[], Figure]

_inherited: list[Callable[[str], Drawing]] = []


def render_figures(selection: Selection, extensions: Sequence[str], workers: int | None = None) -> list[Drawing]:
    """The figures that have data. The bytes do not depend on `workers`."""
    pens = assign_pens(list(selection.chosen))
    # Read before the fork, so that each file is read once and this process reports its faults.
    for run in (run for arm in selection.arms for run in arm.runs):
        _ = run.metrics
    figures = {figure.__name__: figure(selection, pens) for figure in FIGURES}
    draws = {
        name: layout.figure(*panels, columns=_columns(len(panels)), shared_legend=True)
        for name, panels in figures.items()
        if panels
    }
    captions = {figure.__name__: " ".join((figure.__doc__ or "").split()) for figure in FIGURES}
    return [replace(drawing, caption=captions[drawing.name]) for drawing in render_named(draws, extensions, workers)]


def render_named(draws: Mapping[str, Draw], extensions: Sequence[str], workers: int | None = None) -> list[Drawing]:
    """Without captions."""
    render = partial(_render, draws, extensions)
    # Forked workers have the runs without a copy. Only Linux forks safely.
    workers = min(workers or (len(os.sched_getaffinity(0)) if sys.platform == "linux" else 1), len(draws))
    if workers <= 1:
        drawings = list(map(render, draws))
    else:
        with ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _inherited.append, (render,)) as pool:
            drawings = list(pool.map(_render_inherited, draws))
    boxes = "".join(sorted({character for drawing in drawings for character in drawing.boxes}))
    if boxes:
        log.warning(
            "the figures show %s as boxes, since no installed font has them. Install one that does, such as Noto Sans "
            "CJK (fonts-noto-cjk) for Chinese, Japanese and Korean",
            boxes,
        )
    return drawings


def _columns(panels: int) -> int:
    """Panels that come in fours, as a set's scores do, keep together."""
    if panels % 4:
        return 3
    return 2 if panels == 4 else 4


def _render(draws: Mapping[str, Draw], extensions: Sequence[str], name: str) -> Drawing:
    with paper_style():
        figure = draws[name]()
        boxes = find_fonts(figure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # said once for all figures, with the remedy
        files = {extension: to_bytes(figure, extension) for extension in extensions}
    return Drawing(name, "", figure.get_figwidth(), files, boxes)


def _render_inherited(name: str) -> Drawing:
    return _inherited[-1](name)
