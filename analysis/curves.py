"""Metrics and scores against the step, seed by seed. Steps count from the start of a branch's first ancestor."""

import functools

import numpy as np
import pandas as pd

from analysis.arms import Arm
from analysis.evaluations import EvalSet
from analysis.runs import Run


def seed_curves(arm: Arm, key: str, smoothed: bool = True, last_step: int | None = None) -> pd.DataFrame:
    """Steps by seeds. The smoothing kernel's deviation is a sixtieth of the longest run."""
    curves = [_from_origin(run, run.series(key)).loc[:last_step] for run in arm.runs]
    curves = [curve for curve in curves if len(curve)]
    if not curves:
        return pd.DataFrame()
    width = max(map(len, curves)) / 60 if smoothed else 0
    return pd.concat([smooth(curve, width) for curve in curves], axis=1, sort=True)


def score_curves(arm: Arm, eval_set: EvalSet, metric: str = "avg") -> pd.DataFrame:
    """avg, pass, maj or distinct among all samples, in steps by seeds. Withheld scores are left out."""
    curves = []
    for run in arm.runs:
        by_step: dict[int, float] = {}
        for evaluation in run.evaluations:
            if evaluation.eval_set != eval_set or evaluation.withheld:
                continue
            scores = evaluation.scores(metric, eval_set.samples)
            if scores is not None:
                by_step.setdefault(run.step if evaluation.step is None else evaluation.step, scores.mean())
        # Between the first evaluation and the last, an archive has only the means that training logged.
        if run.archived_metrics and 0 in by_step:
            by_step = run.series(f"eval/{eval_set.whole_set}/{metric}@{eval_set.samples}").to_dict() | by_step
        curves.append(_from_origin(run, pd.Series(by_step, dtype=float)))
    return pd.concat(curves, axis=1).sort_index()


def split_seeds(by_seed: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The seeds that cover all the steps, with any gaps bridged, and the seeds that start late or end early.

    A mean over whichever seeds have a step would jump where one of them fails.
    """
    if by_seed.empty:
        return by_seed, by_seed
    is_whole = by_seed.iloc[[0, -1]].notna().all().to_numpy()
    whole = by_seed.loc[:, is_whole]
    return whole.interpolate("index") if is_whole.any() else whole, by_seed.loc[:, ~is_whole]


def mean_curve(by_seed: pd.DataFrame) -> pd.Series:
    """The mean of the seeds that cover all the steps."""
    whole, _ = split_seeds(by_seed)
    return whole.mean(axis=1).dropna()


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
    from scipy.signal import correlate  # slow to import

    # It turns to the FFT for a long run, where the direct sum would take quadratic time.
    return correlate(values, kernel, "same")


def _from_origin(run: Run, values: pd.Series) -> pd.Series:
    return values.set_axis(values.index + run.start)
