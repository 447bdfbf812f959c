"""Times each analysis command, as its own process, on an invented sweep: 20 arms of 5 seeds and 2,000 steps.

Every run has a ledger entry each 5 steps, and an evaluation of 200 problems each 20.
"""

import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parent.parent


def write_sweep(folder: Path) -> None:
    sys.path.insert(0, str(ROOT / "tests/support"))
    from synthetic_runs import write_run

    for method, lr, seed in product(["grpo", "clip_b", "id", "entropic", "steer"], [1, 2, 3, 4], range(5)):
        run = folder / f"{method}-{lr}-{seed}"
        write_run(run, method, seed, steps=2000, eval_every=20, problems=200, optim={"lr": lr / 1e4})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_sweep(Path(folder))
        for command in ("tables", "figures", "report"):
            before = os.times()
            subprocess.run(
                [sys.executable, "-m", "analysis", command, folder], cwd=ROOT, check=True, capture_output=True
            )
            after = os.times()
            cpu = after.children_user + after.children_system - before.children_user - before.children_system
            print(f"{command:8} {cpu:5.1f} s of CPU, {after.elapsed - before.elapsed:5.1f} s in all")


if __name__ == "__main__":
    main()
