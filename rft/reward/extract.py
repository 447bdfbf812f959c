"""Finds the final answer in a completion, in time linear in its length."""

import re

from rft.data.golds import boxed_answer, restore_backslashes

_ANSWER_LABEL = re.compile(r"(?:^|[.!>] ?)[ \t*#]*+(?:final )?answer\**+ ?[:\uff1a]\**+", re.I | re.M)
_MATHS_OPENER = re.compile(r"[\s*]*+(?:(?:\\\[|\$\$)\s*+)?")


def extract_answer(completion: str, prompt: str = "") -> str | None:
    """The last box or, without one, what follows the last `Answer:`. No number is guessed from prose."""
    opened = "<think>" if prompt.rstrip().endswith("<think>") else ""
    completion = restore_backslashes(opened + completion).rpartition("</think>")[2].partition("<think>")[0]
    return boxed_answer(completion) or _labelled_answer(completion)


def _labelled_answer(text: str) -> str | None:
    ends = [label.end() for label in _ANSWER_LABEL.finditer(text)]
    if not ends:
        return None
    rest = _MATHS_OPENER.sub("", text[ends[-1] :], count=1)
    answer = rest.partition("\n")[0].strip(" \t\r*")
    return answer if answer and r"\boxed" not in answer else None
