"""Claims, their tests, and the rule that turns intervals into a verdict. experiments/method.md states it in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis.stats import Estimate

Conclusion = Literal["reproduced", "not reproduced", "inconclusive", "not run"]
MOST_SEEDS = 1000


@dataclass(frozen=True)
class Unit:
    suffix: str
    scale: float
    decimals: int
    negligible: float
    """An effect smaller than this does not matter."""


PERCENT = Unit("%", 100, 1, negligible=0.05)
POINTS = Unit(" points", 100, 1, negligible=0.01)
CORRELATION = Unit("", 1, 2, negligible=0.1)


@dataclass(frozen=True)
class Noise:
    """What makes an interval wide, so that its width at another number of seeds can be foreseen."""

    seeds: int
    deviation: float
    """The standard deviation of one seed's effect."""
    floor: float = 0.0
    """The half-width that the choice of problems leaves, however many seeds there are."""
    logarithmic: bool = False
    """Both are of log(1 + effect)."""

    def seeds_to_separate(self, mean: float, bound: float) -> float:
        """The fewest seeds at which an interval around `mean` leaves `bound` out. It may be infinite."""
        from scipy.special import stdtrit

        distance = abs(math.log1p(mean) - math.log1p(bound) if self.logarithmic else mean - bound)
        seeds = np.arange(self.seeds + 1, MOST_SEEDS + 1)
        half_widths = np.hypot(self.floor, stdtrit(seeds - 1, 0.975) * self.deviation / np.sqrt(seeds))
        return min(seeds[half_widths < distance].tolist(), default=math.inf)


@dataclass(frozen=True)
class Effect:
    estimate: Estimate
    unit: Unit
    noise: Noise | None = None
    doubts: Sequence[str] = ()
    """Why the scores behind it are marked or withheld. The estimate of a withheld one is NaN."""

    def text(self, sign: str = "+") -> tuple[str, str]:
        """The value and its interval."""
        values = self.estimate.mean, self.estimate.low, self.estimate.high
        if not math.isfinite(values[0]):
            return "no value", ""
        largest = self.unit.scale * max(map(abs, values))
        decimals = self.unit.decimals
        if 0 < largest < 1:
            # Two digits of the largest number show, however small it is.
            decimals = max(decimals, min(1 - math.floor(math.log10(largest)), 6))
        mean, low, high = (f"{self.unit.scale * value:{sign}z.{decimals}f}" for value in values)
        return mean + self.unit.suffix, f"[{low}, {high}]" if math.isfinite(largest) else ""


@dataclass(frozen=True)
class Test:
    """That an effect lies on one side of a bound."""

    label: str
    effect: Effect
    side: Literal[1, -1]
    bound: float = 0.0
    published: float | None = None
    """The paper's value of the effect."""

    @property
    def margin(self) -> float:
        """Without it, a claimed effect that does not exist could never be refuted."""
        return 0 if self.bound else self.effect.unit.negligible

    @property
    def verdict(self) -> Conclusion:
        estimate = self.effect.estimate
        worst, best = sorted(self.side * (end - self.bound) for end in (estimate.low, estimate.high))
        if worst > 0:
            return "reproduced"
        return "not reproduced" if best < self.margin else "inconclusive"

    @property
    def needs(self) -> str:
        unit = self.effect.unit
        bound = f"{unit.scale * self.bound:g}{unit.suffix}" if self.bound else "0"
        return f"{'above' if self.side > 0 else 'below'} {bound}"

    @property
    def seeds_to_settle(self) -> float | None:
        """The seeds at which it would hold or fail, if the mean and the spread stayed. One seed shows no spread."""
        noise, mean = self.effect.noise, self.effect.estimate.mean
        if noise is None or not math.isfinite(noise.deviation + mean):
            return None
        excess = self.side * (mean - self.bound)
        to_hold = noise.seeds_to_separate(mean, self.bound) if excess > 0 else math.inf
        least_that_matters = self.bound + self.side * self.margin
        to_fail = noise.seeds_to_separate(mean, least_that_matters) if excess < self.margin else math.inf
        return min(to_hold, to_fail)


def above(label: str, effect: Effect, bound: float = 0.0) -> Test:
    return Test(label, effect, 1, bound)


def below(label: str, effect: Effect, bound: float = 0.0) -> Test:
    return Test(label, effect, -1, bound)


@dataclass(frozen=True)
class Claim:
    text: str
    where: str
    """Its place in the paper."""
    how: str
    """What is measured."""
    tests: Sequence[Test] = ()
    figure: str | None = None
    lacks: Sequence[str] = ()
    """The runs that further tests of it need."""

    @property
    def verdict(self) -> Conclusion:
        verdicts = {test.verdict for test in self.tests}
        if not verdicts:
            return "not run"
        if "not reproduced" in verdicts:
            return "not reproduced"
        return "inconclusive" if "inconclusive" in verdicts or self.lacks else "reproduced"
