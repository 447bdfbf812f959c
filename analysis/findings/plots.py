"""Panels for the experiments' figures. Each has arms of its own, and so a legend of its own."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator, PercentFormatter

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.findings.effects import final_result
from analysis.panels import band, pass_rate_shares, percent, seed_curves
from analysis.results import select
from analysis.style import DASHED, GREY, INK, MARKERS, PALETTE, Pen, method_colour

Panel = Callable[[Axes], None]

PANEL_INCHES = 3.5, 2.9
DISTINCT = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", *list(PALETTE)[6:]]


def figure(*panels: Panel, columns: int = 3, shared_legend: bool = False) -> Callable[[], Figure]:
    """With `shared_legend`, the first panel's stands for all."""

    def draw() -> Figure:
        across = min(columns, len(panels))
        down = math.ceil(len(panels) / across)
        drawing = Figure(figsize=(PANEL_INCHES[0] * across, PANEL_INCHES[1] * down), layout="constrained")
        for number, panel in enumerate(panels, 1):
            axes = drawing.add_subplot(down, across, number)
            panel(axes)
            handles, labels = axes.get_legend_handles_labels()
            if shared_legend and number == 1:
                drawing.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 2 * across + 1))
            elif handles and not shared_legend:
                abreast = 2 if max(map(len, labels)) < 22 else 1
                axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.24), ncols=abreast, fontsize=8)
        return drawing

    return draw


def pens(arms: Sequence[Arm]) -> dict[Arm, Pen]:
    """A method keeps its usual colour, unless that would not tell the arms apart."""
    colours = [method_colour(arm.method) for arm in arms]
    if len(arms) > 2 and colours[:2] == [INK, INK]:
        colours[1] = GREY
    if len(set(colours)) < len(arms):
        spare = iter(DISTINCT)
        colours = [INK if number == 0 and colour == INK else next(spare) for number, colour in enumerate(colours)]
    return {
        arm: Pen(colour, "-", MARKERS[n % len(MARKERS)])
        for n, (arm, colour) in enumerate(zip(arms, colours, strict=True))
    }


def curves(title: str, arms: Sequence[Arm], key: str = "entropy", log: bool = False, smoothed: bool = True) -> Panel:
    """A metric over the steps that all arms have: the mean over seeds, in a band from the lowest to the highest."""

    def draw(axes: Axes) -> None:
        steps = min(arm.settings["steps"] for arm in arms)
        for arm, pen in _labelled(axes, arms, markers=False).items():
            band(axes, seed_curves(arm, key, smoothed, steps), pen)
            for guide in ("control/target", "control/low", "control/high") if key == "entropy" else ():
                level = seed_curves(arm, guide, False, steps).mean(axis=1)
                axes.plot(level, color=pen.colour, linewidth=0.8, linestyle=DASHED)
        _over_steps(axes, title)
        if log:
            _log_scale(axes)
        elif key.endswith("_frac"):
            percent(axes)
        elif key == "entropy" and axes.get_ylim()[0] < axes.get_ylim()[1] / 4:
            axes.set_ylim(bottom=0)

    return draw


def held_out(arms: Sequence[Arm], metric: str) -> Panel:
    """`metric` is avg or pass."""
    exam = final_result(arms[0]).exam
    name, k = f"{metric}@{exam.samples}", 1 if metric == "avg" else exam.samples

    def draw(axes: Axes) -> None:
        for arm, pen in _labelled(axes, arms, markers=False).items():
            scores = seed_curves(arm, f"eval/{exam.benchmark}/{name}", smoothed=False)
            # The metrics start at step 1.
            scores.loc[0] = select([arm], 0).chosen[arm][exam].scores(k).mean(axis=1)
            band(axes, scores.sort_index(), pen, markers=True)
        _over_steps(axes, f"Held-out {name}")
        percent(axes)

    return draw


def entropy_and_scores(arms: Sequence[Arm], log: bool = False) -> list[Panel]:
    return [curves("Entropy (nats)", arms, log=log), held_out(arms, "avg"), held_out(arms, "pass")]


def pass_at_k(arms: Sequence[Arm]) -> Panel:
    def draw(axes: Axes) -> None:
        for arm, pen in _labelled(axes, arms, markers=True).items():
            result = final_result(arm)
            ks = [2**power for power in range(result.exam.samples.bit_length())]
            axes.plot(ks, [result.scores(k).mean() for k in ks], **pen.line(markers=True), clip_on=False)
        axes.set(title="Final pass@k", xlabel="k", xscale="log")
        axes.set_xticks(ks, map(str, ks))
        axes.xaxis.set_minor_locator(NullLocator())
        percent(axes)

    return draw


def pass_rates(arms: Sequence[Arm]) -> Panel:
    def draw(axes: Axes) -> None:
        for arm, pen in _labelled(axes, arms, markers=True).items():
            result = final_result(arm)
            axes.plot(*pass_rate_shares(result.correct, result.exam.samples), **pen.line(True), clip_on=False)
        axes.set(title="Share of held-out problems", xlabel="final pass rate", ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        percent(axes)

    return draw


def one_against_another(title: str, arms: Sequence[Arm], x: str, y: str, xlabel: str, log: bool = True) -> Panel:
    """For probes, whose seeds share their values of `x`. The x axis is logarithmic."""

    def draw(axes: Axes) -> None:
        for arm, pen in _labelled(axes, arms, markers=True).items():
            values = seed_curves(arm, y, smoothed=False).set_axis(arm.runs[0].series(x))
            band(axes, values, pen, markers=True)
        axes.set(title=title, xlabel=xlabel, xscale="log", yscale="log" if log else "linear", xmargin=0.05)
        for axis in (axes.xaxis, axes.yaxis)[: 1 + log]:
            axis.set_major_formatter(lambda value, _: f"1e{round(np.log10(value))}")
            axis.set_minor_locator(NullLocator())

    return draw


def intervals(title: str, series: dict[str, dict[str, Effect]], names: bool = True) -> Panel:
    """Effects with their intervals: a colour for each series, and a row for each of its entries."""

    def draw(axes: Axes) -> None:
        for number, (label, effects) in enumerate(series.items()):
            values = np.array([[e.estimate.mean, e.estimate.low, e.estimate.high] for e in effects.values()])
            mean, low, high = values.T * [effect.unit.scale for effect in effects.values()]
            rows = np.arange(len(effects)) + 0.25 * (number - (len(series) - 1) / 2)
            plot = partial(axes.errorbar, fmt=MARKERS[number], color=DISTINCT[number], markersize=4.5, linewidth=1.2)
            plot(mean, rows, xerr=[mean - low, high - mean], label=label)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_yticks(range(len(effects)), effects if names else [""] * len(effects))
        axes.set(title=title, ylim=(len(effects) - 0.5, -0.5), xmargin=0.05)

    return draw


def _labelled(axes: Axes, arms: Sequence[Arm], markers: bool) -> dict[Arm, Pen]:
    for arm, pen in (chosen := pens(arms)).items():
        axes.add_line(Line2D([], [], **pen.line(markers), label=arm.label))
    return chosen


def _over_steps(axes: Axes, title: str) -> None:
    axes.set(title=title, xlabel="step", xmargin=0.02)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))


def _log_scale(axes: Axes) -> None:
    axes.set_yscale("log")
    low, high = axes.get_ylim()
    ticks = [digit * 10.0**power for power in range(-4, 2) for digit in (1, 2, 5) if low <= digit * 10.0**power <= high]
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.yaxis.set_minor_locator(NullLocator())
