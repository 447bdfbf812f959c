"""The tables as the papers print them, from `published/`, and the titles of their sets."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from analysis.cells import Column
from analysis.paper.description import Paper, Scores

OVERALL = "overall"
"""A published column that is the mean of the sets before it."""
SET_TITLES = {
    "aime24": "AIME24",
    "aime25": "AIME25",
    "amc": "AMC",
    "amc23": "AMC23",
    "brumo": "BRUMO",
    "chatty_test": "Chatty Countdown",
    "cmimc": "CMIMC",
    "countdown_test": "Countdown",
    "dapo500": "DAPO500",
    "gpqa": "GPQA",
    "gsm8k": "GSM8K",
    "hmmt": "HMMT",
    "livecodebench": "LiveCodeBench",
    "math500": "MATH-500",
    "minerva": "Minerva",
    "mmlu_pro": "MMLU-Pro",
    "olympiadbench": "OlympiadBench",
    "omni_math": "Omni-MATH",
    OVERALL: "Overall",
}


@dataclass(frozen=True)
class Published:
    """A table as the paper prints it."""

    samples: dict[Column, str]
    """For each set and metric, the k of avg@k or pass@k."""
    cells: dict[str, dict[str, dict[Column, str]]]
    """By model and method."""

    @staticmethod
    def read(paper: Paper, item: Scores) -> "Published":
        path = Path(__file__).with_name("published") / f"{paper.name}_{item.name}.csv"
        header, *lines = csv.reader(path.read_text(encoding="utf-8").splitlines())
        headings = [heading.replace("@", " ").split() for heading in header[2:]]
        samples = {(name, metric): "".join(k) for name, metric, *k in headings}
        cells: dict[str, dict[str, dict[Column, str]]] = {}
        for model, method, *texts in lines:
            cells.setdefault(model, {})[method] = dict(zip(samples, texts, strict=True))
        return Published(samples, cells)

    @property
    def sets(self) -> list[str]:
        """Those that its overall score is the mean of, or all."""
        names = list(dict.fromkeys(name for name, _ in self.samples))
        return names[: names.index(OVERALL)] if OVERALL in names else names

    def mean(self, model: str, method: str, metric: str, sets: Sequence[str]) -> float | None:
        """As a fraction, if the paper has all of these cells."""
        cells = self.cells.get(model, {}).get(method, {})
        if (OVERALL, metric) in cells and set(sets) == set(self.sets):
            return float(cells[OVERALL, metric]) / 100
        if any((name, metric) not in cells for name in sets):
            return None
        return float(np.mean([float(cells[name, metric]) for name in sets])) / 100
