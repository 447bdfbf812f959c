"""The books on one screen."""

import json
from collections.abc import Iterator
from typing import Any

from rft.why import positions
from rft.why.advice import REGIONS, Cause
from rft.why.books import Books, Tables

COLUMNS, NAME_WIDTH = 3, 22
SHOWN = 2 * COLUMNS
NOTABLE_SHARE = 0.05


def headline(name: object, books: Books) -> str:
    steps, change = books.steps, books.measured
    span = f"steps {steps[0]} to {steps[-1]}" if steps[1:] else f"step {steps[0]}"
    text = f"{printable(str(name))}, {span}: entropy {'rose' if change > 0 else 'fell'} by {abs(change):.3g} nats"
    probes = f"on {' or '.join(map(str, sorted(books.probes)))} probe prompts"
    if books.attributed < len(steps):
        error = f"; the tokens' share has a standard error of {books.error:.2g}" if books.error else ""
        caveat = f"Every figure is rough{error}. --replay attributes all steps."
        return f"{text} {probes}, as estimated from {books.attributed} of these steps.\n{caveat}"
    return f"{text}, from {books.before:.3f} to {books.after:.3f} {probes}."


def tables(nats: Tables) -> Iterator[str]:
    source = {name: value for name, value in nats["source"].items() if value or name in ("tokens", "unexplained")}
    largest = max(map(abs, source.values()))
    # Three decimals suit a run, and would show nothing of one small step.
    digits = next((digits for digits in range(3, 9) if largest >= 10 ** (2 - digits) / 2), 3)
    yield from _grid("source", sorted(source.items(), key=lambda entry: -abs(entry[1])), digits)
    yield "\nthe tokens' share, by"
    yield from _grid("region", [(f"{name} {REGIONS[name]}", value) for name, value in nats["region"].items()], digits)
    for title in ("token", "position", "prompt"):
        yield from _grid(title, _largest(title, nats[title]), digits)
    if nats["source"]["entropy_term"]:
        yield "\nthe entropy term's share, by"
        for title in ("token", "position"):
            yield from _grid(title, _largest(title, nats[f"entropy_term/{title}"]), digits)


def where_the_term_went(books: Books, within: str) -> Iterator[str]:
    """Says so if the entropy term acted on positions that the reward ignores."""
    term = books.nats["source"]["entropy_term"]
    if not term or not (ignored := positions.ignored_by_reward(books.positions)):
        return

    def there(table: dict[str, float]) -> float:
        return sum(table.get(str(position), 0.0) for position in ignored)

    counts, change = books.positions["tokens"], there(books.nats["measured/position"])
    if abs(share := there(books.nats["entropy_term/position"]) / term) < NOTABLE_SHARE:
        return
    opening = f"In {within}, the" if within else "The"
    yield (
        f"\n{opening} reward seems to ignore the tokens at positions {positions.describe(ignored)}, which are "
        f"{there(counts) / sum(counts.values()):.0%} of all.\nThey carry "
        f"{share:.0%} of the entropy term's share. "
        f"Entropy moved by {change:+.3f} nats there, and by {books.measured - change:+.3f} elsewhere."
    )


def settings_that_differ(differences: dict[str, list[Any]]) -> Iterator[str]:
    yield "Their settings differ in:" if differences else "Their settings are the same."
    for key, (first, second) in differences.items():
        if "method.name" in differences and key.startswith("method.") and None in (first, second):
            continue
        yield printable(f"  {key}: {json.dumps(first)} against {json.dumps(second)}")


def advice(cause: Cause, compared: bool) -> Iterator[str]:
    where = f" in the {('first', 'second')[cause.run]} run, which has more of it" if compared else ""
    yield f"\nThe largest cause ({cause.nats:+.3g}): {cause.description}. To act on it{where}:"
    yield from (f"  {settings}  {effect}" for settings, effect in cause.remedies.items())


def printable(text: str) -> str:
    """Control characters are spelled out, so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _largest(title: str, table: dict[str, float]) -> list[tuple[str, float]]:
    if title == "position":
        spans = positions.in_spans(table, positions.span_width(table))
        entries = [(positions.describe(list(span)), value) for span, value in spans.items()]
    else:
        entries = [(f'"{_shortened(printable(name))}"', value) for name, value in table.items()]
    entries.sort(key=lambda entry: -abs(entry[1]))
    if len(entries) <= SHOWN:
        return entries
    rest = entries[SHOWN - 1 :]
    return [*entries[: SHOWN - 1], (f"{len(rest):,} others", sum(value for _, value in rest))]


def _shortened(text: str) -> str:
    return text if len(text) <= NAME_WIDTH - 2 else f"{text[: NAME_WIDTH - 5]}..."


def _grid(title: str, entries: list[tuple[str, float]], digits: int) -> Iterator[str]:
    cells = [f"{value:+z.{digits}f} {name:{NAME_WIDTH}}" for name, value in entries]
    for start in range(0, len(cells), COLUMNS):
        yield f"  {'' if start else title:10}{'  '.join(cells[start : start + COLUMNS])}".rstrip()
