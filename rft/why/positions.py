"""Positions in the response: in spans where there are many, and whether the reward depends on their tokens."""

import itertools
import math

from rft.why.totals import Tables

MOST_SPANS = 32
# In standard errors. Under the first, the spans that the reward ignores rarely stray out; the second asks for a span
# that plainly matters, since with few tokens none would seem to.
IGNORED_BELOW, MATTERS_ABOVE = 3.5, 6.0


def in_spans(table: dict[str, float]) -> dict[range, float]:
    width = math.ceil(len(table) / MOST_SPANS)
    sums: dict[range, float] = {}
    for position, value in table.items():
        start = int(position) // width * width
        span = range(start, min(start + width, len(table)))
        sums[span] = sums.get(span, 0.0) + value
    return sums


def ignored_by_reward(evidence: Tables) -> list[int]:
    """The positions where the advantage shows no covariance with the sampled token's log p, while others show one."""
    sums, variances = in_spans(evidence["agreement"]), in_spans(evidence["variance"])
    scores = {span: abs(total) / math.sqrt(variances[span] or math.inf) for span, total in sums.items()}
    if max(scores.values()) < MATTERS_ABOVE:
        return []
    return [position for span, score in scores.items() if score < IGNORED_BELOW for position in span]


def describe(positions: list[int]) -> str:
    """Such as `0, 5-21`."""
    consecutive = itertools.groupby(enumerate(positions), lambda pair: pair[1] - pair[0])
    runs = [[position for _, position in run] for _, run in consecutive]
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
