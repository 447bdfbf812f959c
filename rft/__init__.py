"""See why a policy's entropy moves under RL fine-tuning, and control it.

The names in `__all__` are the public API. Everything else may change between releases.
"""

import importlib
from typing import TYPE_CHECKING, Any

from rft import lab

if TYPE_CHECKING:
    from rft.config import Config
    from rft.errors import UserError
    from rft.methods.base import Filter, Loss, Method, Plan, Rollout, Tokens
    from rft.methods.grpo import GRPO
    from rft.presets import load_config
    from rft.reward.extract import extract_answer
    from rft.scoring import centred_discriminator, discriminator, score_logits
    from rft.training.loop import Outcome, train

__all__ = [
    "GRPO",
    "Config",
    "Filter",
    "Loss",
    "Method",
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

_HOMES = ("errors", "config", "reward.extract", "scoring", "methods.base", "methods.grpo", "presets", "training.loop")


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `rft --help` need not wait for torch."""
    if name in __all__:
        for home in _HOMES:
            if hasattr(module := importlib.import_module(f"rft.{home}"), name):
                return getattr(module, name)
    raise AttributeError(f"module 'rft' has no attribute {name!r}")
