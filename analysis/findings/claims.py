"""Claims, their tests, and the rule that turns intervals into a verdict. experiments/method.md states it in words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from analysis.stats import Estimate

Conclusion = Literal["reproduced", "not reproduced", "inconclusive", "needs paper scale"]
CONCLUSIONS: tuple[Conclusion, ...] = ("reproduced", "not reproduced", "inconclusive", "needs paper scale")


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
class Effect:
    estimate: Estimate
    unit: Unit

    def text(self, sign: str = "+") -> tuple[str, str]:
        """The value and its interval."""
        values = self.estimate.mean, self.estimate.low, self.estimate.high
        largest = self.unit.scale * max(map(abs, values))
        # Two digits of the largest number show, however small it is.
        decimals = max(self.unit.decimals, min(1 - math.floor(math.log10(largest)), 6) if 0 < largest < 1 else 0)
        mean, low, high = (f"{self.unit.scale * value:{sign}z.{decimals}f}" for value in values)
        return mean + self.unit.suffix, f"[{low}, {high}]"


@dataclass(frozen=True)
class Test:
    """That an effect lies on one side of a bound."""

    label: str
    effect: Effect
    side: Literal[1, -1]
    bound: float = 0.0

    @property
    def verdict(self) -> Conclusion:
        estimate = self.effect.estimate
        worst, best = sorted(self.side * (end - self.bound) for end in (estimate.low, estimate.high))
        if worst > 0:
            return "reproduced"
        # Without this margin, a claimed effect that does not exist could never be refuted.
        margin = 0 if self.bound else self.effect.unit.negligible
        return "not reproduced" if best < margin else "inconclusive"

    @property
    def needs(self) -> str:
        unit = self.effect.unit
        bound = f"{unit.scale * self.bound:g}{unit.suffix}" if self.bound else "0"
        return f"{'above' if self.side > 0 else 'below'} {bound}"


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
    """What is measured, or without tests, why nothing is."""
    tests: Sequence[Test] = ()
    figure: str | None = None
    headline: bool = False
    """Shown in the repository's README."""
    lab: str = "Countdown"

    @property
    def verdict(self) -> Conclusion:
        verdicts = {test.verdict for test in self.tests}
        for verdict in ("not reproduced", "inconclusive", "reproduced"):
            if verdict in verdicts:
                return verdict
        return "needs paper scale"
