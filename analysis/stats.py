"""pass@k, and 95% intervals over seeds and problems.

Scores come as a matrix, seeds by problems. Both are random draws and they are crossed, so the variance of
the mean is estimated by a two-way analysis of variance. No resampling is involved.
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import special, stats


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.mean, factor * self.low, factor * self.high)


def pass_at_k(correct: np.ndarray, samples: int, k: int) -> np.ndarray:
    """The chance that k of a problem's samples, drawn without replacement, hold a right one.

    It is 1 - C(n - c, k) / C(n, k), the unbiased estimate of pass@k. With k = 1 it is avg@n.
    """
    if not 1 <= k <= samples:
        raise ValueError(f"pass@{k} cannot be estimated from {samples} samples")
    # One more right answer multiplies the chance of k wrong ones by (wrong - k) / wrong.
    wrong = np.arange(samples, 0, -1)
    all_wrong = np.cumprod(np.concatenate([[1.0], np.maximum(wrong - k, 0) / wrong]))
    return 1 - all_wrong[correct]


def mean_score(scores: np.ndarray) -> Estimate:
    """The mean of scores in [0, 1], with Wilson's interval at the effective number of trials."""
    mean, problems = float(scores.mean()), scores.shape[1]
    if problems < 2:
        return Estimate(mean, 0.0, 1.0)
    variance, t = _variance_and_quantile(scores.mean(axis=0), scores)
    trials = mean * (1 - mean) / variance if variance else problems
    pull = t**2 / trials
    centre = (mean + pull / 2) / (1 + pull)
    reach = float(np.sqrt(pull * mean * (1 - mean) + pull**2 / 4)) / (1 + pull)
    return Estimate(mean, float(np.clip(centre - reach, 0, mean)), float(np.clip(centre + reach, mean, 1)))


def difference(scores: np.ndarray, baseline: np.ndarray, same_seeds: bool) -> Estimate:
    """Mean of `scores` minus mean of `baseline`, paired by problem and, with `same_seeds`, by seed."""
    by_problem = scores.mean(axis=0) - baseline.mean(axis=0)
    mean, problems = float(by_problem.mean()), len(by_problem)
    if problems < 2:
        return Estimate(mean, -1.0, 1.0)
    sources = [scores - baseline] if same_seeds else [scores, baseline]
    variance, t = _variance_and_quantile(by_problem, *sources)
    # Agreeing on every problem seen does not rule out a small share of problems that differ.
    reach = t * variance**0.5 if variance else t**2 / (problems + t**2)
    return Estimate(mean, max(mean - reach, -1.0), min(mean + reach, 1.0))


def mean_of_seeds(values: Sequence[float]) -> Estimate:
    """The mean of one number a seed, with Student's interval. One seed gives no interval at all."""
    mean = float(np.mean(values))
    if len(values) < 2:
        return Estimate(mean, -np.inf, np.inf)
    return _with_interval(mean, partial(stats.ttest_1samp, values, 0))


def difference_of_seeds(values: Sequence[float], baseline: Sequence[float], same_seeds: bool) -> Estimate:
    """Of one number a seed: paired with `same_seeds`, and else with Welch's interval."""
    if same_seeds:
        return mean_of_seeds(np.subtract(values, baseline).tolist())
    mean = float(np.mean(values) - np.mean(baseline))
    if min(len(values), len(baseline)) < 2:
        return Estimate(mean, -np.inf, np.inf)
    return _with_interval(mean, partial(stats.ttest_ind, values, baseline, equal_var=False))


def correlation(x: Sequence[float], y: Sequence[float]) -> Estimate:
    """Pearson's, with Fisher's interval."""
    result = stats.pearsonr(x, y)
    return Estimate(float(result.statistic), *map(float, result.confidence_interval()))


def _with_interval(mean: float, t_test: Callable[[], Any]) -> Estimate:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # about seeds that agree exactly, which get no width
        bounds = t_test().confidence_interval()
    return Estimate(mean, *np.nan_to_num(bounds, nan=mean).tolist())


def _variance_and_quantile(by_problem: np.ndarray, *sources: np.ndarray) -> tuple[float, float]:
    """The variance of the mean, and Student's 97.5% quantile at Satterthwaite's degrees of freedom.

    The spread of `by_problem` holds the problems' share and the sampling noise. Each source adds the
    spread of its seeds, minus the part of it that is sampling noise again.
    """
    problems = len(by_problem)
    terms = [(by_problem.var(ddof=1) / problems, problems - 1)]  # each a variance, with its degrees of freedom
    for scores in sources:
        seeds = len(scores)
        if seeds < 2:
            continue
        by_seed = scores.mean(axis=1)
        residuals = scores - by_seed[:, None] - scores.mean(axis=0) + scores.mean()
        residual_freedom = (seeds - 1) * (problems - 1)
        spread = by_seed.var(ddof=1) / seeds
        noise = (residuals**2).sum() / residual_freedom / scores.size
        if spread > noise:
            terms += [(spread, seeds - 1), (-noise, residual_freedom)]
    variance = float(sum(term for term, _ in terms))
    if variance < 1e-20:
        return 0.0, float(special.stdtrit(problems - 1, 0.975))
    # A negative term can take the degrees of freedom towards 0, and so the quantile to infinity.
    freedom = max(variance**2 / sum(term**2 / own for term, own in terms), 1)
    return variance, float(special.stdtrit(freedom, 0.975))
