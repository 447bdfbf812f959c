"""The figures of any runs. A function's name is the file's, and its docstring the caption. It gives the panels
that have data."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.arms import Arm
from analysis.plots import panels
from analysis.plots.layout import Panel, legend_pens, percent
from analysis.plots.series import score_curves, seed_curves
from analysis.plots.style import GREY, INK, Pens
from analysis.results import Result, Selection
from analysis.runs import EvalSet

REGIONS = {
    "e1": "E1\nA > 0\nlikely",
    "e2": "E2\nA > 0\nunlikely",
    "e3": "E3\nA < 0\nlikely",
    "e4": "E4\nA < 0\nunlikely",
}


def training(selection: Selection, pens: Pens) -> list[Panel]:
    """Smoothed training curves: the mean over seeds, in a band from the lowest seed to the highest."""
    return _curves(pens, {"entropy": "Entropy (nats)", "reward": "Reward", "grad_norm": "Gradient norm"})


def control(selection: Selection, pens: Pens) -> list[Panel]:
    """Entropy under a controller, with its target or limits as thin dashes, and what it applied."""
    titles = {"entropy": "Entropy and target (nats)", "control/alpha": "Alpha", "control/boost": "Boost (1 is on)"}
    return _curves(_having(pens, "control/target", "control/alpha", "control/boost"), titles, targets=True)


def clipping(selection: Selection, pens: Pens) -> list[Panel]:
    """The mean clipping thresholds, and the shares of tokens that were clipped or dropped."""
    titles = {"clip/upper": "Upper threshold", "clip/lower": "Lower threshold", "clip_frac": "Tokens clipped"}
    if any(run.series("dropped_frac").any() for arm in pens for run in arm.runs):
        titles["dropped_frac"] = "Tokens dropped"
    return _curves(pens, titles)


def metrics(selection: Selection, pens: Pens) -> list[Panel]:
    """The metrics that were asked for: the mean over seeds, in a band from the lowest seed to the highest."""
    return _curves(pens, {key: key for key in selection.metrics})


def held_out(selection: Selection, pens: Pens) -> list[Panel]:
    """Held-out scores during training: the mean over seeds, in a band from the lowest seed to the highest."""
    return [
        panels.held_out(takers, metric, eval_set, f"{selection.titles[eval_set]}:")
        for eval_set, takers in _taken_twice(selection, pens).items()
        for metric in ("avg", "pass")[: eval_set.samples]
    ]


def pass_at_k(selection: Selection, pens: Pens) -> list[Panel]:
    """Unbiased pass@k against k at the chosen checkpoint, with 95% intervals over seeds and problems.
    An arm of one seed or two has none."""
    return _of_chosen(selection, pens, panels.pass_at_k, "pass@k")


def pass_rates(selection: Selection, pens: Pens) -> list[Panel]:
    """The share of problems at each pass rate, at the chosen checkpoint, over all seeds.
    Never solved and always solved have bins of their own."""
    return _of_chosen(selection, pens, panels.pass_rates, "problems")


def accuracy_entropy(selection: Selection, pens: Pens) -> list[Panel]:
    """Accuracy against training entropy, averaged over seeds. The large marker is the last step."""

    def draw(eval_set: EvalSet, takers: Pens, axes: Axes) -> None:
        for arm, pen in legend_pens(axes, takers, markers=True).items():
            entropy, accuracy = seed_curves(arm, "entropy").mean(axis=1), score_curves(arm, eval_set, 1).mean(axis=1)
            # A step's entropy is measured before its update, on the weights of the step before.
            x, y = np.interp(accuracy.index + 1, entropy.index, entropy), accuracy.to_numpy()
            axes.plot(x, y, **pen.line(markers=True), linewidth=0.9, markersize=2.5)
            axes.plot(x[-1], y[-1], **pen.line(markers=True), markersize=7)
        axes.set(title=f"{selection.titles[eval_set]}: avg@{eval_set.samples}", xlabel="entropy (nats)", xmargin=0.05)
        percent(axes)

    return [partial(draw, *taken) for taken in _taken_twice(selection, _having(pens, "entropy")).items()]


def prediction(selection: Selection, pens: Pens) -> list[Panel]:
    """Measured against predicted entropy change, a point for each ledger step; r is over all points.
    The prediction in logit space has a scale of its own, so only the other is held against the diagonal."""
    pens = _having(pens, "ledger/measured")

    def draw(key: str, title: str, unit: str, axes: Axes) -> None:
        points = {
            arm: pd.concat([run.metrics.reindex(columns=[key, "ledger/measured"]) for run in arm.runs]).dropna()
            for arm in pens
        }
        for arm, pen in legend_pens(axes, pens, markers=True).items():
            dots: dict[str, Any] = pen.line(markers=True) | {"linestyle": "none"}
            axes.plot(*points[arm].to_numpy().T, **dots, alpha=0.6, markersize=3)
        if np.isfinite(r := pd.concat(points.values()).corr(min_periods=3).iloc[0, 1]):
            title += f", r = {r:.2f}"
        if unit == "nats":
            axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
        axes.set(title=title, xlabel=f"predicted change ({unit})", ylabel="measured change (nats)", xmargin=0.05)
        axes.locator_params("x", nbins=4)
        axes.set_rasterization_zorder(2.1 if sum(map(len, points.values())) > 2000 else None)

    kinds = [
        ("ledger/predicted_param", "Parameter space", "nats"),
        ("ledger/predicted_logit", "Logit space", "own scale"),
    ]
    return [partial(draw, *kind) for kind in kinds if _having(pens, kind[0])]


def regions(selection: Selection, pens: Pens) -> list[Panel]:
    """The ledger by region, averaged over steps and seeds; whiskers span the seeds.
    A negative share of the predicted change lowers entropy."""
    pens = _having(pens, "ledger/e1/tokens")

    def draw(key: str, title: str, axes: Axes) -> None:
        keys, width, empty = [f"ledger/{region}/{key}" for region in REGIONS], 0.8 / len(pens), True
        for number, (arm, pen) in enumerate(legend_pens(axes, pens).items()):
            by_seed = np.ma.masked_invalid([run.metrics.reindex(columns=keys).mean() for run in arm.runs])
            x = np.arange(len(REGIONS)) - 0.4 + (number + 0.5) * width
            axes.bar(x, by_seed.mean(0).filled(0), 0.9 * width, color=pen.colour)
            axes.vlines(x, by_seed.min(0), by_seed.max(0), color="black", linewidth=0.7)
            empty &= not by_seed.any()
        axes.axhline(0, color=INK, linewidth=0.7)
        axes.set_xticks(range(len(REGIONS)), list(REGIONS.values()), fontsize=7.5)
        axes.set_title(f"Share of {title}")
        percent(axes)
        if empty:
            axes.set_ylim(0, 1)
            axes.text(0.5, 0.5, "none", color=GREY, ha="center", transform=axes.transAxes)

    titles = {"tokens": "tokens", "clipped": "clipped tokens", "predicted": "predicted change"}
    return [partial(draw, *kind) for kind in titles.items() if pens]


def discriminator(selection: Selection, pens: Pens) -> list[Panel]:
    """Batch means of the discriminator S* and of centred S*, and the latter's covariance with advantage."""
    titles = {"ledger/s_star": "Mean S*", "ledger/s_centred": "Mean centred S*", "ledger/covariance": "Covariance"}
    return _curves(pens, titles)


def _curves(pens: Pens, titles: Mapping[str, str], targets: bool = False) -> list[Panel]:
    exact = ("clip/", "control/boost", "eval/")  # smoothing would round the jumps of schedules and switches
    return [
        panels.curves(title, logged, key, smoothed=not key.startswith(exact), targets=targets, whole=True)
        for key, title in titles.items()
        if (logged := _having(pens, key))
    ]


def _having(pens: Pens, *keys: str) -> Pens:
    """The trained arms that logged any of these metrics."""
    return {
        arm: pen
        for arm, pen in pens.items()
        if arm.method and any(key in run.metrics for run in arm.runs for key in keys)
    }


def _taken_twice(selection: Selection, pens: Pens) -> dict[EvalSet, Pens]:
    """For each held-out set, the arms that were evaluated on it at two steps or more."""
    takers = {
        eval_set: {arm: pen for arm, pen in pens.items() if len(selection.history.get(arm, {}).get(eval_set, [])) > 1}
        for eval_set in selection.titles
    }
    return {eval_set: pens for eval_set, pens in takers.items() if pens}


def _of_chosen(
    selection: Selection, pens: Pens, panel: Callable[[Pens, dict[Arm, Result], str], Panel], title: str
) -> list[Panel]:
    """A panel for each held-out set with two samples or more."""
    return [
        panel({arm: pens[arm] for arm in results}, results, f"{name}: {title}")
        for eval_set, name in selection.titles.items()
        if eval_set.samples > 1
        and (results := {arm: own[eval_set] for arm, own in selection.chosen.items() if eval_set in own})
    ]


FIGURES: list[Callable[[Selection, Pens], list[Panel]]] = [
    training,
    metrics,
    control,
    clipping,
    held_out,
    pass_at_k,
    pass_rates,
    accuracy_entropy,
    prediction,
    regions,
    discriminator,
]
