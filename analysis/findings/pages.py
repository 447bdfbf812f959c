"""Fills the generated blocks of the READMEs. A block runs from `<!-- generated: NAME -->` to `<!-- end -->`."""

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
    """What each experiment's README, and the repository's, should say."""
    texts = {readme: _filled(readme, {"glance": _glance(found, readme.parent)})}
    for experiment, findings in found.items():
        blocks = {table.name: to_markdown(table) for table in findings.tables}
        if findings.claims:
            blocks["claims"] = claims_table(findings.claims, f"../../figures/{experiment.name}")
        texts[experiment / "README.md"] = _filled(experiment / "README.md", blocks)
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
        headlines = [f"{escape_markdown(c.text)}: **{c.verdict}**" for c in findings.claims if c.headline]
        link = f"[{findings.title}]({experiment.relative_to(root).as_posix()})"
        tally = [f"{verdict}: {counts[verdict]}" for verdict in CONCLUSIONS if counts[verdict]]
        rows.append([link, "<br>".join(headlines), "<br>".join(tally)])
    return _table(["experiment", "main claims, at lab scale", "all claims"], rows)


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _filled(page: Path, blocks: Mapping[str, str]) -> str:
    text = page.read_text(encoding="utf-8")
    if strays := {match[2] for match in BLOCK.finditer(text)} ^ set(blocks):
        raise UserError(f"{page} and the findings disagree on these generated blocks: {', '.join(sorted(strays))}")
    return BLOCK.sub(lambda match: f"{match[1]}\n{blocks[match[2]]}\n{match[3]}", text)
