"""Evens out how answers are written, and settles the comparisons that need no algebra."""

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
_NUMBER_AND_NOUN = re.compile(r"(\S+) [A-Za-z]{3,}(?: [A-Za-z]+)*")
CHANGES_THE_NUMBER = re.compile(
    r"(?<!\\)\b(?:or|and|not|pi|plus|minus|squared|cubed|factorial|dozen|halves|thirds?"
    r"|(?:hundred|thousand|\w+illion)\w*)\b",
    re.I,
)
_BASE = re.compile(r"\w*\d_\{?(\d+)\}?")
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
    if all(word.isdecimal() for word in words):  # math-verify would add up `1 2`, as it does `1 1/2`
        return ("" if all(len(word) == 3 for word in words[1:]) else ", ").join(words)
    return " ".join(words)


def canonical(answer: str) -> Decimal | str:
    """Equal for two normalised answers that are the same number, or the same text but for spacing."""
    if _NUMBER.fullmatch(answer):
        return Decimal(answer.replace(",", ""))
    return _NEEDLESS_SPACE.sub("", answer)


def plainly_equal(gold: str, answer: str) -> bool | None:
    """Whether two normalised answers are equal, or None when it takes algebra to tell."""
    expected, given = canonical(gold), canonical(answer)
    if expected == given:
        return bool(answer)
    if max(len(gold), len(answer)) > MAX_ANSWER_CHARS or not answer:
        return False
    if isinstance(expected, Decimal):
        if (counted := _NUMBER_AND_NOUN.fullmatch(answer)) and not CHANGES_THE_NUMBER.search(answer):
            given = canonical(counted[1])
        if isinstance(given, Decimal):
            only_rounding_differs = 0 < abs(expected - given) <= 10**-DECIMAL_PLACES
            return None if only_rounding_differs else expected == given
    gold_base, answer_base = _BASE.fullmatch(gold), _BASE.fullmatch(answer)
    if gold_base and answer_base and gold_base[1] != answer_base[1]:
        return False
    return None
