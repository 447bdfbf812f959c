"""Chooses the evaluations and logged values that stand for each arm, by a stated checkpoint rule."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from analysis import scores
from analysis.arms import Arm, find_baseline, fitting_arms, show
from analysis.errors import UserError
from analysis.evaluations import EvalSet, Evaluation
from analysis.runs import Run
from analysis.scores import LoggedValues, Result, reading

__all__ = ["Checkpoint", "LoggedValues", "Result", "Selection", "describe", "final_result", "reading", "select"]

Checkpoint = Literal["last", "best"] | int
History = dict[EvalSet, list[Result]]

# Arms that differ in one of these answer different questions, so no dev set chooses between them.
NOT_TUNED = ("model", "init_from", "data.train", "data.fingerprint", "reward", "correct")


@dataclass(frozen=True)
class Trial:
    """An arm at its best step on the dev set."""

    step: int
    results: list[Result]

    @property
    def rank(self) -> tuple[bool, float]:
        """None wins by the failure of a weak seed."""
        return not any(result.missing for result in self.results), _mean(self.results)


@dataclass(frozen=True)
class Selection:
    """What the tables and figures show."""

    checkpoint: Checkpoint
    arms: list[Arm]
    history: dict[Arm, History]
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
    trials: dict[Arm, Trial] = field(default_factory=dict)
    """With `select_on`: all the settings that were tried. Those that lost are not in `arms`."""
    at_other_steps: dict[Arm, History] = field(default_factory=dict)
    """The sets that an arm was evaluated on, but not at its step."""

    @property
    def rule(self) -> str:
        if self.select_on:
            return f"Settings and step: each method's best by avg@k on {self.select_on}, which is therefore not shown."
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
    history = {arm: scores.history(arm) for arm in arms}
    titles = _titles({eval_set for sets in history.values() for eval_set in sets})
    dev = [] if select_on is None else _dev_sets(select_on, list(titles))
    trials = _trials(history, dev)
    beaten = _beaten(trials, arms, baseline)
    arms = [arm for arm in arms if arm not in beaten]
    tests = {arm: {test: results for test, results in history[arm].items() if test not in dev} for arm in arms}

    chosen: dict[Arm, dict[EvalSet, Result]] = {}
    steps, at_other_steps, left_out = {}, {}, []
    for arm, own in tests.items():
        if dev and arm.method and arm not in trials:
            chosen[arm] = {}
            left_out.append(f"{arm.label} has no score on {select_on} after its first step")
            continue
        rule = trials[arm].step if arm in trials else _rule(arm, own, checkpoint)
        chosen[arm] = _choose(own, rule)
        at_other_steps[arm] = {test: results for test, results in own.items() if test not in chosen[arm]}
        if arm.method:
            steps[arm] = rule if isinstance(rule, int) else _last_step(arm, chosen[arm].values())
        if any(history.values()) and not arm.imported:
            wanted: dict[EvalSet, int | None] = dict.fromkeys(at_other_steps[arm], steps.get(arm))
            left_out += _missing_evaluations(arm, chosen[arm], wanted)
    chosen = _with_initial_models(chosen, tests)

    others = {arm: find_baseline(arm, list(chosen), baseline) for arm in arms if arm in chosen}
    baselines = {arm: other for arm, other in others.items() if other}
    keys = _logged_keys([metrics] if isinstance(metrics, str) else metrics, arms)
    return Selection(
        checkpoint,
        arms,
        history,
        chosen,
        titles,
        left_out,
        select_on,
        baseline,
        baselines,
        keys,
        steps,
        trials,
        at_other_steps,
    )


def final_result(arm: Arm, on: str | None = None) -> Result:
    """The last evaluation on the held-out set `on`, which an arm with only one need not name."""
    history = scores.history(arm)
    named = [eval_set for eval_set in history if on in (None, eval_set.benchmark, eval_set.whole_set)]
    if len(named) != 1:
        raise UserError(f"{arm.label} needs one evaluation of {on or 'a held-out set'}, and has {len(named)}")
    return history[named[0]][-1]


def describe(eval_set: EvalSet) -> str:
    sampling = ", ".join(f"{key} {show(value)}" for key, value in eval_set.sampling) or "sampled by another tool"
    return f"{eval_set.problems} problems, {eval_set.samples} sample{'s' * (eval_set.samples > 1)} each, {sampling}"


def _dev_sets(name: str, sets: list[EvalSet]) -> list[EvalSet]:
    """Those of the set `name`, which may be given as its file, and any other name for the same problems."""
    names = {name, Path(name).stem}
    fingerprints = {eval_set.fingerprint for eval_set in sets if names & {eval_set.benchmark, eval_set.whole_set}}
    if not fingerprints:
        known = ", ".join(dict.fromkeys(eval_set.benchmark for eval_set in sets)) or "none"
        raise UserError(f"--select-on: no run was evaluated on {name}. The sets are: {known}")
    dev = [eval_set for eval_set in sets if eval_set.fingerprint in fingerprints]
    if len(dev) == len(sets):
        raise UserError(f"--select-on: {name} is the only set, so none is left to report. List a test set in data.eval")
    return dev


def _trials(history: dict[Arm, History], dev: list[EvalSet]) -> dict[Arm, Trial]:
    trials = {arm: _best(arm, [own.get(eval_set, []) for eval_set in dev]) for arm, own in history.items()}
    return {arm: trial for arm, trial in trials.items() if trial and arm.method}


def _beaten(trials: dict[Arm, Trial], arms: Sequence[Arm], baseline: str | None) -> list[Arm]:
    """All but each method's best settings. An arm that `baseline` alone names stays too."""
    rivals: dict[str, list[Arm]] = defaultdict(list)
    for arm, trial in trials.items():
        problems = sorted({result.eval_set.fingerprint for result in trial.results})
        rivals[repr((arm.name, problems, [arm.settings.get(key) for key in NOT_TUNED]))].append(arm)
    winners = [max(group, key=lambda arm: trials[arm].rank) for group in rivals.values()]
    named = fitting_arms(baseline, arms) if baseline else []
    return [arm for arm in trials if arm not in winners and [arm] != named]


def _best(arm: Arm, histories: Iterable[list[Result]]) -> Trial | None:
    """Only steps with the most evaluations compete, so none wins by lacking a hard set or a weak seed."""
    by_step: dict[int, list[Result]] = defaultdict(list)
    for results in histories:
        for result in results:
            if result.step and result.step > arm.start and not result.withheld:
                by_step[result.step].append(result)

    def rank(step: int) -> tuple[int, float]:
        return sum(len(result.runs) for result in by_step[step]), _mean(by_step[step])

    if not by_step:
        return None
    step = max(sorted(by_step), key=rank)
    return Trial(step, by_step[step])


def _mean(results: list[Result]) -> float:
    """avg@k, over sets and seeds."""
    return float(np.concatenate([result.scores(1).mean(axis=1) for result in results]).mean())


def _rule(arm: Arm, history: History, checkpoint: Checkpoint) -> Checkpoint:
    """A step, or `last`."""
    if not arm.method:
        return "last"
    if checkpoint != "best":
        return checkpoint
    # A set that was evaluated once would make its step win.
    best = _best(arm, [results for results in history.values() if len(results) > 1])
    return best.step if best else "last"


def _choose(history: History, rule: Checkpoint) -> dict[EvalSet, Result]:
    if rule == "last":
        return {eval_set: results[-1] for eval_set, results in history.items()}
    return {result.eval_set: result for results in history.values() for result in results if result.step == rule}


def _last_step(arm: Arm, results: Iterable[Result]) -> int:
    """The last that was evaluated or, without evaluations, logged."""
    steps = [result.step or 0 for result in results]
    return max(steps or [arm.start + max(run.metrics.index, default=0) for run in arm.runs])


def _missing_evaluations(arm: Arm, chosen: dict[EvalSet, Result], wanted: dict[EvalSet, int | None]) -> list[str]:
    """A line for each seed that lacks a result that was chosen, or else `wanted` at some step."""
    wanted = wanted | {eval_set: result.step for eval_set, result in chosen.items()}
    lines = []
    for run in arm.runs:
        lacking = [test for test in wanted if test not in chosen or run not in chosen[test].evaluations]
        what = ", ".join(dict.fromkeys(f"{test.benchmark} at step {wanted[test]}" for test in lacking))
        if lacking:
            lines.append(f"{run.name} ({run.state}) has no evaluation of {what}")
        elif not chosen:
            lines.append(f"{run.name} ({run.state}) has no evaluation under the checkpoint rule")
    return lines


def _logged_keys(keys: Sequence[str], arms: Sequence[Arm]) -> list[str]:
    for key in keys:
        logged = {name for arm in arms for run in arm.runs for name in run.metrics if not name.startswith("initial/")}
        if key in logged:
            continue
        near = difflib.get_close_matches(key, sorted(logged), n=5)
        hint = f"The nearest are: {', '.join(near)}" if near else f"There are: {', '.join(sorted(logged)) or 'none'}"
        raise UserError(f"--metric: no run logged {key}. {hint}")
    return list(dict.fromkeys(keys))


def _with_initial_models(
    chosen: dict[Arm, dict[EvalSet, Result]], history: dict[Arm, History]
) -> dict[Arm, dict[EvalSet, Result]]:
    """Puts one row first for each model that was trained: its step 0, and what `rft eval` gave for it."""
    found: dict[str, dict[EvalSet, dict[int, tuple[Run, Evaluation]]]] = defaultdict(lambda: defaultdict(dict))
    for arm, own in history.items():
        for eval_set, (first, *_) in own.items():
            if first.step == 0 and arm.method and not arm.settings.get("init_from"):
                # Arms draw the same samples from it at the same seed, so a seed counts once.
                for run, evaluation in first.evaluations.items():
                    found[arm.model][eval_set].setdefault(run.seed, (run, evaluation))
    initial, rest = {}, dict(chosen)
    for model, by_set in found.items():
        results = {eval_set: Result(eval_set, 0, dict(seeds.values())) for eval_set, seeds in by_set.items()}
        runs = next(iter(results.values())).runs
        for arm in chosen:
            if not arm.method and Path(arm.model).resolve() == Path(model).resolve() and arm in rest:
                results = rest.pop(arm) | results
        initial[model] = (runs, results)
    is_alone = len({arm.model for arm in rest if not arm.imported} | set(found)) == 1
    rows = {
        Arm("Initial model" if is_alone else f"Initial {model}", {}, runs): results
        for model, (runs, results) in initial.items()
    }
    return rows | rest


def _titles(sets: Iterable[EvalSet]) -> dict[EvalSet, str]:
    """Each set's benchmark, and whatever tells it from another set of that benchmark."""
    traits = {
        eval_set: {"problems": eval_set.problems, "samples": eval_set.samples, **dict(eval_set.sampling)}
        for eval_set in sorted(sets, key=repr)
    }
    titles = {}
    for eval_set, own in traits.items():
        peers = [other for other in traits if other.benchmark == eval_set.benchmark and other != eval_set]
        differing = [key for key in own if any(traits[peer].get(key) != own[key] for peer in peers)]
        details = [f"{key}={show(own[key])}" for key in differing]
        if any(peer.problems == eval_set.problems and peer.fingerprint != eval_set.fingerprint for peer in peers):
            details.append(f"data={eval_set.fingerprint}")
        titles[eval_set] = eval_set.benchmark + (f" ({', '.join(details)})" if details else "")
    return titles
