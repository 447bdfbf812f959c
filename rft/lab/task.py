"""What a lab task provides. Words are separated by spaces, and each is one token."""

import random
from collections.abc import Callable
from dataclasses import dataclass

Pair = tuple[str, str]
"""A prompt and its answer."""


@dataclass(frozen=True)
class Task:
    key: str
    """Names the cached model. Change it with any change to the task or to the warm start."""
    words: list[str]
    problems: Callable[[str], list[Pair]]
    """Those of the split `train`, `dev` or `test`."""
    demonstrate: Callable[[str, random.Random], str]
    """An imperfect response to a prompt, for the warm start."""
    warm_start_steps: int
