"""Finds the final answer of a worked solution, in time linear in its length."""

import contextlib
import json
import re
from collections.abc import Sequence

_BRACES = re.compile(r"(?P<box>\\(?:boxed|fbox)\s*\{)|\\.|[{}]", re.DOTALL)
_BARE_BOX = re.compile(r"\\boxed +(\d+)")
_BETWEEN_PARTS = re.compile(r"(?:[\s,;${}]|\\[][() ,;]|\\q?quad|\\text|and|or)*+")
_SOLUTION_END = re.compile(r"(?:####|\nA:|\nAnswer:)\s*+([^\n#]++)\Z")
_ANY_OF = re.compile(r'\{\s*"any_of"\s*:\s*\[')
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")


def extract_gold(reference: str) -> str:
    """The final answer of a worked solution. A reference that is only an answer comes back as it is."""
    reference = restore_backslashes(reference).strip()
    if alternatives(reference) != [reference]:
        return reference
    if ending := _SOLUTION_END.search(reference):
        gold = boxed_answer(ending[1]) or ending[1]
        return gold.replace(",", "") if _THOUSANDS.fullmatch(gold) else gold
    return boxed_answer(reference) or _close_braces(reference)


def any_of(golds: Sequence[str]) -> str:
    """One answer that each of `golds` satisfies."""
    distinct = list(dict.fromkeys(golds))
    return distinct[0] if len(distinct) == 1 else json.dumps({"any_of": distinct}, ensure_ascii=False)


def alternatives(answer: str) -> list[str]:
    """The inverse of `any_of`. Any other answer is its own only alternative."""
    if _ANY_OF.match(answer):
        with contextlib.suppress(ValueError, RecursionError):
            return [str(gold) for gold in json.loads(answer, parse_float=str)["any_of"]] or [answer]
    return [answer]


def restore_backslashes(text: str) -> str:
    """Written into JSON with one backslash, these commands begin with a control character."""
    return text.replace("\frac", r"\frac").replace("\boxed", r"\boxed")


def _close_braces(gold: str) -> str:
    """Some published golds have lost the brace that ends their fraction, and so fit in no box."""
    if not gold.startswith(r"\frac"):
        return gold
    tokens = [token[0] for token in _BRACES.finditer(gold)]
    return gold + "}" * (tokens.count("{") - tokens.count("}"))


def boxed_answer(text: str) -> str | None:
    return ", ".join(dict.fromkeys(last_boxes(text)[0])) or None


def last_boxes(text: str) -> tuple[list[str], int]:
    """What the last boxes hold, and where they end.

    Boxes side by side make one answer of several parts, so listing guesses earns nothing.
    """
    text = _BARE_BOX.sub(lambda box: rf"\fbox{{{box[1]}}}".ljust(len(box[0])), text)
    parts: list[str] = []
    previous_end = 0
    for opening, end in _innermost_boxes(text):
        if content := text[opening.end() : end - 1].strip():
            if not _BETWEEN_PARTS.fullmatch(text, previous_end, opening.start()):
                parts.clear()
            parts.append(content)
            previous_end = end
    return parts, previous_end


def _innermost_boxes(text: str) -> list[tuple[re.Match[str], int]]:
    """The opening and the end of each closed box that holds no other."""
    boxes: list[tuple[re.Match[str], int]] = []
    unclosed: list[re.Match[str]] = []
    for token in _BRACES.finditer(text):
        if token["box"] or token[0] == "{":
            unclosed.append(token)
        elif token[0] == "}" and unclosed:
            opening = unclosed.pop()
            if opening["box"] and (not boxes or boxes[-1][1] <= opening.start()):
                boxes.append((opening, token.end()))
    return boxes
