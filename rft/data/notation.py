"""Evens out how answers are written.

This decides which rows of a set conflict, and so its fingerprint. A spelling that only grading needs to know
belongs in rft/reward/spelling.py.
"""

import re
from decimal import Decimal

MAX_ANSWER_CHARS = 2000
DECIMAL_PLACES = 6

# Full-width forms and the minus sign. NFKC would go too far, and turn a square into a digit.
_TO_ASCII = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)} | {0x2212: ord("-")}
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\\\\", r"\\\\ "),  # so that no later rule takes half of a matrix's row break for a command
        (r"\\?\$|(?<!\\)\\[][()]|\*\*$|\\displaystyle|\\!", ""),
        (r"(?<!\\)\\[ ,;:]|\s+", " "),
        (r"\\[dt]frac", r"\\frac"),
        (r"\{,\}", ","),
        (r"(?<=\d)\.(?=/)", ""),
        (r"(?<![.\s])(?<!\\right)\s*\.\s*$", ""),
    ]
]
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_SCALE_WORD = re.compile(rf"(?<=\d) *(?:\\text\{{ *({'|'.join(_SCALES)}) *\}}|({'|'.join(_SCALES)})\b)")
_NUMBER = re.compile(r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d+)?|\.\d+)", re.ASCII)
_NEEDLESS_SPACE = re.compile(r"(?<!\d) | (?!\d)")


def normalise(answer: str) -> str:
    """Drops maths delimiters, currency signs, spacing commands and a closing full stop."""
    if len(answer) > MAX_ANSWER_CHARS:
        return answer
    answer = answer.translate(_TO_ASCII)
    for pattern, replacement in _REWRITES:
        answer = pattern.sub(replacement, answer)
    answer = _SCALE_WORD.sub(lambda word: rf" \cdot 10^{{{_SCALES[word[1] or word[2]]}}}", answer)
    words = answer.split()
    if all(word.isdecimal() for word in words):
        return ("" if all(len(word) == 3 for word in words[1:]) else ", ").join(words)
    return " ".join(words)


def canonical(answer: str) -> Decimal | str:
    """Equal for two normalised answers that are the same number, or the same text but for spacing."""
    if _NUMBER.fullmatch(answer):
        return Decimal(answer.replace(",", ""))
    return _NEEDLESS_SPACE.sub("", answer)
