"""Reads the last boxes of a reply together with what stands around them."""

import re
from typing import NamedTuple

from rft.data.golds import innermost_boxes

_BOX = "\ue000"
"""Stands for a box while its surroundings are read."""
_OPERATOR = r"[-+/]|\\(?:[dt]?frac(?!\{\\text)|sqrt|pi|cdot|times|div|pm|log|ln|exp|sin|cos|tan)(?![a-zA-Z])"
_OPERAND = (
    rf"(?<=[$(_])\d+ (?={_BOX})|[\d{_BOX}^_{{}}()]"
    rf"|(?<=[\d{_BOX}])\.(?=\d)|(?<=\b0)\.(?={_BOX})"  # a decimal point, and no full stop
    r"|(?<![\\a-zA-Z])[a-zA-Z](?![a-zA-Z]| [a-z]{2})|(?:!| [a-z])(?=\$|\\[])])"  # a variable, or a factorial
)
# A space ends a formula unless it is beside an operator, so `5 \boxed{5}` and `\boxed{5} a week` are just the box.
_FORMULA = re.compile(rf"(?:(?<!\\)(?:{_OPERAND})| ?(?:{_OPERATOR}) ?)++")
_NAME = re.compile(r"(?:\\[a-zA-Z]+|\b[a-zA-Z])(?:_\{?\w+\}?)? *&?= *\Z")
_BULLET = r"(?<=\n) *(?:[-*•]|\(?[a-z\d][.)]) "
_BETWEEN_PARTS = re.compile(rf"(?:{_BULLET}|[\s,;&${{}}()]|\\[][() ,;\\]|\\q?quad|\\text|and|or)*+")
_TYPESETTING = re.compile(rf"\\left(?=\()|\\right(?=\))|\\[,;!](?=\Z|\\sqrt|\\pi)|{_BOX}")
_LONGEST_FORMULA = 100


class _Part(NamedTuple):
    name: str
    value: str
    follows_or: bool


def boxed_answer(reply: str) -> tuple[str, int]:
    """What the last boxes say, and where they end.

    A box within a formula stands for the formula. Boxes side by side make one answer of several parts, so that
    listing guesses earns nothing.
    """
    boxes = innermost_boxes(reply)
    if not boxes:
        return "", 0
    ends = [0, *(box.end for box in boxes)]
    gaps = [reply[start:end] for start, end in zip(ends, [*(box.start for box in boxes), None], strict=True)]
    outline = _BOX.join(map(_shortened, gaps))
    contents = iter(box.content for box in boxes)

    parts: list[_Part] = []
    previous_end = 0
    for formula in _FORMULA.finditer(outline):
        if _BOX not in formula[0]:
            continue
        gap = outline[previous_end : formula.start()]
        name = _NAME.search(gap)
        if not _BETWEEN_PARTS.fullmatch(gap[: name.start()] if name else gap):
            parts.clear()
        values = _values(formula[0], gap, [next(contents) for _ in range(formula[0].count(_BOX))])
        parts += [_Part(name[0].replace("&", "") if name else "", value, "or" in gap) for value in values]
        previous_end = formula.end()
    return _joined(parts), boxes[-1].end


def _shortened(gap: str) -> str:
    gap = _TYPESETTING.sub("", gap)
    return gap if len(gap) < 2 * _LONGEST_FORMULA else f"{gap[:_LONGEST_FORMULA]} ... {gap[-_LONGEST_FORMULA:]}"


def _values(formula: str, before: str, contents: list[str]) -> list[str]:
    """The formula with its boxes filled in or, if they are all there is to it, what each holds."""
    formula = formula.rstrip("^_{(+-/ ").lstrip("_ ")
    if not re.search(r"(?:[$=]|\\[(\[])\s*\Z", before):
        formula = re.sub(r"^[-+] |^--+ ?", "", formula)  # outside maths, a bullet or a dash
    if not formula.strip(f"{_BOX}{{}}() "):
        return contents
    for content in contents:
        formula = formula.replace(_BOX, f"({content})" if re.search(r".[-+]", content) else content, 1)
    return [formula]


def _joined(parts: list[_Part]) -> str:
    has_names = len(parts) > 1 and all(part.name for part in parts)
    texts = [part.name + part.value if has_names else part.value for part in parts]
    # An answer that is given twice in a row counts once. A part that repeats within it stays.
    distinct = list(dict.fromkeys(texts))
    if texts == distinct * (len(texts) // len(distinct)):
        texts = distinct
    are_cases = any(part.follows_or for part in parts[1:]) and re.search(r"[<>=]|\\[lgn]eq?\b", "".join(texts))
    return (r" \text{ or } " if are_cases else ", ").join(texts)
