"""What a run's curves say in plain words: how far entropy fell, by which step, and how much was gained by then."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.arms import Arm
from analysis.cells import LOGGED, Cell, Column, Row, Table
from analysis.curves import mean_curve, seed_curves

MOST_OF_THE_FALL = 0.9
SMALLEST_FALL = 0.1
"""Of the first entropy. A smaller one has no step worth naming."""

METHOD = (
    "The fall runs from the start of the smoothed curve to its lowest point, and its step is the first by which nine "
    "tenths of it had happened. A gain runs from the first value to the last. The reward is smoothed too; scores are "
    "as they were logged, in their own units."
)


@dataclass(frozen=True)
class Fall:
    """Of the smoothed entropy."""

    start: float
    lowest: float
    step: int

    @property
    def share(self) -> float:
        return 1 - self.lowest / self.start


@dataclass(frozen=True)
class Gain:
    name: str
    curve: pd.Series
    by_step: int | None
    """Its last step up to that of the fall, if that is not its first."""

    @property
    def share(self) -> float | None:
        """How much of it had come by then."""
        first, last = self.curve.iloc[[0, -1]]
        if not self.by_step or last <= first:
            return None
        return float(np.clip((self.curve[self.by_step] - first) / (last - first), 0, 1))


@dataclass(frozen=True)
class Trend:
    arm: Arm
    entropy: pd.Series
    smoothed: pd.Series
    fall: Fall | None
    gains: list[Gain]

    @property
    def sentences(self) -> list[str]:
        return [self._of_entropy(), *map(self._of_gain, self.gains)]

    def _of_entropy(self) -> str:
        if self.entropy.empty:
            return "It has no entropy."
        logged, end = f"Entropy was {_ends(self.entropy)}.", self.smoothed.iloc[-1]
        if not self.fall:
            start = self.smoothed.iloc[0]
            return f"{logged} Smoothed, it went from {start:.3g} to {end:.3g}, and never fell by {SMALLEST_FALL:.0%}."
        fall = self.fall
        fell = f"Smoothed, it fell by {fall.share:.0%}, from {fall.start:.3g} to {fall.lowest:.3g}"
        rose = f" It then rose again, to {end:.3g}." if end - fall.lowest > (fall.start - fall.lowest) / 4 else ""
        return f"{logged} {fell}, and nine tenths of that by step {fall.step}.{rose}"

    def _of_gain(self, gain: Gain) -> str:
        curve = gain.curve
        first, last = curve.iloc[[0, -1]]
        subject = "The smoothed reward" if gain.name == "reward" else gain.name
        text = f"{subject} was {_ends(curve)}"
        if gain.name != "reward" and curve.max() > max(first, last):
            text += f", with a best of {curve.max():.3g} at step {curve.idxmax()}"
        if len(curve) < 2 or not self.fall:
            return f"{text}."
        if last <= first:
            return f"{text}: no gain."
        if gain.share is None:
            return f"{text}. Its second value is from after the fall, at step {curve.index[1]}."
        return (
            f"{text}. By step {gain.by_step} it was {curve[gain.by_step]:.3g}: {gain.share:.0%} of its gain had come."
        )


def trends(arms: Sequence[Arm]) -> list[Trend]:
    """Of other trainers' logs, and of our runs beside them."""
    if not any(arm.imported for arm in arms):
        return []
    return [_trend(arm) for arm in sorted(arms, key=lambda arm: not arm.imported) if arm.method]


def trend_table(arms: Sequence[Arm]) -> Table:
    found, rows = trends(arms), []
    for trend in found:
        entropy = _first_and_last("entropy", trend.entropy)
        if trend.fall:
            entropy["entropy", "fall (%)"] = Cell(f"{100 * trend.fall.share:.0f}", 100 * trend.fall.share)
            entropy["entropy", "by step"] = Cell(str(trend.fall.step), trend.fall.step)
        for gain in trend.gains:
            cells = entropy | _first_and_last(LOGGED, gain.curve)
            if gain.share is not None:
                cells[LOGGED, "gain by then (%)"] = Cell(f"{100 * gain.share:z.0f}", 100 * gain.share)
            rows.append(Row({"run": trend.arm.label, "score": gain.name}, cells))
        if entropy and not trend.gains:
            rows.append(Row({"run": trend.arm.label, "score": ""}, entropy))
    columns = [("entropy", name) for name in ("first", "last", "fall (%)", "by step")]
    columns += [(LOGGED, name) for name in ("first", "last", "gain by then (%)")]
    notes = [METHOD]
    for arm in (trend.arm for trend in found if trend.arm.imported):
        taken = ", ".join(f"{ours}={theirs}" for ours, theirs in arm.imported["keys"].items())
        notes.append(f"Keys of {arm.name}: {taken}.")
    return Table("trends", "The fall of entropy, and the gain by then", columns, rows, notes)


def logged_scores(arm: Arm) -> list[str]:
    return list(dict.fromkeys(key for run in arm.runs for key in run.metrics if key.startswith("eval/")))


def _trend(arm: Arm) -> Trend:
    smoothed = mean_curve(seed_curves(arm, "entropy"))
    fall = _fall(smoothed)
    # Our own scores stand in their table, with their doubts.
    keys = ["reward", *(logged_scores(arm) if arm.imported else ())]
    gains = []
    for key in keys:
        curve = mean_curve(seed_curves(arm, key, smoothed=key == "reward"))
        if len(curve):
            by_then = [step for step in curve.index[1:] if fall and step <= fall.step]
            gains.append(Gain(key, curve, max(by_then, default=None)))
    return Trend(arm, mean_curve(seed_curves(arm, "entropy", smoothed=False)), smoothed, fall, gains)


def _fall(entropy: pd.Series) -> Fall | None:
    if entropy.empty or not 0 <= entropy.min() < (1 - SMALLEST_FALL) * entropy.iloc[0]:
        return None
    start, lowest = entropy.iloc[0], entropy.min()
    mostly_fallen = entropy <= start - MOST_OF_THE_FALL * (start - lowest)
    return Fall(start, lowest, int(mostly_fallen.idxmax()))


def _ends(curve: pd.Series) -> str:
    return " and ".join(f"{curve[step]:.3g} at step {step}" for step in curve.index[[0, -1]].unique())


def _first_and_last(group: str, curve: pd.Series) -> dict[Column, Cell]:
    if curve.empty:
        return {}
    ends = {"first": curve.iloc[0], "last": curve.iloc[-1]}
    return {(group, name): Cell(f"{value:.3g}", value) for name, value in ends.items()}
