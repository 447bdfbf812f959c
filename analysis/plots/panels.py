"""The panels that both a sweep's figures and the experiments' are made of."""

from collections.abc import Mapping
from dataclasses import astuple
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter
from numpy.typing import ArrayLike

from analysis.arms import Arm
from analysis.curves import mean_curve, score_curves, seed_curves, split_seeds
from analysis.evaluations import EvalSet
from analysis.plots.layout import Arms, Panel, legend_pens, log_scale, over_steps, percent
from analysis.plots.style import DASHED, DOTTED, GREY, Pen
from analysis.results import Result, final_result

if TYPE_CHECKING:
    from analysis.findings.claims import Effect

Points = TypeVar("Points", pd.Series, pd.DataFrame)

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
    """A metric's mean over seeds, in a band from the lowest to the highest.

    With `targets`, entropy has its target as dashes and its floor as dots. The curves end with the shortest arm's,
    unless `whole`.
    """

    def draw(axes: Axes) -> None:
        last_step = None if whole else min(arm.start + arm.settings["steps"] for arm in arms)
        for arm, pen in legend_pens(axes, arms).items():
            _band(axes, seed_curves(arm, key, smoothed, last_step), pen)
            if targets and key == "entropy":
                _targets(axes, arm, pen, last_step)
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
    """avg, pass, maj or distinct during training. Arms with several held-out sets need one named in `on`."""
    eval_set = on if isinstance(on, EvalSet) else final_result(next(iter(arms)), on).eval_set

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            scores = score_curves(arm, eval_set, metric)
            _band(axes, scores, pen, markers=len(scores) <= MOST_MARKERS)
        over_steps(axes, f"{title} {metric}@{eval_set.samples}")
        if metric != "distinct":
            percent(axes)

    return draw


def entropy_and_scores(arms: Arms, log: bool = False, on: str | None = None) -> list[Panel]:
    return [curves("Entropy (nats)", arms, log=log), held_out(arms, "avg", on), held_out(arms, "pass", on)]


def pass_at_k(
    arms: Arms, results: Mapping[Arm, Result] | None = None, title: str = "Final pass@k", metric: str = "pass"
) -> Panel:
    """pass or distinct against k, with 95% intervals from three seeds on. `results` default to the arms' last."""

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            result = results[arm] if results else final_result(arm)
            samples = result.eval_set.samples
            ks = sorted({2**power for power in range(samples.bit_length())} | {samples})
            estimates = list(filter(None, (result.mean_of(metric, k) for k in ks)))
            axes.plot(ks, [e.mean for e in estimates], **pen.line(markers=True), clip_on=False)
            if len(result.runs) > 2:
                _shade(axes, ks, [e.low for e in estimates], [e.high for e in estimates], pen)
        axes.set(title=title, xlabel="k", xscale="log")
        axes.set_xticks(ks, map(str, ks))
        axes.xaxis.set_minor_locator(NullLocator())
        if metric == "pass":
            percent(axes)

    return draw


def pass_rates(
    arms: Arms, results: Mapping[Arm, Result] | None = None, title: str = "Share of held-out problems"
) -> Panel:
    """`results` default to the arms' last."""

    def draw(axes: Axes) -> None:
        for arm, pen in legend_pens(axes, arms, markers=True).items():
            result = results[arm] if results else final_result(arm)
            axes.plot(*_pass_rate_shares(result.correct, result.eval_set.samples), **pen.line(True), clip_on=False)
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


def intervals(title: str, arms: Arms, effects: Mapping[Arm, Mapping[str, "Effect"]]) -> Panel:
    """Each arm's effects with their intervals, in a row for each name."""
    names = list(dict.fromkeys(name for own in effects.values() for name in own))

    def draw(axes: Axes) -> None:
        pens = legend_pens(axes, arms)
        for number, (arm, own) in enumerate(effects.items()):
            mean, low, high = np.array([e.unit.scale * np.array(astuple(e.estimate)) for e in own.values()]).T
            offset = min(0.25, 0.8 / len(effects)) * (number - (len(effects) - 1) / 2)
            rows = [names.index(name) + offset for name in own]
            axes.errorbar(mean, rows, xerr=[mean - low, high - mean], fmt="o", color=pens[arm].colour, ms=2.5, lw=1)
        axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
        axes.set_yticks(range(len(names)), names)
        axes.set(title=title, ylim=(len(names) - 0.5, -0.5), xmargin=0.05)

    return draw


def _pass_rate_shares(correct: np.ndarray, samples: int) -> tuple[list[float], list[float]]:
    """Pass rates, and the share of problems at each. Never solved and always solved have bins of their own."""
    bins = [np.array([0]), *np.array_split(np.arange(1, samples), min(samples - 1, 7)), np.array([samples])]
    return [counts.mean() / samples for counts in bins], [float(np.isin(correct, counts).mean()) for counts in bins]


def _targets(axes: Axes, arm: Arm, pen: Pen, last_step: int | None) -> None:
    for key in TARGETS:
        target = mean_curve(seed_curves(arm, key, smoothed=False, last_step=last_step))
        if len(target):
            axes.plot(target, color=pen.colour, linewidth=0.8, linestyle=DASHED)
    # Each seed has a floor of its own, and only at some steps.
    for run in arm.runs:
        if "control/floor" in run.metrics:
            floor = run.metrics["control/floor"].set_axis(run.metrics.index + run.start).loc[:last_step]
            axes.plot(floor, color=pen.colour, linewidth=0.8, linestyle=DOTTED)


def _band(axes: Axes, by_seed: pd.DataFrame, pen: Pen, markers: bool = False) -> None:
    """The mean of the seeds that cover all the steps, in a band from the lowest to the highest.

    Any other seed is a thin line of its own, which ends in a cross.
    """
    whole, partial_seeds = split_seeds(by_seed)
    if not whole.empty:
        whole = _thinned(whole)
        axes.plot(whole.index, whole.mean(axis=1), **pen.line(markers or len(whole) == 1))
        if whole.shape[1] > 1:
            _shade(axes, whole.index, whole.min(axis=1), whole.max(axis=1), pen)
    for _, seed in partial_seeds.items():
        if seed.notna().any():
            curve = _thinned(seed.dropna())
            axes.plot(curve, color=pen.colour, linewidth=0.6, marker="x", markeredgewidth=0.9, markevery=[-1])


def _thinned(values: Points) -> Points:
    return values.iloc[np.linspace(0, len(values) - 1, min(len(values), MOST_POINTS)).round().astype(int)]


def _shade(axes: Axes, x: ArrayLike, low: ArrayLike, high: ArrayLike, pen: Pen) -> None:
    axes.fill_between(x, low, high, color=pen.colour, alpha=0.15, linewidth=0)
