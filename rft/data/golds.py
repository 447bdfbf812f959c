"""The gold in a cell, and the final answer of a worked solution, in time linear in its length."""

import contextlib
import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from rft.data.notation import canonical, normalise
from rft.data.rows import cell_text, structure

_BRACES = re.compile(r"(?P<box>\\(?:boxed|fbox)\s*\{)|\\.|[{}]", re.DOTALL)
_BARE_BOX = re.compile(r"\\boxed +(\d+)")
_BETWEEN_PARTS = re.compile(r"(?:[\s,;${}]|\\[][() ,;]|\\q?quad|\\text|and|or)*+")
_SOLUTION_END = re.compile(r"(?:####|\nA:|\nAnswer:)\s*+([^\n#]++)\Z")
_ANY_OF = re.compile(r'\{\s*"any_of"\s*:\s*\[')
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
# Dates, numbers of 12 digits or more, an accountant's negatives, and errors.
_RETYPED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|-?\d[.,]\d+E\+(?!0|10)\d\d|\([\d.]+\)|[\d.]+-|#[A-Z/0]+[?!]|#N/A")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+),\d+")


def answer_text(value: Any) -> str:
    """The gold in a cell: text, a worked solution, a number, a list of parts, or `{"any_of": [...]}`."""
    parts = structure(value)
    if isinstance(parts, dict) and list(parts) == ["any_of"]:
        texts = filter(None, map(answer_text, as_list(parts["any_of"])))
        accepted = [gold for text in texts for gold in alternatives(text)]
        return any_of(accepted) if accepted else ""
    if isinstance(parts, list) and not any(isinstance(part, dict) for part in parts):
        entries = (f"({answer_text(part)})" if isinstance(part, list) else answer_text(part) for part in parts)
        return ", ".join(filter(None, entries))
    return extract_gold(value if isinstance(value, str) else cell_text(value))


def as_list(value: Any) -> list[Any]:
    listed = structure(value, any_list=True)
    if isinstance(listed, list):
        return listed
    return [] if value in (None, "") else [value]


def gold_key(gold: str) -> Decimal | str:
    """The same for `025`, `25` and `$25.0$`."""
    return canonical(normalise(gold))


def are_spellings(listed: list[Any]) -> bool:
    """Whether a list spells one gold in several ways, and is not its parts. Of formulas the grader can tell."""
    texts = {answer_text(entry) for entry in listed if not isinstance(entry, dict)} - {""}
    if len(texts) < 2:
        return False
    if len({gold_key(text) for text in texts}) == 1:
        return True
    if any(re.search(r"(?<![\\\w{])[^\W\d_]{3}", text) for text in texts):
        raise ValueError(
            f"is any one of {sorted(texts)!s:.100} right, or only all together? For any one, give --any-of, or "
            "data.any_of=true in a config. For all, write them as one text, with commas"
        )
    return False


def refuse_doubtful(gold: str, is_latex: bool) -> None:
    """A gold that no right answer would match. Among golds in LaTeX, `0,5` is a list."""
    if _RETYPED.fullmatch(gold):
        raise ValueError(
            f"a spreadsheet may have made the gold `{gold}` of a fraction, a formula, or a long or negative number. "
            f"Restore it, or write ${gold}$ if it is meant"
        )
    if _DECIMAL_COMMA.fullmatch(gold) and not (is_latex or _THOUSANDS.fullmatch(gold)):
        raise ValueError(
            f"is the gold `{gold}` a decimal or a list? Write a decimal with a point, and a list with `, `"
        )


def extract_gold(reference: str) -> str:
    """The final answer of a worked solution. A reference that is only an answer comes back as it is."""
    reference = restore_backslashes(reference).strip()
    if alternatives(reference) != [reference]:
        return reference
    ending = _SOLUTION_END.search(reference)
    if ending:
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


def boxed_answer(solution: str) -> str | None:
    """The last box, with those right beside it. Fingerprints depend on this, so replies have a reader of their own."""
    parts: list[str] = []
    previous_end = 0
    for box in innermost_boxes(solution):
        if not _BETWEEN_PARTS.fullmatch(solution, previous_end, box.start):
            parts.clear()
        parts.append(box.content)
        previous_end = box.end
    return ", ".join(dict.fromkeys(parts)) or None


class Box(NamedTuple):
    start: int
    end: int
    content: str


def innermost_boxes(text: str) -> list[Box]:
    """Each closed box that holds something, and no other box."""
    text = _BARE_BOX.sub(lambda box: rf"\fbox{{{box[1]}}}".ljust(len(box[0])), text)
    boxes: list[Box] = []
    unclosed: list[re.Match[str]] = []
    for token in _BRACES.finditer(text):
        if token["box"] or token[0] == "{":
            unclosed.append(token)
        elif token[0] == "}" and unclosed:
            opening = unclosed.pop()
            if opening["box"] and (not boxes or boxes[-1].end <= opening.start()):
                boxes.append(Box(opening.start(), token.end(), text[opening.end() : token.start()].strip()))
    return [box for box in boxes if box.content]
