"""A grid of panels with their legends, and the axes that panels share."""

import math
import textwrap
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from analysis.arms import Arm
from analysis.plots.style import Pens, assign_pens

Panel = Callable[[Axes], None]
Arms = Sequence[Arm] | Pens
"""Given pens, a panel keeps them, so that an arm looks the same among other company."""

PANEL_INCHES = 3.4, 2.55
LINE_INCHES = 0.18
# At the legend's size. A handle takes the room of 10 characters.
CHARACTERS_AN_INCH, HANDLE = 15, 10


def figure(*panels: Panel, columns: int = 3, shared_legend: bool = False) -> Callable[[], Figure]:
    """Nothing is drawn until the result is called. Each panel has a legend below it, or all share one."""

    def draw() -> Figure:
        across = min(columns, len(panels))
        down = math.ceil(len(panels) / across)
        width = max(PANEL_INCHES[0] * across, 4.2)
        drawing = Figure(figsize=(width, PANEL_INCHES[1] * down), layout="constrained")
        for number, panel in enumerate(panels, 1):
            axes = drawing.add_subplot(down, across, number)
            axes.locator_params(nbins=7, steps=[1, 2, 5, 10])
            panel(axes)
            _trim_margin(axes)
            axes.set_title(_wrapped(axes.get_title("left"), int(11 * width / across)))
        if shared_legend:
            handles, labels, abreast, lines = _legend(drawing.axes, width)
            drawing.legend(handles, labels, loc="outside lower center", ncols=abreast)
        else:
            heights = np.zeros(down * across)
            for number, axes in enumerate(drawing.axes):
                handles, labels, abreast, heights[number] = _legend([axes], width / across)
                if handles:
                    axes.legend(handles, labels, loc="upper center", bbox_to_anchor=(0.5, -0.22), ncols=abreast)
            lines = heights.reshape(down, across).max(axis=1).sum()
        drawing.set_figheight(drawing.get_figheight() + LINE_INCHES * lines)
        return drawing

    return draw


def legend_pens(axes: Axes, arms: Arms, markers: bool = False) -> Pens:
    """A pen for each arm, entered in the panel's legend."""
    pens = arms if isinstance(arms, dict) else assign_pens(arms)
    for arm, pen in pens.items():
        # The space keeps Matplotlib from hiding a label that starts with an underscore.
        axes.add_line(Line2D([], [], **pen.line(markers), label=f" {arm.label}{_seeds_left(arm)}"))
    return pens


def over_steps(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="step", xmargin=0.02)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))


def percent(axes: Axes) -> None:
    if axes.dataLim.y1 <= 1 < axes.get_ylim()[1]:
        axes.set_ylim(top=1)
    axes.yaxis.set_major_formatter(lambda share, _: f"{round(100 * share, 8):zg}%".replace("-", "\N{MINUS SIGN}"))


def log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    ticks = [digit * 10.0**power for power in range(-4, 2) for digit in (1, 2, 5) if low <= digit * 10.0**power <= high]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())


def _seeds_left(arm: Arm) -> str:
    last_step = max(run.step for run in arm.runs)
    left = sum(run.step == last_step for run in arm.runs)
    return f" [{left} of {len(arm.runs)} seeds]" if left < len(arm.runs) else ""


def _trim_margin(axes: Axes) -> None:
    """What is never negative gets no axis below 0."""
    if axes.get_ylim()[0] < 0 <= axes.dataLim.y0:
        axes.set_ylim(bottom=0)
    if axes.get_xlim()[0] < 0 <= axes.dataLim.x0 and axes.get_xlabel() not in ("step", "pass rate"):
        axes.set_xlim(left=0)


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _wrapped(text: str, room: int) -> str:
    return textwrap.fill(text, room * len(text) // _width(text)) if text else text


def _legend(panels: Sequence[Axes], inches: float) -> tuple[list[Artist], list[str], int, int]:
    """The panels' entries, each once; how many fit abreast in this width; and the lines that they then take."""
    handles: dict[tuple[str, str], Artist] = {}
    for axes in panels:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault((label, str(handle.get_color()) if isinstance(handle, Line2D) else ""), handle)
    room = int(CHARACTERS_AN_INCH * inches)
    labels = [_wrapped(label.strip(), room - HANDLE) for label, _ in handles]
    lengths = sorted((max(map(_width, label.split("\n"))) + HANDLE for label in labels), reverse=True)
    abreast = max(1, int((np.cumsum(lengths) <= room).sum()))
    lines = math.ceil(len(labels) / abreast) + sum(label.count("\n") for label in labels)
    return list(handles.values()), labels, abreast, lines
