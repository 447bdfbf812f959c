"""The rows of a CSV or TSV file, as people and spreadsheets write them."""

import csv
import itertools
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rft.data.rows import Row, column_key
from rft.errors import UserError

logger = logging.getLogger(__name__)

HEADER_SEARCH_LINES = 50
_DELIMITERS = ",\t;|"
_DECIMAL_COMMA = re.compile(r"-?(?:\d[\d.\s]*,\d+|[1-9]\d{0,2}(?:\.\d{3})+)")
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_RETYPED = re.compile(rf"\d\d?-{_MONTH}|{_MONTH}-\d\d|-?\d[.,]\d+E\+\d\d|\([\d.]+\)|[\d.]+-|#[A-Z/0]+[?!]|#N/A")
_THOUSANDS = re.compile(r"(?<![\d.])[1-9]\d{0,2}(?:,\d{3})+(?!\d)")
_NUMBER = re.compile(r"[-+$€£(]*(\d[\d,.' \xa0]*)[%)$€£]?")
_SUMMARY = re.compile(
    r"(?:(?:grand|sub|overall)[ -]?)?"
    r"(?:totals?|sum|average|avg|mean|count|totale|totaal|summe|gesamt\w*|suma|somme|итого|всего|[合总總][计計])"
    r"(?: (?:of )?(?:rows|questions|problems|items|answers|points|général))?"
    r"(?: ?\(.*\))?(?: ?[:=] ?(?:\d+(?: \w+)?)?)?",
    re.IGNORECASE,
)


class _Record(NamedTuple):
    place: str
    cells: list[str]
    text: str


def csv_rows(path: Path, lines: list[str], expected: set[str]) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    title_lines, delimiter = _find_header(lines[:HEADER_SEARCH_LINES], expected)
    everything = _records(path, lines, delimiter, title_lines)
    header = next(everything, _Record("", [], "")).cells
    keys = [column_key(name) for name in header]
    if repeated := [key for key in keys if key in expected and keys.count(key) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}")
    records = [record for record in everything if any(record.cells) and record.cells != header]
    while len(records) > 1 and _is_summary(records[-1].cells):
        logger.warning(f"{path}, {records.pop().place} sums up the table, and is left out")
    if delimiter == ",":
        is_expected = [key in expected for key in keys]
        _refuse_split_numbers(path, records, is_expected)
        _refuse_split_sentences(path, records, is_expected)
    doubts = {_RETYPED: "A spreadsheet may have made it of a fraction, a formula, or a long or negative number"}
    if delimiter == ";":
        doubts[_DECIMAL_COMMA] = "Write a decimal with a point, and thousands with no mark"
    for place, cells, _ in records:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, {place}: {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes round a cell that holds {delimiter!r}."
            )
        for key, cell in zip(keys, cells, strict=False):
            if key in expected and (doubt := next((form for form in doubts if form.fullmatch(cell)), None)):
                logger.warning(f"{path}, {place}: `{cell}` is kept as it is. {doubts.pop(doubt)}.")
        if "total" in next(filter(None, cells)).lower() and _is_summary(cells):
            logger.warning(f"{path}, {place} sums up the table, and is left out")
        else:
            yield Row(place, dict(zip(header, cells, strict=False)))


def _find_header(head: list[str], expected: set[str]) -> tuple[int, str]:
    """The line and delimiter that give the most expected names. Failing that, the first line of a table."""

    def merit(candidate: tuple[int, str]) -> tuple[int, bool, int, int]:
        index, delimiter = candidate
        cells = next(csv.reader([head[index]], delimiter=delimiter, skipinitialspace=True), [])
        keys = {column_key(cell) for cell in cells} - {""}
        return len(keys & expected), len(keys) > 1, -index, len(keys)

    return max(itertools.product(range(len(head)), _DELIMITERS), key=merit, default=(0, ","))


def _records(path: Path, lines: list[str], delimiter: str, first: int) -> Iterator[_Record]:
    reader, start = csv.reader(lines[first:], delimiter=delimiter, skipinitialspace=True, strict=True), first
    try:
        for cells in reader:
            end = first + reader.line_num
            yield _Record(f"line {start + 1}", [cell.strip() for cell in cells], "".join(lines[start:end]))
            start = end
    except csv.Error as error:
        raise UserError(
            f"{path}, line {start + 1}: a quote is unclosed or misplaced ({error}). "
            "Inside a quoted cell, write a double quote twice."
        ) from None


def _is_summary(cells: list[str]) -> bool:
    """A label such as `Total`, and beside it only numbers or formulas."""
    labels = [cell for cell in cells if cell and not _NUMBER.fullmatch(cell) and not cell.startswith("=")]
    return len(labels) == 1 and bool(_SUMMARY.fullmatch(labels[0]))


def _refuse_split_numbers(path: Path, records: list[_Record], is_expected: list[bool]) -> None:
    """In a row that leaves its last cells out, an unquoted 1,609 fits under the header as two cells.

    The other rows tell: it is one number if the row's cells then look more like those of their columns.
    """

    def kinds(cells: list[str]) -> set[tuple[int, str]]:
        columns = enumerate(zip(cells, is_expected, strict=False))
        return {(column, _kind(cell, by_size=not expected)) for column, (cell, expected) in columns if cell}

    usual: set[tuple[int, str]] = set()
    suspects = []
    for record in records:
        if found := [(number, cells) for number, cells in _rejoined(record) if any(cells[_last(is_expected) :])]:
            suspects += [(record, *entry) for entry in found]
        else:
            usual |= kinds(record.cells)
    for record, number, cells in suspects:
        doubt = f"{path}, {record.place}: is {number} one number, or two cells? Put double quotes round each cell."
        if not usual:
            return logger.warning(f"{doubt} It is read as two.")
        if len(kinds(cells) - usual) < len(kinds(record.cells) - usual):
            raise UserError(doubt)


def _refuse_split_sentences(path: Path, records: list[_Record], is_expected: list[bool]) -> None:
    """A sentence's comma has a space after it, where the row's other commas have none."""
    last_needed = _last(is_expected)
    for place, cells, text in records:
        if any(cells[last_needed + 1 : len(is_expected)]) and ", " in text and '"' not in text:
            spaced = [cell.startswith(" ") for cell in text.split(",")[1:] if cell.strip()]
            if any(spaced[:last_needed]) and not all(spaced):
                raise UserError(
                    f"{path}, {place}: is the comma before a space part of a cell? Put double quotes round that cell."
                )


def _rejoined(record: _Record) -> Iterator[tuple[str, list[str]]]:
    """Each unquoted number with thousands commas, and the row's cells if it is one number."""
    for number in itertools.islice(_THOUSANDS.finditer(record.text), 20):
        text = record.text[: number.start()] + number[0].replace(",", "") + record.text[number.end() :]
        cells = [cell.strip() for cell in next(csv.reader(text.splitlines(True), skipinitialspace=True))]
        if len(cells) < len(record.cells):
            yield number[0], cells


def _last(flags: list[bool]) -> int:
    return max((index for index, flag in enumerate(flags) if flag), default=0)


def _kind(cell: str, by_size: bool) -> str:
    if not (number := _NUMBER.fullmatch(cell)):
        return "text"
    return "hundreds" if by_size and len(number[1].partition(".")[0]) in (2, 3) else "number"
