"""One model's answers to one set of problems, and what casts doubt on their score."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from analysis.errors import UNREADABLE, leave_out
from analysis.files import check_format, visible
from analysis.stats import pass_at_k

METRICS = ("avg", "pass", "maj", "distinct")
UNNAMED = "graded"
"""What `rft grade` calls a set that was given no name."""

# Shares of the responses, or of the problems. `rft eval` has the same limits.
TIMEOUTS_MARKED, TIMEOUTS_WITHHELD, MOST = 0.01, 0.05, 0.5


@dataclass(frozen=True)
class EvalSet:
    """One set of problems, sampled one way. Only results on the same one are pooled."""

    benchmark: str
    fingerprint: str
    problems: int
    samples: int
    sampling: tuple[tuple[str, Any], ...]
    """Empty if another tool sampled the answers."""

    @property
    def whole_set(self) -> str:
        """The benchmark that it is, or is the first problems of."""
        return self.benchmark.removesuffix(f"_first{self.problems}")


@dataclass(frozen=True)
class Classes:
    """For each problem, the sizes of its classes of equal answers."""

    of_answers: bool
    """False where whole responses are compared. Wrong ones then add nothing to diversity."""
    right: list[list[int]]
    wrong: list[list[int]]


@dataclass(frozen=True, eq=False)
class Evaluation:
    path: Path
    eval_set: EvalSet
    model: str
    step: int | None
    correct: np.ndarray
    """Each problem's right answers, out of `eval_set.samples`."""
    problem_ids: Sequence[str] = ()
    """A digest of each problem's text."""
    classes: Classes | None = None
    shaped_reward: str | None = None
    """The reward that decided what is right, if `correct` did not name it and it gave values other than 0 and 1."""
    shares: dict[str, float] = field(default_factory=dict)
    """Of problems that were `trained on` or `too long`, and of responses that were `cut off` or `timed out`."""
    sampled_elsewhere: bool = False

    @property
    def withheld(self) -> str | None:
        """Why its score means nothing, if it does."""
        if self.shaped_reward:
            return "shaped reward"
        for fault, limit in (("timed out", TIMEOUTS_WITHHELD), ("too long", MOST)):
            if self.shares.get(fault, 0) > limit:
                return _describe_share(fault, self.shares[fault])
        return None

    @property
    def doubts(self) -> dict[str, float]:
        """The shares that must be shown with its score."""
        limits = {
            "trained on": 0,
            "perhaps trained on": 0,
            "too long": 0,
            "cut off": MOST,
            "timed out": TIMEOUTS_MARKED,
        }
        return {fault: share for fault, share in self.shares.items() if share > limits[fault]}

    def scores(self, metric: str, k: int) -> np.ndarray | None:
        """Each problem's `metric`@k, or None if what was stored does not give it."""
        samples = self.eval_set.samples
        if metric == "avg":
            return pass_at_k(self.correct, samples, 1)
        if k > samples:
            return None
        if metric == "pass":
            return pass_at_k(self.correct, samples, k)
        if not self.classes:
            return None
        problems = list(zip(self.classes.right, self.classes.wrong, strict=True))
        if metric == "maj":
            return np.array([_majority(right, wrong) for right, wrong in problems]) if k == samples else None
        # A class is among k samples with the chance that a right answer is, were its members the right ones.
        seen = pass_at_k(np.arange(samples + 1), samples, k)
        counted = [right + wrong if self.classes.of_answers else right for right, wrong in problems]
        return np.array([seen[sizes].sum() for sizes in counted])

    def on(self, problem_ids: Sequence[str], eval_set: EvalSet) -> "Evaluation":
        """Only these of its problems, in this order."""
        position = {problem: index for index, problem in enumerate(self.problem_ids)}
        order = [position[problem] for problem in problem_ids]
        classes = self.classes
        if classes:
            classes = replace(classes, right=[classes.right[i] for i in order], wrong=[classes.wrong[i] for i in order])
        return replace(self, eval_set=eval_set, correct=self.correct[order], problem_ids=problem_ids, classes=classes)


def worst_doubts(evaluations: Iterable[Evaluation]) -> list[str]:
    """Each doubt about any of their scores, with its largest share."""
    doubts = sorted(
        doubt for evaluation in evaluations if not evaluation.withheld for doubt in evaluation.doubts.items()
    )
    return [_describe_share(fault, share) for fault, share in dict(doubts).items()]


def _describe_share(fault: str, share: float) -> str:
    if fault == "perhaps trained on":
        return fault
    return f"{share:.0%} {fault}" if share >= 0.01 else f"{share:.2%} {fault}"


def read_evaluations(folder: Path) -> list[Evaluation]:
    evaluations = []
    for label in visible(folder / "evals"):
        for path in visible(label, ".json"):
            try:
                evaluations.append(parse_evaluation(path, json.loads(path.read_bytes())))
            except UNREADABLE as error:
                leave_out(path, error)
    return evaluations


def parse_evaluation(path: Path, summary: dict[str, Any]) -> Evaluation:
    check_format(summary)
    correct, samples = np.array(summary["correct"]), int(summary["samples"])
    are_counts = correct.ndim == 1 and correct.dtype.kind == "i"
    if not (are_counts and samples > 0 and 0 <= correct.min() <= correct.max() <= samples):
        raise ValueError(f"`correct` must list whole numbers from 0 to {samples}")
    problem_ids = summary.get("problem_ids") or ()
    if problem_ids and not len(set(problem_ids)) == len(problem_ids) == len(correct):
        raise ValueError("`problem_ids` must name each problem once")
    name = str(summary["benchmark"])
    if len(correct) < summary.get("problems_in_source", 0):
        # Training saves a slice under the whole set's name.
        name = name.removesuffix(f"_first{len(correct)}") + f"_first{len(correct)}"
    sampling = tuple(sorted(dict(summary["sampling"]).items()))
    return Evaluation(
        path,
        EvalSet(name, str(summary["fingerprint"]), len(correct), samples, sampling),
        str(summary["model"]),
        None if summary["step"] is None else int(summary["step"]),
        correct,
        problem_ids,
        _classes(summary),
        summary.get("shaped_reward"),
        _shares(summary),
        sampled_elsewhere=not sampling,
    )


def match_problems(evaluations: Sequence[Evaluation]) -> dict[Evaluation, Evaluation]:
    """Each evaluation, moved to the set and the order of an earlier one that has the same problems by their text.

    Another tool's answers join ours too, unless we sampled those problems in several ways.
    """
    matched = {evaluation: evaluation for evaluation in evaluations}
    firsts: dict[tuple[frozenset[str], int], list[Evaluation]] = {}
    with_ids = [evaluation for evaluation in evaluations if evaluation.problem_ids]
    for evaluation in sorted(with_ids, key=lambda e: (not e.eval_set.sampling, e.eval_set.benchmark == UNNAMED)):
        own = evaluation.eval_set
        peers = firsts.setdefault((frozenset(evaluation.problem_ids), own.samples), [])
        if own.sampling:
            # Runs that stored no ids are known by their fingerprint, so ours keep theirs.
            fits = [peer for peer in peers if peer.eval_set == own]
        else:
            fits = peers if len(peers) == 1 else [peer for peer in peers if not peer.eval_set.sampling]
        if not fits:
            peers.append(evaluation)
        elif not own.sampling:
            matched[evaluation] = evaluation.on(fits[0].problem_ids, fits[0].eval_set)
    return matched


def _majority(right: list[int], wrong: list[int]) -> float:
    """The chance that the commonest answer is right, if a tie is broken at random."""
    sizes = right + wrong
    return right.count(max(sizes)) / sizes.count(max(sizes)) if sizes else 0.0


def _classes(summary: dict[str, Any]) -> Classes | None:
    stored = summary.get("classes")
    if not stored:
        return None
    classes = Classes(stored["of"] == "answers", stored["right"], stored["wrong"])
    for correct, right, wrong in zip(summary["correct"], classes.right, classes.wrong, strict=True):
        if sum(right) != correct or sum(right + wrong) > summary["samples"]:
            raise ValueError("`classes` disagrees with `correct`")
    return classes


def _shares(summary: dict[str, Any]) -> dict[str, float]:
    problems = len(summary["correct"])
    too_long = summary.get("too_long") or 0
    responses = max(summary["samples"] * (problems - too_long), 1)
    # A program that is too slow is wrong by the benchmark's own rule.
    is_code = summary.get("reward") == "code" or str(summary["benchmark"]).startswith("livecodebench")
    shares = {
        "too long": too_long / problems,
        "cut off": (summary.get("truncated") or 0) / responses,
        "timed out": 0 if is_code else (summary.get("timeouts") or 0) / responses,
    }
    if summary.get("trained_on") is not None:
        shares["trained on"] = summary["trained_on"] / problems
    if summary.get("overlap_unknown"):
        shares["perhaps trained on"] = 1.0
    return shares
