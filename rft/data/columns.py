"""Finds the prompt and the answer in a row, and makes a problem of them."""

import contextlib
import itertools
import logging
import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from rft.data import golds, questions
from rft.data.problems import Problem
from rft.data.rows import Column, Row, cell, cell_text, column_key, find_column, require_column, structure
from rft.errors import UserError

logger = logging.getLogger(__name__)

PROMPT_COLUMNS = (
    *("prompt", "problem", "question", "query", "messages", "input"),
    *("instruction", "conversations", "conversation"),
)
PART_COLUMNS = (
    *("instruction", "instructions", "context", "background", "passage", "article", "paragraph", "story"),
    *("scenario", "premise", "facts", "table", "body", "stem", "prompt", "problem", "question", "input"),
)
"""The parts of a problem, in the order in which they are joined. Its options come last."""
OPTION_COLUMNS = ("options", "choices", "answer_choices")
ALTERNATIVES_COLUMNS = ("any_of", "accepted_answers", "acceptable_answers", "golden_answers")
ANSWER_COLUMNS = (
    *("final_answer", "reward_model.ground_truth", "ground_truth", "answer", "answers", "expected_answer"),
    *("gold", "target", "solution", "label", "correct_answer", "answer_key", *ALTERNATIVES_COLUMNS),
)
ALIAS_COLUMNS = ("aliases", "answer_aliases", "alternative_answers", *ALTERNATIVES_COLUMNS)
SYSTEM_COLUMNS = ("system", "system_prompt", "system_message")

_ONE_OPTION = re.compile(r"(?:option|choice|op)?[a-j]|(?:option|choice)\d")
_ABOUT_THE_ANSWER = re.compile(
    r"solution|answer|rationale|expla|reason|cot|response|output|completion|generation|equation|formula|note|comment"
    r"|source|title|subject|topic|domain|category|type|field"
)
_PROSE = re.compile(r"\A(?:[^ ]*+ ){6}|\A\S++ \S++ [^\n]*[.?]\Z|[\u3400-\u9fff][。\uff1f]")
_LOOKAHEAD_ROWS = 1000


@dataclass(frozen=True)
class _Columns:
    """What a row with these keys holds beside its prompt and its answer."""

    system: list[Column]
    before: list[Column]
    after: list[Column]
    options: list[Column]
    aliases: list[Column]
    unread: list[str]
    are_named: bool = False

    def read(self) -> list[Column]:
        return [*self.system, *self.before, *self.after, *self.options, *self.aliases]


@dataclass
class RowReader:
    source: str
    prompt_names: Sequence[str]
    answer_names: Sequence[str]
    keep_columns: bool = False
    needs_answer: bool = True
    skip_blank: bool = False
    any_of: bool = False
    _warned: set[str] = field(default_factory=set)

    def problems(self, rows: Iterable[Row]) -> Iterator[tuple[str, Problem]]:
        """Each row's place and problem. The first row decides which of the names are the prompt and the answer."""
        rows = iter(rows)
        if not (head := list(itertools.islice(rows, _LOOKAHEAD_ROWS))):
            return
        prompt, further = self._prompt_columns(head)
        answer = self._answer_column(head, prompt)
        columns_of_keys: dict[tuple[str, ...], _Columns] = {}
        # DAPO repeats each row a hundred times, and serialising its cells is far cheaper than reading them.
        problem_of_cells: dict[bytes, Problem] = {}
        blank = []
        for place, values in itertools.chain(head, rows):
            if (columns := columns_of_keys.get(keys := tuple(values))) is None:
                columns = columns_of_keys[keys] = _other_columns(keys, prompt, further, answer)
            try:
                key = pickle.dumps([keys, *(cell(values, column) for column in (prompt, answer, *columns.read()))])
                if (problem := problem_of_cells.get(key)) is None:
                    problem = problem_of_cells[key] = self._problem(place, values, prompt, answer, columns)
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

    def _prompt_columns(self, head: list[Row]) -> tuple[Column, list[Column] | None]:
        """The prompt's column and, if the user named it, exactly the columns that follow it: `body+question`."""
        named = self.prompt_names[0]
        if self.prompt_names != PROMPT_COLUMNS:
            for names in ([named], named.split("+")):
                found = [_first_column(head, [name.strip()]) for name in names]
                if len(columns := list(filter(None, found))) == len(names):
                    return columns[0], columns[1:]
        column = _first_column(head, self.prompt_names)
        return column or require_column(head[0], self.prompt_names, self.source, "prompt"), None

    def _answer_column(self, head: list[Row], prompt: Column) -> Column:
        """A chat that ends in a reply may be its own answer."""
        if column := _first_column(head, self.answer_names):
            return column
        if not self.needs_answer:
            return (self.answer_names[0],)
        with contextlib.suppress(ValueError):
            chat = questions.read_chat(cell(head[0].values, prompt))
            if chat and chat.reply and len(self.answer_names) > 1:
                return prompt
        return require_column(head[0], self.answer_names, self.source, "answer")

    def _problem(
        self, place: str, values: Mapping[str, Any], prompt: Column, answer: Column, columns: _Columns
    ) -> Problem:
        chat = questions.read_chat(cell(values, prompt))
        if chat and chat.reply is not None and column_key(prompt[-1]) == "prompt":
            raise ValueError("a chat prompt ends with the user's message, and cannot begin the assistant's reply")
        reference = chat.reply if chat and answer == prompt else cell(values, answer)
        gold = self._gold(place, reference, answer, [cell(values, column) for column in columns.aliases])

        question = chat.question if chat else self._whole_question(place, values, prompt, columns, gold)
        for name in columns.unread:
            text = values[name]
            if isinstance(text, str) and _PROSE.search(text) and not questions.is_copied(text, question):
                remedy = f"If it is, name the parts, as in --prompt-column or data.prompt_column={name}+{prompt[0]}"
                self._warn_once(place, f"`{name}` is not read as a part of the problem. {remedy}")

        systems = [chat.system if chat else "", *(cell_text(cell(values, column)) for column in columns.system)]
        problem = Problem(question, gold, next(filter(None, systems), None))
        if half := re.search("[\ud800-\udfff]", f"{problem.prompt}{problem.answer}{problem.system}"):
            raise ValueError(f"{half[0]!a} is half of a character, perhaps of an emoji that was cut off")
        return problem

    def _whole_question(
        self, place: str, values: Mapping[str, Any], prompt: Column, columns: _Columns, gold: str
    ) -> str:
        question = questions.bare_question(cell_text(cell(values, prompt)))
        if not question and column_key(prompt[-1]) != "input":
            return ""
        parts = {
            column[-1]: question if column == prompt else questions.part_text(cell(values, column))
            for column in (*columns.before, prompt, *columns.after)
        }
        if options := columns.options:
            names = ", ".join(column[-1] for column in options)
            parts[names] = questions.options_text(_options(values, options, gold), gold)
        parts = {
            name: text
            for name, text in parts.items()
            if text and (name == prompt[-1] or columns.are_named or not questions.is_copied(text, question))
        }
        if len(parts) > 1 and not columns.are_named:
            remedy = "To choose the columns, give --prompt-column or data.prompt_column"
            self._warn_once(place, f"the problem is put together from {', '.join(parts)}. {remedy}", logging.INFO)
        return "\n\n".join(parts.values())

    def _gold(self, place: str, reference: Any, column: Column, aliases: list[Any]) -> str:
        listed = structure(reference)
        if isinstance(listed, list) and (self.any_of or find_column({column[-1]: None}, ALIAS_COLUMNS)):
            reference = {"any_of": listed}
        elif isinstance(listed, list) and len(listed) > 1:
            remedy = "If any one of them is right, give --any-of, or data.any_of=true in a config"
            self._warn_once(place, f"a list of golds is read as the parts of one answer. {remedy}")
        if not (others := [alias for value in aliases for alias in _as_list(value)]):
            return answer_text(reference)
        return answer_text({"any_of": [reference, *others]})

    def _warn_once(self, place: str, message: str, level: int = logging.WARNING) -> None:
        if message not in self._warned:
            self._warned.add(message)
            logger.log(level, f"{self.source}, {place}: {message}")


def header_names(*names: str) -> set[str]:
    """What a table's header may call these columns: a nested one goes by its outer name too."""
    return {*names, *(name.partition(".")[0] for name in names)}


def answer_text(value: Any) -> str:
    """The gold in a cell: text, a worked solution, a number, a list of parts, or `{"any_of": [...]}`."""
    parts = structure(value)
    if isinstance(parts, dict) and list(parts) == ["any_of"]:
        texts = filter(None, map(answer_text, _as_list(parts["any_of"])))
        accepted = [gold for text in texts for gold in golds.alternatives(text)]
        return golds.any_of(accepted) if accepted else ""
    if isinstance(parts, list) and not any(isinstance(part, dict) for part in parts):
        return ", ".join(filter(None, map(_answer_part, parts)))
    return golds.extract_gold(value if isinstance(value, str) else cell_text(value))


def _answer_part(part: Any) -> str:
    return f"({answer_text(part)})" if isinstance(part, list) else answer_text(part)


def _as_list(value: Any) -> list[Any]:
    if isinstance(listed := structure(value, any_list=True), list):
        return listed
    return [] if value in (None, "") else [value]


def _first_column(rows: list[Row], names: Sequence[str]) -> Column | None:
    """A row of JSON may leave an empty cell out, so a later row can be the first to name the column."""
    return next(filter(None, (find_column(row.values, names) for row in rows)), None)


def _other_columns(keys: Sequence[str], prompt: Column, further: list[Column] | None, answer: Column) -> _Columns:
    free = {column_key(key): key for key in keys if key not in (prompt[0], answer[0])}

    def take(names: Iterable[str]) -> list[Column]:
        return [(free.pop(key),) for key in map(column_key, names) if key in free]

    system, aliases = take(SYSTEM_COLUMNS), take(ALIAS_COLUMNS)
    if further is not None:
        options = [column for column in further if find_column({column[-1]: None}, OPTION_COLUMNS)]
        after = [column for column in further if column not in options]
        return _Columns(system, [], after, options, aliases, [], are_named=True)
    name = column_key(prompt[0])
    order = PART_COLUMNS.index(name if name in PART_COLUMNS else "question")
    before, after = take(PART_COLUMNS[:order]), take(PART_COLUMNS[order:])
    options = take(OPTION_COLUMNS)[:1] or take(sorted(filter(_ONE_OPTION.fullmatch, free)))
    unread = [key for name, key in free.items() if not _ABOUT_THE_ANSWER.search(name)]
    return _Columns(system, before, after, options, aliases, unread)


def _options(values: Mapping[str, Any], columns: list[Column], gold: str) -> Any:
    """One cell that lists them, or a column for each, whose name ends in its label."""
    names = [column[-1].strip() for column in columns]
    if find_column({names[0]: None}, OPTION_COLUMNS):
        return cell(values, columns[0])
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
