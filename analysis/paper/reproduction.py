"""All that a paper's description makes of some runs, and the page that lists it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from analysis.cells import Table
from analysis.findings.claims import Claim
from analysis.findings.experiment import Findings, Results
from analysis.findings.pages import MARKS, claims_table, markdown_table
from analysis.formats import escape_markdown, to_markdown
from analysis.paper import verdicts
from analysis.paper.description import Beats, Figure, Paper, Scores, item_title
from analysis.paper.figures import make_figure
from analysis.paper.lookup import Arms, arms_of
from analysis.paper.tables import make_tables
from analysis.plots.rendering import Draw
from analysis.runs import Run

if TYPE_CHECKING:
    import matplotlib.figure

SMOKE = "Smoke run: these scores mean nothing."
RULE = (
    "A test holds (✓) if its 95% interval lies wholly on the claimed side. It fails (✗) if the interval lies wholly on "
    "the other side, or rules out any effect that matters: 1 point of a score, or 5% of a ratio. Otherwise it is open "
    "(?). A claim is reproduced if all its tests hold, and not reproduced if one fails. The seeds that would settle a "
    "test assume that its mean and spread stay as measured, so twice as many are safer."
)


@dataclass(frozen=True)
class Reproduction:
    arms: Arms
    tables: dict[str, list[Table]]
    figures: dict[str, Draw]
    claims: list[Claim]
    gains: Table | None
    smoke: bool

    def items_table(self, link: Callable[[str], str], every_gap: bool = True) -> str:
        """A row for each numbered item. `link` gives the address of one that was made.

        An item without our runs has the command that makes it. With `every_gap`, so has one that lacks only some.
        """
        rows = []
        for item in self.arms.paper.items:
            title, lacks, has_ours = item_title(item.name), self.arms.lacking(arms_of(item)), self._has_ours(item)
            claims = [claim for claim in self.claims if claim.where == title and has_ours]
            lines = [f"{MARKS[claim.verdict]} {escape_markdown(claim.text)}" for claim in claims]
            if lacks and (every_gap or not has_ours):
                lines.append(f"{MARKS['not run']} {'Partly' if has_ours else 'Not'} run: `{self._command(lacks)}`")
            if isinstance(item, Figure) and item.needs and not has_ours:
                lines.append(f"{MARKS['not run']} Needs {escape_markdown(item.needs)}")
            name = f"[{title}]({link(item.name)})" if item.name in self.figures | self.tables else title
            rows.append([name, escape_markdown(item.shows), "<br>".join(lines)])
        key = ", ".join(f"{mark} {verdict}" for verdict, mark in MARKS.items())
        return markdown_table(["item", "shows", f"verdict: {key}"], rows)

    def page(self) -> str:
        """claims.md"""
        paper = self.arms.paper
        parts = [f"# {paper.title}: items and claims\n"]
        if self.smoke:
            parts.append(f"**{SMOKE} Neither do the verdicts.**\n")
        runs = [run for arm in self.arms.by_name.values() for run in arm.runs]
        unfinished = [f"{run.name} ({run.state})" for run in runs if run.state != "finished"]
        if unfinished:
            parts.append(f"**Left out of the scores and the verdicts:** {escape_markdown(', '.join(unfinished))}.\n")
        parts.append(self.items_table(lambda name: f"{name}.{'png' if name in self.figures else 'md'}"))
        parts += [
            "Give a command the `--scale` and the `--out` that these runs had.\n",
            "## Claims\n",
            RULE + "\n",
            claims_table(self.claims, "."),
        ]
        if self.gains:
            parts.append(to_markdown(self.gains))
        return "\n".join(parts)

    def _has_ours(self, item: Scores | Figure) -> bool:
        rows = [row for table in self.tables.get(item.name, []) for row in table.rows]
        return item.name in self.figures or any(row.labels["Model"].endswith("(ours)") for row in rows)

    def _command(self, names: Sequence[str]) -> str:
        """It names a whole part of the sweep for a pattern, and for more than two of the part's runs."""
        paper = self.arms.paper
        parts = {name: next((part for part in paper.parts if name.startswith(part)), name) for name in names}
        counts = Counter(parts.values())
        chosen = [part if counts[part] > 2 or "-" in name else name for name, part in parts.items()]
        return f"rft sweep sweeps/paper/{paper.name}.yaml " + " ".join(f"--only {x}" for x in dict.fromkeys(chosen))


def reproduce(paper: Paper, runs: Sequence[Run], smoke: bool = False) -> Reproduction:
    arms = Arms(paper, runs)
    tables = {item.name: make_tables(item, arms) for item in paper.items if isinstance(item, Scores)}
    drawn = {item.name: make_figure(item, arms) for item in paper.items if isinstance(item, Figure)}
    figures = {name: draw for name, draw in drawn.items() if draw}
    described, claims = [*paper.claims, *verdicts.further_claims(arms)], []
    for claim in described:
        check = verdicts.check_table(claim, arms) if isinstance(claim, Beats) else verdicts.check_figure(claim, arms)
        if claim.item in figures:
            check = replace(check, figure=claim.item)
        elif claim.item in drawn:  # the runs did not record what it is about
            check = replace(check, tests=[])
        claims.append(check)
    gains = verdicts.gains_table([claim for claim in described if isinstance(claim, Beats)], arms)
    if smoke:
        tables = {name: [replace(t, title=f"{SMOKE} {t.title}") for t in parts] for name, parts in tables.items()}
        figures = {name: _marked(draw) for name, draw in figures.items()}
    return Reproduction(arms, tables, figures, claims, gains, smoke)


def committed_findings(paper: Paper, results: Results) -> Findings:
    """For `experiments/NAME/findings.py`."""
    runs = [run for runs in results.runs.values() for run in runs]
    made = reproduce(paper, [run for run in runs if run.path.parent.name.partition(".")[0] in paper.committed])

    def link(name: str) -> str:
        return f"../../figures/{paper.name}/{name}.png" if name in made.figures else f"tables.md#{name}"

    tables = [table for parts in made.tables.values() for table in parts]
    blocks = {"items": made.items_table(link, every_gap=False)}
    return Findings(made.claims, [*tables, verdicts.beside_table(made.arms)], made.figures, paper.title, blocks)


def _marked(draw: Draw) -> Draw:
    def marked() -> "matplotlib.figure.Figure":
        figure = draw()
        figure.suptitle(SMOKE, color="firebrick")
        return figure

    return marked
