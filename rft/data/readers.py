"""Reads the rows of a JSON, JSONL, CSV, TSV, Parquet or Arrow file, without changing a digit of any number."""

import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from rft.data.rows import Row, column_key, number_rows
from rft.data.spreadsheets import HEADER_SEARCH_LINES, csv_rows
from rft.errors import UserError
from rft.latex import Backslashes

_BATCH_ROWS = 1024
_NON_SPACE = re.compile(r"\S")
_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)
_ARROW_FILE, _ARROW_STREAM = b"ARROW1", b"\xff\xff\xff\xff"


def read_rows(path: Path, expected: Collection[str] = ()) -> Iterator[Row]:
    """The rows that are not blank. In a CSV file, `expected` column names tell the header from a title."""
    if path.is_dir():
        yield from number_rows(_saved_records(path))
        return
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from _rows(path, file, {column_key(name) for name in expected})
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise UserError(
            f"{path} is neither UTF-8 nor UTF-16, near {near!r}. "
            "Save text as UTF-8, and anything else as JSONL, CSV, Parquet or Arrow."
        ) from None


def arrow_records(table: Any) -> Iterator[dict[str, Any]]:
    return (record for batch in table.to_batches(_BATCH_ROWS) for record in batch.to_pylist())


def _saved_records(folder: Path) -> Iterator[dict[str, Any]]:
    import datasets

    try:
        saved = datasets.load_from_disk(folder)
    except Exception as error:  # a damaged folder can raise nearly anything
        names = ", ".join(sorted(file.name for file in folder.iterdir())[:10])
        raise UserError(f"{folder} is a folder. Name one file in it: {names}. `datasets` says: {error}") from None
    splits = saved if isinstance(saved, dict) else {"": saved}
    if len(splits) != 1:
        raise UserError(f"{folder} holds {len(splits)} splits. Name one: {', '.join(f'{folder}/{s}' for s in splits)}")
    return arrow_records(next(iter(splits.values())).data.table)


def _rows(path: Path, file: Any, expected: set[str]) -> Iterator[Row]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    start = file.peek(4)[:4]
    if start == b"PAR1" or suffix == ".parquet":
        return number_rows(_binary_records(path, file, "Parquet"))
    if start == _ARROW_STREAM or file.peek(6)[:6] == _ARROW_FILE or suffix in (".arrow", ".feather"):
        return number_rows(_binary_records(path, file, "Arrow"))
    if start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path} is a workbook or an archive. Save its table as CSV.")

    # Files that were joined end to end have a byte-order mark each.
    lines: Iterator[str] = (line.removeprefix("\ufeff") for line in io.TextIOWrapper(file, json.detect_encoding(start)))
    head = list(itertools.islice(lines, HEADER_SEARCH_LINES))
    opening = next((line.strip() for line in head if line.strip()), "")
    lines = itertools.chain(head, lines)
    if opening.startswith("version https://git-lfs"):
        raise UserError(f"{path} is a Git LFS pointer. Fetch the file itself with `git lfs pull`.")
    if suffix in (".jsonl", ".ndjson") and opening != "{" and not opening.startswith("["):
        rows = _json_lines(path, lines)
    elif suffix == ".json" or (suffix not in (".csv", ".tsv") and opening.startswith(("{", "["))):
        rows = _json_document(path, "".join(lines), expected)
    else:
        rows = csv_rows(path, list(lines), expected)
    return (row for row in rows if any(value not in ("", None) for value in row.values.values()))


def _binary_records(path: Path, file: Any, kind: str) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        if kind == "Parquet":
            batches = pyarrow.parquet.ParquetFile(file).iter_batches(_BATCH_ROWS)
        elif file.peek(6)[:6] == _ARROW_FILE:
            batches = pyarrow.ipc.open_file(file).read_all().to_batches(_BATCH_ROWS)
        else:
            batches = pyarrow.ipc.open_stream(file)
        for batch in batches:
            yield from batch.to_pylist()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole {kind} file: {error}") from None


def _json_lines(path: Path, lines: Iterable[str]) -> Iterator[Row]:
    backslashes = Backslashes(str(path))
    for number, line in enumerate(lines, 1):
        if line.strip():
            for _, value in _json_values(path, backslashes.in_json(line.rstrip(), number), number):
                yield _json_row(path, f"line {number}", value)


def _json_document(path: Path, text: str, expected: set[str]) -> Iterator[Row]:
    values = list(_json_values(path, Backslashes(str(path)).in_json(text), 1))
    if len(values) == 1:
        records = _records(values[0][1], expected)
        return (_json_row(path, f"row {number}", record) for number, record in enumerate(records, 1))
    return (_json_row(path, f"line {line}", value) for line, value in values)


def _json_values(path: Path, text: str, first_line: int) -> Iterator[tuple[int, Any]]:
    """Each JSON value in the text, with the line on which it starts."""
    line, start, end = first_line, 0, 0
    while following := _NON_SPACE.search(text, end):
        line += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = _JSON.raw_decode(text, start)
        except json.JSONDecodeError as error:
            place = f"line {first_line + error.lineno - 1}, column {error.colno}"
            cause = f"{error.msg.removesuffix(' at')} at {text[error.pos : error.pos + 20]!r}"
            hint = ". Write each backslash of LaTeX twice" if "escape" in error.msg else ""
            raise UserError(f"{path}, {place}: invalid JSON ({cause}){hint}") from None
        except (ValueError, ArithmeticError, RecursionError):
            raise UserError(f"{path}, line {line}: a number is too long, or the nesting too deep") from None
        yield line, value


def _records(document: Any, expected: set[str]) -> list[Any]:
    """The records of `[...]`, `{"data": [...]}`, `{"column": [...], ...}` or a lone record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(tables) == 1:
        # A lone record's own list, of messages or of options, is no table.
        inner, outer = ({column_key(name) for name in names} & expected for names in (tables[0][0], document))
        if not tables[0][0].keys() & {"role", "from"} and (inner - {"label"} or not outer):
            return tables[0]
    if all(isinstance(v, list) for v in values) and len({len(v) for v in values}) == 1:
        return [dict(zip(document, cells, strict=True)) for cells in zip(*values, strict=True)]
    if values and all(isinstance(v, dict) for v in values):
        # pandas writes {"column": {"0": ...}}. Any other mapping of mappings is records by their ids.
        if all(v.keys() == values[0].keys() for v in values) and all(map(str.isdecimal, values[0])):
            return [{column: cells[index] for column, cells in document.items()} for index in values[0]]
        return values
    return [document]


def _json_row(path: Path, place: str, value: Any) -> Row:
    if isinstance(value, list):  # its columns are 0, 1 and so on, as on the Hub
        value = {str(index): entry for index, entry in enumerate(value)}
    if not isinstance(value, dict):
        raise UserError(f"{path}, {place}: expected an object with named fields, not {value!r:.60}")
    return Row(place, value)
