"""Fills the pages' generated blocks. A block runs from `<!-- generated: NAME -->` to `<!-- end -->`."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from analysis.errors import UserError
from analysis.findings.claims import MOST_SEEDS, Claim, Test
from analysis.findings.experiment import Findings
from analysis.formats import escape_markdown, to_markdown

BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
MARKS = {"reproduced": "✓", "not reproduced": "✗", "inconclusive": "?", "not run": "○"}


def pages(found: Mapping[Path, Findings]) -> dict[Path, str]:
    """What each experiment's pages should say."""
    texts: dict[Path, str] = {}
    for experiment, findings in found.items():
        blocks = {table.name: to_markdown(table) for table in findings.tables} | findings.blocks
        if findings.claims:
            blocks["claims"] = claims_table(findings.claims, f"../../figures/{experiment.name}")
        texts |= _filled(sorted(experiment.glob("*.md")), blocks)
    return texts


def claims_table(claims: Sequence[Claim], figures: str) -> str:
    """`figures` is the folder that holds them, as the page links to it."""
    rows = []
    for claim in claims:
        link = f" [Figure]({figures}/{claim.figure}.png)" if claim.figure else ""
        measured = [_measured(test) for test in claim.tests]
        if claim.lacks:
            measured.append(f"{MARKS['not run']} needs {escape_markdown(', '.join(claim.lacks))}")
        text, how = escape_markdown(f"{claim.text} ({claim.where})"), escape_markdown(claim.how)
        rows.append([text, how + link, "<br>".join(measured), f"**{claim.verdict}**"])
    return markdown_table(["claim", "test", "measured [95% interval]", "verdict"], rows)


def markdown_table(header: list[str], rows: Iterable[list[str]]) -> str:
    """Of cells that are Markdown already."""
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _measured(test: Test) -> str:
    effect = test.effect
    parts = [" ".join(effect.text("" if test.bound else "+")).strip(), *map(escape_markdown, effect.doubts)]
    if effect.noise and effect.noise.seeds < 3:
        parts.append(f"from {'one seed' if effect.noise.seeds == 1 else 'two seeds'}")
    parts.append(f"needs {test.needs}")
    if test.published is not None:
        parts.append(f"published {effect.unit.scale * test.published:+z.1f}")
    remedy = _remedy(test) if test.verdict == "inconclusive" else ""
    return f"{MARKS[test.verdict]} {escape_markdown(test.label)}: {', '.join(parts)}{remedy}"


def _remedy(test: Test) -> str:
    seeds, noise = test.seeds_to_settle, test.effect.noise
    if noise is None or seeds is None:
        return "; three seeds would show how many it takes" if noise and noise.seeds == 1 else ""
    if math.isfinite(seeds):
        return f"; about {seeds if seeds < 20 else round(seeds, -1)} seeds would settle it"
    return "; only more problems would settle it" if noise.floor else f"; {MOST_SEEDS:,} seeds would not settle it"


def _filled(files: Sequence[Path], blocks: Mapping[str, str]) -> dict[Path, str]:
    """A block may stand on any of the pages."""
    texts = {file: file.read_text(encoding="utf-8") for file in files}
    if strays := {match[2] for text in texts.values() for match in BLOCK.finditer(text)} ^ set(blocks):
        names = ", ".join(sorted(strays))
        raise UserError(f"The pages in {files[0].parent} and the findings disagree on these generated blocks: {names}")
    return {
        file: BLOCK.sub(lambda match: f"{match[1]}\n{blocks[match[2]]}\n{match[3]}", text)
        for file, text in texts.items()
    }
