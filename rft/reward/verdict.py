"""What a grader says of a completion."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal, Protocol

Status = Literal["correct", "wrong", "no_answer", "timeout", "error"]


@dataclass(frozen=True)
class Verdict:
    reward: float
    status: Status
    extracted: str | None
    """The answer that the maths reward found in the completion."""


class Grades(Protocol):
    def submit(self, completions: Sequence[str], answers: Sequence[str]) -> Future[list[Verdict]]: ...
