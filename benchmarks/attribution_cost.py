"""What attributing a step costs.

python benchmarks/attribution_cost.py [time memory]
"""

import argparse
import time as clock
from typing import Any

from measuring import NOISE_REWARD, hardware, in_fresh_process, peak_gb, print_table, trainer_for

from rft.errors import one_of

PROBES = {"lab": 32, "lab_sums": 16, "lab_paths": 32, "lab_chatty": 16}
ROUNDS = 10


def time() -> None:
    """Processor time, with as many probes as a step has prompts. The three trainers take the same steps in turn."""
    rows = []
    for preset, probes in PROBES.items():
        cases = [{}, {"ledger.probes": probes}, {"ledger": {"probes": probes, "every": 1}}]
        trainers, seconds = [trainer_for(preset, settings) for settings in cases], [0.0] * len(cases)
        for step in range(1, ROUNDS + 2):
            for number, trainer in enumerate(trainers):
                started = clock.process_time()
                trainer.step(step)
                seconds[number] += (clock.process_time() - started) * (step > 1)
        rows.append([preset, probes, f"{seconds[0] / ROUNDS:.3f}", *(f"{own / seconds[0]:.1f}" for own in seconds[1:])])
    print_table(["preset", "probes", "plain step, s", "attributed, in plain steps", "with ledger.every=1 too"], rows)


def _peak_gb(settings: dict[str, Any]) -> float:
    fixed = {"reward": NOISE_REWARD, "optim": {"updates": 1, "epochs": 1}, "rollout.memory_gb": 0.02}
    trainer_for("lab_chatty", fixed, settings).step(1)
    return peak_gb()


def memory() -> None:
    """One update on the whole rollout, with no response skipped."""
    rows = []
    for prompts in (64, 512):
        plain, attributed = (
            in_fresh_process(_peak_gb, {"rollout.prompts": prompts, "ledger.probes": probes}) for probes in (0, 16)
        )
        rows.append([prompts, f"{plain:.2f}", f"{attributed:.2f}"])
    print_table(["prompts", "plain step, peak GB", "attributed"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (time, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    print(hardware(), "\n")
    for name in parser.parse_args().parts or parts:
        parts[name]()
