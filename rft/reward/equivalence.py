"""Mathematical equality, by math-verify. It can run for ever, so only a worker process imports this."""

import functools
import re
from dataclasses import replace
from typing import Any

import sympy
from math_verify import LatexExtractionConfig, parse, verify
from sympy.core.evalf import PrecisionExhausted

from rft.data.notation import CHANGES_THE_NUMBER, DECIMAL_PLACES

_SCIENTIFIC = re.compile(r"(?<=\d)e\+?(-?\d+)")
_ENDS_IN_UNIT = re.compile(r"\\(?:text|mathrm|mbox)|[\d} ][a-zA-Z]{2,}(?:\^\{?\d\}?)?$|^[\d.,]+ [a-z]$")
_ROUNDED_TOLERANCE = 1e-3
_EXACT_TOLERANCE = 1e-100


def equivalent(gold: str, answer: str) -> bool:
    return any(_equal(expected, given) for expected in _readings(gold) for given in _readings(answer))


def is_maths(answer: str) -> bool:
    return any(not isinstance(reading, str) for reading in _readings(answer))


@functools.lru_cache(maxsize=4096)
def _readings(answer: str) -> list[Any]:
    """`2e-1` is 0.2 to a programmer and a multiple of e, less 1, to math-verify. Both count."""
    spellings = dict.fromkeys([_SCIENTIFIC.sub(r" \\cdot 10^{\1}", answer), answer])
    return [reading for spelling in spellings for reading in _parse(spelling)]


def _parse(answer: str) -> list[Any]:
    config = LatexExtractionConfig(boxed_match_priority=0)
    # Left on, the removal of units also removes the variable of `2t` and the hedge of `5 or more`.
    has_unit = bool(_ENDS_IN_UNIT.search(answer)) and not CHANGES_THE_NUMBER.search(answer)
    normalization = replace(config.normalization_config, units=has_unit)
    # Unboxed, `3\sqrt{13}` is read as 3.
    return parse(
        rf"\boxed{{{answer}}}",
        [replace(config, normalization_config=normalization)],
        extraction_mode="first_match",
        parsing_timeout=None,
    )


def _equal(expected: Any, given: Any) -> bool:
    try:
        return verify(
            expected, given, float_rounding=DECIMAL_PLACES, timeout_seconds=None, raise_on_error=True
        ) and not _differ_in_proportion(expected, given)
    except MemoryError:
        raise
    except Exception:  # sympy has no one exception for objects that it cannot compare
        return False


def _differ_in_proportion(expected: Any, given: Any) -> bool:
    """math-verify's tolerances are absolute, so that all tiny numbers are equal to it."""
    for value in (expected, given):
        is_percentage = isinstance(value, sympy.Expr) and value.has(sympy.UnevaluatedExpr)
        if is_percentage or not isinstance(value, sympy.Expr) or not value.is_number:
            return False
    try:
        difference = abs((expected - given).evalf(strict=True))
    except PrecisionExhausted:  # no digit of the difference can be told from zero
        return False
    is_rounded = expected.has(sympy.Float) or given.has(sympy.Float)
    tolerance = _ROUNDED_TOLERANCE if is_rounded else _EXACT_TOLERANCE
    return bool(difference.is_finite and difference > tolerance * abs(expected.evalf()))
