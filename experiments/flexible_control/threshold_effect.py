"""How much the dynamic thresholds change one step's entropy, in several regimes.

Along a GRPO run, each step is taken three times from the same weights and on the same rollout: with the dynamic
upper threshold, with the dynamic lower one, and with GRPO's. The ledger measures each, so no sampling noise
enters their differences.

python -m experiments.flexible_control.threshold_effect OUT [REGIME ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments.probing import bookmark, record
from rft.errors import one_of
from rft.methods import build_algorithm
from rft.training.trainer import Trainer

SEEDS = (100, 101, 102)
EPOCHS = {"lr": 2.5e-4, "updates": 8, "epochs": 8}
TIGHT = "sweeps/lab/tight.yaml"
REGIMES: dict[str, tuple[str, dict[str, Any]]] = {
    "few_updates": ("lab", {"optim": {"lr": 2.5e-4, "updates": 4}}),
    "many_updates": ("lab", {"optim": {"lr": 2.5e-4, "updates": 16}}),
    "low_rate": ("lab", {"optim": {"lr": 3e-5, "updates": 32}}),
    "longer_answers": ("lab_sums", {"optim": {"lr": 2.5e-4, "updates": 8}}),
    "epochs": ("lab", {"optim": EPOCHS}),
    "small_batch": ("lab", {"rollout.prompts": 8, "optim": EPOCHS}),
    "no_momentum": ("lab", {"optim": EPOCHS | {"betas": [0, 0.999]}}),
    "tight": (TIGHT, {}),
    "low_entropy": (TIGHT, {"rollout.temperature": 0.3}),
    **{
        f"{share}_noise": (TIGHT, {"reward": f"experiments/flexible_control/noisy.py:{share}"})
        for share in ("half", "mostly", "wholly")
    },
    "pretrained": (
        "experiments/pretrained/addition.yaml",
        {"steps": 2, "rollout": {"prompts": 12, "temperature": 0.5}, "optim": {"lr": 3e-6, "updates": 4, "epochs": 4}},
    ),
}


def three_ways(trainer: Trainer) -> Iterator[dict[str, float]]:
    recipes = {side: build_algorithm({"name": f"dynamic_{side}"}) for side in ("upper", "lower")}
    plain = trainer.algorithm
    for step in range(1, trainer.config.steps + 1):
        go_back = bookmark(trainer)
        row: dict[str, float] = {}
        for side, algorithm in recipes.items():
            trainer.algorithm = trainer.updater.algorithm = algorithm
            metrics = trainer.step(step).metrics
            row |= {f"{side}/{key}": metrics[key] for key in ("ledger/measured", "clip_frac", "touched_frac")}
            go_back()
        trainer.algorithm = trainer.updater.algorithm = plain
        yield row | trainer.step(step).metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("regimes", nargs="*", type=one_of(REGIMES), help=", ".join(REGIMES))
    args = parser.parse_args()
    for name in args.regimes or REGIMES:
        base, settings = REGIMES[name]
        for seed in SEEDS:
            record(three_ways, args.out / f"{name}_seed{seed}", base, {"steps": 8, "seed": seed}, settings)


if __name__ == "__main__":
    main()
