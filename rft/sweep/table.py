"""Plain columns, a row a line, so that grep and awk can read them."""

from collections.abc import Sequence

from tabulate import tabulate


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [[_one_line(str(cell)) for cell in row] for row in rows]
    return tabulate(cells, header, tablefmt="plain", disable_numparse=True)


def _one_line(text: str) -> str:
    """Control characters are spelled out, so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in " ".join(text.split()))
