"""What a grader says of a completion."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

Status = Literal["correct", "wrong", "no_answer", "timeout", "error"]


@dataclass(frozen=True)
class Verdict:
    reward: float
    status: Status
    extracted: str | None
    """The answer that the maths reward found in the completion."""
    scored: bool = True
    """False if every reward gave None."""
    metrics: dict[str, float] = field(default_factory=dict)
    """To be averaged over the step, such as each reward's own value."""
    extra: dict[str, str] = field(default_factory=dict)
    """What rewards gave to `log_extra`."""

    def record(self) -> dict[str, Any]:
        return {"reward": self.reward if self.scored else None, "status": self.status, "extracted": self.extracted}


class Grades(Protocol):
    def submit(
        self, completions: Sequence[str], answers: Sequence[str], prompts: Sequence[str]
    ) -> Future[list[Verdict]]: ...
