"""Reads the rows of a JSON, JSONL, CSV, TSV or Parquet file, without changing a digit of any number."""

import csv
import gzip
import io
import itertools
import json
import logging
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, NamedTuple

from rft.errors import UserError

logger = logging.getLogger(__name__)

BATCH_ROWS = 1024
HEADER_SEARCH_LINES = 50
_DELIMITERS = ",\t;|"
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_NON_SPACE = re.compile(r"\S")
_JSON = json.JSONDecoder(parse_float=Decimal, strict=False)


class Row(NamedTuple):
    place: str
    """`line 3` in a text file, and `row 3` elsewhere. Both count from 1."""
    values: dict[str, Any]


def column_key(name: str) -> str:
    """The same for `Final Answer`, `final_answer` and `finalAnswer`."""
    return re.sub(r"[\s_\-\ufeff]", "", name).casefold()


def read_rows(path: Path, expected: Collection[str] = ()) -> Iterator[Row]:
    """The rows that are not blank. In a CSV file, `expected` column names tell the header from a title."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from _rows(path, file, {column_key(name) for name in expected})
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.end + 20]
        raise UserError(f"{path} is neither UTF-8 nor UTF-16, near {near!r}. Save it as UTF-8.") from None


def number_rows(records: Iterable[dict[str, Any]]) -> Iterator[Row]:
    return (Row(f"row {number}", record) for number, record in enumerate(records, 1))


def _rows(path: Path, file: Any, expected: set[str]) -> Iterator[Row]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    start = file.peek(4)[:4]
    if start == b"PAR1" or suffix == ".parquet":
        return number_rows(_parquet_records(path, file))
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
        rows = _json_document(path, "".join(lines))
    else:
        rows = _csv_rows(path, lines, head, expected)
    return (row for row in rows if any(value not in ("", None) for value in row.values.values()))


def _parquet_records(path: Path, file: IO[bytes]) -> Iterator[dict[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        for batch in pyarrow.parquet.ParquetFile(file).iter_batches(BATCH_ROWS):
            yield from batch.to_pylist()
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from None


def _json_lines(path: Path, lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            for _, value in _json_values(path, line.rstrip(), number):
                yield _json_row(path, f"line {number}", value)


def _json_document(path: Path, text: str) -> Iterator[Row]:
    values = list(_json_values(path, text, 1))
    if len(values) == 1:
        return (_json_row(path, f"row {n}", record) for n, record in enumerate(_records(values[0][1]), 1))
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
            raise UserError(f"{path}, {place}: invalid JSON ({error.msg.removesuffix(' at')})") from None
        except (ValueError, ArithmeticError, RecursionError):
            raise UserError(f"{path}, line {line}: a number is too long, or the nesting too deep") from None
        yield line, value


def _records(document: Any) -> list[Any]:
    """The records of `[...]`, `{"data": [...]}`, `{"column": [...], ...}` or a lone record."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())
    tables = [v for v in values if isinstance(v, list) and v and isinstance(v[0], dict)]
    if len(tables) == 1 and "role" not in tables[0][0]:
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
    if not isinstance(value, dict):
        raise UserError(f"{path}, {place}: expected an object with named fields, not {value!r:.60}")
    return Row(place, value)


def _csv_rows(path: Path, lines: Iterator[str], head: list[str], expected: set[str]) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    title_lines, delimiter = _find_header(head, expected)
    records = _csv_records(path, itertools.islice(lines, title_lines, None), delimiter, title_lines)
    _, header = next(records, ("", []))
    keys = [column_key(name) for name in header]
    if repeated := [key for key in keys if key in expected and keys.count(key) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}")
    commas_are_ambiguous = delimiter == ";"
    for place, cells in records:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, {place}: {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes round a cell that holds {delimiter!r}."
            )
        for key, cell in zip(keys, cells, strict=False):
            if commas_are_ambiguous and key in expected and _DECIMAL_COMMA.fullmatch(cell):
                logger.warning(f"{path}, {place}: `{cell}` is kept as it is. If it is a decimal, use a point.")
                commas_are_ambiguous = False
        if cells != header:
            yield Row(place, dict(zip(header, cells, strict=False)))


def _find_header(head: list[str], expected: set[str]) -> tuple[int, str]:
    """The line and delimiter that give the most expected names. Failing that, the first line of a table."""

    def merit(candidate: tuple[int, str]) -> tuple[int, bool, int, int]:
        index, delimiter = candidate
        cells = next(csv.reader([head[index]], delimiter=delimiter, skipinitialspace=True), [])
        keys = {column_key(cell) for cell in cells} - {""}
        return len(keys & expected), len(keys) > 1, -index, len(keys)

    return max(itertools.product(range(len(head)), _DELIMITERS), key=merit, default=(0, ","))


def _csv_records(
    path: Path, lines: Iterable[str], delimiter: str, lines_before: int
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"line {lines_before + 1}"
    try:
        for cells in reader:
            yield place, [cell.strip() for cell in cells]
            place = f"line {lines_before + reader.line_num + 1}"
    except csv.Error as error:
        raise UserError(
            f"{path}, {place}: a quote is unclosed or misplaced ({error}). "
            "Inside a quoted cell, write a double quote twice."
        ) from None
