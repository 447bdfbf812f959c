"""Takes a respelt answer apart: the members of a list, the entries of a tuple, and their names."""

import re
from collections.abc import Sequence

from rft.reward.equivalence.intervals import AND, NAME, OR
from rft.reward.spelling import TEXT, bracketed, split

_MATRIX = re.compile(r"[(\[]? ?\\begin\{([pb]?matrix|array)\}(?:\{[lcr]+\})?((?:(?!\\begin).)*)\\end\{\1\} ?[)\]]?")
_MOST_SIGNS = 4


def squeezed(text: str) -> str:
    return re.sub(r"(?<!\d) | (?!\d)", "", text.replace(TEXT, ""))


def parts_of(text: str) -> list[str]:
    r"""The members of a list or a set, with each `\pm` written out. Anything else is its own only part."""
    if _MATRIX.fullmatch(text):
        return [text]
    group = bracketed(text)
    if group and group[0] in (r"\{\}", "{}") and len(split(group[1], r"\|(?=.*[=<>\\])")) == 1:
        return _members(group[1]) if group[1] else []
    return _members(text)


def _members(text: str) -> list[str]:
    rows = split(text, ";")[::2]
    if len(rows) > 1:
        return [as_tuple(row) for row in rows]
    return [signed for part in split(text, f"{AND}|{OR}|,")[::2] for signed in _each_sign(part)]


def _each_sign(text: str) -> list[str]:
    r"""Each `\pm` is free, unless a `\mp` ties them together."""
    if r"\{" in text or text.count(r"\pm") > _MOST_SIGNS:
        return [text]
    if r"\mp" in text:
        return [re.sub(r"\\mp ?", b, re.sub(r"\\pm(?![a-z]) ?", a, text)) for a, b in ("+-", "-+")]
    sign = re.search(r"\\pm(?![a-z]) ?", text)
    if not sign:
        return [text]
    head, tail = text[: sign.start()], text[sign.end() :]
    plus = "+" if re.search(r"[\w)}!] ?$", head) else ""
    return [*_each_sign(head + plus + tail), *_each_sign(f"{head}-{tail}")]


def as_tuple(text: str) -> str:
    parts = split(text, f"{AND}|,")[::2]
    return f"({', '.join(by_name(parts) if are_named_apart(parts) else parts)})" if len(parts) > 1 else text


def entries_of(text: str) -> tuple[str, list[str]] | None:
    """The shape and the entries of a tuple, an interval or a matrix."""
    matrix = _MATRIX.fullmatch(text)
    if matrix:
        rows = [row.split("&") for row in matrix[2].split(r"\\") if row.strip()]
        shape = "column" if len(rows[0]) == 1 else str([*map(len, rows)])
        return "row" if len(rows) == 1 else shape, [entry.strip() for row in rows for entry in row]
    brackets, inside = bracketed(text) or ("", "")
    entries = split(inside, "[,;]")[::2]
    if len(entries) > 1:
        return "()" if brackets == "[]" and len(entries) > 2 else brackets, entries
    return None


def is_name(text: str) -> bool:
    entries = entries_of(text)
    return all(NAME.fullmatch(entry) for entry in (entries[1] if entries else [text]))


def head_of(name: str) -> str:
    """`f` of `f(x)`, but all of `f(2)`."""
    return re.sub(r"(?<=\w)\([a-z]\)$|[\\{}]", "", squeezed(name))


def same_name(one: str, other: str) -> bool:
    """`y'` is `dy/dx`, and also `dy/dt`."""
    heads = [re.sub(r"^frac|/", "", head_of(name)) for name in (one, other)]
    primed = [re.sub(r"^d(\w)d\w$", r"\1'", head) for head in heads]
    return heads[0] in (heads[1], primed[1]) or primed[0] == heads[1]


def are_named_apart(parts: Sequence[str]) -> bool:
    """As in `x = 1, y = 2`. The roots in `x_1 = 1, x_2 = 2` have one name."""
    chains = [split(part, "=") for part in parts]
    names = {head_of(chain[0]).partition("_")[0] for chain in chains if len(chain) > 1 and is_name(chain[0])}
    return len(names) == len(parts) > 1


def one_name_each(parts: list[str]) -> list[str]:
    """`(y, x) = (1, 2)` is `y = 1` and `x = 2`."""
    sides = [entries_of(side) for side in split(parts[0], "=")[::2]] if len(parts) == 1 else []
    if len(sides) != 2 or not sides[0] or not sides[1] or len(sides[0][1]) != len(sides[1][1]):
        return parts
    return [f"{name} = {value}" for name, value in zip(sides[0][1], sides[1][1], strict=True)]


def by_name(parts: Sequence[str]) -> list[str]:
    return sorted(parts, key=head_of)
