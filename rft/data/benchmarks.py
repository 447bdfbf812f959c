"""Benchmarks that are not a question and a maths answer. Each has its own columns and its own reward."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from rft.data import choices, livecodebench
from rft.data.problems import Problem
from rft.data.rows import Row
from rft.errors import UserError


@dataclass(frozen=True)
class Layout:
    origin: str
    reward: str
    columns: tuple[str, ...]
    registered_rows: Callable[[], Iterator[Row]]
    convert: Callable[[Iterable[Row], str], Iterator[tuple[str, Problem]]]
    private: bool = False
    """Its makers ask that its questions stay out of anything that might be published."""

    def convert_checked(self, rows: Iterable[Row], source: str) -> Iterator[tuple[str, Problem]]:
        """For a user's copy, which may lack a column."""

        def checked(row: Row) -> Row:
            for column in self.columns:
                if row.values.get(column) in (None, ""):
                    needed = ", ".join(self.columns)
                    raise UserError(f"{source}, {row.place} has no `{column}`. This set needs the columns {needed}")
            return row

        return self.convert(map(checked, rows), source)


LAYOUTS = {
    "gpqa": Layout(
        f"{choices.GPQA_REPO}, gpqa_diamond",
        "choice",
        choices.GPQA_COLUMNS,
        choices.gpqa_rows,
        choices.gpqa_problems,
        private=True,
    ),
    "mmlu_redux": Layout(choices.MMLU_REPO, "choice", choices.MMLU_COLUMNS, choices.mmlu_rows, choices.mmlu_problems),
    "livecodebench": Layout(
        f"{livecodebench.REPO}, release_v6", "code", livecodebench.COLUMNS, livecodebench.rows, livecodebench.problems
    ),
}
