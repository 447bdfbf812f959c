"""`rft grade`: grades a file of completions."""

import argparse
import json
import logging
from collections import Counter
from pathlib import Path

from rft.config import GraderSettings
from rft.data import Problem
from rft.data.columns import ANSWER_COLUMNS, answer_text, header_names, plain_values
from rft.data.readers import read_rows
from rft.data.rows import cell, find_column, require_column
from rft.errors import UserError
from rft.reward import Rewards
from rft.reward.functions import Completions, TrainerState, is_batched
from rft.settings import validate

logger = logging.getLogger(__name__)

COMPLETION_COLUMNS = ("completion", "response", "output", "generation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="rows with a `completion` and an `answer`, and perhaps a `prompt`")
    add("--reward", default="math", help="math (default), a lab task, or file.py:function")
    add("--completion-column", metavar="NAME", help="by default found by its usual names")
    add("--answer-column", metavar="NAME", help="likewise")
    for name, field in GraderSettings.model_fields.items():
        flag, text = f"--{name.replace('_', '-')}", f"{field.description} (%(default)s)"
        if field.annotation is bool:
            add(flag, action="store_true", help=text)
        else:
            add(flag, default=field.default, help=text)


def run(args: argparse.Namespace) -> None:
    settings = validate(GraderSettings, {name: vars(args)[name] for name in GraderSettings.model_fields})
    with Rewards({args.reward: 1.0}, settings, correct=args.reward) as rewards:
        rows = _read(args.file, args.completion_column, args.answer_column, needs_answer=not is_batched(args.reward))
        verdicts = [verdict for (verdict,) in rewards.grade(rows, TrainerState())]
    for verdict in verdicts:
        print(json.dumps({"correct": verdict.status == "correct", **verdict.record()}))
    counts = Counter(verdict.status for verdict in verdicts)
    logger.info(f"{len(verdicts)} graded: " + ", ".join(f"{n} {status}" for status, n in counts.most_common()))


def _read(path: Path, completion_name: str | None, answer_name: str | None, needs_answer: bool) -> list[Completions]:
    completion_names = [completion_name] if completion_name else COMPLETION_COLUMNS
    answer_names = [answer_name] if answer_name else ANSWER_COLUMNS
    rows = list(read_rows(path, header_names(*completion_names, *answer_names)))
    if not rows:
        raise UserError(f"{path} holds no completions")
    completion_column = require_column(rows[0], completion_names, str(path), "completion")
    answer_column = find_column(rows[0].values, answer_names) or (answer_names[0],)
    if needs_answer or answer_name:
        answer_column = require_column(rows[0], answer_names, str(path), "answer")
    read = []
    for place, values in rows:
        if not isinstance(completion := cell(values, completion_column), str):
            raise UserError(f"{path}, {place}: `{'.'.join(completion_column)}` is missing or is not text")
        try:
            answer = answer_text(cell(values, answer_column))
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from None
        if needs_answer and not answer:
            raise UserError(f"{path}, {place} has no answer: `{'.'.join(answer_column)}` is missing or empty")
        prompt = prompt if isinstance(prompt := cell(values, ("prompt",)), str) else ""
        read.append(Completions(Problem(prompt, answer, columns=plain_values(values)), [completion], prompt))
    return read
