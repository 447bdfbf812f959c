"""The old name of `Rewards.grade_pairs`."""

from collections.abc import Sequence
from typing import Self

from rft.config import GraderSettings
from rft.reward.rewards import Rewards
from rft.reward.verdict import Verdict


class Grader:
    def __init__(self, reward: str, settings: GraderSettings) -> None:
        self._rewards = Rewards({reward: 1.0}, settings)

    def grade(self, completions: Sequence[str], answers: Sequence[str]) -> list[Verdict]:
        return self._rewards.grade_pairs(completions, answers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._rewards.__exit__()
