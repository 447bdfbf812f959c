"""The panels that both a sweep's figures and the experiments' are made of."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter
from numpy.typing import ArrayLike

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.plots.layout import Arms, Panel, legend_pens, log_scale, over_steps, percent
from analysis.plots.series import pass_rate_shares, score_curves, seed_curves
from analysis.plots.style import DASHED, GREY, MARKERS, PALETTE, Pen
from analysis.results import Result, final_result
from analysis.runs import EvalSet

MOST_POINTS, MOST_MARKERS = 200, 25
TARGETS = ("control/target", "control/low", "control/high")


def curves(
    title: str,
    arms: Arms,
    key: str = "entropy",
    log: bool = False,
    smoothed: bool = True,
    targets: bool = True,
    whole: bool = False,
) -> Panel:
    """A metric's mean over seeds, in a band from the lowest to the highest. Entropy has its `targets` as dashes.

    The curves end with the shortest arm's, unless `whole`.
    """

    def draw(axes: Axes) -> None:
        last_step = None if whole else min(arm.start + arm.settings["steps"] for arm in arms)
        for arm, pen in legend_pens(axes, arms).items():
            _band(axes, seed_curves(arm, key, smoothed, last_step), pen)
            for target in TARGETS if targets and key == "entropy" else ():
                if len(level := seed_curves(arm, target, False, last_step).mean(axis=1)):
                    axes.plot(level, color=pen.colour, linewidth=0.8, linestyle=DASHED)
        over_steps(axes, title)
        low, high = axes.get_ylim()
        if log:
            log_scale(axes)
        elif key.endswith("_frac"):
            axes.set_ylim(0, max(high, 1e-4))
            percent(axes)
        elif key == "entropy" and low < high / 4:
            axes.set_ylim(bottom=0)

    return draw


def held_out(arms: Arms, metric: str, on: EvalSet | str | None = None, title: str = "Held-out") -> Panel:
    """`metric`, avg or pass, during training. Arms with several held-out sets need one named in `on`."""
    eval_set = on if isinstance(on, EvalSet) else final_result(next(iter(arms)), on).eval_set

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            scores = score_curves(arm, eval_set, 1 if metric == "avg" else eval_set.samples)
            _band(axes, scores, pen, markers=len(scores) <= MOST_MARKERS)
        over_steps(axes, f"{title} {metric}@{eval_set.samples}")
        percent(axes)

    return draw


def entropy_and_scores(arms: Arms, log: bool = False, on: str | None = None) -> list[Panel]:
    return [curves("Entropy (nats)", arms, log=log), held_out(arms, "avg", on), held_out(arms, "pass", on)]


def pass_at_k(arms: Arms, results: Mapping[Arm, Result] | None = None, title: str = "Final pass@k") -> Panel:
    """With 95% intervals, from three seeds on. `results` default to the arms' last."""

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            result = results[arm] if results else final_result(arm)
            ks = sorted({2**power for power in range(result.eval_set.samples.bit_length())} | {result.eval_set.samples})
            estimates = [result.estimate(k) for k in ks]
            axes.plot(ks, [e.mean for e in estimates], **pen.line(markers=True), clip_on=False)
            if len(result.runs) > 2:
                _shade(axes, ks, [e.low for e in estimates], [e.high for e in estimates], pen)
        axes.set(title=title, xlabel="k", xscale="log")
        axes.set_xticks(ks, map(str, ks))
        axes.xaxis.set_minor_locator(NullLocator())
        percent(axes)

    return draw


def pass_rates(
    arms: Arms, results: Mapping[Arm, Result] | None = None, title: str = "Share of held-out problems"
) -> Panel:
    """`results` default to the arms' last."""

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            result = results[arm] if results else final_result(arm)
            axes.plot(*pass_rate_shares(result.correct, result.eval_set.samples), **pen.line(True), clip_on=False)
        axes.set(title=title, xlabel="pass rate", ylim=(0, None))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        percent(axes)

    return draw


def one_against_another(title: str, arms: Arms, x: str, y: str, xlabel: str, log: bool = True) -> Panel:
    """For probes, whose seeds share their values of `x`. The x axis is logarithmic."""

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            _band(axes, seed_curves(arm, y, smoothed=False).set_axis(arm.runs[0].series(x)), pen, markers=True)
        axes.set(title=title, xlabel=xlabel, xscale="log", yscale="log" if log else "linear", xmargin=0.05)
        for axis in (axes.xaxis, axes.yaxis)[: 1 + log]:
            axis.set_major_formatter(lambda value, _: f"1e{round(np.log10(value))}")
            axis.set_minor_locator(NullLocator())

    return draw


def intervals(title: str, series: dict[str, dict[str, Effect]], names: bool = True) -> Panel:
    """Effects with their intervals: a colour for each series, and a row for each of its entries."""

    def draw(axes: Axes) -> None:
        for number, ((label, effects), colour) in enumerate(zip(series.items(), PALETTE, strict=False)):
            values = np.array([[e.estimate.mean, e.estimate.low, e.estimate.high] for e in effects.values()])
            mean, low, high = values.T * [effect.unit.scale for effect in effects.values()]
            rows = np.arange(len(effects)) + min(0.25, 0.7 / len(series)) * (number - (len(series) - 1) / 2)
            plot = partial(axes.errorbar, fmt=MARKERS[number], color=colour, markersize=4.5, linewidth=1.2)
            plot(mean, rows, xerr=[mean - low, high - mean], label=label)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_yticks(range(len(effects)), effects if names else [""] * len(effects))
        axes.set(title=title, ylim=(len(effects) - 0.5, -0.5), xmargin=0.05)

    return draw


def _band(axes: Axes, by_seed: pd.DataFrame, pen: Pen, markers: bool = False) -> None:
    """The mean over the seeds that have each step, in a band from the lowest seed to the highest."""
    if by_seed.empty:
        return
    kept = np.linspace(0, len(by_seed) - 1, min(len(by_seed), MOST_POINTS)).round().astype(int)
    steps, values = by_seed.index.to_numpy()[kept], by_seed.to_numpy()[kept]
    axes.plot(steps, np.nanmean(values, axis=1), **pen.line(markers or len(kept) == 1))
    if values.shape[1] > 1:
        _shade(axes, steps, np.nanmin(values, axis=1), np.nanmax(values, axis=1), pen)


def _shade(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, pen: Pen) -> None:
    axes.fill_between(x, low, high, color=pen.colour, alpha=0.15, linewidth=0)
