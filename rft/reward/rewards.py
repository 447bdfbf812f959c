"""A run's rewards: their weighted sum is trained on, and one of them, the judge, says what is right."""

import copy
import logging
import math
import statistics
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple, Self

from rft.config import Config, GraderSettings, as_list
from rft.errors import UserError
from rft.reward.code.sandbox import Limits
from rft.reward.functions import BatchFunction, Completions, TrainerState, is_batched
from rft.reward.graders import open_grader
from rft.reward.verdict import Verdict

log = logging.getLogger(__name__)


class Started(NamedTuple):
    group: Completions
    verdicts: dict[str, Future[list[Verdict]]]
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
        """`weights` is by reward. The judge is `correct`, or else the first. `itemised` logs each reward."""
        self.judge, self._judge_is_named = correct or next(iter(weights)), correct is not None
        self._weights, self._specs = weights, list(dict.fromkeys([*weights, self.judge]))
        self._itemised = itemised or len(self._specs) > 1
        self._warned: set[str] = set()
        self._batched = {spec: BatchFunction(spec) for spec in self._specs if is_batched(spec)}
        with ExitStack() as held:
            others = [spec for spec in self._specs if spec not in self._batched]
            self._graders = {spec: held.enter_context(open_grader(spec, settings, limits)) for spec in others}
            self._held = held.pop_all()

    @classmethod
    def of_run(cls, config: Config) -> Self:
        specs = as_list(config.reward)
        if reserved := {"choice", "code"}.intersection(config.all_rewards):
            raise UserError(f"the reward {min(reserved)} is for evaluation only")
        weights = dict(zip(specs, config.reward_weights or [1.0] * len(specs), strict=True))
        return cls(weights, config.grader, config.correct, itemised=isinstance(config.reward, list))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def judge_alone(self) -> Self:
        """For evaluation. It shares these rewards' workers."""
        alone = copy.copy(self)
        alone._weights, alone._specs, alone._itemised = {self.judge: 1.0}, [self.judge], False
        return alone

    def start(self, group: Completions) -> Started:
        """Begins what need not wait for the rest of the batch."""
        answers, prompts = [group.problem.answer] * len(group.texts), [group.prompt_end] * len(group.texts)
        graders = ((spec, grader) for spec, grader in self._graders.items() if spec in self._specs)
        return Started(group, {spec: grader.submit(group.texts, answers, prompts) for spec, grader in graders})

    def finish(self, batch: Sequence[Started], state: TrainerState) -> list[list[Verdict]]:
        """Each group's verdicts: the judge's, with the weighted sum as their reward."""
        if not (groups := [started.group for started in batch]):
            return []
        waits = {spec: self._batched[spec].start(groups, state) for spec in self._specs if spec in self._batched}
        by_reward = {
            spec: waits[spec]() if spec in waits else [v for started in batch for v in started.verdicts[spec].result()]
            for spec in self._specs
        }
        self._check_judge(by_reward[self.judge])
        verdicts = map(self._combine, zip(*by_reward.values(), strict=True))
        return [_fill_unscored(list(islice(verdicts, len(group.texts)))) for group in groups]

    def grade(self, groups: Sequence[Completions], state: TrainerState) -> list[list[Verdict]]:
        return self.finish(list(map(self.start, groups)), state)

    def _combine(self, verdicts: Sequence[Verdict]) -> Verdict:
        terms: list[float] = []
        metrics: dict[str, float] = {}
        extra: dict[str, Any] = {}
        for spec, verdict in zip(self._specs, verdicts, strict=True):
            key = f"reward/{spec.rpartition(':')[2]}"
            if not math.isnan(verdict.reward):
                terms += [self._weights[spec] * verdict.reward] if spec in self._weights else []
                metrics |= {key: verdict.reward} if self._itemised else {}
            metrics |= {f"{key}/{name}": value for name, value in verdict.metrics.items()}
            extra |= verdict.extra
        if not terms and self._specs != [self.judge]:
            self._warn_once("for some completions every reward gave None. They are not trained on")
        judged = verdicts[self._specs.index(self.judge)]
        return replace(judged, reward=sum(terms, 0.0), scored=bool(terms), metrics=metrics, extra=extra)

    def _check_judge(self, verdicts: Sequence[Verdict]) -> None:
        others = [verdict.reward for verdict in verdicts if verdict.reward not in (0, 1)]
        if any(map(math.isnan, others)):
            self._warn_once(f"the judge {self.judge} gave None for some completions, which count as wrong")
        if not self._judge_is_named and not all(map(math.isnan, others)):
            self._warn_once(
                f"the reward {self.judge} gives values other than 0 and 1, so avg@k and pass@k, which count 1 or "
                "more as right, may not be accuracy. Name the reward that judges, as in correct=math"
            )

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            log.warning(message)


def _fill_unscored(group: list[Verdict]) -> list[Verdict]:
    """A completion that no reward applies to takes its group's mean, and so leaves the baseline where it is."""
    if all(verdict.scored for verdict in group):
        return group
    mean = statistics.mean([verdict.reward for verdict in group if verdict.scored] or [0.0])
    return [verdict if verdict.scored else replace(verdict, reward=mean) for verdict in group]
