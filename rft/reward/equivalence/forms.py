"""Compares two answers by their form: options, lists, tuples, relations, times, words and quantities.

Each rule gives True or False for the form that it knows, and None for any other.
"""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import sympy

from rft.reward.equivalence.intervals import AND, OR, RELATION, describes_a_set, intervals_of
from rft.reward.equivalence.parts import (
    are_named_apart,
    as_tuple,
    by_name,
    entries_of,
    head_of,
    is_name,
    one_name_each,
    parts_of,
    same_name,
    squeezed,
)
from rft.reward.equivalence.units import has_variables, has_words, is_word, quantity, separate_quantities, units_agree
from rft.reward.equivalence.values import is_worked_out, same_relation, same_value, sampled_value, value_of
from rft.reward.spelling import TEXT, option_of, respell, split, unbraced

_SCIENTIFIC = re.compile(r"(?<=\d)[eE]\+?(-?\d+)")
_TIME = re.compile(r"([01]?\d|2[0-4])((?: ?: ?[0-5]\d){0,2}) ?(?:([ap])\.? ?m\.?|o'clock)?", re.I)
_POINTS = re.compile(r"(?:\\(triangle|angle|overline) ?)?\{?((?:[A-Z](?:_\{?\d\}?|')? ?){2,})\}?")
_CAPITALS = re.compile(r"(?<![\\a-zA-Z])[A-Z](?: ?[A-Z])*")
_JOINED_NUMBERS = re.compile(r"\d+(?: ?- ?\d+)+|\d+/\d+/\d+")
_PERCENT = frozenset({("%", 1)})
T = TypeVar("T")


def equivalent(gold: str, answer: str, strict: bool = False) -> bool:
    """With `strict`, the answer may not leave arithmetic undone."""
    comparison = _Comparison(strict)
    return any(comparison.whole(*pair) for pair in itertools.product(_readings(gold), _readings(answer)))


def is_maths(gold: str) -> bool:
    """Whether it equals itself for a better reason than its spelling."""
    return any(_Comparison(by_spelling=False).whole(reading, reading) for reading in _readings(gold))


def value_key(answer: str) -> str:
    """Text that answers of the same value share. For a plain number it is the number."""
    return _key(_readings(answer)[0])


def _key(text: str) -> str:
    text = unbraced(text)
    parts = parts_of(text)
    if parts != [text]:
        return ";".join(map(_key, by_name(parts)) if are_named_apart(parts) else sorted(map(_key, parts)))
    entries = entries_of(text)
    if entries:
        return entries[0] + ";".join(map(_key, entries[1]))
    _, value = _Comparison().named(text) or ("", text)
    is_formula = _names(value, value) is None
    return (is_formula and sampled_value(quantity(value).value)) or squeezed(value)


def _readings(answer: str) -> list[str]:
    """`2e-1` is 0.2 to a programmer, and a multiple of e, less 1, to a mathematician. Both count."""
    text = separate_quantities(respell(answer))
    scientific = _SCIENTIFIC.sub(r" \\cdot 10^{\1}", text)
    return [scientific, text] if scientific != text and re.search(r"\de[-+]", text) else [scientific]


@dataclass(frozen=True)
class _Comparison:
    strict: bool = False
    by_spelling: bool = True

    def whole(self, gold: str, answer: str) -> bool:
        try:
            return self.same(gold, answer)
        except MemoryError:
            raise
        except Exception:  # sympy has no one exception for objects that it cannot compare
            return False

    def same(self, gold: str, answer: str) -> bool:
        gold, answer = unbraced(gold), unbraced(answer)
        if not gold or not answer:
            return False
        if self.by_spelling and squeezed(gold) == squeezed(answer):
            return True
        rules = self.options, self.intervals, self.lists, self.relations, self.tuples, self.times, self.ratios, _names
        for rule in rules:
            verdict = rule(gold, answer)
            if verdict is not None:
                return verdict
        return self.quantities(gold, answer)

    def options(self, gold: str, answer: str) -> bool | None:
        expected, given = option_of(gold), option_of(answer)
        if expected and given:
            return expected[0] == given[0] and (not expected[1] or not given[1] or self.same(expected[1], given[1]))
        if expected and not expected[1]:
            return answer.lstrip(TEXT) == expected[0].lower() or None
        # A gold that is only an option's text, or an answer that is.
        if expected and self.same(expected[1], answer):
            return True
        return (given and self.same(gold, given[1])) or None

    def intervals(self, gold: str, answer: str) -> bool | None:
        if not describes_a_set(gold) and not describes_a_set(answer):
            return None
        expected, given = intervals_of(gold), intervals_of(answer)
        if not expected or not given:
            return None
        if expected.variable and given.variable and expected.variable != given.variable:
            return None
        return _pair_off(expected.pieces, given.pieces, self.same)

    def lists(self, gold: str, answer: str) -> bool | None:
        """Order does not count, and repeats do. Parts with different names count in the order of the names."""
        expected, given = parts_of(gold), parts_of(answer)
        if expected == [gold] and given == [answer]:
            return None
        have_own_names = are_named_apart(expected) or are_named_apart(given)
        # Between values, `and` and `or` both make a list. Between conditions they differ.
        is_system = len(split(gold, AND)) > 1 and any("=" in part and not self.named(part) for part in expected)
        are_conditions = have_own_names or is_system or (describes_a_set(gold) and describes_a_set(answer))
        if are_conditions and (len(split(gold, OR)) > 1) != (len(split(answer, OR)) > 1):
            return False
        if have_own_names:
            expected, given = one_name_each(expected), one_name_each(given)
        if len(expected) != len(given):
            # `x = \{1, 2\}` against `1, 2`, and `(1, 2)` against `x = 1, y = 2`.
            gold_named, named = self.named(gold), self.named(answer)
            if expected == [gold] and gold_named:
                return self.same(gold_named[1], answer)
            if given == [answer] and named:
                return self.same(gold, named[1])
            if expected == [gold] and len({*given}) == len(given) > 1 and all(self.same(gold, part) for part in given):
                return not are_named_apart(given)  # one value in several spellings
            if given == [answer] and len({*expected}) > 1 and not are_named_apart(expected):
                return all(self.same(expected[0], part) and self.same(part, answer) for part in expected)
            # A pair may lose its brackets, but two roots are not the interval between them.
            is_ordered = expected == [gold] or are_named_apart(expected)
            return is_ordered and bool(self.tuples(as_tuple(gold), as_tuple(answer)))
        if are_named_apart(expected) and not are_named_apart(given):
            return all(map(self.same, by_name(expected), given))
        return _pair_off(expected, given, lambda *pair: _is_set(pair[0]) == _is_set(pair[1]) and self.same(*pair))

    def relations(self, gold: str, answer: str) -> bool | None:
        """Only a name may be left off: `x = 5` is 5, but `x + y = 5` is not."""
        expected, given = split(gold, RELATION), split(answer, RELATION)
        if len(expected) == len(given) == 1:
            return None
        gold_name, gold_value = self.named(gold) or ("", gold)
        name, value = self.named(answer) or ("", answer)
        are_values = gold_value != gold or len(expected) == 1, value != answer or len(given) == 1
        if all(are_values) and (not gold_name or not name or same_name(gold_name, name)):
            return self.same(gold_value, value)
        if len(expected) != len(given):
            return False
        # A condition on one variable is a question until it is solved.
        number = value_of(gold_value) if are_values[0] else None
        if number is not None and not number.free_symbols:
            return False
        region = intervals_of(gold)
        if region and not intervals_of(answer) and not any(map(has_variables, region.pieces)):
            return False
        return _pair_off(_links(expected), _links(given), self._same_link)

    def tuples(self, gold: str, answer: str) -> bool | None:
        """Brackets count for two entries, which may be an interval. A vector may be a tuple."""
        expected, given = entries_of(gold), entries_of(answer)
        if not expected or not given:
            return None
        shapes = {expected[0], given[0]}
        is_vector = shapes in ({"()", "column"}, {"()", "row"})
        return (len(shapes) == 1 or is_vector) and self._same_in_order(expected[1], given[1])

    def times(self, gold: str, answer: str) -> bool | None:
        expected, given = _time(gold), _time(answer)
        if not expected or not given or not re.search("[:mM']", gold + answer):
            return None
        if expected[1:] != given[1:] and expected[2] and given[2]:
            return False
        on_24_hours = {hour % 12 + 12 * (half == "p") if half else hour for hour, _, half in (expected, given)}
        return expected[1] == given[1] and (expected[0] == given[0] or len(on_24_hours) == 1)

    def ratios(self, gold: str, answer: str) -> bool | None:
        """What may be a time is never reduced: `5:12` is `5/12`, and `6:40` is not `3/20`."""
        expected, given = split(gold, ":")[::2], split(answer, ":")[::2]
        if len(expected) == len(given) == 1:
            return None
        if self._same_in_order(_terms(gold), _terms(answer)):
            return True
        if self.strict or _time(gold if len(expected) > 1 else answer):
            return False
        quotients = [
            [rf"\frac{{{term}}}{{{terms[-1]}}}" for term in terms[:-1]] or terms for terms in (expected, given)
        ]
        return self._same_in_order(*quotients)

    def quantities(self, gold: str, answer: str) -> bool:
        expected, given = quantity(gold), quantity(answer)
        if not units_agree(expected, given):
            return False
        if (expected.value, given.value) == (gold, answer):
            return self._same_formula(gold, answer)
        if self.same(expected.value, given.value):
            return True
        if expected.unit ^ given.unit == _PERCENT:
            return self._same_formula(expected.value, given.value, sympy.Rational(100) ** (1 if expected.unit else -1))
        # The `m` of `5 m` may be a variable after all.
        return not (expected.unit and given.unit) and self._same_formula(gold, answer)

    def _same_formula(self, gold: str, answer: str, scale: object = 1) -> bool:
        # To algebra, the lengths in `AB \cdot CD` are those in `AC \cdot BD`.
        lengths = [{"".join(sorted(run.replace(" ", ""))) for run in _CAPITALS.findall(t)} for t in (gold, answer)]
        if lengths[0] != lengths[1] and all(len(name) == 2 for name in lengths[0] | lengths[1]):
            return False
        return same_value(gold, answer, scale) and (not self.strict or is_worked_out(gold, answer))

    def _same_in_order(self, expected: Sequence[str], given: Sequence[str]) -> bool:
        return len(expected) == len(given) and all(map(self.same, expected, given))

    def _same_link(self, gold: list[str], answer: list[str]) -> bool:
        if gold[1] == answer[1] and self._same_in_order(gold[::2], answer[::2]):
            return True
        return same_relation(gold, answer)

    def named(self, text: str) -> tuple[str, str] | None:
        r"""The name, if any, and the value of `x = 5`, `5 = x`, `x = 2 + 3 = 5` or `\sqrt{2} \approx 1.41`."""
        chain = split(text, RELATION)
        sides, signs = chain[::2], chain[1::2]
        if not signs or not {*signs} <= {"=", r"\in", r"\approx"}:
            return None
        if signs == ["="] and is_name(sides[1]) and not is_name(sides[0]):
            sides.reverse()
        name = sides[0] if is_name(sides[0]) else ""
        while len(sides) > 1 and is_name(sides[0]):
            sides, signs = sides[1:], signs[1:]
        exact = sides[: signs.index(r"\approx") + 1] if r"\approx" in signs else sides
        value = value_of(exact[-1])
        if value is not None and head_of(name) in map(str, value.free_symbols):
            return None
        return (name, exact[-1]) if all(_Comparison().same(side, exact[-1]) for side in exact[:-1]) else None


def _names(gold: str, answer: str) -> bool | None:
    """Words, the names of points, dates, ranges and scores are compared sign by sign, and not as arithmetic."""
    texts = [text.replace(TEXT, "") for text in (gold, answer)]
    if _JOINED_NUMBERS.fullmatch(gold):
        return len({re.sub(r"\b0+\B| ", "", text.replace("to", "-")) for text in texts}) == 1
    points = [_POINTS.fullmatch(text) for text in texts]
    if points[0] and points[1]:
        figures = {points[0][1], points[1][1]} - {None}
        return len(figures) < 2 and squeezed(points[0][2]) == squeezed(points[1][2])
    if not all(re.fullmatch(r"[^\W\d_]+(?:[ '-]+[^\W\d_]+)*", text) for text in texts):
        return None
    if any(map(is_word, " ".join(texts).split())) or has_words(f"{gold} {answer}"):
        return texts[0].casefold().split() == texts[1].casefold().split()
    return texts[0] == texts[1] if any(points) or re.search(rf"{TEXT}\w\w", f"{gold} {answer}") else None


def _pair_off(expected: Sequence[T], given: Sequence[T], same: Callable[[T, T], bool]) -> bool:
    unmatched = list(given)
    for part in expected if len(expected) == len(given) else ():
        match = next((other for other in unmatched if same(part, other)), None)
        if match is None:
            return False
        unmatched.remove(match)
    return len(expected) == len(given)


def _is_set(text: str) -> bool:
    return text.startswith(r"\{")


def _links(chain: list[str]) -> list[list[str]]:
    """`a > b > c` is `b < a` and `c < b`."""
    mirrored = {">": "<", r"\ge": r"\le"}
    links = zip(chain[::2], chain[1::2], chain[2::2], strict=False)
    return [[right, mirrored[sign], left] if sign in mirrored else [left, sign, right] for left, sign, right in links]


def _time(text: str) -> tuple[int, str, str] | None:
    """The hour, the minutes and seconds, and `a`, `p` or nothing."""
    time = _TIME.fullmatch(text.replace(TEXT, ""))
    if not time:
        return None
    return int(time[1]), time[2].replace(" ", "").removesuffix(":00").removesuffix(":00"), (time[3] or "").lower()


def _terms(text: str) -> list[str]:
    fraction = re.fullmatch(r"\\frac\{(\d+)\}\{(\d+)\}|(\d+) ?/ ?(\d+)", text)
    return [group for group in fraction.groups() if group] if fraction else split(text, ":")[::2]
