"""Finds the prompt and the gold in a row, and makes a problem of them."""

import functools
import itertools
import logging
import math
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, NamedTuple

from rft.data import golds, questions
from rft.data.golds import answer_text
from rft.data.problems import Problem
from rft.data.rows import Column, Row, cell, cell_text, column_key, find_column, require_column, structure
from rft.errors import UserError

logger = logging.getLogger(__name__)

# The names with numbers are Open-Reasoner-Zero's, whose rows are lists.
PROMPT_COLUMNS = (
    *("prompt", "problem", "question", "query", "messages", "input"),
    *("instruction", "conversations", "conversation", "0.value"),
)
PART_COLUMNS = (
    *("instruction", "instructions", "context", "background", "passage", "article", "paragraph", "story"),
    *("scenario", "premise", "facts", "table", "body", "stem", "prompt", "problem", "question", "input"),
)
"""The parts of a problem, in the order in which they are joined. Its options come last."""
OPTION_COLUMNS = ("options", "choices", "answer_choices")
ALTERNATIVES_COLUMNS = ("any_of", "accepted_answers", "acceptable_answers", "golden_answers")
ANSWER_RANKS = (
    ("final_answer", "reward_model.ground_truth", "ground_truth", "1.ground_truth.value"),
    ("answer", "answers", "expected_answer", "gold", "correct_answer", "correct_option", "answer_key"),
    ALTERNATIVES_COLUMNS,
    ("target", "solution", "label", "correct"),
    ("output",),
)
"""The names of the gold's column, from those that can mean nothing else to those that often do."""
ANSWER_COLUMNS = tuple(itertools.chain(*ANSWER_RANKS))
ALIAS_COLUMNS = ("aliases", "answer_aliases", "alternative_answers", *ALTERNATIVES_COLUMNS)
SYSTEM_COLUMNS = ("system", "system_prompt", "system_message")

_ONE_OPTION = re.compile(r"(?:option|choice|op)?[a-j]|(?:option|choice)\d")
_MARK = re.compile(r"\[?(?:(?:true|false|[01])(?:, )?)++\]?", re.I)
_LOOKAHEAD_ROWS = 1000


class _Columns(NamedTuple):
    """What a row holds beside its gold."""

    parts: list[Column]
    """The prompt, and what is joined to it."""
    options: list[Column]
    system: list[Column]
    aliases: list[Column]


@dataclass
class RowReader:
    source: str
    prompt_column: str | None = None
    """One name, or several that are joined: `body+question`."""
    answer_column: str | None = None
    or_usual: bool = False
    """A file that lacks a named column is read by the usual names."""
    keep_columns: bool = False
    """Each problem carries its row."""
    needs_answer: bool = True
    skip_blank: bool = False
    any_of: bool = False
    checks_golds: bool = True
    """A gold that the maths reward could take two ways is refused."""
    has_named: dict[str, bool] = field(default_factory=dict, init=False)
    """Once the rows are read, whether they had each named column."""

    @property
    def header_names(self) -> set[str]:
        prompts = [self.prompt_column, *self.prompt_column.split("+")] if self.prompt_column else PROMPT_COLUMNS
        answers = [self.answer_column] if self.answer_column else ANSWER_COLUMNS
        return header_names(*prompts, *answers, *(PROMPT_COLUMNS + ANSWER_COLUMNS if self.or_usual else ()))

    def problems(self, rows: Iterable[Row]) -> Iterator[tuple[str, Problem]]:
        """Each row's place and problem. The first rows decide which columns are the prompt and the gold."""
        rows = iter(rows)
        head = list(itertools.islice(rows, _LOOKAHEAD_ROWS))
        if not head:
            return
        named = self._named(head, self.prompt_column, "prompt")
        prompts = named or _present(head, PROMPT_COLUMNS)
        prompt = prompts[0] if prompts else require_column(head[0], PROMPT_COLUMNS, self.source, "prompt")
        answer = self._answer_column(head, prompt)
        is_latex = any(re.search(r"\\|\$$", str(cell(row.values, answer))) for row in head)

        @functools.cache
        def columns_of(keys: tuple[str, ...]) -> _Columns:
            columns = _other_columns(keys, prompt, named, answer)
            if len(keys) > 2 and keys == tuple(head[0].values):
                parts = "+".join(column[0] for column in columns.parts + columns.options)
                logger.info(f"{self.source}: of {', '.join(keys):.300}, the prompt is {parts} and the gold {answer[0]}")
            return columns

        # DAPO repeats each row a hundred times, and serialising its cells is far cheaper than reading them.
        problem_of_cells: dict[bytes, Problem] = {}
        blank = []
        for place, values in itertools.chain(head, rows):
            columns = columns_of(tuple(values))
            try:
                key = pickle.dumps([(column, cell(values, column)) for column in itertools.chain([answer], *columns)])
                if key not in problem_of_cells:
                    problem_of_cells[key] = self._problem(values, prompt, answer, columns)
                    if self.checks_golds:
                        golds.refuse_doubtful(problem_of_cells[key].answer, is_latex)
                problem = problem_of_cells[key]
                if self.keep_columns:
                    problem = replace(problem, columns=_for_rewards(values, cell(values, prompt), problem))
            except (ValueError, RecursionError) as error:
                cause = error if isinstance(error, ValueError) else "a cell is nested too deep"
                raise UserError(f"{self.source}, {place}: {cause}") from None
            if problem.prompt and (problem.answer or not self.needs_answer):
                yield place, problem
            elif self.skip_blank:
                blank.append(place)
            else:
                what, column = ("answer", answer) if problem.prompt else ("prompt", prompt)
                raise UserError(
                    f"{self.source}, {place} has no {what}: `{'.'.join(column)}` is missing or empty. "
                    "To leave such rows out, give --skip-blank, or data.skip_blank=true in a config"
                )
        if blank:
            places = ", ".join(blank[:10]) + ", ..." * (len(blank) > 10)
            logger.warning(f"{self.source}: left out {len(blank)} rows with no prompt or no answer ({places})")

    def _named(self, head: list[Row], name: str | None, role: str) -> list[Column]:
        """The columns that the user named, if the rows have them."""
        if not name:
            return []
        names = [part.strip() for part in name.split("+")]
        names = [name] if _present(head, [name]) else names
        columns = _present(head, names)
        self.has_named[name] = len(columns) == len(names)
        if not self.has_named[name] and not self.or_usual:
            require_column(head[0], [name], self.source, role)
        return columns if self.has_named[name] else []

    def _answer_column(self, head: list[Row], prompt: Column) -> Column:
        named = self._named(head, self.answer_column, "answer")
        if named:
            return named[0]
        if not self.needs_answer:
            return (_rival_golds(head) or [("answer",)])[0]
        # A chat that ends in a reply may be its own answer.
        if not _rival_golds(head) and questions.ends_in_reply(cell(head[0].values, prompt)):
            return prompt
        return answer_column(head, self.source)

    def _problem(self, values: Mapping[str, Any], prompt: Column, answer: Column, columns: _Columns) -> Problem:
        chat = questions.read_chat(cell(values, prompt))
        if chat and chat.reply is not None and column_key(prompt[-1]) == "prompt":
            raise ValueError("a chat prompt ends with the user's message, and cannot begin the assistant's reply")
        reference = chat.reply if chat and answer == prompt else cell(values, answer)
        gold = self._gold(reference, answer, [cell(values, column) for column in columns.aliases])
        question = chat.question if chat else self._whole_question(values, prompt, columns, gold)
        systems = [chat.system if chat else "", *(cell_text(cell(values, column)) for column in columns.system)]
        system = next(filter(None, systems), None)
        for half in re.findall("[\ud800-\udfff]", f"{question}{gold}{system}"):
            raise ValueError(f"{half!a} is half of a character, perhaps of an emoji that was cut off")
        return Problem(question, gold, system)

    def _whole_question(self, values: Mapping[str, Any], prompt: Column, columns: _Columns, gold: str) -> str:
        question = questions.bare_question(cell_text(cell(values, prompt)))
        if not question and column_key(prompt[-1]) != "input":
            return ""
        parts = [question if part == prompt else questions.part_text(cell(values, part)) for part in columns.parts]
        if columns.options:
            parts.append(questions.options_text(_options(values, columns.options, gold), gold))
        if not self.has_named.get(self.prompt_column or ""):
            own = columns.parts.index(prompt)
            parts = [part for n, part in enumerate(parts) if n == own or not questions.is_copied(part, question)]
        return "\n\n".join(filter(None, parts))

    def _gold(self, reference: Any, column: Column, aliases: list[Any]) -> str:
        listed = structure(reference)
        if isinstance(listed, list):
            is_any_of = self.any_of or column_key(column[-1]) in map(column_key, ALIAS_COLUMNS)
            if is_any_of or (self.checks_golds and golds.are_spellings(listed)):
                reference = {"any_of": listed}
        others = [alias for value in aliases for alias in golds.as_list(value)]
        return answer_text({"any_of": [reference, *others]} if others else reference)


def answer_column(rows: Sequence[Row], source: str, named: str | None = None) -> Column:
    """The gold's column. Two of one rank must agree, or else the user chooses."""
    head = rows[:_LOOKAHEAD_ROWS]
    names = [named] if named else [name for name in ANSWER_COLUMNS if name != "correct"]
    columns = ([] if named else _rival_golds(head)) or _present(head, names)[:1]
    if not columns:
        return require_column(head[0], names, source, "answer")
    for place, values in head if len(columns) > 1 else ():
        cells = {".".join(column): str(cell(values, column)) for column in columns if not _is_blank(values, column)}
        if len({golds.gold_key(answer_text(text)) for text in cells.values()}) > 1:
            raise UserError(
                f"{source}, {place}: is the gold {' or '.join(f'`{name}` ({cells[name]!r:.40})' for name in cells)}? "
                "Name its column with --answer-column, or data.answer_column in a config"
            )
    return columns[0]


def _rival_golds(head: Sequence[Row]) -> list[Column]:
    """The columns of the best rank that hold anything. A `correct` of true and false marks responses."""

    def holds_golds(column: Column) -> bool:
        cells = [cell(row.values, column) for row in head if not _is_blank(row.values, column)]
        are_marks = column_key(column[0]) == "correct" and all(_MARK.fullmatch(str(value)) for value in cells)
        return bool(cells) and not are_marks

    ranks = (list(filter(holds_golds, _present(head, names))) for names in ANSWER_RANKS)
    return next(filter(None, ranks), [])


def _is_blank(values: Mapping[str, Any], column: Column) -> bool:
    value = cell(values, column)
    return value in (None, "", []) or (isinstance(value, float) and math.isnan(value))


def _present(rows: Sequence[Row], names: Sequence[str]) -> list[Column]:
    """A row of JSON may leave an empty cell out, so a later row can be the first to name a column."""
    layouts = {tuple(row.values): row.values for row in reversed(rows)}.values()
    found = (find_column(values, [name]) for name in names for values in layouts)
    return list({tuple(map(column_key, column)): column for column in found if column}.values())


def header_names(*names: str) -> set[str]:
    """What a table's header may call these columns: a nested one goes by its outer name too."""
    return {*names, *(name.partition(".")[0] for name in names if not name[0].isdigit())}


def _other_columns(keys: Sequence[str], prompt: Column, named: list[Column], answer: Column) -> _Columns:
    free = {column_key(key): key for key in keys if key not in (prompt[0], answer[0])}

    def take(names: Iterable[str]) -> list[Column]:
        return [(free.pop(key),) for key in map(column_key, names) if key in free]

    system, aliases = take(SYSTEM_COLUMNS), take(ALIAS_COLUMNS)
    if named:
        options = [column for column in named[1:] if _lists_options(column)]
        return _Columns([column for column in named if column not in options], options, system, aliases)
    name = column_key(prompt[0])
    order = PART_COLUMNS.index(name if name in PART_COLUMNS else "question")
    parts = [*take(PART_COLUMNS[:order]), prompt, *take(PART_COLUMNS[order:])]
    options = take(OPTION_COLUMNS)[:1] or take(sorted(filter(_ONE_OPTION.fullmatch, free)))
    return _Columns(parts, options, system, aliases)


def _lists_options(column: Column) -> bool:
    return column_key(column[-1]) in map(column_key, OPTION_COLUMNS)


def _options(values: Mapping[str, Any], columns: list[Column], gold: str) -> Any:
    """One cell that lists them, or a column for each, whose name ends in its label."""
    if _lists_options(columns[0]):
        return cell(values, columns[0])
    names = [column[-1].strip() for column in columns]
    options = {name[-1].upper(): cell(values, column) for name, column in zip(names, columns, strict=True)}
    # Columns called a, b and c may as well be the operands that the problem was generated from.
    are_operands = len(names[0]) == 1 and gold.upper() not in options and (names[0].islower() or len(names) < 4)
    return None if are_operands or len(names) < 2 else options


def _for_rewards(values: Mapping[str, Any], asked: Any, problem: Problem) -> dict[str, Any]:
    prompt: Any = problem.prompt
    if questions.read_chat(asked):
        prompt = [turn for turn in map(questions.as_message, structure(asked)) if turn["role"] != "assistant"]
    return plain_values({**values, "prompt": prompt})


def plain_values(value: Any) -> Any:
    """With floats for exact decimals, as `datasets` would give a row to a reward."""
    if isinstance(value, dict):
        return {key: plain_values(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [plain_values(inner) for inner in value]
    return float(value) if isinstance(value, Decimal) else value
