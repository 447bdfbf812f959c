"""Reads the responses that another tool sampled. A row holds one response, or a list of them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rft.data import Problem
from rft.data.columns import ANSWER_COLUMNS, answer_column, header_names, plain_values
from rft.data.golds import answer_text, refuse_doubtful
from rft.data.questions import bare_question, read_chat
from rft.data.readers import read_rows
from rft.data.rows import Row, cell, cell_text, find_column, require_column, structure
from rft.errors import UserError
from rft.reward import Completions
from rft.reward.extract import THINKING_TAG
from rft.reward.functions import is_batched

log = logging.getLogger(__name__)

COMPLETION_COLUMNS = [name + s for name in ("completion", "response", "output", "generation") for s in ("", "s")]
COLUMNS = {
    "completion": COMPLETION_COLUMNS,
    "answer": [name for name in ANSWER_COLUMNS if name not in COMPLETION_COLUMNS],
    # In these files `prompt` tends to be the problem inside one model's chat template, so it comes late.
    "prompt": ["problem", "question", "query", "prompt", "input"],
    "mark": ["correct", "is_correct", "correctness", "acc", "score", "scores"],
    "finish": ["finish_reason", "finish_reasons"],
    "rendered": ["prompt"],
}
MARKS = {"true": True, "1": True, "false": False, "0": False}


class Output(NamedTuple):
    place: str
    completions: Completions
    rows: list[dict[str, Any]]
    """One for each completion. `mark` is the file's own verdict, if it has one."""


def read_outputs(path: Path, named: Mapping[str, str], reward: str) -> list[Output]:
    """`named` has the columns that the user chose, under the keys of COLUMNS."""
    rows = list(read_rows(path, header_names(*COMPLETION_COLUMNS, *ANSWER_COLUMNS, *named.values())))
    if not rows:
        raise UserError(f"{path} holds no completions")
    keys = {key: value for row in reversed(rows) for key, value in row.values.items()}  # JSON may leave cells out
    columns = {role: find_column(keys, names) for role, names in COLUMNS.items()}
    columns |= {role: require_column(rows[0], [name], str(path), role) for role, name in named.items()}
    completion = columns["completion"] or require_column(rows[0], COMPLETION_COLUMNS, str(path), "completion")
    needs_answer = not is_batched(reward)
    if needs_answer and "answer" not in named:
        # `output` is a usual name for both.
        others = [Row(row.place, {key: row.values[key] for key in row.values if key != completion[0]}) for row in rows]
        columns["answer"] = answer_column(others, str(path))

    table = [{role: column and cell(row.values, column) for role, column in columns.items()} for row in rows]
    is_latex = any("\\" in str(cells["answer"]) for cells in table)
    outputs = []
    for (place, values), cells in zip(rows, table, strict=True):
        if ".csv" in path.name.lower() or ".tsv" in path.name.lower():
            cells["completion"] = _as_texts(cells["completion"])
        try:
            outputs.append(_output(place, cells, values))
            gold = outputs[-1].completions.problem.answer
            if reward == "math":
                refuse_doubtful(gold, is_latex)
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from None
        if needs_answer and not gold:
            raise UserError(f"{path}, {place} has no answer")
    return _mend_lost_tags(outputs) if columns["finish"] else outputs


def _output(place: str, cells: dict[str, Any], values: dict[str, Any]) -> Output:
    texts = cells["completion"] if isinstance(cells["completion"], list) else [cells["completion"]]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError("the completion is missing, or is not text")

    def for_each_text(role: str) -> list[str]:
        value = structure(cells[role], any_list=True)
        if isinstance(value, list) and len(value) == len(texts):
            return [cell_text(item).lower() for item in value]
        if isinstance(value, list) and isinstance(cells["completion"], list):
            raise ValueError(f"it has {len(texts)} completions, but {len(value)} values of {COLUMNS[role][0]}")
        # One value beside several completions sums them up, and says nothing of each.
        return [cell_text(value).lower()] if len(texts) == 1 else [""] * len(texts)

    problem = Problem(_question(cells["prompt"]), answer_text(cells["answer"]), columns=plain_values(values))
    prompt_end = cells["rendered"] if isinstance(cells["rendered"], str) else ""
    truncated = [reason in ("length", "max_tokens") for reason in for_each_text("finish")]
    rows = [
        {"completion": text, "tokens": None, "truncated": cut, "mark": MARKS.get(mark)}
        for text, cut, mark in zip(texts, truncated, for_each_text("mark"), strict=True)
    ]
    return Output(place, Completions(problem, texts, prompt_end, truncated=truncated), rows)


def _question(value: Any) -> str:
    """As `rft eval` would read it. A chat of several turns stands for itself."""
    with suppress(ValueError):
        chat = read_chat(value)
        if chat:
            return chat.question
    return bare_question(cell_text(value))


def _as_texts(value: Any) -> Any:
    """A spreadsheet holds a list of responses as one text."""
    listed = structure(value)
    return listed if isinstance(listed, list) and all(isinstance(text, str) for text in listed) else value


def _mend_lost_tags(outputs: list[Output]) -> list[Output]:
    """If most responses that stopped by themselves never close their thinking, the tags say nothing of its end."""
    stopped = [row["completion"] for output in outputs for row in output.rows if not row["truncated"]]
    tagged = [text for text in stopped if THINKING_TAG.search(text)]
    if 2 * len(tagged) >= len(stopped) or not any(THINKING_TAG.search(o.completions.prompt_end) for o in outputs):
        return outputs
    log.info("most finished responses never close the thinking that their prompt opens, so it is read as their reply")
    return [output._replace(completions=replace(output.completions, prompt_end="")) for output in outputs]
