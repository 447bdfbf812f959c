"""What methods, the ledger, long batches and more prompts cost.

python benchmarks/costs.py [methods scoring scaling profile] [--gsm8k FILE]
"""

import argparse
import collections
import random
import re
import time
from statistics import median
from typing import Any

import torch
from measuring import NOISE_REWARD, SMOLLM2, hardware, in_fresh_process, peak_gb, print_table, trainer_for
from torch.utils._python_dispatch import TorchDispatchMode

from rft.errors import one_of
from rft.policy.cpu import keep_freed_memory
from rft.scoring import Head

ROUNDS = 100
CASES: dict[int, dict[str, dict[str, Any]]] = {
    1: {
        **{name: {"method.name": name} for name in ("grpo", "clip_b", "clip_v", "entropic")},
        # At a learning rate of 0 it finds no response, and so measures at every step.
        "steer, measuring": {"method": {"name": "steer", "target": 0.5}},
        "grpo, ledger.every=1": {"ledger.every": 1},
    },
    4: {name: {"method.name": name} for name in ("grpo", "id", "did", "od")},
}


def methods(args: argparse.Namespace) -> None:
    """On the lab, where a method's own arithmetic weighs most. At a learning rate of 0 all see the same rollouts."""
    rows = []
    for updates, cases in CASES.items():
        optim = {"optim": {"lr": 0, "updates": updates}}
        trainers = {name: trainer_for("lab", optim, settings) for name, settings in cases.items()}
        # A trainer's place in the round changes its time, so each round has another order.
        orders = random.Random(0)
        rounds = [
            {name: trainers[name].step(step).metrics["time/step"] for name in orders.sample(list(cases), len(cases))}
            for step in range(1, ROUNDS + 11)
        ][10:]
        for name in list(cases)[1:]:
            # Single steps are too short to compare on a noisy machine.
            blocks = [rounds[start : start + 10] for start in range(0, ROUNDS, 10)]
            ratio = median(sum(r[name] for r in block) / sum(r["grpo"] for r in block) for block in blocks)
            rows.append([name, updates, f"{ratio - 1:+.1%}"])
    print_table(["method", "updates", "time over GRPO"], rows)


def _scoring_gb(tokens: int) -> float:
    layer = torch.nn.Linear(896, 151_936, bias=False)
    keep_freed_memory()
    before = peak_gb()
    hidden = torch.randn(tokens, layer.in_features, requires_grad=True)
    sum(Head(layer).score(hidden, torch.randint(layer.out_features, (tokens,)), 1.0)).sum().backward()
    return peak_gb() - before - layer.weight.nbytes / 1e9


def scoring(args: argparse.Namespace) -> None:
    """Forward and backward through log p, H and E[S], with the head of Qwen2.5-0.5B."""
    rows = [[tokens, f"{in_fresh_process(_scoring_gb, tokens):.2f}"] for tokens in (1024, 8192)]
    print_table(["tokens", "GB beyond the weight and its gradient"], rows)


def _one_step(gsm8k: str, prompts: int) -> tuple[float, float]:
    settings = {"model": SMOLLM2, "data.train": gsm8k, "reward": NOISE_REWARD, "compute.device": "cpu"}
    trainer = trainer_for(None, settings, {"rollout": {"prompts": prompts, "max_new_tokens": 32}})
    return trainer.step(1).metrics["time/step"], peak_gb()


def scaling(args: argparse.Namespace) -> None:
    """SmolLM2-135M on GSM8K, 8 responses of 32 tokens to each prompt, none skipped."""
    results = {prompts: in_fresh_process(_one_step, args.gsm8k, prompts) for prompts in (2, 20)}
    print_table(["prompts", "step s", "peak GB"], [[n, f"{s:.1f}", f"{gb:.2f}"] for n, (s, gb) in results.items()])


class OperatorTimes(TorchDispatchMode):
    KINDS = {
        "products with weights": r"(add)?mm_?\.|_linear_pointwise|_reorder",
        "attention's products": r"bmm|_scaled_dot",
        "AdamW": "_fused_adamw",
        "other operators": "",
    }

    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, float] = collections.defaultdict(float)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kind = next(kind for kind, pattern in self.KINDS.items() if re.match(pattern, function.__name__))
        started = time.thread_time()
        result = function(*args, **(kwargs or {}))
        self.seconds[kind] += 0 if function.is_view else time.thread_time() - started
        return result


def profile(args: argparse.Namespace) -> None:
    """Shares of a step's CPU time on one thread. Each step is taken twice, with and without timing its operators."""
    smollm2 = {"model": SMOLLM2, "data.train": args.gsm8k, "reward": NOISE_REWARD, "compute.device": "cpu"}
    cases = {
        "SmolLM2-135M, 2 x 8 x 32": (1, [None, smollm2, {"rollout": {"prompts": 2, "max_new_tokens": 32}}]),
        "lab": (10, ["lab"]),
    }
    rows = []
    for name, (steps, layers) in cases.items():
        trainer, operators, total = trainer_for(*layers, {"optim.lr": 0, "compute.threads": 1}), OperatorTimes(), 0.0
        trainer.step(1)
        for step in range(2, steps + 2):
            state, started = trainer.state_dict(), time.thread_time()
            trainer.step(step)
            total += time.thread_time() - started
            trainer.load_state_dict(state)
            with operators:
                trainer.step(step)
        shares = [operators.seconds[kind] / total for kind in operators.KINDS]
        rows.append([name, f"{total / steps:.3g}", *(f"{share:.0%}" for share in (*shares, 1 - sum(shares)))])
    print_table(["", "step s", *OperatorTimes.KINDS, "Python"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (methods, scoring, scaling, profile)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    arguments = parser.parse_args()
    print(hardware(), "\n")
    for name in arguments.parts or parts:
        parts[name](arguments)
