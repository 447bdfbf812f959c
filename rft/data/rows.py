"""A row of a table, whatever file held it, and the way to its cells."""

import ast
import json
import math
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rft.errors import UserError
from rft.latex import Backslashes

_SERIALISED = re.compile(r"""\[?\{\s*["']|\[["']""")
_QUOTED = re.compile(r""""(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'?""", re.DOTALL)

Column = tuple[str, ...]
"""A key, and the keys that lead further into a nested value."""


class Row(NamedTuple):
    place: str
    """`line 3` in a text file, and `row 3` elsewhere. Both count from 1."""
    values: dict[str, Any]


def number_rows(records: Iterable[dict[str, Any]]) -> Iterator[Row]:
    return (Row(f"row {number}", record) for number, record in enumerate(records, 1))


def column_key(name: str) -> str:
    """The same for `Final Answer`, `final_answer` and `finalAnswer`."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


def find_column(values: Mapping[str, Any], names: Sequence[str]) -> Column | None:
    """The first of `names` that the row has, in any letter case. A dot leads into a nested value."""
    keys = {column_key(key): key for key in values}
    for name in names:
        if name in values or column_key(name) in keys:
            return (name if name in values else keys[column_key(name)],)
        outer, _, inner = name.partition(".")
        key = keys.get(column_key(outer), "")
        nested = structure(values.get(key))
        rest = find_column(nested, [inner]) if isinstance(nested, dict) else None
        if rest:
            return (key, *rest)
    return None


def require_column(row: Row, names: Sequence[str], source: str, role: str) -> Column:
    column = find_column(row.values, names)
    if column:
        return column
    raise UserError(
        f"{source}, {row.place} has no {role}: its columns are {', '.join(row.values):.300}, and none is "
        f"{' or '.join(names)}. Name the column with --{role}-column"
        + (f", or data.{role}_column in a config." if role in ("prompt", "answer") else ".")
    )


def cell(values: Mapping[str, Any], column: Column) -> Any:
    value: Any = values
    for key in column:
        value = structure(value)
        if not isinstance(value, dict):
            return None
        if key not in value:
            key = next((other for other in value if column_key(str(other)) == column_key(key)), key)
        value = value.get(key)
    return value


def structure(value: Any, any_list: bool = False) -> Any:
    """A list or a mapping that a CSV export wrote as text, back as it was. Any other value is unchanged.

    `[1, 2]` may be an interval, and is a list only with `any_list`.
    """
    if not isinstance(value, str) or not (_SERIALISED.match(value) or (any_list and value.startswith("["))):
        return value
    text = _QUOTED.sub(lambda string: Backslashes().in_string(string[0]), value)
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        try:
            with warnings.catch_warnings(action="error"):
                return ast.literal_eval(text)
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            return value


def cell_text(value: Any) -> str:
    """With every digit of a number."""
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and 2**53 < abs(value) < math.inf:
        raise ValueError(f"{value} is stored as a float, which has lost its last digits. Store it as text.")
    if isinstance(value, float | Decimal):
        return re.sub(r"\.0+$", "", str(value).lower())
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=_json_scalar)
    return value.decode().strip() if isinstance(value, bytes) else str(value)


def _json_scalar(value: Any) -> float | str:
    """A number stays a number unless that would change it."""
    is_exact = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(value) if is_exact else str(value)
