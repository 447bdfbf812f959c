"""How well entropy is controlled and predicted. Runs are kept under --out, so the command resumes.

python benchmarks/control.py [tracking rates actuators ledger ledger_smollm2]
"""

import argparse
import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measuring import NOISE_REWARD, SMOLLM2, print_table

import rft
from analysis.findings.effects import tracking_error
from rft.errors import one_of

TASKS = {"Countdown": "lab", "Sums": "lab_sums"}
CURVES = {
    "constant": 0.7,
    "ramp": [[0, 1], [1, 0.4]],
    "rise, then fall": [[0, 1], [0.4, 1.2], [1, 0.5]],
}
ACTUATORS = {
    "bonus": {},
    "bonus, no ceiling": {"ceiling": None},
    "reweight": {"actuator": "reweight"},
    "discriminator": {"actuator": "discriminator"},
}
FINAL_STEPS = 20


def _train(layers: list[Any]) -> pd.DataFrame:
    outcome = rft.train(rft.load_config(*layers))
    if outcome.signal:
        raise SystemExit(128 + outcome.signal)
    return pd.read_json(outcome.folder / "metrics.jsonl", lines=True, precise_float=True)


def final(metrics: pd.DataFrame, key: str) -> float:
    return metrics[key].tail(FINAL_STEPS).mean()


class Bench:
    def __init__(self, args: argparse.Namespace, pool: ProcessPoolExecutor) -> None:
        self.args, self.pool = args, pool

    def start(self, name: str, *layers: Any, seeds: int = 3) -> list[Any]:
        """Futures of the metrics, one for each seed."""
        return [
            self.pool.submit(
                _train,
                [*layers, {"seed": seed, "out": str(self.args.out / f"{name}_{seed}"), "data.eval": []}],
            )
            for seed in range(self.args.first_seed, self.args.first_seed + seeds)
        ]

    def steer(self, task: str, curve: str, rate: float = 1, actuator: str = "bonus", seeds: int = 3) -> list[Any]:
        method = {"name": "steer", "relative": True, "target": CURVES[curve], **ACTUATORS[actuator]}
        lr = rate * rft.load_config(TASKS[task]).optim.lr
        name = f"{TASKS[task]}_{curve.split(',')[0]}_{actuator.split()[-1]}_{rate:.2f}"
        return self.start(name, TASKS[task], {"method": method, "optim.lr": lr}, seeds=seeds)

    def tracking(self) -> None:
        self._grid({curve: functools.partial(self.steer, curve=curve) for curve in CURVES})

    def rates(self) -> None:
        self._grid(
            {
                f"{curve}, lr {label}": functools.partial(self.steer, curve=curve, rate=rate, seeds=1)
                for label, rate in {"/ 3": 1 / 3, "x 3": 3}.items()
                for curve in ("ramp", "rise, then fall")
            }
        )

    def actuators(self) -> None:
        cases = {
            actuator: functools.partial(self.steer, curve="rise, then fall", actuator=actuator, seeds=1)
            for actuator in ACTUATORS
        }
        self._grid(cases, lambda runs: f"{errors(runs)}; reward {final(runs[0].result(), 'reward'):.2f}")

    def _grid(self, cases: dict[str, Any], describe: Any = None) -> None:
        started = {label: [case(task) for task in TASKS] for label, case in cases.items()}
        print_table(["", *TASKS], [[label, *map(describe or errors, row)] for label, row in started.items()])

    def ledger(self) -> None:
        settings = {"ledger": {"every": 1, "own_batch": True}, "steps": 100}
        self._correlations(
            {
                f"Countdown, lr {lr:g}": self.start(f"ledger_{lr:g}", "lab", settings, {"optim.lr": lr}, seeds=seeds)
                for lr, seeds in ((1e-4, 3), (5e-4, 1))
            }
        )

    def ledger_smollm2(self) -> None:
        """The reward is noise: this model solves too few problems in 16 tokens for the maths reward to move it."""
        settings = {
            "model": SMOLLM2,
            "data.train": self.args.gsm8k,
            "reward": NOISE_REWARD,
            "steps": 15,
            "rollout": {"prompts": 2, "samples": 4, "max_new_tokens": 16},
            "ledger": {"every": 1, "own_batch": True},
            "checkpoint.keep": 1,
            "compute.threads": 1,
        }
        self._correlations({"SmolLM2-135M, lr 1e-06": self.start("ledger_smollm2", None, settings, seeds=1)})

    def _correlations(self, started: dict[str, list[Any]]) -> None:
        def correlations(runs: list[Any], key: str) -> str:
            pairs = [(run.result()[f"ledger/predicted_{key}"], run.result()["ledger/measured"]) for run in runs]
            return ", ".join(f"{np.corrcoef(*pair)[0, 1]:.3f}" for pair in pairs)

        rows = [[label, correlations(runs, "logit"), correlations(runs, "param")] for label, runs in started.items()]
        print_table(["correlation with the measured change", "logit space", "parameter space"], rows)


def errors(runs: list[Any]) -> str:
    """After the first fifth of each run."""
    frames = [run.result() for run in runs]
    return ", ".join(f"{tracking_error(frame, slice(len(frame) // 5, None)):.1%}" for frame in frames)


if __name__ == "__main__":
    parts = ["tracking", "rates", "actuators", "ledger", "ledger_smollm2"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    parser.add_argument("--out", type=Path, default=Path("runs/control"))
    parser.add_argument("--first-seed", type=int, default=0, help="the controller was tuned on seed 100")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.workers, multiprocessing.get_context("spawn")) as workers:
        for part in arguments.parts or parts:
            getattr(Bench(arguments, workers), part)()
