"""A few of a step's responses with their per-token statistics, to read and for the report."""

from collections.abc import Iterator
from typing import Any

from rft.policy import TextCodec
from rft.training.trainer import Step


def sample_rows(step: Step, codec: TextCodec, count: int) -> Iterator[dict[str, Any]]:
    """Whole groups, those with unequal rewards first."""
    rollout, size = step.batch.rollout, len(step.groups[0].responses)
    rows = sorted(range(len(step.batch.responses)), key=lambda row: not step.groups[row // size].informative)
    statistics = {name: getattr(rollout, name) for name in ("logp", "entropy", "s_star", "s_centred")}
    for row in rows[:count]:
        group, member, tokens = step.groups[row // size], row % size, rollout.response == row
        verdict = group.verdicts[member]
        yield {
            "step": rollout.step,
            "prompt": group.problem.prompt,
            "answer": group.problem.answer,
            "completion": group.completions[member],
            "reward": verdict.reward,
            "correct": verdict.status == "correct",
            **verdict.metrics,
            **({"extra": verdict.extra} if verdict.extra else {}),
            "advantage": step.batch.selection.plan.advantage[tokens].mean().item(),
            "tokens": codec.pieces(group.responses[member].tokens),
            **{name: [round(x, 4) for x in values[tokens].tolist()] for name, values in statistics.items()},
        }
