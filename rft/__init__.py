"""See why a policy's entropy moves under RL fine-tuning, and control it.

The names in `__all__` are the public API. Everything else may change between releases.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rft import lab

if TYPE_CHECKING:
    from rft.api import train
    from rft.config import Config
    from rft.errors import UserError
    from rft.methods.base import Loss, Plan, Rollout, Tokens
    from rft.methods.parts import GRPO, Advantage, Control, Filter, Method, Objective
    from rft.presets import load_config
    from rft.reward.extract import extract_answer
    from rft.scoring import centred_discriminator, discriminator, score_logits
    from rft.training.loop import Outcome
    from rft.training.trainer import Observer

__all__ = [
    "GRPO",
    "Advantage",
    "Config",
    "Control",
    "Filter",
    "Loss",
    "Method",
    "Objective",
    "Observer",
    "Outcome",
    "Plan",
    "Rollout",
    "Tokens",
    "UserError",
    "centred_discriminator",
    "discriminator",
    "extract_answer",
    "load_config",
    "score_logits",
    "train",
]

lab.register()

_HOMES = ("errors", "config", "reward.extract", "scoring", "methods.base", "methods.parts", "presets", "api")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `rft --help` need not wait for torch."""
    if name in __all__:
        for home in _HOMES:
            module = importlib.import_module(f"rft.{home}")
            if hasattr(module, name):
                return getattr(module, name)
    raise AttributeError(f"module 'rft' has no attribute {name!r}")
