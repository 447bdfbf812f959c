"""The figures of any runs. A function's name is the file's, and its docstring the caption. It gives the panels
that have data."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from analysis.arms import Arm
from analysis.curves import mean_curve, score_curves, seed_curves
from analysis.evaluations import METRICS, EvalSet, worst_doubts
from analysis.plots import panels
from analysis.plots.layout import Panel, legend_pens, over_steps, percent
from analysis.plots.style import GREY, INK, Pens
from analysis.results import Result, Selection
from analysis.trends import logged_scores

REGIONS = {
    "e1": "E1\nA > 0\nlikely",
    "e2": "E2\nA > 0\nunlikely",
    "e3": "E3\nA < 0\nlikely",
    "e4": "E4\nA < 0\nunlikely",
}


def training(selection: Selection, pens: Pens) -> list[Panel]:
    """Smoothed training curves: the mean over seeds, in a band from the lowest seed to the highest.
    A seed that ended early is left out of both, and drawn as a thin line."""
    logged = _having(pens, "entropy")
    peaks = [mean_curve(seed_curves(arm, "entropy")).max() for arm in logged]
    # A run whose entropy exploded would flatten all the others.
    log = bool(peaks) and 0 < 10 * min(peaks) < max(peaks)
    entropy = [panels.curves("Entropy (nats)", logged, log=log, targets=False, whole=True)] if logged else []
    return entropy + _curves(pens, {"reward": "Reward", "grad_norm": "Gradient norm"})


def mix(selection: Selection, pens: Pens) -> list[Panel]:
    """Entropy and reward on each set of a training mix."""
    logged = {key for arm in pens for run in arm.runs for key in run.metrics}
    titles = {}
    for key in sorted(logged):
        of_a_set = re.fullmatch(r"train/(.+)/(entropy|reward)", key)
        if of_a_set:
            titles[key] = f"{of_a_set[1]}: {of_a_set[2]}"
    return _curves(pens, titles)


def control(selection: Selection, pens: Pens) -> list[Panel]:
    """Entropy under a controller, with its floor as dots and its target or limits as dashes, and what it applied.
    Alpha below 0 raises entropy."""
    pens = _having(pens, "control/target", "control/alpha", "control/boost")
    with_floor = _having(pens, "control/floor")

    def when_it_acted(axes: Axes) -> None:
        runs = [(run, pen) for arm, pen in with_floor.items() for run in arm.runs]
        for row, (run, pen) in enumerate(runs):
            alpha = run.series("control/alpha")
            steps = alpha.index + run.start
            axes.plot(steps, np.full(len(steps), row), color=GREY, linewidth=0.5, zorder=0)
            for acted, opacity in ((alpha < 0, 1.0), (alpha > 0, 0.3)):
                axes.fill_between(steps, row - 0.35, row + 0.35, acted, color=pen.colour, alpha=opacity, linewidth=0.6)
        over_steps(axes, "Raised (dark) and lowered (pale)")
        axes.set_yticks(range(len(runs)), [f"seed {run.seed}" for run, _ in runs])
        axes.set_ylim(len(runs) - 0.5, -0.5)
        axes.grid(False)

    titles = {
        "entropy": f"Entropy and {'floor' if with_floor else 'target'} (nats)",
        "control/alpha": "Alpha",
        "control/boost": "Boost (1 is on)",
    }
    return _curves(pens, titles, targets=True) + ([when_it_acted] if with_floor else [])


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
    found = []
    for eval_set, takers in _taken_twice(selection, pens).items():
        results = [result for arm in takers for result in selection.history[arm][eval_set]]
        title = _marked(selection.titles[eval_set], results) + ":"
        for metric in METRICS if eval_set.samples > 1 else METRICS[:1]:
            if any(len(score_curves(arm, eval_set, metric)) for arm in takers):
                found.append(panels.held_out(takers, metric, eval_set, title))
    return found


def log_scores(selection: Selection, pens: Pens) -> list[Panel]:
    """The scores in other trainers' logs, in their own units, beside those of our runs that have the same key."""
    keys = [key for arm in pens if arm.imported for key in logged_scores(arm)]
    return _curves(pens, {key: key.removeprefix("eval/") for key in keys})


def pass_at_k(selection: Selection, pens: Pens) -> list[Panel]:
    """Unbiased pass@k against k at the chosen checkpoint, with 95% intervals over seeds and problems.
    An arm of one seed or two has none."""
    return _of_chosen(selection, pens, panels.pass_at_k, "pass@k")


def distinct_at_k(selection: Selection, pens: Pens) -> list[Panel]:
    """The expected number of different answers, or of different right responses, among k samples."""
    return _of_chosen(selection, pens, partial(panels.pass_at_k, metric="distinct"), "distinct@k", needs="distinct")


def pass_rates(selection: Selection, pens: Pens) -> list[Panel]:
    """The share of problems at each pass rate, at the chosen checkpoint, over all seeds.
    Never solved and always solved have bins of their own."""
    return _of_chosen(selection, pens, panels.pass_rates, "problems")


def accuracy_entropy(selection: Selection, pens: Pens) -> list[Panel]:
    """Accuracy against training entropy, averaged over seeds. The large marker is the last step."""

    def draw(eval_set: EvalSet, takers: Pens, axes: Axes) -> None:
        for arm, pen in legend_pens(axes, takers, markers=True).items():
            entropy, accuracy = mean_curve(seed_curves(arm, "entropy")), mean_curve(score_curves(arm, eval_set))
            if entropy.empty or accuracy.empty:
                continue
            # A step's entropy is measured before its update, on the weights of the step before.
            x, y = np.interp(accuracy.index + 1, entropy.index, entropy), accuracy.to_numpy()
            axes.plot(x, y, **pen.line(markers=True), linewidth=0.9, markersize=2.5)
            axes.plot(x[-1], y[-1], **pen.line(markers=True), markersize=7)
        results = [result for arm in takers for result in selection.history[arm][eval_set]]
        axes.set(
            title=f"{_marked(selection.titles[eval_set], results)}: avg@{eval_set.samples}",
            xlabel="entropy (nats)",
            xmargin=0.05,
        )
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
        r = pd.concat(points.values()).corr(min_periods=3).iloc[0, 1]
        if np.isfinite(r):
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
        panels.curves(title, _having(pens, key), key, smoothed=not key.startswith(exact), targets=targets, whole=True)
        for key, title in titles.items()
        if _having(pens, key)
    ]


def _having(pens: Pens, *keys: str) -> Pens:
    """The trained arms that logged any of these metrics."""
    return {
        arm: pen
        for arm, pen in pens.items()
        if arm.method and any(key in run.metrics for run in arm.runs for key in keys)
    }


def _taken_twice(selection: Selection, pens: Pens) -> dict[EvalSet, Pens]:
    """For each held-out set, the arms that have a score on it at two steps or more."""
    takers: dict[EvalSet, Pens] = {}
    for eval_set in selection.titles:
        for arm, pen in pens.items():
            results = selection.history.get(arm, {}).get(eval_set, [])
            if sum(not result.withheld for result in results) > 1:
                takers.setdefault(eval_set, {})[arm] = pen
    return takers


def _of_chosen(
    selection: Selection,
    pens: Pens,
    panel: Callable[[Pens, dict[Arm, Result], str], Panel],
    title: str,
    needs: str = "pass",
) -> list[Panel]:
    """A panel for each held-out set with two samples or more, of the arms that have the metric that it `needs`."""
    found = []
    for eval_set, name in selection.titles.items():
        results = {arm: own[eval_set] for arm, own in selection.chosen.items() if eval_set in own}
        results = {arm: result for arm, result in results.items() if not result.withheld and result.mean_of(needs)}
        if results and eval_set.samples > 1:
            found.append(
                panel({arm: pens[arm] for arm in results}, results, f"{_marked(name, results.values())}: {title}")
            )
    return found


def _marked(title: str, results: Iterable[Result]) -> str:
    marks = worst_doubts(evaluation for result in results for evaluation in result.evaluations.values())
    return f"{title} (up to {', '.join(marks)})" if marks else title


FIGURES: list[Callable[[Selection, Pens], list[Panel]]] = [
    training,
    log_scores,
    metrics,
    mix,
    control,
    clipping,
    held_out,
    pass_at_k,
    distinct_at_k,
    pass_rates,
    accuracy_entropy,
    prediction,
    regions,
    discriminator,
]
