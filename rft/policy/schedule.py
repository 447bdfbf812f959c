"""Which responses go into which pass, and which rank makes it."""

import heapq
from collections.abc import Sequence

from rft.policy.packing import Response, micro_batches

# A prompt that a pass already holds is unfolded again for attention, and for nothing else.
REPEATED_PROMPT_SHARE = 0.25


def schedule(
    responses: Sequence[Response], rows: Sequence[int], budget: int, ranks: int, share_prefixes: bool
) -> list[list[int]]:
    """Micro-batches of at most `budget` tokens, for the ranks to take in turn. A longer response goes alone.

    Sharded layers make each round of passes as slow as its largest, so a round's passes are made alike.
    """
    longest_first = sorted(rows, key=lambda row: -responses[row].length)
    if not share_prefixes:
        return [sorted(batch) for batch in micro_batches(responses, longest_first, budget)]
    by_group = _by_group(responses, rows, budget)
    if ranks == 1:
        return by_group

    def size(batch: list[int]) -> float:
        return sum(_added_tokens(responses, row, before) for row, before in zip(batch, [None, *batch], strict=False))

    # Even passes pay for long responses, and whole groups for long prompts.
    plans = [
        sorted(plan, key=size, reverse=True) for plan in (by_group, _even(responses, longest_first, budget, ranks))
    ]
    return min(plans, key=lambda plan: sum(map(size, plan[::ranks])))


def _added_tokens(responses: Sequence[Response], row: int, before: int | None) -> float:
    prompt = responses[row].prompt
    repeated = before is not None and responses[before].prompt == prompt
    return len(prompt) * (REPEATED_PROMPT_SHARE if repeated else 1) + len(responses[row].tokens)


def _by_group(responses: Sequence[Response], rows: Sequence[int], budget: int) -> list[list[int]]:
    """In order, so that a group stays together."""
    batches: list[list[int]] = []
    tokens = 0.0
    for row in rows:
        tokens += _added_tokens(responses, row, batches[-1][-1] if batches else None)
        if not batches or tokens > budget:
            batches.append([])
            tokens = responses[row].length
        batches[-1].append(row)
    return batches


def _even(responses: Sequence[Response], longest_first: list[int], budget: int, ranks: int) -> list[list[int]]:
    """Each response joins the emptiest pass. If it does not fit there, a further round opens."""
    rounds = sum(min(responses[row].length, budget) for row in longest_first) // (budget * ranks) + 1
    passes: list[tuple[int, list[int]]] = [(0, []) for _ in range(rounds * ranks)]
    for row in longest_first:
        if passes[0][1] and passes[0][0] + responses[row].length > budget:
            for _ in range(ranks):
                heapq.heappush(passes, (0, []))
        tokens, batch = passes[0]
        heapq.heapreplace(passes, (tokens + responses[row].length, [*batch, row]))
    return [sorted(batch) for _, batch in passes if batch]
