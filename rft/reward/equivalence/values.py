"""Reads one formula, and compares its value with another's."""

import functools
import math
import operator
import re
from collections import Counter
from typing import Any

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, _Latex2Sympy
from math_verify import verify

from rft.data.notation import DECIMAL_PLACES
from rft.reward.equivalence.units import has_words
from rft.reward.spelling import DECIMAL, TEXT, split

_DECIMAL = re.compile(rf"[-+]?{DECIMAL}")
_FRACTION = re.compile(r"-? ?(?:\\frac\{-?(\d+)\}\{-?(\d+)\}|(\d+) ?/ ?(\d+))")
_SCIENTIFIC = re.compile(rf"-?{DECIMAL} ?\\cdot ?10\^\{{[-+]?\d+\}}")
# The parser would drop a prime, a numeral's base and all but one side of a relation.
_NOT_A_FORMULA = re.compile(r"'|(?<![\w{^])\d+_|\\approx|\\in\b")
_OF_A_MATRIX = re.compile(r"[A-Z]\)?\^\{(?:-1|T)\}")
_CONSTANTS = {sympy.Symbol(name, real=True): value for name, value in {"e": sympy.E, "i": sympy.I}.items()}
_WORK = re.compile(r"\\frac\{1\}|[\d.]+|\\[a-zA-Z]+|[a-zA-Z!|^]|(?<=[\w})!]) ?[-+]")
_NO_WORK = {r"\frac{1}", r"\frac", r"\cdot", r"\left", r"\right"}
_MOST_DIGITS = 1500
_FLOAT_ERROR = sympy.Rational(1, 2**51)


class _Parser(_Latex2Sympy):
    """math-verify's parser, mended: to it, `2(3)` is 5, a decimal is a float and the cube root of -8 is complex."""

    def convert_postfix_list(self, factors: list[Any], i: int = 0) -> Any:
        return functools.reduce(operator.mul, map(self.convert_postfix, factors))

    def parse_number(self, text: str) -> Any:
        return sympy.Rational(text)

    def convert_func(self, function: Any) -> Any:
        value = super().convert_func(function)
        is_odd_root = function.FUNC_SQRT() and value.is_number and (1 / value.exp).is_odd
        return sympy.real_root(value.base.doit(), 1 / value.exp) if is_odd_root else value


class _MatrixParser(_Parser):
    """To it, capitals do not commute."""

    def convert_atom_expr(self, atom: Any) -> Any:
        value = super().convert_atom_expr(atom)
        capitals = (symbol for symbol in value.free_symbols if symbol.name.isupper())
        return value.xreplace({symbol: sympy.Symbol(symbol.name, commutative=False) for symbol in capitals})


@functools.lru_cache(maxsize=4096)
def value_of(text: str, reader: type[_Parser] = _Parser) -> Any:
    """An exact expression or a matrix, or None if `text` is no formula."""
    if _DECIMAL.fullmatch(text):
        return sympy.Rational(text)
    if has_words(text) or _NOT_A_FORMULA.search(text) or re.search(r"\d \d", text) or len(split(text, "[,:]")) > 1:
        return None
    text = text.replace(TEXT, " ").replace("°", r"^{\circ}")
    # Bare, `n(n+1)` is a call and `dn` a differential.
    text = re.sub(r"(?<![\\a-zA-Z_])[a-zA-Z]+", _as_factors, text) if r"\int" not in text else text
    has_angles = bool(re.search(r"\\(?:sin|cos|tan|cot|sec|csc)", text))
    parser = reader(is_real=True, convert_degrees=has_angles, config=ConversionConfig(lowercase_symbols=False))
    try:
        value = parser.parse(text).xreplace(_CONSTANTS).doit()
    except MemoryError:
        raise
    except Exception:  # the parser raises nothing more specific
        return None
    is_formula = isinstance(value, sympy.Expr | sympy.MatrixBase)
    return value if is_formula and not value.has(sympy.nan, sympy.zoo) else None


def same_value(gold: str, answer: str, scale: Any = 1) -> bool:
    """Whether the gold is `scale` times the answer, exactly or as a decimal of enough places rounds it."""
    # Capitals are matrices where one is inverted or transposed, and nothing is divided.
    are_matrices = _OF_A_MATRIX.search(f"{gold} {answer}") and not re.search(r"/|\\frac", gold + answer)
    expected, given = (value_of(text, _MatrixParser if are_matrices else _Parser) for text in (gold, answer))
    if expected is None or given is None or expected.is_Matrix != given.is_Matrix:
        return False
    if are_matrices:
        return sympy.expand(expected - scale * given) == 0
    given *= scale
    if expected.is_Matrix:
        return expected.shape == given.shape and all(map(_equal, expected, given))
    if _equal(expected, given):
        return True
    half_units = [_half_unit(gold), _half_unit(answer) * scale]
    if not any(half_units) or not (expected - given).is_comparable:
        return False
    tolerance = min(max(*half_units, _FLOAT_ERROR * abs(expected)), abs(expected) / 1000)
    return bool(abs(expected - given) <= tolerance)


def same_relation(gold: list[str], answer: list[str]) -> bool:
    """Each is a side, a sign and a side. One must be a multiple of the other, and hold a variable."""
    sides = [value_of(side) for side in (*gold[::2], *answer[::2])]
    if gold[1] != answer[1] or any(side is None or side.is_Matrix for side in sides):
        return False
    expected, given = sides[0] - sides[1], sides[2] - sides[3]
    is_symmetric = gold[1] in ("=", r"\ne")
    if is_symmetric:
        expected, given = (sympy.numer(sympy.together(difference)) for difference in (expected, given))
    if not expected.free_symbols or expected.free_symbols != given.free_symbols:
        return False
    ratio = sympy.simplify(expected / given)
    return bool(ratio.is_number and ratio.is_finite and (ratio != 0 if is_symmetric else ratio.is_positive))


def is_worked_out(gold: str, answer: str) -> bool:
    """Whether `answer` leaves no more to do than the gold does, or than its own simplest spelling."""
    if _is_numeral(answer) or _SCIENTIFIC.fullmatch(answer):
        return True
    value = value_of(answer)
    if isinstance(value, sympy.Rational):
        return not _is_numeral(gold) and _work(answer) <= _work(gold)
    return _work(answer) <= _work(gold) | _work(sympy.latex(value))


def sampled_value(text: str) -> str | None:
    """The formula's value at one point, to 30 digits, with its variables."""
    value = value_of(text)
    if value is None or value.is_Matrix:
        return None
    return str(sympy.N(_at_a_point(value), 30)) + "".join(sorted(map(str, value.free_symbols)))


def _at_a_point(formula: Any) -> Any:
    symbols = sorted(formula.free_symbols, key=str)
    return formula.xreplace({symbol: sympy.Rational(sympy.prime(n + 9), 7) for n, symbol in enumerate(symbols)})


def _equal(expected: Any, given: Any) -> bool:
    if expected == given:
        return True
    difference = expected - given
    if difference.is_number:
        return _vanishes(difference)
    # One point refutes most wrong answers at once. It also keeps from math-verify, whose tolerance is absolute
    # and which ignores case, the pairs that it would misjudge.
    sample = _at_a_point(difference)
    if sample.is_number and not _vanishes(sample):
        return False
    return bool(verify(difference, sympy.S.Zero, timeout_seconds=None))


def _vanishes(number: Any) -> bool:
    """Whether no digit of it can be told from zero, however many are worked out."""
    estimate = number.evalf(maxn=_MOST_DIGITS)
    return bool(estimate.is_finite) and all(
        part == 0 or (part.is_Float and not part.is_comparable and abs(part) < 1e-100)
        for part in estimate.as_real_imag()
    )


def _half_unit(text: str) -> Any:
    places = len(text.partition(".")[2]) if _DECIMAL.fullmatch(text) else 0
    return sympy.Rational(1, 2 * 10**places) if places >= DECIMAL_PLACES else 0


def _as_factors(letters: re.Match[str]) -> str:
    if letters.string.endswith((r"\begin{", r"\end{"), 0, letters.start()):
        return letters[0]
    is_called = letters.string[letters.end() :].lstrip().startswith("(") and letters[0] not in ("f", "g")
    has_subscript = letters.string.startswith("_", letters.end())
    head, last = letters[0][:-1], letters[0][-1]
    return head.replace("d", "{d}") + (f"{{{last}}}" if is_called or (last == "d" and not has_subscript) else last)


def _is_numeral(text: str) -> bool:
    """A decimal, or a fraction in its lowest terms."""
    fraction = _FRACTION.fullmatch(text)
    if fraction:
        top, bottom = (int(group) for group in fraction.groups() if group)
        return bottom > 1 and math.gcd(top, bottom) == 1
    return bool(_DECIMAL.fullmatch(text))


def _work(text: str) -> Counter[str]:
    """How many numerals, sums and powers `text` has, and how many of each variable and function. `R^{-1}` is `1/R`."""
    tokens = (token.strip() for token in _WORK.findall(text.replace("^{-1}", "")) if token not in _NO_WORK)
    return Counter(re.sub(r"[\d.]+", "0", token).replace("-", "+") for token in tokens)
