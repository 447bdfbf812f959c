"""One interface to the rewards of a completion and its answer: maths, a registered one, and a user's own."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Self

from rft.config import GraderSettings
from rft.errors import UserError, suggest
from rft.plugins import is_plugin
from rft.registry import REWARDS
from rft.reward.functions import grade_each, load_function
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

    def submit(
        self, completions: Sequence[str], answers: Sequence[str], prompts: Sequence[str] | None = None
    ) -> Future[list[Verdict]]:
        """Starts grading. The maths reward returns at once, and a reward function runs in this call."""
        if self._function is None:
            return self.maths.submit(completions, answers, prompts)
        graded: Future[list[Verdict]] = Future()
        with self._one_call_at_a_time:
            graded.set_result(grade_each(self._reward, self._function, zip(completions, answers, strict=True)))
        return graded

    def grade(self, completions: Sequence[str], answers: Sequence[str]) -> list[Verdict]:
        return self.submit(completions, answers).result()

    def close(self) -> None:
        self.maths.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _reward_function(reward: str) -> RewardFunction:
    if reward in REWARDS:
        return REWARDS[reward]
    if not is_plugin(reward):
        raise UserError(
            f"unknown reward {reward}. {suggest(reward, ['math', *REWARDS])} "
            "A function of your own is written file.py:function."
        )
    return load_function(reward)
