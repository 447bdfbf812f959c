"""The figures. A function's name is the file's, and its docstring the caption. Without data it gives None."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from analysis.arms import Arm
from analysis.panels import band, grid, having, pass_rate_shares, percent, seed_curves, shade
from analysis.results import Result, Selection
from analysis.runs import Exam
from analysis.style import DASHED, GREY, INK, Pen

Pens = dict[Arm, Pen]

REGIONS = {
    "e1": "E1\nA > 0\nlikely",
    "e2": "E2\nA > 0\nunlikely",
    "e3": "E3\nA < 0\nlikely",
    "e4": "E4\nA < 0\nunlikely",
}


def training(selection: Selection, pens: Pens) -> Figure | None:
    """Smoothed training curves: the mean over seeds, in a band from the lowest seed to the highest."""
    titles = {"entropy": "Entropy (nats)", "reward": "Reward", "grad_norm": "Gradient norm"}
    return _curves(pens, titles)


def control(selection: Selection, pens: Pens) -> Figure | None:
    """Entropy under a controller, with its target or limits as thin black dashes, and what it applied."""
    controlled = having(pens, "control/target", "control/alpha", "control/boost")
    titles = {
        "entropy": "Entropy and target (nats)",
        "control/alpha": "Alpha",
        "control/boost": "Boost (1 is on)",
    }
    if figure := _curves(controlled, titles):
        for key in ("control/target", "control/low", "control/high"):
            for arm in having(controlled, key):
                level = seed_curves(arm, key, smoothed=False).mean(axis=1)
                figure.axes[0].plot(level, color="black", linewidth=0.7, linestyle=DASHED)
    return figure


def clipping(selection: Selection, pens: Pens) -> Figure | None:
    """The mean clipping thresholds, and the shares of tokens that were clipped or dropped."""
    titles = {"clip/upper": "Upper threshold", "clip/lower": "Lower threshold"}
    titles["clip_frac"] = "Tokens clipped"
    if any(run.series("dropped_frac").any() for arm in pens for run in arm.runs):
        titles["dropped_frac"] = "Tokens dropped"
    return _curves(pens, titles)


def discriminator(selection: Selection, pens: Pens) -> Figure | None:
    """Batch means of the discriminator S* and of centred S*, and the latter's covariance with advantage."""
    titles = {
        "ledger/s_star": "Mean S*",
        "ledger/s_centred": "Mean centred S*",
        "ledger/covariance": "Covariance",
    }
    return _curves(pens, titles)


def prediction(selection: Selection, pens: Pens) -> Figure | None:
    """Measured against predicted entropy change, a point for each ledger step; r is over all points.
    The prediction in logit space has a scale of its own, so only the other is held against the diagonal."""
    titles = {"ledger/predicted_param": "Parameter space", "ledger/predicted_logit": "Logit space"}
    pens = having(pens, "ledger/measured")
    if not (titles := {key: title for key, title in titles.items() if having(pens, key)}):
        return None
    figure, panels = grid(list(titles.values()), "predicted change (nats)", pens, markers=True)
    for axes, key in zip(panels, titles, strict=True):
        points = {
            arm: pd.concat([run.metrics.reindex(columns=[key, "ledger/measured"]) for run in arm.runs]).dropna()
            for arm in pens
        }
        for arm, pen in pens.items():
            dots: dict[str, Any] = pen.line(markers=True) | {"linestyle": "none"}
            axes.plot(*points[arm].to_numpy().T, **dots, alpha=0.6, markersize=3)
        if np.isfinite(r := pd.concat(points.values()).corr(min_periods=3).iloc[0, 1]):
            axes.set_title(f"{titles[key]}, r = {r:.2f}")
        if key == "ledger/predicted_param":
            axes.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
        else:
            axes.set_xlabel("predicted change (own scale)")
        axes.set_rasterization_zorder(2.1 if sum(map(len, points.values())) > 2000 else None)
        axes.margins(0.05)
    panels[0].set_ylabel("measured change (nats)")
    return figure


def regions(selection: Selection, pens: Pens) -> Figure | None:
    """The ledger by region, averaged over steps and seeds; whiskers span the seeds.
    A negative share of the predicted change lowers entropy."""
    titles = {
        "tokens": "Share of tokens",
        "clipped": "Share of clipped tokens",
        "predicted": "Share of predicted change",
    }
    if not (pens := having(pens, "ledger/e1/tokens")):
        return None
    figure, panels = grid(list(titles.values()), "", pens)
    width = 0.8 / len(pens)
    keys = [f"ledger/{region}/{key}" for key in titles for region in REGIONS]
    means = {  # seeds by panels by regions
        arm: np.ma.masked_invalid([run.metrics.reindex(columns=keys).mean() for run in arm.runs]).reshape(-1, 3, 4)
        for arm in pens
    }
    for panel, axes in enumerate(panels):
        for number, (arm, pen) in enumerate(pens.items()):
            by_seed = means[arm][:, panel]
            x = np.arange(len(REGIONS)) - 0.4 + (number + 0.5) * width
            axes.bar(x, by_seed.mean(0).filled(0), 0.9 * width, color=pen.colour)
            axes.vlines(x, by_seed.min(0), by_seed.max(0), color="black", linewidth=0.7)
        axes.axhline(0, color=INK, linewidth=0.7)
        axes.set_xticks(range(len(REGIONS)), list(REGIONS.values()), fontsize=7.5)
        percent(axes)
        if not any(by_panel[:, panel].any() for by_panel in means.values()):
            axes.set_ylim(0, 1)
            axes.text(0.5, 0.5, "none", color=GREY, ha="center", transform=axes.transAxes)
    return figure


def held_out(selection: Selection, pens: Pens) -> Figure | None:
    """Held-out scores during training: the mean over seeds, in a band from the lowest seed to the highest."""
    if not (histories := _histories(selection)):
        return None
    metrics = [(exam, k) for exam in histories for k in sorted({1, exam.samples})]
    titles = [f"{selection.titles[exam]}: {'avg' if k == 1 else 'pass'}@{exam.samples}" for exam, k in metrics]
    figure, panels = grid(titles, "step", _among(pens, histories), markers=True)
    for axes, (exam, k) in zip(panels, metrics, strict=True):
        for arm, results in histories[exam].items():
            by_step = {r.step: dict(zip(r.seeds, r.scores(k).mean(axis=1), strict=True)) for r in results}
            band(
                axes,
                pd.DataFrame.from_dict(by_step, orient="index").sort_index(),
                pens[arm],
                len(results) <= 25,
            )
        percent(axes)
    return figure


def pass_at_k(selection: Selection, pens: Pens) -> Figure | None:
    """Unbiased pass@k against k at the chosen checkpoint, with 95% intervals over seeds and problems."""
    if not (chosen := _chosen(selection)):
        return None
    titles = [f"{selection.titles[exam]}: pass@k" for exam in chosen]
    figure, panels = grid(titles, "k", _among(pens, chosen), markers=True)
    for axes, (exam, results) in zip(panels, chosen.items(), strict=True):
        ks = sorted({2**power for power in range(exam.samples.bit_length())} | {exam.samples})
        for arm, result in results.items():
            estimates = [result.estimate(k) for k in ks]
            axes.plot(ks, [e.mean for e in estimates], **pens[arm].line(markers=True), clip_on=False)
            shade(axes, ks, [e.low for e in estimates], [e.high for e in estimates], pens[arm])
        axes.set_xscale("log", base=2)
        axes.set_xticks(ks, map(str, ks))
        axes.xaxis.set_minor_locator(NullLocator())
        percent(axes)
    return figure


def pass_rates(selection: Selection, pens: Pens) -> Figure | None:
    """The share of problems at each pass rate, at the chosen checkpoint, over all seeds.
    Never solved and always solved have bins of their own."""
    if not (chosen := _chosen(selection)):
        return None
    titles = [f"{selection.titles[exam]}: problems" for exam in chosen]
    figure, panels = grid(titles, "pass rate", _among(pens, chosen), markers=True)
    for axes, (exam, results) in zip(panels, chosen.items(), strict=True):
        for arm, result in results.items():
            axes.plot(*pass_rate_shares(result.correct, exam.samples), **pens[arm].line(True), clip_on=False)
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        percent(axes)
    return figure


def accuracy_entropy(selection: Selection, pens: Pens) -> Figure | None:
    """Accuracy against training entropy, averaged over seeds. The large marker is the last step."""
    if not (histories := _histories(selection)) or not having(_among(pens, histories), "entropy"):
        return None
    titles = [f"{selection.titles[exam]}: avg@{exam.samples}" for exam in histories]
    figure, panels = grid(titles, "entropy (nats)", _among(pens, histories), markers=True)
    for axes, by_arm in zip(panels, histories.values(), strict=True):
        for arm, results in by_arm.items():
            if len(entropy := seed_curves(arm, "entropy").mean(axis=1)):
                # A step's entropy is measured before its update, on the weights of the step before.
                x = np.interp([(result.step or 0) + 1 for result in results], entropy.index, entropy)
                y = [result.scores(1).mean() for result in results]
                axes.plot(x, y, **pens[arm].line(markers=True), linewidth=0.9, markersize=2.5)
                axes.plot(x[-1], y[-1], **pens[arm].line(markers=True), markersize=7)
        axes.margins(0.05)
        percent(axes)
    return figure


def _curves(pens: Pens, titles: dict[str, str]) -> Figure | None:
    pens = having(pens, *titles)
    if not (titles := {key: title for key, title in titles.items() if having(pens, key)}):
        return None
    figure, panels = grid(list(titles.values()), "step", pens)
    for axes, key in zip(panels, titles, strict=True):
        for arm, pen in pens.items():
            # Schedules and switches are exact, and smoothing would round their jumps.
            band(axes, seed_curves(arm, key, smoothed=not key.startswith(("clip/", "control/boost"))), pen)
        if key.endswith("_frac"):
            axes.set_ylim(0, max(axes.get_ylim()[1], 1e-4))
            percent(axes)
    return figure


def _among(pens: Pens, by_exam: dict[Exam, dict]) -> Pens:
    return {arm: pen for arm, pen in pens.items() if any(arm in by_arm for by_arm in by_exam.values())}


def _histories(selection: Selection) -> dict[Exam, dict[Arm, list[Result]]]:
    """The exams that were taken at two steps or more."""
    by_exam = {
        exam: {arm: exams[exam] for arm, exams in selection.history.items() if len(exams.get(exam, [])) > 1}
        for exam in selection.titles
    }
    return {exam: by_arm for exam, by_arm in by_exam.items() if by_arm}


def _chosen(selection: Selection) -> dict[Exam, dict[Arm, Result]]:
    """The exams with two samples or more."""
    by_exam = {
        exam: {arm: results[exam] for arm, results in selection.chosen.items() if exam in results}
        for exam in selection.titles
    }
    return {exam: by_arm for exam, by_arm in by_exam.items() if by_arm and exam.samples > 1}


FIGURES: list[Callable[[Selection, Pens], Figure | None]] = [
    training,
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
