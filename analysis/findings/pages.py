"""Fills the pages' generated blocks. A block runs from `<!-- generated: NAME -->` to `<!-- end -->`."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from analysis.findings.claims import CONCLUSIONS, Claim, Test
from analysis.findings.experiment import Findings
from analysis.formats import escape_markdown, to_markdown
from analysis.runs import UserError

BLOCK = re.compile(r"(<!-- generated: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)
MARKS = {"reproduced": "✓", "not reproduced": "✗", "inconclusive": "?"}


def pages(found: Mapping[Path, Findings], readme: Path) -> dict[Path, str]:
    """What each experiment's pages, and the repository's README, should say."""
    texts = _filled([readme], {"glance": _glance(found, readme.parent)})
    for experiment, findings in found.items():
        blocks = {table.name: to_markdown(table) for table in findings.tables}
        for number, lab in enumerate(dict.fromkeys(claim.lab for claim in findings.claims)):
            claims = [claim for claim in findings.claims if claim.lab == lab]
            name = f"claims_{lab.lower()}" if number else "claims"
            blocks[name] = claims_table(claims, f"../../figures/{experiment.name}")
        texts |= _filled(sorted(experiment.glob("*.md")), blocks)
    return texts


def claims_table(claims: Sequence[Claim], figures: str) -> str:
    rows = [
        [
            f"{escape_markdown(claim.text)} ({claim.where})",
            escape_markdown(claim.how) + (f" [Figure]({figures}/{claim.figure}.png)" if claim.figure else ""),
            "<br>".join(map(_measured, claim.tests)),
            f"**{claim.verdict}**",
        ]
        for claim in claims
    ]
    return _table(["claim", "test", "measured [95% interval]", "verdict"], rows)


def _measured(test: Test) -> str:
    value = " ".join(test.effect.text("" if test.bound else "+"))
    return f"{MARKS[test.verdict]} {escape_markdown(test.label)}: {value}, needs {test.needs}"


def _glance(found: Mapping[Path, Findings], root: Path) -> str:
    rows = []
    for experiment, findings in found.items():
        if not findings.claims:
            continue
        counts = Counter(claim.verdict for claim in findings.claims)
        headlines = [
            f"{escape_markdown(claim.text)}: **{claim.verdict}** on {claim.lab}"
            for claim in findings.claims
            if claim.headline
        ]
        link = f"[{findings.title}]({experiment.relative_to(root).as_posix()})"
        tally = [f"{verdict}: {counts[verdict]}" for verdict in CONCLUSIONS if counts[verdict]]
        rows.append([link, "<br>".join(headlines), "<br>".join(tally)])
    return _table(["experiment", "main claims", "all claims"], rows)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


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
