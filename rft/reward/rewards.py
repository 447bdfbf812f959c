"""A run's rewards. Their weighted sum is trained on, and one of them, the verifier, says what is right."""

import math
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import islice
from statistics import fmean, mean
from typing import TYPE_CHECKING, NamedTuple, Self

from rft.config import Config, GraderSettings, as_list
from rft.data import Problem
from rft.errors import UserError
from rft.reward.code.limits import Limits
from rft.reward.functions import BatchFunction, is_batched, load_function, start_function
from rft.reward.verdict import Completions, Pending, TrainerState, Verdict

if TYPE_CHECKING:
    from rft.reward.maths import MathsReward

# Training stops when this share of the completions of the latest groups could not be graded.
_MOST_UNGRADED = 0.25
_LATEST_GROUPS = 256


class Started(NamedTuple):
    group: Completions
    pending: dict[str, Pending]
    """By reward, for those that need no batch."""


class Rewards:
    def __init__(
        self,
        weights: dict[str, float],
        settings: GraderSettings,
        correct: str | None = None,
        limits: Limits | None = None,
        itemised: bool = False,
    ) -> None:
        """`weights` is by reward. The verifier is `correct`, or else the first. `itemised` logs each reward."""
        self.verifier = correct or next(iter(weights))
        self._weights = weights
        self._specs = list(dict.fromkeys([*weights, self.verifier]))
        self._itemised = itemised or len(self._specs) > 1
        self._training = False
        self._has_scored = False
        self._undecided_shares: deque[float] = deque(maxlen=_LATEST_GROUPS)
        self._held = ExitStack()
        self._maths: MathsReward | None = None
        self._batched = {spec: BatchFunction(spec) for spec in self._specs if is_batched(spec)}
        self._starts = {spec: self._open(spec, settings, limits) for spec in self._specs if spec not in self._batched}

    @classmethod
    def of_run(cls, config: Config) -> Self:
        """For training, which grades strictly unless it is told not to."""
        for spec in {"choice", "code"}.intersection(config.all_rewards):
            raise UserError(f"the reward {spec} is for evaluation only")
        specs = as_list(config.reward)
        weights = dict(zip(specs, config.reward_weights or [1.0] * len(specs), strict=True))
        settings = config.grader.model_copy(update={"strict": config.grader.strict is not False})
        rewards = cls(weights, settings, config.correct, itemised=isinstance(config.reward, list))
        rewards._training = True
        return rewards

    def _open(self, spec: str, settings: GraderSettings, limits: Limits | None) -> Callable[[Completions], Pending]:
        """Imports only what this reward needs. No process starts before a completion calls for one."""
        if spec == "math":
            from rft.reward.maths import MathsReward

            self._maths = self._held.enter_context(closing(MathsReward(settings)))
            return self._maths.start
        if spec == "choice":
            from rft.reward.choice import start_choice

            return start_choice
        if spec == "code":
            from rft.reward.code.programs import CodeReward

            return self._held.enter_context(closing(CodeReward(limits or Limits(), settings.workers))).start
        return partial(start_function, spec, load_function(spec))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def start(self, group: Completions) -> Started:
        """Begins what need not wait for the rest of the batch."""
        return Started(group, {spec: start(group) for spec, start in self._starts.items()})

    def finish(self, batch: Sequence[Started], state: TrainerState) -> list[list[Verdict]]:
        """Each group's verdicts: the verifier's, with the weighted sum as their reward."""
        groups = [started.group for started in batch]
        if not groups:
            return []
        pending = {spec: function.start(groups, state) for spec, function in self._batched.items()}
        by_reward = {spec: wait() for spec, wait in pending.items()}
        for spec in self._starts:
            by_reward[spec] = [verdict for started in batch for verdict in started.pending[spec]()]

        # A lone reward's verdicts are final as they are, and a toy task's step is short enough to notice.
        is_lone = not self._itemised and self._weights == {self.verifier: 1.0}
        if is_lone and not self._batched and not self._maths:
            verdicts = iter(by_reward[self.verifier])
        else:
            by_completion = zip(*by_reward.values(), strict=True)
            verdicts = (self._combine(dict(zip(by_reward, each, strict=True))) for each in by_completion)
        graded = [_fill_unscored(list(islice(verdicts, len(group.texts)))) for group in groups]
        if self._training:
            self._check_graded(graded)
        return graded

    def grade(self, groups: Sequence[Completions], state: TrainerState) -> list[list[Verdict]]:
        return self.finish([self.start(group) for group in groups], state)

    def grade_pairs(self, completions: Sequence[str], answers: Sequence[str]) -> list[Verdict]:
        """Each completion against its own gold."""
        groups = [Completions(Problem("", answer), [text]) for text, answer in zip(completions, answers, strict=True)]
        return [verdict for (verdict,) in self.grade(groups, TrainerState())]

    def answer_classes(self, answers: Sequence[str | None], correct: Sequence[bool]) -> list[int | None]:
        """Numbers one problem's answers so that equal ones share a number. A missing answer gets None.

        In maths the right answers are one class, and the others go by a key of their value, so no pair is compared.
        """
        keys: Sequence[Hashable] = answers
        if self._maths and self.verifier == "math":
            wrong = {answer for answer, right in zip(answers, correct, strict=True) if answer and not right}
            key_of = self._maths.value_keys(wrong)
            keys = [answer and key_of.get(answer, ("right",)) for answer in answers]
        numbers: dict[Hashable, int] = {}
        return [None if key is None else numbers.setdefault(key, len(numbers)) for key in keys]

    def _combine(self, verdicts: dict[str, Verdict]) -> Verdict:
        """One completion's verdicts, by reward. A reward of NaN does not apply."""
        terms: list[float] = []
        metrics: dict[str, float] = {}
        extra: dict[str, str] = {}
        for spec, verdict in verdicts.items():
            key = f"reward/{spec.rpartition(':')[2]}"
            if not math.isnan(verdict.reward):
                if spec in self._weights:
                    terms.append(self._weights[spec] * verdict.reward)
                if self._itemised:
                    metrics[key] = verdict.reward
            metrics |= {f"{key}/{name}": value for name, value in verdict.metrics.items()}
            extra |= verdict.extra
        # An answer that could not be compared may be right, so it is not trained on as a wrong one.
        undecided = self._training and any(map(_is_undecided, verdicts.values()))
        scored = bool(terms) and not undecided
        return replace(verdicts[self.verifier], reward=sum(terms, 0.0), scored=scored, metrics=metrics, extra=extra)

    def _check_graded(self, groups: list[list[Verdict]]) -> None:
        if self._maths:
            shares = self._undecided_shares
            shares.extend(fmean(map(_is_undecided, group)) for group in groups)
            # One problem with an enormous gold is no reason to stop.
            if sum(map(bool, shares)) > 1 and fmean(shares) > _MOST_UNGRADED:
                raise UserError(
                    f"{fmean(shares):.0%} of the latest answers could not be compared with their golds. "
                    "Raise grader.timeout or grader.memory_mb, and check the golds with `rft data --check`"
                )
        self._has_scored = self._has_scored or any(v.scored or _is_undecided(v) for group in groups for v in group)
        if not self._has_scored:
            raise UserError(f"{', '.join(self._weights)} gave None for every completion, so there is nothing to learn")


def _is_undecided(verdict: Verdict) -> bool:
    return verdict.status in ("timeout", "error")


def _fill_unscored(group: list[Verdict]) -> list[Verdict]:
    """A completion without a score takes its group's mean, and so leaves the baseline where it is."""
    if all(verdict.scored for verdict in group):
        return group
    baseline = mean([verdict.reward for verdict in group if verdict.scored] or [0.0])
    return [verdict if verdict.scored else replace(verdict, reward=baseline) for verdict in group]
