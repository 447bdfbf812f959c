"""Benchmarks that are not a question and a maths answer. Each has its own columns and its own reward."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from rft.data import choices, livecodebench
from rft.data.problems import Problem
from rft.data.readers import read_rows
from rft.data.rows import Row
from rft.errors import UserError


@dataclass(frozen=True)
class Layout:
    origin: str
    reward: str
    columns: tuple[str, ...]
    hub_rows: Callable[[], Iterator[Row]]
    convert: Callable[[Iterable[Row], str], Iterator[tuple[str, Problem]]]
    private: bool = False
    """Its makers ask that its questions stay out of anything that might be published."""

    def problems(self, name: str, path: Path | None) -> Iterator[tuple[str, Problem]]:
        """From a file with the Hub's columns or, without one, from the Hub."""
        if path is None:
            return self.convert(self.hub_rows(), name)
        return self.convert(self._file_rows(name, path), str(path))

    def _file_rows(self, name: str, path: Path) -> Iterator[Row]:
        for row in read_rows(path, self.columns):
            if missing := [column for column in self.columns if row.values.get(column) in (None, "")]:
                raise UserError(
                    f"{path}, {row.place} has no `{missing[0]}`. "
                    f"A set called {name} needs the columns {', '.join(self.columns)}"
                )
            yield row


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
        f"{livecodebench.REPO}, release_v6",
        "code",
        livecodebench.COLUMNS,
        livecodebench.hub_rows,
        livecodebench.problems,
    ),
}
