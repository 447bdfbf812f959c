"""How the analysis complains: an error stops it, and what it can go on without is logged."""

import logging
from pathlib import Path

import yaml

UNREADABLE = (OSError, EOFError, ValueError, TypeError, KeyError, RecursionError, yaml.YAMLError)

log = logging.getLogger("analysis")


class UserError(Exception):
    """A mistake in what was asked for, reported without a traceback."""


def leave_out(path: Path, error: Exception) -> None:
    reason = f"the key {error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
    log.warning("left out %s: %s", path, reason)
