"""One interface to the maths reward, the lab's rewards and a user's own function."""

import math
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Self

from rft.config import GraderSettings
from rft.data.lab import LAB_REWARDS
from rft.errors import UserError, suggest
from rft.plugins import is_plugin, load_plugin
from rft.reward.maths import MathsGrader
from rft.reward.verdict import Verdict

RewardFunction = Callable[[str, str], float]


class Grader:
    """Grades completions against gold answers. Any thread may call it."""

    def __init__(self, reward: str, settings: GraderSettings) -> None:
        self._reward = reward
        self._function = None if reward == "math" else _reward_function(reward)
        self._one_call_at_a_time = threading.Lock()
        self.maths = MathsGrader(settings)

    def submit(self, completions: Sequence[str], answers: Sequence[str]) -> Future[list[Verdict]]:
        """Starts grading. The maths reward returns at once, and a reward function runs in this call."""
        pairs = list(zip(completions, answers, strict=True))
        if self._function is None:
            return self.maths.submit(completions, answers)
        graded: Future[list[Verdict]] = Future()
        with self._one_call_at_a_time:
            graded.set_result([self._call(self._function, *pair) for pair in pairs])
        return graded

    def grade(self, completions: Sequence[str], answers: Sequence[str]) -> list[Verdict]:
        return self.submit(completions, answers).result()

    def close(self) -> None:
        self.maths.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _call(self, function: RewardFunction, completion: str, answer: str) -> Verdict:
        def fault(what: str) -> UserError:
            return UserError(
                f"the reward {self._reward} {what} on the completion {completion[:200]!r} "
                f"with the answer {answer[:200]!r}"
            )

        try:
            reward = function(completion, answer)
        except Exception as error:
            raise fault(f"raised {type(error).__name__}: {error}") from error
        try:
            is_finite = math.isfinite(reward)
        except (TypeError, ValueError, OverflowError):
            is_finite = False
        if not is_finite:
            raise fault(f"returned {reward!r:.200}, not a finite number,")
        return Verdict(float(reward), "correct" if reward >= 1 else "wrong", None)


def _reward_function(reward: str) -> RewardFunction:
    if reward in LAB_REWARDS:
        return LAB_REWARDS[reward]
    if not is_plugin(reward):
        raise UserError(
            f"unknown reward {reward}. {suggest(reward, ['math', *LAB_REWARDS])} "
            "A function of your own is written file.py:function."
        )
    function = load_plugin(reward)
    if not callable(function):
        raise UserError(f"the reward {reward} is not a function")
    return function
