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
    for key in expected:
        if keys.count(key) > 1:
            raise UserError(f"{path} has two columns named {key}")
    records = _without_totals(path, [record for record in everything if any(record.cells) and record.cells != header])
    needed = max((number for number, key in enumerate(keys, 1) if key in expected), default=1)
    if delimiter == "," and needed < len(header):
        _refuse_split_cells(path, records, needed)
    for place, cells, _ in records:
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, {place}: {len(cells)} cells under a header of {len(header)}. "
                f"Put double quotes round a cell that holds {delimiter!r}."
            )
        for key, cell in zip(keys, cells, strict=False):
            # Where semicolons part the cells, a comma often marks the decimals and a point the thousands.
            if delimiter == ";" and key in expected and _DECIMAL_COMMA.fullmatch(cell):
                raise UserError(
                    f"{path}, {place}: does the mark in `{cell}` part decimals, thousands or a list? Write a decimal "
                    f"with a point, thousands with no mark and a list with `, `, or ${cell}$ to keep it as it is"
                )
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


def _without_totals(path: Path, records: list[_Record]) -> list[_Record]:
    """A label such as `Total`, with only numbers or formulas beside it. Above the last rows, `Sum` is a question."""
    kept: list[_Record] = []
    for record in reversed(records):
        labels = [cell for cell in record.cells if cell and not _NUMBER.fullmatch(cell) and not cell.startswith("=")]
        if len(labels) == 1 and _SUMMARY.fullmatch(labels[0]) and (not kept or "total" in labels[0].lower()):
            logger.warning(f"{path}, {record.place} sums up the table, and is left out")
        else:
            kept.append(record)
    return kept[::-1]


def _refuse_split_cells(path: Path, records: list[_Record], needed: int) -> None:
    """In a row that leaves its last cells out, a cell with an unquoted comma fits under the header as two.

    `needed` is how many cells a row must have. The other rows tell which columns hold numbers.
    """

    def kinds(cells: list[str]) -> set[tuple[int, bool]]:
        return {(column, bool(_NUMBER.fullmatch(cell))) for column, cell in enumerate(cells) if cell}

    readings = [(record, [entry for entry in _rejoined(record) if len(entry[1]) >= needed]) for record in records]
    usual = {kind for record, rejoined in readings if not rejoined for kind in kinds(record.cells)}
    for record, rejoined in readings:
        place = f"{path}, {record.place}"
        for number, cells in rejoined:
            if usual and len(kinds(cells) - usual) < len(kinds(record.cells) - usual):
                raise UserError(f"{place}: is {number} one number, or two cells? Put double quotes round each cell.")
        # A sentence's comma has a space after it, where the row's other commas have none.
        spaced = [cell.startswith(" ") for cell in record.text.split(",")[1:] if cell.strip()]
        if any(record.cells[needed:]) and '"' not in record.text and any(spaced[: needed - 1]) and not all(spaced):
            raise UserError(f"{place}: is the comma before a space part of a cell? Put double quotes round that cell.")


def _rejoined(record: _Record) -> Iterator[tuple[str, list[str]]]:
    """Each unquoted number with thousands commas, and the row's cells if it is one number."""
    for number in itertools.islice(_THOUSANDS.finditer(record.text), 20):
        text = record.text[: number.start()] + number[0].replace(",", "") + record.text[number.end() :]
        cells = [cell.strip() for cell in next(csv.reader(text.splitlines(True), skipinitialspace=True))]
        if len(cells) < len(record.cells):
            yield number[0], cells
