"""A table as Markdown, LaTeX and CSV. In each of them, text stays text."""

import csv
import io
import re
from dataclasses import replace
from itertools import groupby

from tabulate import tabulate

from analysis.cells import LOGGED, Cell, Column, Table

EMPTY = Cell("")
MOST_COLUMNS = 6

LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after \\ they would be read as its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
    }
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "†": r"\dag{}", "‡": r"\ddag{}"}
)


def to_markdown(table: Table) -> str:
    names = table.label_names
    header = [escape_markdown(text) for text in [*names, *(" ".join(column) for column in table.columns)]]
    body = [
        [escape_markdown(row.labels.get(name, "")) for name in names]
        + [_markdown_cell(row.cells.get(column, EMPTY)) for column in table.columns]
        for row in table.rows
    ]
    grid = tabulate(body, header, tablefmt="github", disable_numparse=True)
    notes = [f"- {escape_markdown(note)}" for note in table.notes]
    return "\n".join([f"### {escape_markdown(table.title)}", "", grid, "", *notes, ""])


def to_latex(table: Table) -> str:
    parts = in_parts(table) if table.may_split else [table]
    lines = [
        "% Needs booktabs and graphicx.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title)}}}",
        rf"\label{{tab:{table.name}}}",
        "\n\\par\\medskip\n".join(map(_tabular, parts)),
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(table.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def to_csv(table: Table) -> str:
    """A line a cell, so that numbers stay numbers."""
    names = [name for name in table.label_names if name not in ("seeds", "step")]
    fields = ["benchmark", "metric", "value", "low", "high", "printed", "seeds", "step", "runs", "mark", "missing"]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*names, *fields])
    for row in table.rows:
        for column in filter(row.cells.get, table.columns):
            labels = [*(row.labels.get(name, "") for name in names), *column]
            style = "z.6g" if column[0] == LOGGED else "z.4f"
            writer.writerow([*map(_spreadsheet, labels), *_csv_cell(row.cells[column], style)])
    return text.getvalue()


def benchmark_spans(table: Table) -> list[tuple[str, int]]:
    """Each benchmark, with its number of columns."""
    return [(name, len(list(group))) for name, group in groupby(name for name, _ in table.columns)]


def in_parts(table: Table) -> list[Table]:
    """Tables that each fit a page. A benchmark's columns stay together."""
    has_intervals = any(cell.interval for row in table.rows for cell in row.cells.values())
    room = MOST_COLUMNS if has_intervals else 2 * MOST_COLUMNS
    parts: list[list[Column]] = []
    for _, group in groupby(table.columns, lambda column: column[0]):
        columns = list(group)
        for first in range(0, len(columns), room):
            piece = columns[first : first + room]
            if not parts or len(parts[-1]) + len(piece) > room:
                parts.append([])
            parts[-1] += piece
    return [
        replace(table, columns=columns, rows=[row for row in table.rows if row.cells.keys() & columns])
        for columns in parts
    ]


def one_line(text: str) -> str:
    """Without line breaks, or the codes that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits has no meaning, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def _markdown_cell(cell: Cell) -> str:
    value = f"**{cell.text}**" if cell.bold else cell.text
    mark = f"({escape_markdown(cell.mark)})" if cell.mark else ""
    return " ".join(filter(None, [value, cell.interval_text, mark]))


def _latex(text: str) -> str:
    return one_line(text).translate(LATEX_ESCAPES)


def _tabular(table: Table) -> str:
    names = table.label_names
    spans, rules, first = [""] * len(names), [], len(names) + 1
    for benchmark, width in benchmark_spans(table):
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(benchmark)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    header = [_latex(text) for text in [*names, *(metric for _, metric in table.columns)]]
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(names)}{'c' * len(table.columns)}}}",
        r"\toprule",
        " & ".join(spans) + r" \\",
        " ".join(rules),
        " & ".join(header) + r" \\",
        *_latex_rows(table),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def _latex_rows(table: Table) -> list[str]:
    """Rows that share their first label, such as a model, form a block that names it once."""
    names = table.label_names
    blocks = [list(rows) for _, rows in groupby(table.rows, lambda row: [row.labels.get(name) for name in names[:1]])]
    has_blocks = len(names) > 1 and len(blocks) < len(table.rows)
    lines = []
    for block in blocks if has_blocks else [table.rows]:
        lines.append(r"\midrule")
        for row in block:
            labels = [_latex(row.labels.get(name, "")) for name in names]
            if has_blocks and row is not block[0]:
                labels[0] = ""
            cells = [_latex_cell(row.cells.get(column, EMPTY)) for column in table.columns]
            lines.append(" & ".join(labels + cells) + r" \\")
    return lines


def _latex_cell(cell: Cell) -> str:
    value, interval = (_latex(text).replace("-", "$-$") for text in (cell.text, cell.interval_text))
    if cell.bold:
        value = rf"\textbf{{{value}}}"
    small = f"{interval} ({_latex(cell.mark)})".strip() if cell.mark else interval
    return rf"{value} {{\scriptsize {small}}}" if small else value


def _csv_cell(cell: Cell, style: str) -> list[object]:
    numbers = [
        "" if number is None else f"{number:{style}}" for number in (cell.value, *(cell.interval or (None, None)))
    ]
    if not cell.result:
        return [*numbers, cell.text, "", "", "", _spreadsheet(cell.mark), ""]
    missing = [*cell.result.missing, *(cell.against.missing if cell.against else ())]
    runs, missing_runs = ("; ".join(_spreadsheet(run.name) for run in runs) for runs in (cell.result.runs, missing))
    printed = cell.text if cell.value is None else ""
    return [*numbers, printed, len(cell.result.runs), cell.result.step, runs, _spreadsheet(cell.mark), missing_runs]


def _spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    text = one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


FORMATS = {"md": to_markdown, "tex": to_latex, "csv": to_csv}
