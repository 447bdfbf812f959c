"""Finds the prompt and the answer in a row, and turns them into text."""

import ast
import json
import math
import pickle
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from typing import Any

from rft.data.golds import extract_gold
from rft.data.problems import Problem
from rft.data.readers import Row, column_key
from rft.errors import UserError

PROMPT_COLUMNS = ("prompt", "problem", "question", "query", "messages", "input")
ANSWER_COLUMNS = (
    "final_answer",
    "reward_model.ground_truth",
    "ground_truth",
    "answer",
    "answers",
    "expected_answer",
    "gold",
    "target",
    "solution",
    "label",
)
SYSTEM_COLUMNS = ("system", "system_prompt")

# Requests for an answer's format, from DAPO and from verl's GSM8K, that would compete with the trainer's.
_OPENING_REQUEST = (
    "Solve the following math problem step by step. The last line of your response should be of the form "
    "Answer: $Answer (without quotes) where $Answer is the answer to the problem."
)
_CLOSING_REQUESTS = (
    'Remember to put your answer on its own line after "Answer:".',
    'Let\'s think step by step and output the final answer after "####".',
)
_SERIALISED = re.compile(r"""\[?\{\s*["']|\[["']""")
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0+")

Column = tuple[str, ...]
"""A key, and the keys that lead further into a nested value."""


def rows_to_problems(
    rows: Iterable[Row],
    source: str,
    prompt_names: Sequence[str],
    answer_names: Sequence[str],
    *,
    keep_columns: bool = False,
    needs_answer: bool = True,
) -> Iterator[tuple[str, Problem]]:
    """Each row's place and problem. The first row decides which of the names are the columns."""
    rows = iter(rows)
    if (first := next(rows, None)) is None:
        return
    prompt_column = require_column(first, prompt_names, source, "prompt")
    if needs_answer:
        answer_column = require_column(first, answer_names, source, "answer")
    else:
        answer_column = find_column(first.values, answer_names) or (answer_names[0],)
    system_column = find_column(first.values, SYSTEM_COLUMNS)
    columns = [prompt_column, answer_column, *filter(None, [system_column])]
    # DAPO repeats each row a hundred times, and serialising its cells is far cheaper than reading them.
    problem_of_cells: dict[bytes, Problem] = {}
    for place, values in chain([first], rows):
        cells = [cell(values, column) for column in columns]
        if (problem := problem_of_cells.get(key := pickle.dumps(cells))) is None:
            try:
                problem = problem_of_cells[key] = _problem(*cells)
            except ValueError as error:
                raise UserError(f"{source}, {place}: {error}") from None
        if not problem.prompt or (needs_answer and not problem.answer):
            what, column = ("answer", answer_column) if problem.prompt else ("prompt", prompt_column)
            raise UserError(f"{source}, {place} has no {what}: `{'.'.join(column)}` is missing or empty")
        if keep_columns:
            prompt = _structure(cells[0])
            problem = replace(
                problem, columns=_plain({**values, "prompt": prompt if isinstance(prompt, list) else problem.prompt})
            )
        yield place, problem


def _plain(value: Any) -> Any:
    """With floats for exact decimals, as `datasets` would give a row to a reward."""
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_plain(inner) for inner in value]
    return float(value) if isinstance(value, Decimal) else value


def _problem(prompt: Any, answer: Any, system: Any = None) -> Problem:
    question, system_message = _prompt_and_system(prompt)
    return Problem(question, answer_text(answer), system_message or _text(system) or None)


def header_names(*names: str) -> set[str]:
    """What a table's header may call these columns: a nested one goes by its outer name too."""
    return {*names, *(name.partition(".")[0] for name in names)}


def find_column(values: Mapping[str, Any], names: Sequence[str]) -> Column | None:
    """The first of `names` that the row has, in any letter case. A dot leads into a nested value."""
    keys = {column_key(key): key for key in values}
    for name in names:
        if key := name if name in values else keys.get(column_key(name)):
            return (key,)
        outer, dot, inner = name.partition(".")
        if dot and (key := keys.get(column_key(outer))):
            nested = _structure(values[key])
            if isinstance(nested, dict) and (rest := find_column(nested, [inner])):
                return (key, *rest)
    return None


def require_column(row: Row, names: Sequence[str], source: str, role: str) -> Column:
    if column := find_column(row.values, names):
        return column
    raise UserError(
        f"{source}, {row.place} has no {role}: its columns are {', '.join(row.values):.300}, and none is "
        f"{' or '.join(names)}. Name the column with --{role}-column"
        + (f", or data.{role}_column in a config." if role in ("prompt", "answer") else ".")
    )


def cell(values: Mapping[str, Any], column: Column) -> Any:
    value: Any = values
    for key in column:
        if not isinstance(value, dict) and not isinstance(value := _structure(value), dict):
            return None
        if key not in value:
            key = next((other for other in value if column_key(other) == column_key(key)), key)
        value = value.get(key)
    return value


def answer_text(value: Any) -> str:
    """The gold in a cell, which may be text, a worked solution, a number or a list of parts."""
    if isinstance(parts := _structure(value), list) and not any(isinstance(part, dict) for part in parts):
        return ", ".join(filter(None, map(_answer_part, parts)))
    return extract_gold(value if isinstance(value, str) else _text(value))


def _answer_part(part: Any) -> str:
    return f"({answer_text(part)})" if isinstance(part, list) else answer_text(part)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float) and 2**53 < abs(value) < math.inf:
        raise ValueError(f"{value} is stored as a float, which has lost its last digits. Store it as text.")
    if isinstance(value, float | Decimal):
        return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(str(value))) else str(value).lower()
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=_json_scalar)
    return value.decode().strip() if isinstance(value, bytes) else str(value)


def _json_scalar(value: Any) -> float | str:
    """A number stays a number unless that would change it."""
    is_exact = isinstance(value, Decimal) and Decimal(repr(float(value))) == value
    return float(value) if is_exact else str(value)


def _prompt_and_system(value: Any) -> tuple[str, str]:
    if not isinstance(messages := _structure(value), list):
        return _bare_question(_text(value)), ""
    if not all(isinstance(message, dict) for message in messages):
        raise ValueError("the prompt is a list, but not of messages with a `role` and a `content`")
    roles = [message.get("role") for message in messages]
    if roles not in (["user"], ["system", "user"]):
        raise ValueError(f"a chat prompt is one user message, after an optional system message, not {roles}")
    *system, question = [_message_text(message.get("content")) for message in messages]
    return _bare_question(question), "".join(system)


def _message_text(content: Any) -> str:
    if not isinstance(content, list):
        return _text(content)
    if not all(isinstance(part, dict) and part.get("type") == "text" for part in content):
        raise ValueError("a message holds something other than text")
    return "\n".join(_text(part.get("text")) for part in content)


def _bare_question(prompt: str) -> str:
    for request in _CLOSING_REQUESTS:
        prompt = prompt.removesuffix(request)
    return prompt.removeprefix(_OPENING_REQUEST).strip()


def _structure(value: Any) -> Any:
    """A list or a mapping that a CSV export wrote as text, back as it was. Any other value is unchanged."""
    if not isinstance(value, str) or not _SERIALISED.match(value):
        return value
    try:
        return json.loads(value, parse_float=Decimal)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="error"):
                return ast.literal_eval(value)
        except (ValueError, TypeError, SyntaxError, RecursionError):
            return value
