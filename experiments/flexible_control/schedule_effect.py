"""What ID, DID and OD add to each step's change of entropy, on Chatty Countdown.

Along a schedule's own run, every step is also taken with GRPO's thresholds, from the same weights and on the same
rollout. Both are measured on the same answers to the ledger's probes. With the change that comes from the probes
getting other answers, the parts sum to the change of the probes' entropy.

python -m experiments.flexible_control.schedule_effect OUT [SCHEDULE ...]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from experiments.probing import bookmark, record
from rft.errors import one_of
from rft.methods import build_algorithm
from rft.training.trainer import Trainer

SCHEDULES, SEEDS = ("id", "did", "od"), range(5)


def against_grpo(trainer: Trainer) -> Iterator[dict[str, float]]:
    schedule, grpo = trainer.algorithm, build_algorithm({"name": "grpo"})
    # Only their readings are wanted, and attributing would cost three steps more.
    probes, trainer.probes = trainer.probes, None
    assert probes
    for step in range(1, trainer.config.steps + 1):
        before, go_back = probes.read(step - 1), bookmark(trainer)
        trainer.algorithm = trainer.updater.algorithm = grpo
        trainer.step(step)
        under_grpo = probes.entropy(before.responses).mean()
        go_back()
        trainer.algorithm = trainer.updater.algorithm = schedule
        metrics = trainer.step(step).metrics
        under_schedule = probes.entropy(before.responses).mean()
        yield metrics | {
            "change/grpo": under_grpo - before.entropy.mean(),
            "change/added": under_schedule - under_grpo,
            "change/prefixes": probes.read(step).entropy.mean() - under_schedule,
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("schedules", nargs="*", type=one_of(SCHEDULES), help=", ".join(SCHEDULES))
    args = parser.parse_args()
    for name in args.schedules or SCHEDULES:
        for seed in SEEDS:
            settings = {"method.name": name, "seed": seed, "ledger": {"every": 0, "probes": 32}}
            record(against_grpo, args.out / f"effect_{name}_seed{seed}", "sweeps/lab/chatty.yaml", settings)


if __name__ == "__main__":
    main()
