"""What the claims measure. Each effect is paired by seed, and has a 95% interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import astuple

import numpy as np
import pandas as pd

from analysis.arms import Arm
from analysis.evaluations import Evaluation
from analysis.findings.claims import PERCENT, POINTS, Effect, Noise, Unit
from analysis.results import final_result
from analysis.runs import Run
from analysis.scores import Result
from analysis.stats import Estimate, difference, mean_of_seeds, pass_at_k

Span = tuple[float, float]
"""A part of a run, in fractions of its steps."""
Measure = Callable[[Run], float]
Score = Callable[[Result], np.ndarray]
"""Seeds by problems."""

WHOLE, SECOND_HALF, END = (0.0, 1.0), (0.5, 1.0), (0.8, 1.0)
TRACKING_WINDOW = 10


def steps_of(arm: Arm, span: Span) -> slice:
    steps = arm.settings["steps"]
    last = max(round(span[1] * steps), 1)
    return slice(min(round(span[0] * steps) + 1, last), last)


def mean(key: str, steps: slice) -> Measure:
    return lambda run: float(run.series(key).loc[steps].mean())


def level(arm: Arm, measure: Measure, unit: Unit = PERCENT) -> Effect:
    values = [measure(run) for run in arm.runs]
    return Effect(mean_of_seeds(values), unit, Noise(len(values), pd.Series(values).std()))


def gap(arm: Arm, other: Arm, measure: Measure, unit: Unit = POINTS) -> Effect:
    """`arm` minus `other`."""
    return level(arm, lambda run: measure(run) - measure(same_seed(other, run)), unit)


def ratio(arm: Arm, numerator: Measure, denominator: Measure) -> Effect:
    """The geometric mean of the seeds' ratios, as a change in percent."""
    pairs = [(numerator(run), denominator(run)) for run in arm.runs]
    logarithms = [math.log(top / bottom) if top > 0 and bottom > 0 else math.nan for top, bottom in pairs]
    change = Estimate(*np.expm1(astuple(mean_of_seeds(logarithms))))
    return Effect(change, PERCENT, Noise(len(pairs), pd.Series(logarithms).std(), logarithmic=True))


def against(arm: Arm, other: Arm, key: str = "entropy", span: Span = END) -> Effect:
    """A metric relative to that of `other` over the same steps. `other` may be the longer run."""
    measure = mean(key, steps_of(arm, span))
    return ratio(arm, measure, lambda run: measure(same_seed(other, run)))


def since_start(arm: Arm, span: Span = END, span_of: Arm | None = None) -> Effect:
    """Entropy relative to that of the first step. `span` is a part of its own run, or of the shorter `span_of`."""
    return ratio(arm, mean("entropy", steps_of(span_of or arm, span)), mean("entropy", slice(1, 1)))


def tracking_error(metrics: pd.DataFrame, steps: slice) -> float:
    """The mean relative distance between the 10-step means of entropy and of its target."""
    smooth = metrics.reindex(columns=["entropy", "control/target"]).rolling(TRACKING_WINDOW).mean().loc[steps]
    return float((smooth["entropy"] / smooth["control/target"] - 1).abs().mean())


def off_target(arm: Arm, span: Span = SECOND_HALF) -> Effect:
    return level(arm, lambda run: tracking_error(run.metrics, steps_of(arm, span)))


def avg_scores(result: Result) -> np.ndarray:
    return result.scores(1)


def pass_scores(result: Result) -> np.ndarray:
    return result.scores(result.eval_set.samples)


def as_one_set(scores: Sequence[np.ndarray]) -> np.ndarray:
    """Several sets' scores, seeds by problems, rescaled into one whose mean is the mean of the sets' means.

    Each set is centred first: which sets there are is fixed, so their differences are no source of error.
    """
    problems = sum(matrix.shape[1] for matrix in scores)
    centred = [(matrix - matrix.mean()) * problems / (len(scores) * matrix.shape[1]) for matrix in scores]
    return np.hstack(centred) + np.mean([matrix.mean() for matrix in scores])


def gain(pairs: Sequence[tuple[Result, Result]], score: Score) -> Effect:
    """The first of a pair minus the second, averaged over the pairs' sets. All have the same seeds, in one order."""
    if any(ours.eval_set != theirs.eval_set for ours, theirs in pairs):
        raise ValueError("results on other problems, or sampled otherwise, cannot be paired")
    results = [result for pair in pairs for result in pair]
    if withheld := [result.withheld for result in results if result.withheld]:
        return Effect(Estimate(math.nan, math.nan, math.nan), POINTS, doubts=withheld[:1])
    ours, theirs = (as_one_set([score(result) for result in side]) for side in zip(*pairs, strict=True))
    marks = list(dict.fromkeys(mark for result in results for mark in result.marks))
    return Effect(difference(ours, theirs, same_seeds=True), POINTS, _noise(ours - theirs), marks)


def _noise(differences: np.ndarray) -> Noise:
    """Two seeds' differences on a problem covary by as much as the problem itself adds to the variance."""
    seeds, problems = differences.shape
    if min(seeds, problems) < 2:
        return Noise(seeds, math.nan)
    deviation = differences.mean(axis=1).std(ddof=1)
    if deviation < 1e-12:  # the seeds agree, so all of the interval is the problems'
        return Noise(seeds, 0.0, math.inf)
    of_problems = np.cov(differences)[~np.eye(seeds, dtype=bool)].mean()
    return Noise(seeds, deviation, 1.96 * math.sqrt(max(of_problems, 0) / problems))


def score_gap(arm: Arm, other: Arm, score: Score) -> Effect:
    """On their one held-out set, and on the seeds of `arm`."""
    paired = Arm(other.label, other.settings, [same_seed(other, run) for run in arm.runs])
    return gain([(final_result(arm), final_result(paired))], score)


def avg_gap(arm: Arm, other: Arm) -> Effect:
    return score_gap(arm, other, avg_scores)


def pass_gap(arm: Arm, other: Arm) -> Effect:
    return score_gap(arm, other, pass_scores)


def tuning_score(evaluation: Evaluation) -> float:
    """The mean of avg@k and pass@k."""
    samples = evaluation.eval_set.samples
    return float(np.mean([pass_at_k(evaluation.correct, samples, k) for k in (1, samples)]))


def best_tried(arms: Sequence[Arm]) -> Arm:
    """The setting that tuning chooses."""
    return max(arms, key=lambda arm: sum(map(tuning_score, final_result(arm).evaluations.values())))


def same_seed(arm: Arm, run: Run) -> Run:
    return {own.seed: own for own in arm.runs}[run.seed]
