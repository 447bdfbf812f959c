"""Reads inequalities, set-builder notation and unions as the intervals that they describe."""

import functools
import re
from typing import Any, NamedTuple

import sympy

from rft.reward.equivalence.values import value_of
from rft.reward.spelling import FUNCTIONS, bracketed, split, unbraced

RELATION = r"[=<>]|\\(?:[lgn]e|in|notin|approx)(?![a-zA-Z])"
AND, OR = (rf"(?:, ?)?(?<![\\a-zA-Z~])~?(?i:{word})(?![a-zA-Z])" for word in ("and", "or"))
# A variable, a function's value, a derivative, a ratio, or the name of a length, an angle or a quantity in words.
_LETTER = rf"(?:\\Delta )?(?:~?[a-zA-Z]|\\(?!pi|infty|{FUNCTIONS})[a-zA-Z]+)(?:_(?:\w|\{{[^{{}}]*\}}))?"
_STATISTIC = r"(?:[PE]|\\Pr|\\mathbb\{[PE]\}|~?Var) ?[(\[][^][()]*[)\]]"
_FIGURE = r"(?:m? ?\\(?:angle|triangle) ?|\\overline)?[{|\[]?(?:~?[A-Z](?:_\{?\d\}?)? ?)+[}|\]]?"
_WORDS = r"(?:(?:~[a-zA-Z]++|[A-Z][a-z]{2,}+) ?)+"
_FUNCTION = rf"{_LETTER}(?:'+|\^\{{-1\}}(?= ?\())?(?: ?\([\w~, ]*\))?"
_D = r"(?:~?d|\\partial) ?(?:\^\{\d\})? ?(?:~?[a-zA-Z]|\\[a-z]+ ?)(?:\^\{\d\})?"
_DERIVATIVE = rf"\\frac\{{{_D}\}}\{{{_D}\}}|{_D} ?/ ?{_D}"
_RATIO = r"(?:[a-z]|[A-Z]{1,3})(?: ?: ?(?:[a-z]|[A-Z]{1,3}))+"
NAME = re.compile(f"{_FUNCTION}|{_DERIVATIVE}|{_RATIO}|{_STATISTIC}|{_FIGURE}|{_WORDS}")
_DESCRIBES_A_SET = re.compile(r"[<>]|\\(?:[lgn]e|notin|cup|cap|setminus)(?![a-zA-Z])|\\mathbb ?\{?R|^\\\{.*[|:]")
_MIRRORED = {"<": ">", ">": "<", r"\le": r"\ge", r"\ge": r"\le"}


class Intervals(NamedTuple):
    variable: str | None
    pieces: list[str]
    """Disjoint intervals and points, with their ends as they were written."""


def describes_a_set(text: str) -> bool:
    return bool(_DESCRIBES_A_SET.search(text))


def intervals_of(text: str) -> Intervals | None:
    """None unless `text` is a set of real numbers, or a condition on one variable that is solved for it."""
    reader = _Reader()
    try:
        pieces = reader.pieces(reader.read(text))
    except (ValueError, TypeError):
        return None
    return Intervals(next(iter(reader.variables), None), pieces) if len(reader.variables) < 2 else None


class _Reader:
    def __init__(self) -> None:
        self.variables: set[str] = set()
        self._spellings = {sympy.oo: r"\infty", -sympy.oo: r"-\infty"}

    def read(self, text: str) -> Any:
        text = unbraced(text)
        for separator, combine in [(OR, sympy.Union), ("[,;]", self._listed), (AND, sympy.Intersection)]:
            parts = split(text, separator)[::2]
            if len(parts) > 1:
                is_list = separator == AND and len(split(text, RELATION)) == 1
                return (sympy.Union if is_list else combine)(*map(self.read, parts))
        name, *condition = split(text, r"=|\\(?:in|notin)(?![a-zA-Z])")
        if len(condition) == 2 and NAME.fullmatch(name):
            self.variables.add(name)
            return sympy.Reals - self.read(condition[1]) if condition[0] == r"\notin" else self.read(condition[1])
        for separator, combine in [
            (r"\\cup", sympy.Union),
            (r"\\cap", sympy.Intersection),
            (r"\\setminus|-(?= ?\\\{)", lambda *sets: functools.reduce(sympy.Complement, sets)),
        ]:
            parts = split(text, separator)[::2]
            if len(parts) > 1:
                return combine(*map(self.read, parts))
        chain = split(text, RELATION)
        if len(chain) > 1:
            return self._inequality(chain)
        if re.fullmatch(r"\\mathbb ?\{?R\}?", text):
            return sympy.Interval(-sympy.oo, sympy.oo)
        return self._literal(text)

    def pieces(self, region: Any) -> list[str]:
        if isinstance(region, sympy.Union):
            return [piece for part in region.args for piece in self.pieces(part)]
        if isinstance(region, sympy.Interval):
            start, end = self._spellings[region.start], self._spellings[region.end]
            return [f"{'(' if region.left_open else '['}{start}, {end}{')' if region.right_open else ']'}"]
        if isinstance(region, sympy.FiniteSet):
            return [self._spellings[point] for point in region]
        raise ValueError("empty, or its ends cannot be ordered")

    def _listed(self, *sets: Any) -> Any:
        """A comma joins conditions that can hold together, and otherwise lists cases."""
        common = sympy.Intersection(*sets)
        return common if self.variables and not common.is_empty else sympy.Union(*sets)

    def _inequality(self, chain: list[str]) -> Any:
        place = 0 if len(chain) == 3 and NAME.fullmatch(chain[0]) else 2
        if len(chain) > 5 or not NAME.fullmatch(chain[place]):
            raise ValueError("not solved for a variable")
        self.variables.add(chain[place])
        if len(chain) == 5 and {*chain[1::2]} <= _MIRRORED.keys():  # apart, since rays with unknown ends do not meet
            rising = chain if chain[1] in ("<", r"\le") else [_MIRRORED.get(link, link) for link in chain[::-1]]
            if {*rising[1::2]} <= {"<", r"\le"}:
                return sympy.Interval(self._end(rising[0]), self._end(rising[4]), rising[1] == "<", rising[3] == "<")
        bounds = [(chain[place + 1], chain[place + 2])] if place + 1 < len(chain) else []
        if place:
            bounds.append((_MIRRORED.get(chain[1], chain[1]), chain[0]))
        return sympy.Intersection(*(self._ray(sign, self._end(end)) for sign, end in bounds))

    def _ray(self, sign: str, end: Any) -> Any:
        below = sympy.Interval(-sympy.oo, end, right_open=sign != r"\le")
        above = sympy.Interval(end, sympy.oo, left_open=sign != r"\ge")
        if sign not in (*_MIRRORED, r"\ne"):
            raise ValueError("not an inequality")
        if sign == r"\ne":
            return below | above
        return below if sign in ("<", r"\le") else above

    def _literal(self, text: str) -> Any:
        brackets, inside = bracketed(text) or ("", text)
        if brackets == r"\{\}":
            head, *condition = split(inside, "[|:]")
            if len(condition) == 2:
                is_bare = NAME.fullmatch(head)
                self.variables.update([head] if is_bare else [])
                return self.read(condition[1]) if is_bare else self.read(head) & self.read(condition[1])
            return self.read(inside)
        ends = split(inside, "[,;]")[::2]
        if not brackets or len(ends) != 2:
            return sympy.FiniteSet(self._end(text))
        interval = sympy.Interval(*map(self._end, ends), left_open=brackets[0] == "(", right_open=brackets[1] == ")")
        if interval.is_empty:
            raise ValueError("a pair, not an interval")
        return interval

    def _end(self, text: str) -> Any:
        value = value_of(text.removesuffix("°"))
        if value is None or any(str(symbol) in self.variables for symbol in value.free_symbols):
            raise ValueError("not a bound")
        self._spellings.setdefault(value, text)
        return value
