"""What a reward is given, and what it says of each completion."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rft.data import Problem

Status = Literal["correct", "wrong", "no_answer", "timeout", "error"]


@dataclass(frozen=True)
class Completions:
    """Those of one problem."""

    problem: Problem
    texts: list[str]
    prompt_end: str = ""
    """How the rendered prompt ends, since a chat template may open the thinking there."""
    token_ids: list[list[int]] | None = None
    """None for completions that were saved as text."""
    truncated: Sequence[bool] | None = None
    """Which of them the limit on length cut off. By default none."""


@dataclass(frozen=True)
class TrainerState:
    """What rewards read of transformers' class of this name."""

    global_step: int = 0
    """The steps that are done."""
    max_steps: int = 1
    epoch: float = 0.0


@dataclass(frozen=True)
class Verdict:
    reward: float
    status: Status
    extracted: str | None
    """The answer, letter or program that was found in the completion."""
    scored: bool = True
    """False if it is not to be trained on: every reward gave None, or the maths reward could not decide."""
    metrics: dict[str, float] = field(default_factory=dict)
    """To be averaged over the step, such as each reward's own value."""
    extra: dict[str, str] = field(default_factory=dict)
    """What rewards gave to `log_extra`."""

    def record(self) -> dict[str, Any]:
        return {"reward": self.reward if self.scored else None, "status": self.status, "extracted": self.extracted}


Pending = Callable[[], list[Verdict]]
"""Waits for the verdicts of a grading that has begun."""
