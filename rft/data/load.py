"""Resolves a name or a path to a set of problems."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from rft.data.benchmarks import LAYOUTS
from rft.data.columns import ANSWER_COLUMNS, PROMPT_COLUMNS, RowReader, header_names
from rft.data.hub import HUB_SETS, HubSet, read_hub_rows
from rft.data.problems import Problem, ProblemSet, collect
from rft.data.readers import read_rows
from rft.data.splits import SPLITS
from rft.errors import UserError, suggest
from rft.registry import PROBLEMS
from rft.settings import Settings

logger = logging.getLogger(__name__)

REGISTERED = (*HUB_SETS, *SPLITS, *LAYOUTS, *PROBLEMS)

_NAMED_FILE = re.compile(r"([\w.-]+)=(.+)", re.ASCII)
_SPLIT_NAME = re.compile(r"(train|test|dev|eval|val|valid|validation|data)(-\d+-of-\d+.*)?", re.I)


def load_problems(
    source: str,
    prompt_column: str | None = None,
    answer_column: str | None = None,
    *,
    or_usual: bool = False,
    settings: Settings | None = None,
    keep_columns: bool = False,
    needs_answer: bool = True,
    skip_blank: bool = False,
    any_of: bool = False,
) -> ProblemSet:
    """Loads a registered name, a file, or `NAME=FILE`.

    The columns, `skip_blank` and `any_of` apply to files only.
    With `or_usual`, a file that lacks them is read by the usual names.
    With `keep_columns`, the problems of a file or a Hub table carry their rows.
    """
    if source in PROBLEMS:
        numbered = enumerate(PROBLEMS[source].make(settings), 1)
        return collect(source, source, ((f"row {number}", Problem(*pair)) for number, pair in numbered))
    if source in HUB_SETS:
        return collect(source, source, _hub_problems(source, HUB_SETS[source], keep_columns))
    if source in LAYOUTS:
        return collect(source, source, LAYOUTS[source].problems(source, None))
    if source in SPLITS:
        return _split(source, source, load_problems(SPLITS[source][0], keep_columns=keep_columns))
    name, path = _locate(source)
    if name in LAYOUTS:
        return collect(name, source, LAYOUTS[name].problems(name, path))
    prompt_names = _names(prompt_column, PROMPT_COLUMNS, or_usual)
    answer_names = _names(answer_column, (*ANSWER_COLUMNS, "output"), or_usual)
    rows = read_rows(path, header_names(*prompt_names, *prompt_names[0].split("+"), *answer_names))
    needs_answer = needs_answer or bool(answer_column and not or_usual)
    reader = RowReader(str(path), prompt_names, answer_names, keep_columns, needs_answer, skip_blank, any_of)
    data = collect(name, source, reader.problems(rows))
    return _split(name, source, data) if name in SPLITS and source.startswith(f"{name}=") else data


def origin(source: str) -> str:
    """Where a source's problems come from, for a reader."""
    if source in SPLITS:
        return f"{source} of {origin(SPLITS[source][0])}"
    if source in HUB_SETS:
        return ", ".join(vars(HUB_SETS[source].table).values())
    return LAYOUTS[source].origin if source in LAYOUTS else source


def _split(name: str, source: str, whole: ProblemSet) -> ProblemSet:
    part = SPLITS[name][1](whole)
    logger.info(f"{name} is {len(part.problems)} of the {len(whole.problems)} problems of its source")
    return replace(part, name=name, source=source)


def _locate(source: str) -> tuple[str, Path]:
    """The name and the path that `FILE` or `NAME=FILE` stands for."""
    named = None if Path(source).exists() else _NAMED_FILE.fullmatch(source)
    path = Path(named[2] if named else source).expanduser()
    if not path.exists():
        if named or path.suffix:
            raise UserError(f"there is no file {path}")
        hint = suggest(source.lower(), REGISTERED)
        raise UserError(f"{source} is neither a file nor a registered set. {hint}")
    return named[1] if named else _name_of(path), path


def _names(chosen: str | None, usual: tuple[str, ...], or_usual: bool) -> tuple[str, ...]:
    if not chosen:
        return usual
    return (chosen, *usual) if or_usual else (chosen,)


def _name_of(path: Path) -> str:
    name = Path(path.name.removesuffix(".gz")).stem
    if _SPLIT_NAME.fullmatch(name):
        name = f"{path.absolute().parent.name}_{name}"
    return re.sub(r"[^\w-]+", "_", name).strip("_") or "problems"


def _hub_problems(name: str, hub_set: HubSet, keep_columns: bool) -> Iterator[tuple[str, Problem]]:
    """The user cannot mend a public set, so a row without an answer is left out and not refused."""
    prompt, answer = hub_set.prompt_column, hub_set.answer_column
    outer_columns = [column.partition(".")[0] for column in (prompt, answer)]
    rows = read_hub_rows(name, hub_set.table, None if keep_columns else outer_columns)
    return RowReader(name, [prompt], [answer], keep_columns, skip_blank=True).problems(rows)
