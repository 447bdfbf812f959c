"""The numbers that panels draw. Steps count from the start of a branch's first ancestor."""

import functools

import numpy as np
import pandas as pd

from analysis.arms import Arm
from analysis.runs import EvalSet, Run
from analysis.stats import pass_at_k


def seed_curves(arm: Arm, key: str, smoothed: bool = True, last_step: int | None = None) -> pd.DataFrame:
    """Steps by seeds. The smoothing kernel's deviation is a sixtieth of the longest run."""
    curves = [curve for run in arm.runs if len(curve := _from_origin(run, run.series(key)).loc[:last_step])]
    if not curves:
        return pd.DataFrame()
    width = max(map(len, curves)) / 60 if smoothed else 0
    return pd.concat([smooth(curve, width) for curve in curves], axis=1, sort=True)


def score_curves(arm: Arm, eval_set: EvalSet, k: int) -> pd.DataFrame:
    """pass@k, which for k = 1 is avg@n, in steps by seeds."""
    curves, key = [], f"eval/{eval_set.whole_set}/{'avg' if k == 1 else 'pass'}@{eval_set.samples}"
    for run in arm.runs:
        taken = [evaluation for evaluation in reversed(run.evaluations) if evaluation.eval_set == eval_set]
        scores = {
            run.step if e.step is None else e.step: pass_at_k(e.correct, eval_set.samples, k).mean() for e in taken
        }
        # Between the first evaluation and the last, an archive has only the means that training logged.
        if run.archived_metrics and 0 in scores:
            scores = run.series(key).to_dict() | scores
        curves.append(_from_origin(run, pd.Series(scores, dtype=float)))
    return pd.concat(curves, axis=1).sort_index()


def pass_rate_shares(correct: np.ndarray, samples: int) -> tuple[list[float], list[float]]:
    """Pass rates, and the share of problems at each. Never solved and always solved have bins of their own."""
    bins = [np.array([0]), *np.array_split(np.arange(1, samples), min(samples - 1, 7)), np.array([samples])]
    return [counts.mean() / samples for counts in bins], [float(np.isin(correct, counts).mean()) for counts in bins]


def smooth(values: pd.Series, width: float) -> pd.Series:
    """A local straight-line fit under Gaussian weights with a deviation of `width` points.

    Unlike a moving average it neither lags nor flattens a trend at the two ends.
    """
    if width < 0.5 or len(values) < 3:
        return values
    y = values.to_numpy()
    fit = sum(factor * _weigh(y, kernel) for kernel, factor in _line_fit(len(y), width))
    return pd.Series(np.clip(fit, y.min(), y.max()), values.index)


@functools.lru_cache
def _line_fit(length: int, width: float) -> list[tuple[np.ndarray, np.ndarray]]:
    """The fit is linear in the values: two kernels, each with a factor at every point."""
    reach = int(np.ceil(3 * width))
    offsets = np.arange(-reach, reach + 1)
    kernels = [np.exp(-0.5 * (offsets / width) ** 2) * offsets**power for power in range(3)]
    s0, s1, s2 = (_weigh(np.ones(length), kernel) for kernel in kernels)
    determinant = s0 * s2 - s1**2
    return [(kernels[0], s2 / determinant), (kernels[1], -s1 / determinant)]


def _weigh(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return np.correlate(values, kernel, "full")[len(kernel) // 2 :][: len(values)]


def _from_origin(run: Run, values: pd.Series) -> pd.Series:
    return values.set_axis(values.index + run.start)
