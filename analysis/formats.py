"""A table as Markdown, LaTeX and CSV. In each of them, text stays text."""

import csv
import io
import re
from itertools import groupby

from analysis.arms import spelt
from analysis.tables import LOGGED, Cell, Table

EMPTY = Cell("")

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
    grid = [[escape_markdown(text) for text in [*names, *(" ".join(column) for column in table.columns)]]]
    for row in table.rows:
        cells = [row.cells.get(column, EMPTY) for column in table.columns]
        numbers = [_markdown_cell(cell) for cell in cells]
        grid.append([escape_markdown(row.labels.get(name, "")) for name in names] + numbers)
    widths = [max(3, *map(len, texts)) for texts in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    lines = [f"| {' | '.join(map(str.ljust, texts, widths))} |" for texts in grid]
    notes = [f"- {escape_markdown(note)}" for note in table.notes]
    return "\n".join([f"### {escape_markdown(table.title)}", "", *lines, "", *notes, ""])


def to_latex(table: Table) -> str:
    names = table.label_names
    spans, rules, first = [""] * len(names), [], len(names) + 1
    for benchmark, width in benchmark_spans(table):
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{_latex(benchmark)}}}")
        rules.append(rf"\cmidrule(lr){{{first}-{first + width - 1}}}")
        first += width
    body = [
        [_latex(row.labels.get(name, "")) for name in names]
        + [_latex_cell(row.cells.get(column, EMPTY)) for column in table.columns]
        for row in table.rows
    ]
    header = [_latex(text) for text in [*names, *(metric for _, metric in table.columns)]]
    lines = [
        "% Needs booktabs and graphicx.",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{_latex(table.title)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(names)}{'c' * len(table.columns)}}}",
        r"\toprule",
        " & ".join(spans) + r" \\",
        " ".join(rules),
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(texts) + r" \\" for texts in body),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex(' '.join(table.notes))}}}",
        r"\end{table}",
    ]
    return "\n".join([*lines, ""])


def to_csv(table: Table) -> str:
    """A line a cell, so that numbers stay numbers."""
    names = [name for name in table.label_names if name not in ("seeds", "step")]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*names, "benchmark", "metric", "value", "low", "high", "printed", "seeds", "step", "runs"])
    for row in table.rows:
        for column in table.columns:
            if cell := row.cells.get(column):
                labels = [_spreadsheet(text) for text in [*(row.labels.get(n, "") for n in names), *column]]
                numbers = [cell.value, *(cell.interval or (None, None))]
                style = "z.6g" if column[0] == LOGGED else "z.4f"
                line = [*labels, *("" if number is None else f"{number:{style}}" for number in numbers)]
                if result := cell.result:
                    runs = "; ".join(_spreadsheet(run.name) for run in result.runs)
                    writer.writerow([*line, "", len(result.runs), result.step, runs])
                else:
                    writer.writerow([*line, cell.text, "", "", ""])
    return text.getvalue()


def benchmark_spans(table: Table) -> list[tuple[str, int]]:
    """Each benchmark, with its number of columns."""
    return [(name, len(list(group))) for name, group in groupby(name for name, _ in table.columns)]


def _one_line(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def escape_markdown(text: str) -> str:
    # An underscore between two letters or digits has no meaning, and names are full of them.
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", spelt(_one_line(text)))


def _markdown_cell(cell: Cell) -> str:
    value = f"**{cell.text}**" if cell.bold else cell.text
    return f"{value} {cell.interval_text}".strip()


def _latex(text: str) -> str:
    return spelt(_one_line(text)).translate(LATEX_ESCAPES)


def _latex_cell(cell: Cell) -> str:
    value, interval = (_latex(text).replace("-", "$-$") for text in (cell.text, cell.interval_text))
    if cell.bold:
        value = rf"\textbf{{{value}}}"
    return rf"{value} {{\scriptsize {interval}}}" if interval else value


def _spreadsheet(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    text = _one_line(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


FORMATS = {"md": to_markdown, "tex": to_latex, "csv": to_csv}
