"""An experiment is a folder with `results/`, and a `findings.py` that says what to make of them."""

import re
import runpy
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from analysis.arms import Arm, group_arms
from analysis.cells import Table
from analysis.errors import UserError
from analysis.findings.claims import Claim
from analysis.runs import Run, load_runs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

EXPERIMENTS = Path(__file__).parents[2] / "experiments"
"""Only a checkout has it."""
SCRIPT = "findings.py"


@dataclass(frozen=True)
class Findings:
    claims: Sequence[Claim]
    tables: Sequence[Table] = ()
    figures: dict[str, Callable[[], "Figure"]] = field(default_factory=dict)
    """By their files' name, without the extension."""
    title: str = ""
    blocks: dict[str, str] = field(default_factory=dict)
    """Further Markdown for its pages."""

    @staticmethod
    def join(title: str, parts: Sequence["Findings"]) -> "Findings":
        claims = [claim for part in parts for claim in part.claims]
        tables = [table for part in parts for table in part.tables]
        figures = {name: draw for part in parts for name, draw in part.figures.items()}
        blocks = {name: text for part in parts for name, text in part.blocks.items()}
        return Findings(claims, tables, figures, title, blocks)


def by_name(runs: Sequence[Run]) -> dict[str, list[Run]]:
    """By the names that their sweeps gave them, without the seed."""
    named = defaultdict(list)
    for run in runs:
        named[re.sub(r"_seed\d+$", "", run.name)].append(run)
    return dict(named)


class Results:
    """An experiment's committed runs."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = by_name(load_runs([folder]))

    def arm(self, name: str, label: str | None = None) -> Arm:
        runs = self.runs.get(name, [])
        if len(arms := group_arms(runs)) != 1 or any(run.state != "finished" for run in runs):
            raise UserError(f"{self.folder} needs finished runs called {name}_seedN that differ only in their seed")
        arms[0].label = label or arms[0].label
        return arms[0]

    def arms(self, prefix: str | tuple[str, ...]) -> list[Arm]:
        """Those whose names start with `prefix`, labelled by the settings that set them apart."""
        return group_arms([run for name, runs in self.runs.items() if name.startswith(prefix) for run in runs])


def has_findings(experiment: Path) -> bool:
    return (experiment / SCRIPT).exists() and (experiment / "results").exists()


def load_findings(experiment: Path) -> Findings:
    return runpy.run_path(str(experiment / SCRIPT))["findings"](Results(experiment / "results"))
