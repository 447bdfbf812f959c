"""A run's totals on one screen."""

import json
from collections.abc import Iterator
from typing import Any

from tabulate import tabulate

from rft.why import positions
from rft.why.totals import Tables, Totals

COLUMNS, NAME_WIDTH = 3, 22
SHOWN = 2 * COLUMNS
NOTABLE_SHARE = 0.05
# A part stands for a change only if it is within this factor of it. A larger one is mostly cancelled by others.
ABOUT_THE_CHANGE = 2
REGIONS = {
    "E1": "rewarded, likely",
    "E2": "rewarded, unlikely",
    "E3": "punished, likely",
    "E4": "punished, unlikely",
    "none": "no advantage",
}
SOURCES = {
    "tokens": "the tokens' gradients",
    "entropy_term": "the entropy term of the method's loss",
    "kl": "the KL penalty (optim.kl)",
    "weight_decay": "weight decay (optim.weight_decay)",
    "momentum": "momentum from before these steps or for after them (optim.betas)",
    "prefixes": "the probes getting other responses, which is noisy where they are few (--probes)",
    "unexplained": "unexplained: the steps are too large to follow (optim.lr), or it is rounding",
}
Entry = tuple[str, float, float]
"""A name, its total and that total's margin."""


def headline(name: object, totals: Totals) -> str:
    steps, change = totals.steps, totals.measured
    span = f"steps {steps[0]} to {steps[-1]}" if steps[1:] else f"step {steps[0]}"
    opening = f"{printable(str(name))}, {span}: entropy"
    probes = f"on {' or '.join(map(str, sorted(totals.probes)))} probe prompts"
    if totals.attributed < len(steps):
        return (
            f"{opening} changed by {change:+.3g} ± {totals.margins['whole']['measured']:.2g} nats {probes}.\n"
            f"That is estimated from {totals.attributed} of these steps, with 95% intervals. --replay attributes all."
        )
    moved = f"{'rose' if change > 0 else 'fell'} by {abs(change):.3g} nats"
    return f"{opening} {moved}, from {totals.before:.3f} to {totals.after:.3f} {probes}."


def tables(nats: Tables, margins: Tables) -> str:
    """Every source, and of each breakdown the largest entries that differ from 0 by more than their margin."""

    def entries(title: str) -> list[Entry]:
        return [(name, value, margins[title][name]) for name, value in nats[title].items()]

    sources = [entry for entry in entries("source") if entry[1] or entry[0] in ("tokens", "unexplained")]
    blocks = {"source": sorted(sources, key=lambda entry: -abs(entry[1]))}
    regions = [(f"{name} {REGIONS[name]}", value, margin) for name, value, margin in entries("region")]
    blocks["tokens by region"] = [entry for entry in regions if abs(entry[1]) > entry[2]]
    for title in ("token", "position", "prompt"):
        blocks[f"tokens by {title}"] = _largest(title, entries(title))
    for title in ("token", "position") if nats["source"]["entropy_term"] else ():
        blocks[f"entropy_term by {title}"] = _largest(title, entries(f"entropy_term/{title}"))

    largest = max(abs(value) for _, value, _ in sources)
    # Three decimals suit a run, and would show nothing of one small step.
    digits = next((digits for digits in range(3, 9) if largest >= 10 ** (2 - digits) / 2), 3)
    rows = []
    for title, block in blocks.items():
        cells = [_cell(*entry, digits) for entry in block]
        for start in range(0, max(len(cells), 1), COLUMNS):
            rows.append(["" if start else title, *(cells[start : start + COLUMNS] or ["none differs from 0"])])
    return tabulate(rows, tablefmt="plain", disable_numparse=True)


def conclusion(nats: Tables, margins: Tables) -> str:
    """Names a source, and then a region, only if it is beyond its margin and about as large as what it explains."""
    change = nats["whole"]["measured"]
    if abs(change) <= margins["whole"]["measured"]:
        return "These steps show no change to explain."

    def explains(title: str, whole: float) -> str | None:
        name, value = max(nats[title].items(), key=lambda entry: abs(entry[1]))
        fits = 1 / ABOUT_THE_CHANGE <= value / whole <= ABOUT_THE_CHANGE
        return name if fits and abs(value) > margins[title][name] else None

    def spread(title: str, whole: float) -> str:
        return f"their sizes add up to {sum(map(abs, nats[title].values())) / abs(whole):.1f} times"

    source = explains("source", change)
    if not source:
        return f"No one source accounts for the change: {spread('source', change)} it."
    share = nats["source"][source]
    text = f"The main source is {SOURCES[source]}: {share / change:.0%} of the change."
    if source != "tokens":
        return text
    region = explains("region", share)
    if region and sum(map(abs, nats["region"].values())) <= ABOUT_THE_CHANGE * abs(share):
        return f"{text}\nIt came mostly through {region} ({REGIONS[region]})."
    return f"{text}\nNo one region accounts for that: {spread('region', share)} it."


def where_the_term_went(totals: Totals, within: str) -> Iterator[str]:
    """Says so if the entropy term acted on positions that the reward ignores."""
    term = totals.nats["source"]["entropy_term"]
    ignored = positions.ignored_by_reward(totals.positions)
    if not ignored or abs(term) <= totals.margins["source"]["entropy_term"]:
        return

    def there(table: dict[str, float]) -> float:
        return sum(table.get(str(position), 0.0) for position in ignored)

    counts, change = totals.positions["tokens"], there(totals.nats["measured/position"])
    share = there(totals.nats["entropy_term/position"]) / term
    if abs(share) < NOTABLE_SHARE:
        return
    opening = f"In {within}, the" if within else "The"
    yield (
        f"\n{opening} reward seems to ignore the tokens at positions {positions.describe(ignored)}, which are "
        f"{there(counts) / sum(counts.values()):.0%} of all.\nThey carry "
        f"{share:.0%} of the entropy term's share. "
        f"Entropy moved by {change:+.3f} nats there, and by {totals.measured - change:+.3f} elsewhere."
    )


def settings_that_differ(differences: dict[str, list[Any]]) -> Iterator[str]:
    yield "Their settings differ in:" if differences else "Their settings are the same."
    for key, (first, second) in differences.items():
        yield printable(f"  {key}: {json.dumps(first)} against {json.dumps(second)}")


def printable(text: str) -> str:
    """Control characters are spelled out, so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _cell(name: str, value: float, margin: float, digits: int) -> str:
    return f"{value:+z.{digits}f} ± {margin:.{digits}f} {name}" if margin else f"{value:+z.{digits}f} {name}"


def _largest(title: str, entries: list[Entry]) -> list[Entry]:
    estimated = any(margin for _, _, margin in entries)
    if title == "position":
        # A span's margin is at most the sum of its positions'.
        values = positions.in_spans({name: value for name, value, _ in entries})
        margins = positions.in_spans({name: margin for name, _, margin in entries})
        entries = [(positions.describe(list(span)), value, margins[span]) for span, value in values.items()]
    else:
        entries = [(f'"{_shortened(printable(name))}"', value, margin) for name, value, margin in entries]
    entries = sorted((entry for entry in entries if abs(entry[1]) > entry[2]), key=lambda entry: -abs(entry[1]))
    if estimated or len(entries) <= SHOWN:
        return entries[:SHOWN]
    rest = entries[SHOWN - 1 :]
    return [*entries[: SHOWN - 1], (f"{len(rest):,} others", sum(value for _, value, _ in rest), 0.0)]


def _shortened(text: str) -> str:
    return text if len(text) <= NAME_WIDTH - 2 else f"{text[: NAME_WIDTH - 5]}..."
