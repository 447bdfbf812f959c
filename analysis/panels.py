"""What the figures are made of: a grid of panels with one legend, and curves with seed bands."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from analysis.arms import Arm
from analysis.style import Pen, smooth

PANEL_INCHES = 3.0, 1.75
LEFT, RIGHT, BELOW, LINE = 0.66, 0.17, 0.5, 0.18
MOST_POINTS = 200


def grid(titles: Sequence[str], xlabel: str, pens: dict[Arm, Pen], markers: bool = False) -> tuple[Figure, list[Axes]]:
    """A panel for each title, and below them a legend of the arms in `pens`."""
    columns = 2 if len(titles) == 4 else min(len(titles), 3)
    rows = math.ceil(len(titles) / columns)
    width = max(PANEL_INCHES[0] * columns, 4.2)
    titles = [textwrap.fill(title, int(11.5 * (width / columns - LEFT))) for title in titles]
    # At the legend's size, about 15 characters fit in an inch, and a handle takes the room of 10.
    labels = [textwrap.fill(arm.label, int(15 * width) - 10) for arm in pens]
    lengths = sorted((max(map(len, label.split("\n"))) + 10 for label in labels), reverse=True)
    across = max(1, int((np.cumsum(lengths) <= 15 * width).sum()))
    legend = LINE * (math.ceil(len(labels) / across) + sum(label.count("\n") for label in labels)) + 0.15

    # Margins are set in inches: Matplotlib's layout engines take longer than the drawing itself.
    above = 0.12 + LINE * max(title.count("\n") + 1 for title in titles)
    cell = above + PANEL_INCHES[1] + BELOW
    height = cell * rows + legend
    figure, panels = Figure(figsize=(width, height)), []
    for number, title in enumerate(titles):
        row, column = divmod(number, columns)
        left, bottom = column / columns + LEFT / width, (height - cell * (row + 1) + BELOW) / height
        axes = figure.add_axes((left, bottom, 1 / columns - (LEFT + RIGHT) / width, PANEL_INCHES[1] / height))
        axes.set(title=title, xlabel=xlabel)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=xlabel == "step"))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        panels.append(axes)
    handles = [Line2D([], [], **pen.line(markers)) for pen in pens.values()]
    figure.legend(handles, labels, loc="lower center", ncols=across)
    return figure, panels


def seed_curves(arm: Arm, key: str, smoothed: bool = True, last_step: int | None = None) -> pd.DataFrame:
    """Steps by seeds. The smoothing kernel's deviation is a sixtieth of the longest run."""
    curves = [curve for run in arm.runs if len(curve := run.series(key).loc[:last_step])]
    if not curves:
        return pd.DataFrame()
    width = max(map(len, curves)) / 60 if smoothed else 0
    return pd.concat([smooth(curve, width) for curve in curves], axis=1, sort=True)


def pass_rate_shares(correct: np.ndarray, samples: int) -> tuple[list[float], list[float]]:
    """Pass rates, and the share of problems at each. Never solved and always solved have bins of their own."""
    bins = [np.array([0]), *np.array_split(np.arange(1, samples), min(samples - 1, 7)), np.array([samples])]
    return [counts.mean() / samples for counts in bins], [float(np.isin(correct, counts).mean()) for counts in bins]


def band(axes: Axes, curves: pd.DataFrame, pen: Pen, markers: bool = False) -> None:
    """The mean over the seeds that have each step, in a band from the lowest seed to the highest."""
    if curves.empty:
        return
    kept = np.linspace(0, len(curves) - 1, min(len(curves), MOST_POINTS)).round().astype(int)
    steps, values = curves.index.to_numpy()[kept], curves.to_numpy()[kept]
    axes.plot(steps, np.nanmean(values, axis=1), **pen.line(markers or len(kept) == 1))
    if values.shape[1] > 1:
        shade(axes, steps, np.nanmin(values, axis=1), np.nanmax(values, axis=1), pen)


def shade(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, pen: Pen) -> None:
    axes.fill_between(x, low, high, color=pen.colour, alpha=0.15, linewidth=0)


def percent(axes: Axes) -> None:
    axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 8):zg}%".replace("-", "\N{MINUS SIGN}"))


def having(pens: dict[Arm, Pen], *keys: str) -> dict[Arm, Pen]:
    """The trained arms that logged any of these metrics."""
    return {
        arm: pen
        for arm, pen in pens.items()
        if arm.method and any(key in run.metrics for run in arm.runs for key in keys)
    }
