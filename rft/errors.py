"""The one exception that stands for a user's mistake."""

import argparse
import difflib
from collections.abc import Callable, Collection, Iterable


class UserError(Exception):
    """Bad input. The command line prints the message, without a traceback, and exits with status 2."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or lists them all."""
    names = sorted(known)
    nearest = difflib.get_close_matches(word, names, n=1)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(names)}."


def one_of(known: Collection[str]) -> Callable[[str], str]:
    """An argparse type. Its own `choices` refuses an empty list of positionals before Python 3.12."""

    def check(name: str) -> str:
        if name not in known:
            raise argparse.ArgumentTypeError(f"there is no {name}. {suggest(name, known)}")
        return name

    return check
