"""Resolves a name or a path to a set of problems."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from rft.data.benchmarks import LAYOUTS
from rft.data.columns import RowReader
from rft.data.hub import HUB_SETS, local_files, local_folder, registered_rows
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
    settings: Settings | None = None,
    **options: bool,
) -> ProblemSet:
    """Loads a registered name, a file, or `NAME=FILE`. The columns and `RowReader`'s options are for files."""
    keep_columns = options.get("keep_columns", False)
    if source in PROBLEMS:
        numbered = enumerate(PROBLEMS[source].make(settings), 1)
        return collect(source, source, ((f"row {number}", Problem(*pair)) for number, pair in numbered))
    if source in HUB_SETS:
        table = HUB_SETS[source]
        columns = table.prompt_column, table.answer_column
        # The user cannot mend a public set, so nothing in it is refused that can be left out or kept.
        reader = RowReader(source, *columns, or_usual=True, skip_blank=True, checks_golds=False)
        reader.keep_columns = keep_columns
        return collect(source, source, reader.problems(registered_rows(source, [table])))
    if source in LAYOUTS:
        layout = LAYOUTS[source]
        convert = layout.convert_checked if local_folder(source) else layout.convert
        return collect(source, source, convert(layout.registered_rows(), source))
    if source in SPLITS:
        return _split(source, source, load_problems(SPLITS[source][0], keep_columns=keep_columns))

    name, path = _locate(source)
    if name in LAYOUTS:
        return collect(name, source, LAYOUTS[name].convert_checked(read_rows(path, LAYOUTS[name].columns), str(path)))
    reader = RowReader(str(path), prompt_column, answer_column, **options)
    data = collect(name, source, reader.problems(read_rows(path, reader.header_names)))
    data = replace(data, has_named=reader.has_named)
    return _split(name, source, data) if name in SPLITS and source.startswith(f"{name}=") else data


def require_named_columns(sets: Iterable[ProblemSet]) -> None:
    """A named column may be missing from some of the files that were read with `or_usual`, but not from all."""
    files = [data for data in sets if data.has_named]
    for name in {name for data in files for name in data.has_named}:
        if not any(data.has_named.get(name) for data in files):
            raise UserError(f"there is no column {name} in {' or '.join(data.source for data in files)}")


def origin(source: str) -> str:
    """Where a source's problems come from, for a reader."""
    if source in SPLITS:
        return f"{source} of {origin(SPLITS[source][0])}"
    if source not in HUB_SETS and source not in LAYOUTS:
        return source
    on_the_hub = LAYOUTS[source].origin if source in LAYOUTS else ", ".join(HUB_SETS[source][:3])
    return str(local_folder(source) or on_the_hub)


def _split(name: str, source: str, whole: ProblemSet) -> ProblemSet:
    part = SPLITS[name][1](whole)
    logger.info(f"{name} is {len(part.problems)} of the {len(whole.problems)} problems of its source")
    return replace(part, name=name, source=source)


def _locate(source: str) -> tuple[str, Path]:
    """The name and the path that `FILE` or `NAME=FILE` stands for. FILE may be the name of a folder in RFT_DATA."""
    named = None if Path(source).exists() else _NAMED_FILE.fullmatch(source)
    name, file = named.groups() if named else (None, source)
    path = Path(file).expanduser()
    if path.exists():
        return name or _name_of(path), path
    folder = local_folder(file) if file.isidentifier() else None
    if folder:
        copy, *further_shards = local_files(folder)
        if not further_shards:
            return name or file, copy
    if named or path.suffix:
        raise UserError(f"there is no file {path}")
    raise UserError(f"{source} is neither a file nor a registered set. {suggest(source.lower(), REGISTERED)}")


def _name_of(path: Path) -> str:
    name = Path(path.name.removesuffix(".gz")).stem
    if _SPLIT_NAME.fullmatch(name):
        name = f"{path.absolute().parent.name}_{name}"
    return re.sub(r"[^\w-]+", "_", name).strip("_") or "problems"
