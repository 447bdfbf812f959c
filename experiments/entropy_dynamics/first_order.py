"""First-order predictions of entropy against the size of the step, on one real rollout.

A row has two step sizes. `logit_step` moves each position's logits as Theorems 3.2 and 3.3 say. `lr` scales the
trainer's first AdamW step, which moves the weights that all positions share.

python -m experiments.entropy_dynamics.first_order OUT [lab smollm2] [--gsm8k FILE]
"""

import argparse
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from experiments.probing import record
from rft import centred_discriminator, discriminator, score_logits
from rft.errors import one_of
from rft.policy import Policy, Response
from rft.training.trainer import Trainer

SEEDS = (0, 1, 2)
LOGIT_STEPS = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
RATES = (1e-7, 1e-6, 1e-5, 1e-4, 1e-3)


def coin(completion: str, answer: str) -> float:
    """A stand-in reward. The model solves nothing in a few tokens, and the theorems hold for any advantage."""
    return zlib.crc32(completion.encode()) % 2


@torch.no_grad()
def logit_errors(policy: Policy, responses: Sequence[Response]) -> Tensor:
    """[step sizes, theorems]: the norm over tokens of measured minus predicted, over that of predicted, in float64."""
    squares = torch.zeros(2, len(LOGIT_STEPS), 2, dtype=torch.float64)
    for response in responses:
        ids, tokens = torch.tensor([response.prompt + response.tokens[:-1]]), torch.tensor(response.tokens)
        logits = policy.model(input_ids=ids, use_cache=False, logits_to_keep=len(tokens)).logits[0].double()
        before, one_hot = score_logits(logits, tokens), torch.nn.functional.one_hot(tokens, logits.shape[1]).double()
        directions = one_hot, one_hot - logits.softmax(1)
        slopes = -discriminator(before.logp, before.entropy), -centred_discriminator(*before)
        for row, size in enumerate(LOGIT_STEPS):
            for theorem, (direction, slope) in enumerate(zip(directions, slopes, strict=True)):
                measured = torch.special.entr((logits + size * direction).softmax(1)).sum(1) - before.entropy
                squares[:, row, theorem] += torch.stack([measured - size * slope, size * slope]).square().sum(1)
    return (squares[0] / squares[1]).sqrt()


def against_step_size(trainer: Trainer) -> Iterator[dict[str, float]]:
    policy, temperature = trainer.policy, trainer.config.rollout.temperature
    weights = [weight.detach() for weight in policy.parameters()]
    start = [weight.clone() for weight in weights]
    step = trainer.step(1)
    end = [weight.clone() for weight in weights]
    responses, advantage = step.batch.responses, step.batch.selection.plan.advantage

    def move_to(lr: float) -> None:
        # AdamW's step is proportional to its learning rate.
        for weight, old, new in zip(weights, start, end, strict=True):
            torch.lerp(old, new, lr / trainer.config.optim.lr, out=weight)

    move_to(0)
    errors, before = logit_errors(policy, responses), policy.score(responses, temperature)
    by_theorem = (-advantage * centred_discriminator(*before)).double()
    for size, (single, gradient), lr in zip(LOGIT_STEPS, errors.tolist(), RATES, strict=True):
        move_to(lr)
        change = policy.score(responses, temperature).entropy.double() - before.entropy.double()
        predicted = step.metrics["ledger/predicted_param"] * lr / trainer.config.optim.lr
        yield {
            "logit_step": size,
            "error/single_logit": single,
            "error/policy_gradient": gradient,
            "lr": lr,
            "error/weights": abs(change.mean().item() / predicted - 1),
            "correlation/tokens": torch.stack([by_theorem, change])[:, advantage != 0].corrcoef()[0, 1].item(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("models", nargs="*", type=one_of(["lab", "smollm2"]), help="lab, smollm2")
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    args = parser.parse_args()
    smollm2 = {
        "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
        "data.train": args.gsm8k,
        "reward": "experiments/entropy_dynamics/first_order.py:coin",
        "rollout": {"prompts": 2, "samples": 4, "max_new_tokens": 24},
    }
    models: dict[str, list[Any]] = {"lab": ["lab"], "smollm2": [None, smollm2]}
    for name in args.models or models:
        for seed in SEEDS:
            settings = {"steps": len(RATES), "seed": seed, "optim.lr": RATES[-1]}
            record(against_step_size, args.out / f"{name}_seed{seed}", *models[name], settings)


if __name__ == "__main__":
    main()
