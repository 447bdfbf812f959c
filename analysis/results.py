"""Chooses the evaluations that stand for each arm, by a stated checkpoint rule."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analysis.arms import Arm, show
from analysis.runs import Evaluation, Exam, Run, UserError, log
from analysis.stats import Estimate, difference, mean_score, pass_at_k

Checkpoint = Literal["last", "best"] | int


@dataclass(frozen=True, eq=False)
class Result:
    """One arm's seeds on one exam, at one step."""

    exam: Exam
    step: int | None
    evaluations: dict[Run, Evaluation]

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.evaluations]

    @property
    def correct(self) -> np.ndarray:
        """Seeds by problems."""
        return np.stack([evaluation.correct for evaluation in self.evaluations.values()])

    def scores(self, k: int) -> np.ndarray:
        return pass_at_k(self.correct, self.exam.samples, k)

    def estimate(self, k: int) -> Estimate:
        """pass@k, which for k = 1 is avg@n."""
        return mean_score(self.scores(k))

    def minus(self, baseline: "Result", k: int) -> Estimate:
        if baseline.exam != self.exam:
            raise ValueError("results of different exams cannot be paired")
        return difference(self.scores(k), baseline.scores(k), same_seeds=self.seeds == baseline.seeds)


@dataclass(frozen=True)
class Selection:
    """What the tables and figures show."""

    checkpoint: Checkpoint
    arms: list[Arm]
    history: dict[Arm, dict[Exam, list[Result]]]
    """Every result, in the order of the steps."""
    chosen: dict[Arm, dict[Exam, Result]]
    """The results under the checkpoint rule. It starts with the initial models, which are not in `arms`."""
    titles: dict[Exam, str]
    left_out: list[str]

    @property
    def rule(self) -> str:
        if self.checkpoint == "best":
            return "Checkpoint: each arm's best by avg@k on these same test sets, so scores are optimistic."
        if self.checkpoint == "last":
            return "Checkpoint: the last that was evaluated."
        return f"Checkpoint: step {self.checkpoint}."


def select(arms: Sequence[Arm], checkpoint: Checkpoint = "last") -> Selection:
    history = {arm: _history(arm) for arm in arms}
    chosen, left_out = _initial_models(history), []
    for arm, exams in history.items():
        chosen[arm] = _choose(exams, checkpoint if arm.method else "last")
        for run in arm.runs:
            missing = {r.exam.benchmark: r.step for r in chosen[arm].values() if run not in r.evaluations}
            if missing or (not chosen[arm] and any(history.values())):
                what = ", ".join(f"{name} at step {step}" for name, step in missing.items())
                reason = f"no evaluation of {what}" if what else "no evaluation under the checkpoint rule"
                left_out.append(f"{run.name} ({run.state}) has {reason}")
    titles = _titles({exam for exams in history.values() for exam in exams})
    return Selection(checkpoint, list(arms), history, chosen, titles, left_out)


def final_result(arm: Arm, on: str | None = None) -> Result:
    """The last evaluation on the held-out set `on`, which an arm with only one need not name."""
    results = [results[-1] for exam, results in _history(arm).items() if on in (None, exam.benchmark)]
    if len(results) != 1:
        raise UserError(f"{arm.label} needs one evaluation of {on or 'a held-out set'}, and has {len(results)}")
    return results[0]


def describe(exam: Exam) -> str:
    sampling = ", ".join(f"{key} {show(value)}" for key, value in exam.sampling)
    return f"{exam.problems} problems, {exam.samples} samples each, {sampling}"


def _history(arm: Arm) -> dict[Exam, list[Result]]:
    found: dict[Exam, dict[int | None, dict[Run, Evaluation]]] = defaultdict(lambda: defaultdict(dict))
    for run in arm.runs:
        for evaluation in run.evaluations:
            step = run.step if evaluation.step is None and run.method else evaluation.step
            first = found[evaluation.exam][step].setdefault(run, evaluation)
            if first is not evaluation:
                log.warning("left out %s: %s is the same test of the same weights", evaluation.path, first.path)
    return {
        exam: [Result(exam, step, steps[step]) for step in sorted(steps, key=lambda step: step or 0)]
        for exam, steps in found.items()
    }


def _choose(exams: dict[Exam, list[Result]], checkpoint: Checkpoint) -> dict[Exam, Result]:
    step = _best_step(exams) if checkpoint == "best" else checkpoint
    if step == "last":
        return {exam: results[-1] for exam, results in exams.items()}
    return {exam: result for exam, results in exams.items() for result in results if result.step == step}


def _best_step(exams: dict[Exam, list[Result]]) -> Checkpoint:
    """Only steps with the most evaluations compete, so none wins by lacking a hard set or a weak seed."""
    means: dict[int, list[float]] = defaultdict(list)
    for results in exams.values():
        if len(results) > 1:
            for result in results:
                if result.step:
                    means[result.step] += result.scores(1).mean(axis=1).tolist()
    if not means:
        return "last"
    return max(sorted(means), key=lambda step: (len(means[step]), np.mean(means[step])))


def _initial_models(history: dict[Arm, dict[Exam, list[Result]]]) -> dict[Arm, dict[Exam, Result]]:
    """Step 0 of each model. Arms draw the same samples from it at the same seed, so a seed counts once."""
    found: dict[str, dict[Exam, dict[int, tuple[Run, Evaluation]]]] = defaultdict(lambda: defaultdict(dict))
    for arm, exams in history.items():
        for exam, (first, *_) in exams.items():
            if first.step == 0 and arm.method and not arm.settings.get("init_from"):
                for run, evaluation in first.evaluations.items():
                    found[arm.model][exam].setdefault(run.seed, (run, evaluation))
    initial = {}
    for model, by_exam in found.items():
        results = {exam: Result(exam, 0, dict(seeds.values())) for exam, seeds in by_exam.items()}
        label = "Initial model" if len({arm.model for arm in history}) == 1 else f"Initial {model}"
        runs = list(next(iter(results.values())).evaluations)
        initial[Arm(label, {}, runs)] = results
    return initial


def _titles(exams: Iterable[Exam]) -> dict[Exam, str]:
    """Each exam's benchmark, and whatever tells it from another exam of that benchmark."""
    traits = {
        exam: {"problems": exam.problems, "samples": exam.samples, **dict(exam.sampling)}
        for exam in sorted(exams, key=repr)
    }
    titles = {}
    for exam, own in traits.items():
        peers = [other for other in traits if other.benchmark == exam.benchmark and other != exam]
        details = [f"{k}={show(v)}" for k, v in own.items() if any(traits[p].get(k) != v for p in peers)]
        if any(peer.problems == exam.problems and peer.fingerprint != exam.fingerprint for peer in peers):
            details.append(f"data={exam.fingerprint}")
        titles[exam] = exam.benchmark + (f" ({', '.join(details)})" if details else "")
    return titles
