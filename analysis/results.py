"""Chooses the evaluations and logged values that stand for each arm, by a stated checkpoint rule."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from analysis.arms import Arm, find_baseline, show
from analysis.runs import EvalSet, Evaluation, Run, UserError, log
from analysis.stats import Estimate, difference, difference_of_seeds, mean_of_seeds, mean_score, pass_at_k

Checkpoint = Literal["last", "best"] | int


@dataclass(frozen=True, eq=False)
class Result:
    """One arm's seeds on one eval_set, at one step."""

    eval_set: EvalSet
    step: int | None
    """A branch's steps count from the start of its first ancestor."""
    evaluations: dict[Run, Evaluation]

    @property
    def exam(self) -> EvalSet:
        return self.eval_set

    @property
    def runs(self) -> list[Run]:
        return list(self.evaluations)

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.evaluations]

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


@dataclass(frozen=True, eq=False)
class LoggedValues:
    """One arm's seeds' values of a logged metric, at one step."""

    step: int
    values: dict[Run, float]

    @property
    def runs(self) -> list[Run]:
        return list(self.values)

    def estimate(self) -> Estimate:
        return mean_of_seeds(list(self.values.values()))

    def minus(self, baseline: "LoggedValues") -> Estimate:
        paired = _same_seeds(self.runs, baseline.runs)
        return difference_of_seeds(list(self.values.values()), list(baseline.values.values()), paired)


@dataclass(frozen=True)
class Selection:
    """What the tables and figures show."""

    checkpoint: Checkpoint
    arms: list[Arm]
    history: dict[Arm, dict[EvalSet, list[Result]]]
    """Every result, in the order of the steps."""
    chosen: dict[Arm, dict[EvalSet, Result]]
    """The results under the checkpoint rule. It starts with the initial models, which are not in `arms`."""
    titles: dict[EvalSet, str]
    left_out: list[str]
    select_on: str | None = None
    baseline: str | None = None
    baselines: dict[Arm, Arm] = field(default_factory=dict)
    """What each arm is compared with."""
    metrics: Sequence[str] = ()
    steps: dict[Arm, int] = field(default_factory=dict)
    """The step of each trained arm under the checkpoint rule."""

    @property
    def rule(self) -> str:
        if self.select_on:
            return f"Checkpoint: each arm's best by avg@k on {self.select_on}, which is therefore not shown."
        if self.checkpoint == "best":
            return "Checkpoint: each arm's best by avg@k on these same test sets, so scores are optimistic."
        if self.checkpoint == "last":
            return "Checkpoint: the last that was evaluated."
        return f"Checkpoint: step {self.checkpoint}."


def select(
    arms: Sequence[Arm],
    checkpoint: Checkpoint = "last",
    *,
    select_on: str | None = None,
    baseline: str | None = None,
    metrics: Sequence[str] = (),
) -> Selection:
    """The keywords are the command's `--select-on`, `--baseline` and `--metric`."""
    if select_on is not None and checkpoint != "last":
        raise UserError("--select-on and --checkpoint each choose the step: give one of them")
    history = {arm: _history(arm) for arm in arms}
    titles = _titles({eval_set for sets in history.values() for eval_set in sets})
    dev = [] if select_on is None else _dev_sets(select_on, list(titles))
    tests = {
        arm: {eval_set: sets[eval_set] for eval_set in sets if eval_set not in dev} for arm, sets in history.items()
    }
    chosen, steps, left_out = _initial_models(tests), {}, []
    for arm, sets in tests.items():
        rule: Checkpoint | None = checkpoint if arm.method else "last"
        if dev and arm.method:
            rule = _best_step(arm, [history[arm].get(eval_set, []) for eval_set in dev])
        elif rule == "best":
            rule = _best_step(arm, sets.values()) or "last"
        chosen[arm] = _choose(sets, rule)
        if rule is None:
            left_out.append(f"{arm.label} was not evaluated on {select_on} at two steps or more")
            continue
        if arm.method:
            steps[arm] = rule if isinstance(rule, int) else _last_step(arm, chosen[arm].values())
        for run in arm.runs:
            wanted = {eval_set: rule for eval_set in sets if dev} | {
                eval_set: r.step for eval_set, r in chosen[arm].items()
            }
            missing = [e for e in wanted if e not in chosen[arm] or run not in chosen[arm][e].evaluations]
            if missing or (not chosen[arm] and any(history.values())):
                what = ", ".join(
                    dict.fromkeys(f"{eval_set.benchmark} at step {wanted[eval_set]}" for eval_set in missing)
                )
                reason = f"no evaluation of {what}" if what else "no evaluation under the checkpoint rule"
                left_out.append(f"{run.name} ({run.state}) has {reason}")
    baselines = {arm: other for arm in arms if (other := find_baseline(arm, list(chosen), baseline))}
    keys = _logged_keys([metrics] if isinstance(metrics, str) else metrics, arms)
    return Selection(
        checkpoint, list(arms), history, chosen, titles, left_out, select_on, baseline, baselines, keys, steps
    )


def reading(arm: Arm, key: str, step: int) -> LoggedValues | None:
    """Of each seed that reached `step`: the mean over the tenth of the steps that ends there, ten at most.

    A score, or a metric that was not logged in those steps, has its last value up to `step`.
    """
    own_step, values = step - arm.start, {}
    window = 1 if key.startswith("eval/") else min(max(step // 10, 1), 10)
    for run in arm.runs:
        if len(logged := run.series(key).loc[:own_step]) and run.metrics.index[-1] >= own_step:
            values[run] = float(logged.loc[min(own_step - window + 1, logged.index[-1]) :].mean())
    return LoggedValues(step, values) if values else None


def final_result(arm: Arm, on: str | None = None) -> Result:
    """The last evaluation on the held-out set `on`, which an arm with only one need not name."""
    results = [
        results[-1]
        for eval_set, results in _history(arm).items()
        if on in (None, eval_set.benchmark, eval_set.whole_set)
    ]
    if len(results) != 1:
        raise UserError(f"{arm.label} needs one evaluation of {on or 'a held-out set'}, and has {len(results)}")
    return results[0]


def describe(eval_set: EvalSet) -> str:
    sampling = ", ".join(f"{key} {show(value)}" for key, value in eval_set.sampling)
    return f"{eval_set.problems} problems, {eval_set.samples} sample{'s' * (eval_set.samples > 1)} each, {sampling}"


def _history(arm: Arm) -> dict[EvalSet, list[Result]]:
    found: dict[EvalSet, dict[int | None, dict[Run, Evaluation]]] = defaultdict(lambda: defaultdict(dict))
    for run in arm.runs:
        for evaluation in run.evaluations:
            step = run.step if evaluation.step is None and run.method else evaluation.step
            first = found[evaluation.eval_set][None if step is None else run.start + step].setdefault(run, evaluation)
            if first is not evaluation:
                log.warning("left out %s: %s is the same test of the same weights", evaluation.path, first.path)
    return {
        eval_set: [Result(eval_set, step, steps[step]) for step in sorted(steps, key=lambda step: step or 0)]
        for eval_set, steps in found.items()
    }


def _same_seeds(runs: list[Run], others: list[Run]) -> bool:
    """A branch pairs with the seed that it descends from."""
    return [run.lineage[0] for run in runs] == [run.lineage[0] for run in others]


def _dev_sets(name: str, sets: list[EvalSet]) -> list[EvalSet]:
    """Those of the set `name`, which may be given as its file, and any other name for the same problems."""
    names = {name, Path(name).stem}
    named = [e for e in sets if names & {e.benchmark, e.whole_set}]
    if not named:
        known = ", ".join(dict.fromkeys(eval_set.benchmark for eval_set in sets)) or "none"
        raise UserError(f"--select-on: no run was evaluated on {name}. The sets are: {known}")
    dev = [eval_set for eval_set in sets if eval_set.fingerprint in {other.fingerprint for other in named}]
    if len(dev) == len(sets):
        raise UserError(f"--select-on: {name} is the only set, so none is left to report. List a test set in data.eval")
    return dev


def _logged_keys(keys: Sequence[str], arms: Sequence[Arm]) -> list[str]:
    for key in keys:
        logged = {name for arm in arms for run in arm.runs for name in run.metrics if not name.startswith("initial/")}
        if key not in logged:
            near = difflib.get_close_matches(key, sorted(logged), n=5)
            hint = (
                f"The nearest are: {', '.join(near)}" if near else f"There are: {', '.join(sorted(logged)) or 'none'}"
            )
            raise UserError(f"--metric: no run logged {key}. {hint}")
    return list(dict.fromkeys(keys))


def _choose(sets: dict[EvalSet, list[Result]], rule: Checkpoint | None) -> dict[EvalSet, Result]:
    if rule == "last":
        return {eval_set: results[-1] for eval_set, results in sets.items()}
    return {eval_set: result for eval_set, results in sets.items() for result in results if result.step == rule}


def _last_step(arm: Arm, results: Iterable[Result]) -> int:
    """The last that was evaluated or, without evaluations, logged."""
    steps = [result.step or 0 for result in results]
    return max(steps or [arm.start + max(run.metrics.index, default=0) for run in arm.runs])


def _best_step(arm: Arm, histories: Iterable[list[Result]]) -> int | None:
    """Only steps with the most evaluations compete, so none wins by lacking a hard set or a weak seed."""
    means: dict[int, list[float]] = defaultdict(list)
    for results in histories:
        if len(results) > 1:
            for result in results:
                if result.step and result.step > arm.start:
                    means[result.step] += result.scores(1).mean(axis=1).tolist()
    return max(sorted(means), key=lambda step: (len(means[step]), np.mean(means[step])), default=None)


def _initial_models(history: dict[Arm, dict[EvalSet, list[Result]]]) -> dict[Arm, dict[EvalSet, Result]]:
    """Step 0 of each model. Arms draw the same samples from it at the same seed, so a seed counts once."""
    found: dict[str, dict[EvalSet, dict[int, tuple[Run, Evaluation]]]] = defaultdict(lambda: defaultdict(dict))
    for arm, sets in history.items():
        for eval_set, (first, *_) in sets.items():
            if first.step == 0 and arm.method and not arm.settings.get("init_from"):
                for run, evaluation in first.evaluations.items():
                    found[arm.model][eval_set].setdefault(run.seed, (run, evaluation))
    initial = {}
    for model, by_set in found.items():
        results = {eval_set: Result(eval_set, 0, dict(seeds.values())) for eval_set, seeds in by_set.items()}
        label = "Initial model" if len({arm.model for arm in history}) == 1 else f"Initial {model}"
        runs = list(next(iter(results.values())).evaluations)
        initial[Arm(label, {}, runs)] = results
    return initial


def _titles(sets: Iterable[EvalSet]) -> dict[EvalSet, str]:
    """Each eval_set's benchmark, and whatever tells it from another eval_set of that benchmark."""
    traits = {
        eval_set: {"problems": eval_set.problems, "samples": eval_set.samples, **dict(eval_set.sampling)}
        for eval_set in sorted(sets, key=repr)
    }
    titles = {}
    for eval_set, own in traits.items():
        peers = [other for other in traits if other.benchmark == eval_set.benchmark and other != eval_set]
        details = [f"{k}={show(v)}" for k, v in own.items() if any(traits[p].get(k) != v for p in peers)]
        if any(peer.problems == eval_set.problems and peer.fingerprint != eval_set.fingerprint for peer in peers):
            details.append(f"data={eval_set.fingerprint}")
        titles[eval_set] = eval_set.benchmark + (f" ({', '.join(details)})" if details else "")
    return titles
