"""Every released method still gives the gradient that it gave at commit 30d1f16, on recorded tensors.

recorded.npz was written by running this file with that commit on the path.
"""

from pathlib import Path

import numpy as np
import pytest
import torch

from rft.methods import BUILT_IN, build_algorithm
from rft.methods.base import Rollout
from rft.scoring import TokenScores, score_logits

RECORD = Path(__file__).with_name("recorded.npz")
PROMPTS, SAMPLES, STEPS = 4, 6, 5
OLD_CURVE = {"target": [[0, 1], [0.3, 0.6], [0.7, 0.4], [0.9, 0.15], [1, 0.08]], "relative": True}
# Where the published constants would leave so small a batch untouched.
OPTIONS = {
    "clip_b": {"mu": 0.8},
    "clip_v": {"mu": 0.8, "cap": 0.05},
    "clip_cov": {"share": 0.05, "low": 0.2},
    "region_clip": {"region": "e2", "width": 0.6},
    "kl_cov": {"share": 0.1},
    "dmmpt": {"tau": 0.5, "sigma": 1.2},
    "group_mask": {"tau": 0.5},
    "entropic": {"tau": 0.5},
    "aec": {"target": 9},
    "track": OLD_CURVE,
    "steer": {"target": 1.5},
}


def gradients(name, tensors):
    """[steps, 3, tokens]: the weighted loss's derivative by log p, H and E[S]."""
    algorithm = build_algorithm({"name": name, **OPTIONS.get(name, {})})
    response, old, new = tensors["response"], TokenScores(*tensors["old"]), tensors["new"]
    everything, by_step = torch.arange(len(response)), []
    for step in range(1, STEPS + 1):
        torch.manual_seed(step)
        rollout = Rollout(
            *old,
            response=response,
            token=everything,
            score_initial=lambda: old,
            rewards=tensors["rewards"].roll(step, 1),
            step=step,
            steps=STEPS,
            initial_entropy=2.0,
            momentum=0.9,
            entropy_response=lambda *_: -0.5,
            value=tensors["value"],
        )
        selection = algorithm.select(rollout, torch.ones(len(response), dtype=torch.bool))
        with torch.no_grad():
            algorithm.reselect(selection, selection.tokens(rollout, everything, TokenScores(*new), False), everything)
        leaves = new.clone().requires_grad_()
        loss = algorithm.loss(selection.tokens(rollout, everything, TokenScores(*leaves), on_policy=False))
        (algorithm.weights(selection, response, everything, 8) * loss.value).sum().backward()
        by_step.append(leaves.grad)
    return torch.stack(by_step)


def read():
    return {key: torch.from_numpy(value) for key, value in np.load(RECORD).items()}


@pytest.mark.parametrize("name", [key.removeprefix("gradient/") for key in read() if key.startswith("gradient/")])
def test_the_gradient_is_the_recorded_one(name):
    tensors = read()
    expected = tensors[f"gradient/{name}"]
    torch.testing.assert_close(gradients(name, tensors), expected, rtol=1e-5, atol=1e-8)
    assert name == "grpo" or not torch.allclose(expected, tensors["gradient/grpo"], rtol=1e-5, atol=1e-8)


if __name__ == "__main__":
    torch.manual_seed(0)
    response = torch.repeat_interleave(torch.randint(1, 8, (PROMPTS * SAMPLES,)))
    logits = 2 * torch.randn(len(response), 9)
    token = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    tensors = {
        "response": response,
        "old": torch.stack(score_logits(logits, token)),
        "new": torch.stack(score_logits(logits + 0.5 * torch.randn_like(logits), token)),
        "rewards": (torch.rand(PROMPTS, SAMPLES) < torch.tensor([[0], [0.3], [0.5], [0.8]])).double(),
        "value": torch.rand(len(response)),
    }
    np.savez_compressed(RECORD, **tensors, **{f"gradient/{name}": gradients(name, tensors) for name in BUILT_IN})
