"""One arm's seeds at one step: their scores on a set, or their values of a logged metric."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from analysis.arms import Arm
from analysis.errors import log
from analysis.evaluations import EvalSet, Evaluation, worst_doubts
from analysis.runs import Run
from analysis.stats import Estimate, difference, difference_of_seeds, mean_of_seeds, mean_score, pass_at_k


@dataclass(frozen=True, eq=False)
class Result:
    """One arm's seeds on one set, at one step."""

    eval_set: EvalSet
    step: int | None
    """A branch's steps count from the start of its first ancestor."""
    evaluations: dict[Run, Evaluation]
    missing: Sequence[Run] = ()
    """The arm's other seeds."""

    @property
    def runs(self) -> list[Run]:
        return list(self.evaluations)

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.evaluations]

    @property
    def problem_ids(self) -> Sequence[str]:
        """Empty unless every seed stored them."""
        return min((evaluation.problem_ids for evaluation in self.evaluations.values()), key=len)

    @property
    def withheld(self) -> str | None:
        """Why it has no score. One seed's reason holds for all, since the others would be a chosen few."""
        return next((e.withheld for e in self.evaluations.values() if e.withheld), None)

    @property
    def marks(self) -> list[str]:
        """What must stand beside its score, each at its worst over the seeds."""
        return worst_doubts(self.evaluations.values())

    @property
    def correct(self) -> np.ndarray:
        """Seeds by problems."""
        return np.stack([evaluation.correct for evaluation in self.evaluations.values()])

    def scores(self, k: int) -> np.ndarray:
        return pass_at_k(self.correct, self.eval_set.samples, k)

    def estimate(self, k: int) -> Estimate:
        """pass@k, which for k = 1 is avg@n."""
        return mean_score(self.scores(k))

    def minus(self, baseline: "Result", k: int) -> Estimate:
        if baseline.eval_set != self.eval_set:
            raise ValueError("results on other problems, or sampled otherwise, cannot be paired")
        return difference(self.scores(k), baseline.scores(k), _same_seeds(self.runs, baseline.runs))

    def mean_of(self, metric: str, k: int | None = None) -> Estimate | None:
        """Of avg, pass, maj or distinct, by default among all samples. None if a seed did not store enough."""
        k = k or self.eval_set.samples
        shares = self._shares(metric, k)
        return None if shares is None else mean_score(shares).times(_largest(metric, k))

    def gain_over(self, baseline: "Result", metric: str) -> Estimate | None:
        """`mean_of(metric)`, less that of `baseline` on the same problems in the same order."""
        k = self.eval_set.samples
        ours, theirs = self._shares(metric, k), baseline._shares(metric, k)
        if ours is None or theirs is None:
            return None
        return difference(ours, theirs, _same_seeds(self.runs, baseline.runs)).times(_largest(metric, k))

    def on(self, problem_ids: Sequence[str]) -> "Result":
        """Only these of its problems, in this order."""
        eval_set = replace(self.eval_set, problems=len(problem_ids))
        evaluations = {run: evaluation.on(problem_ids, eval_set) for run, evaluation in self.evaluations.items()}
        return replace(self, eval_set=eval_set, evaluations=evaluations)

    def _shares(self, metric: str, k: int) -> np.ndarray | None:
        """Seeds by problems, from 0 to 1, as the intervals need them."""
        by_seed = [evaluation.scores(metric, k) for evaluation in self.evaluations.values()]
        known = [scores for scores in by_seed if scores is not None]
        return np.stack(known) / _largest(metric, k) if len(known) == len(by_seed) else None


@dataclass(frozen=True, eq=False)
class LoggedValues:
    """One arm's seeds' values of a logged metric, at one step."""

    step: int
    values: dict[Run, float]
    missing: Sequence[Run] = ()
    """The arm's other seeds."""

    @property
    def runs(self) -> list[Run]:
        return list(self.values)

    def estimate(self) -> Estimate:
        return mean_of_seeds(list(self.values.values()))

    def minus(self, baseline: "LoggedValues") -> Estimate:
        paired = _same_seeds(self.runs, baseline.runs)
        return difference_of_seeds(list(self.values.values()), list(baseline.values.values()), paired)


def history(arm: Arm) -> dict[EvalSet, list[Result]]:
    """Every result, in the order of the steps."""
    found: dict[EvalSet, dict[int | None, dict[Run, Evaluation]]] = defaultdict(lambda: defaultdict(dict))
    for run in arm.runs:
        for evaluation in run.evaluations:
            own_step = run.step if evaluation.step is None and run.method else evaluation.step
            step = None if own_step is None else run.start + own_step
            first = found[evaluation.eval_set][step].setdefault(run, evaluation)
            if first is not evaluation:
                log.warning("left out %s: %s is the same test of the same weights", evaluation.path, first.path)
    results: dict[EvalSet, list[Result]] = defaultdict(list)
    for eval_set, by_step in found.items():
        for step in sorted(by_step, key=lambda step: step or 0):
            missing = [run for run in arm.runs if run not in by_step[step]]
            results[eval_set].append(Result(eval_set, step, by_step[step], missing))
    return dict(results)


def reading(arm: Arm, key: str, step: int) -> LoggedValues | None:
    """Of each seed that reached `step`: the mean over the tenth of the steps that ends there, ten at most.

    A score, or a metric that was not logged in those steps, has its last value up to `step`.
    """
    own_step = step - arm.start
    window = 1 if key.startswith("eval/") else min(max(step // 10, 1), 10)
    values = {}
    for run in arm.runs:
        logged = run.series(key).loc[:own_step]
        if len(logged) and run.metrics.index[-1] >= own_step:
            first = min(own_step - window + 1, logged.index[-1])
            values[run] = float(logged.loc[first:].mean())
    return LoggedValues(step, values, [run for run in arm.runs if run not in values]) if values else None


def _largest(metric: str, k: int) -> int:
    return k if metric == "distinct" else 1


def _same_seeds(runs: list[Run], others: list[Run]) -> bool:
    """A branch pairs with the seed that it descends from."""
    return [run.lineage[0] for run in runs] == [run.lineage[0] for run in others]
