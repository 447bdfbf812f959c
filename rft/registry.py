"""Names that stand for a model, a set of problems or a reward. What is built on the trainer adds its own here.

Each maker is given the settings of the run or the evaluation, or None where there are none.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class NamedModel:
    make: Callable[[Any], Path]
    """Returns a folder for `from_pretrained`."""
    preset: str
    """The preset that says how to evaluate it."""


@dataclass(frozen=True)
class NamedProblems:
    make: Callable[[Any], list[tuple[str, str]]]
    """Returns prompts, each with its answer."""
    reward: str
    """The reward that checks them."""


MODELS: dict[str, NamedModel] = {}
PROBLEMS: dict[str, NamedProblems] = {}
REWARDS: dict[str, Callable[[str, str], float]] = {}
