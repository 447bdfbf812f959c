"""`rft grade`: grades a file of completions."""

import argparse
import json
import logging
from collections import Counter
from pathlib import Path

from rft.config import GraderSettings
from rft.data.columns import ANSWER_COLUMNS, answer_text, cell, header_names, require_column
from rft.data.readers import read_rows
from rft.errors import UserError
from rft.reward import Grader
from rft.settings import validate

logger = logging.getLogger(__name__)

COMPLETION_COLUMNS = ("completion", "response", "output", "generation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="rows with a `completion` and an `answer`")
    parser.add_argument("--reward", default="math", help="math (default), a lab task, or file.py:function")
    parser.add_argument("--completion-column", metavar="NAME", help="by default found by its usual names")
    parser.add_argument("--answer-column", metavar="NAME", help="likewise")
    for name, field in GraderSettings.model_fields.items():
        parser.add_argument(
            f"--{name.replace('_', '-')}", default=field.default, help=f"{field.description} (%(default)s)"
        )


def run(args: argparse.Namespace) -> None:
    settings = validate(GraderSettings, {name: vars(args)[name] for name in GraderSettings.model_fields})
    with Grader(args.reward, settings) as grader:
        verdicts = grader.grade(*_read(args.file, args.completion_column, args.answer_column))
    for verdict in verdicts:
        print(json.dumps({"correct": verdict.status == "correct", **vars(verdict)}))
    counts = Counter(verdict.status for verdict in verdicts)
    logger.info(f"{len(verdicts)} graded: " + ", ".join(f"{n} {status}" for status, n in counts.most_common()))


def _read(path: Path, completion_name: str | None, answer_name: str | None) -> tuple[list[str], list[str]]:
    completion_names = [completion_name] if completion_name else COMPLETION_COLUMNS
    answer_names = [answer_name] if answer_name else ANSWER_COLUMNS
    rows = list(read_rows(path, header_names(*completion_names, *answer_names)))
    if not rows:
        raise UserError(f"{path} holds no completions")
    completion_column = require_column(rows[0], completion_names, str(path), "completion")
    answer_column = require_column(rows[0], answer_names, str(path), "answer")
    completions, answers = [], []
    for place, values in rows:
        if not isinstance(completion := cell(values, completion_column), str):
            raise UserError(f"{path}, {place}: `{'.'.join(completion_column)}` is missing or is not text")
        try:
            answer = answer_text(cell(values, answer_column))
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}") from None
        if not answer:
            raise UserError(f"{path}, {place} has no answer: `{'.'.join(answer_column)}` is missing or empty")
        completions.append(completion)
        answers.append(answer)
    return completions, answers
