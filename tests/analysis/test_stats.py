from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from synthetic_runs import coverage

from analysis.curves import smooth
from analysis.stats import correlation, difference, mean_score, pass_at_k


@pytest.mark.parametrize("samples", range(1, 9))
def test_pass_at_k_equals_enumeration(samples):
    for k in range(1, samples + 1):
        draws = list(combinations(range(samples), k))
        enumerated = [np.mean([min(draw) < right for draw in draws]) for right in range(samples + 1)]
        assert pass_at_k(np.arange(samples + 1), samples, k) == pytest.approx(enumerated, abs=1e-14)


def test_pass_at_k_is_accurate_where_binomials_overflow():
    exact = [1 - comb(2048 - right, 1000) / comb(2048, 1000) for right in (0, 1, 5, 2048)]
    assert pass_at_k(np.array([0, 1, 5, 2048]), 2048, 1000) == pytest.approx(exact, abs=1e-13)


def test_pass_at_k_refuses_more_draws_than_samples():
    with pytest.raises(ValueError, match="pass@9"):
        pass_at_k(np.array([1]), 8, 9)


@pytest.mark.parametrize(("seeds", "problems"), [(5, 30), (5, 200), (10, 100)])
def test_intervals_cover_the_truth(seeds, problems):
    for name, share in coverage(seeds, problems, seed_spread=0.3, trials=500).items():
        assert 0.915 <= share <= 0.99, name  # pass@k on 30 problems errs on the safe side


def test_one_seed_cannot_cover_the_spread_of_seeds():
    assert coverage(1, 200, seed_spread=0.3, trials=200)["avg"] < 0.85
    assert coverage(1, 200, seed_spread=0.0, trials=200)["avg"] > 0.9


def test_one_seed_gives_the_paired_t_interval():
    ours, theirs = np.random.default_rng(0).random((2, 1, 40))
    gap, expected = difference(ours, theirs, True), stats.ttest_rel(ours[0], theirs[0]).confidence_interval()
    assert (gap.low, gap.high) == pytest.approx(tuple(expected))


def test_identical_problems_give_the_t_intervals_over_seeds():
    ours, theirs = np.array([0.5, 0.62, 0.55, 0.7]), np.array([0.45, 0.5, 0.52, 0.58])
    matrices = [np.tile(by_seed[:, None], 10) for by_seed in (ours, theirs)]
    welch = stats.ttest_ind(ours, theirs, equal_var=False)
    for same_seeds, test in ((True, stats.ttest_rel(ours, theirs)), (False, welch)):
        gap = difference(*matrices, same_seeds)
        assert (gap.low, gap.high) == pytest.approx(tuple(test.confidence_interval()))


def test_no_right_answer_still_has_an_interval():
    confidence = 2 * stats.norm.cdf(stats.t.ppf(0.975, 29)) - 1
    wilson = stats.binomtest(0, 30).proportion_ci(confidence, method="wilson")
    nothing = np.zeros((3, 30))
    assert (mean_score(nothing).low, mean_score(nothing).high) == pytest.approx(tuple(wilson))
    assert difference(nothing, nothing, True).high == pytest.approx(wilson.high)


def test_intervals_are_ordered_bounded_and_antisymmetric():
    rng = np.random.default_rng(1)
    for _ in range(200):
        ours, theirs = rng.binomial(2, rng.choice([0, 0.05, 0.5, 1]), (2, *rng.integers(1, 5, 2))) / 2
        score, gap, back = mean_score(ours), difference(ours, theirs, True), difference(theirs, ours, True)
        assert 0 <= score.low <= score.mean <= score.high <= 1
        assert -1 <= gap.low <= gap.mean <= gap.high <= 1
        assert (gap.low, gap.high) == pytest.approx((-back.high, -back.low))


def test_smoothing_is_a_weighted_line_fit_and_keeps_a_line_straight():
    steps = np.arange(12)
    values = np.random.default_rng(2).normal(size=12)
    fits = [np.polyfit(steps - at, values, 1, w=np.exp(-0.25 * ((steps - at) / 4) ** 2))[1] for at in steps]
    assert smooth(pd.Series(values), 4).to_numpy() == pytest.approx(fits)
    assert smooth(pd.Series(2.0 * steps), 2).to_numpy() == pytest.approx(2.0 * steps)


def test_a_correlation_has_fishers_interval():
    x, y = np.random.default_rng(3).normal(size=(2, 7))
    z, reach = np.arctanh(np.corrcoef(x, y)[0, 1]), 1.959964 / np.sqrt(7 - 3)
    found = correlation(x, y)
    assert (found.mean, found.low, found.high) == pytest.approx(np.tanh([z, z - reach, z + reach]))
