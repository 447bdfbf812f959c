"""What the claims measure. Each effect is paired by seed, and has a 95% interval."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from analysis.arms import Arm
from analysis.findings.claims import PERCENT, POINTS, Effect, Unit
from analysis.results import Result, final_result
from analysis.runs import Evaluation, Run
from analysis.stats import Estimate, difference, mean_of_seeds, pass_at_k

Span = tuple[float, float]
"""A part of a run, in fractions of its steps."""
Measure = Callable[[Run], float]

WHOLE, SECOND_HALF, END = (0.0, 1.0), (0.5, 1.0), (0.8, 1.0)
TRACKING_WINDOW = 10


def steps_of(arm: Arm, span: Span) -> slice:
    steps = arm.settings["steps"]
    return slice(round(span[0] * steps) + 1, round(span[1] * steps))


def mean(key: str, steps: slice) -> Measure:
    return lambda run: float(run.series(key).loc[steps].mean())


def level(arm: Arm, measure: Measure, unit: Unit = PERCENT) -> Effect:
    return Effect(mean_of_seeds([measure(run) for run in arm.runs]), unit)


def gap(arm: Arm, other: Arm, measure: Measure, unit: Unit = POINTS) -> Effect:
    """`arm` minus `other`."""
    return level(arm, lambda run: measure(run) - measure(same_seed(other, run)), unit)


def ratio(arm: Arm, numerator: Measure, denominator: Measure) -> Effect:
    """The geometric mean of the seeds' ratios, as a change in percent."""
    logarithm = mean_of_seeds([np.log(numerator(run) / denominator(run)) for run in arm.runs])
    return Effect(Estimate(*np.expm1([logarithm.mean, logarithm.low, logarithm.high])), PERCENT)


def against(arm: Arm, other: Arm, key: str = "entropy", span: Span = END) -> Effect:
    """A metric relative to that of `other` over the same steps. `other` may be the longer run."""
    measure = mean(key, steps_of(arm, span))
    return ratio(arm, measure, lambda run: measure(same_seed(other, run)))


def since_start(arm: Arm, span: Span = END, span_of: Arm | None = None) -> Effect:
    """Entropy relative to that of the first step. `span` is a part of its own run, or of the shorter `span_of`."""
    return ratio(arm, mean("entropy", steps_of(span_of or arm, span)), mean("entropy", slice(1, 1)))


def tracking_error(metrics: pd.DataFrame, steps: slice) -> float:
    """The mean relative distance between the 10-step means of entropy and of its target."""
    smooth = metrics[["entropy", "control/target"]].rolling(TRACKING_WINDOW).mean().loc[steps]
    return float((smooth["entropy"] / smooth["control/target"] - 1).abs().mean())


def off_target(arm: Arm, span: Span = SECOND_HALF) -> Effect:
    return level(arm, lambda run: tracking_error(run.metrics, steps_of(arm, span)))


def score_gap(arm: Arm, other: Arm, score: Callable[[Result], np.ndarray]) -> Effect:
    """Paired by problem too, on the seeds of `arm`."""
    paired = Arm(other.label, other.settings, [same_seed(other, run) for run in arm.runs])
    ours, theirs = final_result(arm), final_result(paired)
    if ours.eval_set != theirs.eval_set:
        raise ValueError(f"{arm.label} and {other.label} were evaluated differently")
    return Effect(difference(score(ours), score(theirs), same_seeds=True), POINTS)


def avg_gap(arm: Arm, other: Arm) -> Effect:
    return score_gap(arm, other, lambda result: result.scores(1))


def pass_gap(arm: Arm, other: Arm) -> Effect:
    return score_gap(arm, other, lambda result: result.scores(result.eval_set.samples))


def tuning_score(evaluation: Evaluation) -> float:
    """The mean of avg@k and pass@k."""
    samples = evaluation.eval_set.samples
    return float(np.mean([pass_at_k(evaluation.correct, samples, k) for k in (1, samples)]))


def best_tried(arms: Sequence[Arm]) -> Arm:
    """The setting that tuning chooses."""
    return max(arms, key=lambda arm: sum(map(tuning_score, final_result(arm).evaluations.values())))


def scored_on(arm: Arm, benchmark: str) -> Arm:
    """The arm without its other held-out sets."""
    return replace(arm, runs=[replace(run, evaluations=_taken(run, benchmark)) for run in arm.runs])


def stopped_early(arm: Arm, dev: str, test: str) -> Arm:
    """As if each seed had ended with the weights of its best step on `dev`."""

    def stopped(run: Run) -> Run:
        best = max(_taken(run, dev), key=tuning_score).step
        return replace(run, evaluations=[replace(e, step=run.step) for e in _taken(run, test) if e.step == best])

    return Arm(f"{arm.label}, stopped early", arm.settings, list(map(stopped, arm.runs)))


def _taken(run: Run, benchmark: str) -> list[Evaluation]:
    return [evaluation for evaluation in run.evaluations if evaluation.eval_set.benchmark == benchmark]


def same_seed(arm: Arm, run: Run) -> Run:
    return {own.seed: own for own in arm.runs}[run.seed]
