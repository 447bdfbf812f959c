"""An attributed step as its file in `why/`: the tokens' shares, summed by what the tokens have in common."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rft.files import write_jsonl
from rft.instruments.attribution import Attribution, Shares
from rft.instruments.ledger import regions
from rft.instruments.probes import SAMPLES, ProbeReading
from rft.methods.base import group_advantages
from rft.policy import ChatTokenizer, Response
from rft.run.folder import attribution_path
from rft.training.trainer import Observer, Step

COMPLETIONS = 4


class Breakdown(Observer):
    """docs/entropy.md describes the keys that it writes."""

    def __init__(self, attribution: Attribution) -> None:
        self.attribution = attribution

    def on_log(self, step: Step) -> None:
        if self.attribution.shares:
            path = attribution_path(Path(self.trainer.config.out).expanduser(), step.batch.rollout.step)
            write_jsonl(path, [_breakdown(step, self.attribution.shares, self.trainer.collector.tokenizer)])


def _breakdown(step: Step, shares: Shares, tokenizer: ChatTokenizer) -> dict[str, Any]:
    rollout, responses = step.batch.rollout, step.batch.responses
    advantage = step.batch.selection.plan.advantage
    masks = {name.upper(): mask for name, mask in regions(advantage, rollout.logp, rollout.entropy).items()}
    by_region = {name: shares.tokens[mask].sum().item() for name, mask in masks.items()}
    without_advantage = shares.tokens[advantage == 0].sum().item()
    if without_advantage:
        by_region["none"] = without_advantage
    prompts = [group.problem.prompt for group in step.groups for _ in group.responses]

    def by_token(values: Tensor) -> dict[str, float]:
        sums = _sums(rollout.token.tolist(), values)
        return _sums(map(tokenizer.name, sums), list(sums.values()))

    nats = {
        "source": shares.source,
        "region": by_region,
        "token": by_token(shares.tokens),
        "position": _by_position(responses, shares.tokens),
        "prompt": _sums(prompts, torch.bincount(rollout.response, shares.tokens)),
        "entropy_term/token": by_token(shares.entropy_term),
        "entropy_term/position": _by_position(responses, shares.entropy_term) if shares.entropy_term.any() else {},
        "measured/position": _change_by_position(shares.before, shares.after),
    }
    # Where the reward ignores the choice of token, this has mean 0, since E[log p + H] = 0 whatever came before.
    agreement = rollout.per_token(group_advantages(rollout.rewards)) * (rollout.logp + rollout.entropy)
    evidence = {"tokens": torch.ones_like(agreement), "agreement": agreement, "variance": agreement**2}
    whole = shares.tokens + shares.entropy_term
    largest = torch.bincount(rollout.response, whole.abs()).argsort(descending=True)[:COMPLETIONS].tolist()
    return {
        "step": rollout.step,
        "probes": len(shares.before.responses) // SAMPLES,
        "before": shares.before.entropy.mean(),
        "after": shares.after.entropy.mean(),
        "nats": nats,
        "positions": {name: _by_position(responses, values) for name, values in evidence.items()},
        "completions": [_completion(step, whole, row, tokenizer) for row in largest],
    }


def _sums(keys: Iterable[Hashable], values: Any) -> dict[Any, float]:
    sums: dict[Hashable, float] = defaultdict(float)
    for key, value in zip(keys, np.asarray(values).tolist(), strict=True):
        if value:
            sums[key] += value
    return dict(sums)


def _by_position(responses: list[Response], values: Any) -> dict[str, float]:
    positions = np.concatenate([np.arange(len(response.tokens)) for response in responses])
    return {str(position): total for position, total in enumerate(np.bincount(positions, np.asarray(values)).tolist())}


def _change_by_position(before: ProbeReading, after: ProbeReading) -> dict[str, float]:
    """Of each position's part in the mean entropy."""
    signed = [-before.entropy / len(before.entropy), after.entropy / len(after.entropy)]
    return _by_position(before.responses + after.responses, np.concatenate(signed))


def _completion(step: Step, share: Tensor, row: int, tokenizer: ChatTokenizer) -> dict[str, Any]:
    rollout, size = step.batch.rollout, len(step.groups[0].responses)
    group, tokens = step.groups[row // size], rollout.response == row
    columns = {"share": share, "advantage": step.batch.selection.plan.advantage, "s_centred": rollout.s_centred}
    return {
        "prompt": group.problem.prompt,
        "reward": group.rewards[row % size],
        "tokens": tokenizer.pieces(step.batch.responses[row].tokens),
        **{name: [float(f"{x:.4g}") for x in values[tokens].tolist()] for name, values in columns.items()},
    }
