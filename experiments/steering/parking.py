"""Where a controller puts entropy on Chatty Countdown: in the answer, or in the talk that the reward ignores.

python -m experiments.steering.parking OUT
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from experiments.probing import record
from rft.lab.chatty import ANSWER_LENGTH
from rft.training.trainer import Trainer

HOLD = {"name": "track", "target": 1, "relative": True}
METHODS = {"grpo": {}, "restore": HOLD, "bonus": HOLD | {"actuator": "bonus"}}


def entropy_by_part(trainer: Trainer) -> Iterator[dict[str, float]]:
    for number in range(1, trainer.config.steps + 1):
        step = trainer.step(number)
        rollout = step.batch.rollout
        in_answer = rollout.position < ANSWER_LENGTH
        parts = {"entropy/answer": rollout.entropy[in_answer], "entropy/talk": rollout.entropy[~in_answer]}
        yield step.metrics | {key: entropy.mean().item() for key, entropy in parts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for seed in range(5):
        for name, method in METHODS.items():
            settings = {"steps": 50, "seed": seed, "method": method, "ledger.every": 0}
            record(entropy_by_part, out / f"parking_{name}_seed{seed}", "lab_chatty", settings)


if __name__ == "__main__":
    main()
