"""The reward of multiple-choice sets."""

import re

from rft.reward.extract import extract_answers
from rft.reward.verdict import Completions, Pending, Verdict

_MARK_UP = re.compile(r"\\(?:text|math)[a-z]*|\\[][() ]|[${}*]")
# `B`, `(B)` and `B. its text`, but not the article of `A proton`.
_LETTER = re.compile(r"(?:(?i:option) )?\(?([A-D])(?:[).:].*)?", re.DOTALL)
_ANOTHER_LETTER = re.compile(r"(?:,|\bor|\band) *\(?[A-D](?:[).]|$)")


def start_choice(group: Completions) -> Pending:
    return lambda: [_verdict(answer or "", group.problem.answer) for answer in extract_answers(group)]


def _verdict(answer: str, gold: str) -> Verdict:
    """The answer is found as in maths, and must name one option by its letter."""
    text = _MARK_UP.sub("", answer).strip()
    letter = _LETTER.fullmatch(text)
    if not letter or _ANOTHER_LETTER.search(text):
        return Verdict(0.0, "no_answer", None)
    return Verdict(float(letter[1] == gold), "correct" if letter[1] == gold else "wrong", letter[1])
