"""Times `python -m analysis import` on invented consoles of verl of growing size, each as its own process.

python benchmarks/analysis_logs.py [MEGABYTES ...]

Every line holds 65 metrics, as a real step's does. That is the worst case: other lines cost far less.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
TAKEN = ["actor/entropy", "critic/score/mean", "critic/rewards/mean", "response_length/mean", "actor/grad_norm"]
KEYS = TAKEN + [f"timing_s/phase_{number}" for number in range(60)]


def write_log(path: Path, megabytes: int) -> int:
    """Returns its number of steps."""
    with path.open("w") as file:
        step = 0
        while file.tell() < megabytes * 1e6:
            step += 1
            pairs = " - ".join(f"{key}:{1 / step:.3f}" for key in KEYS)
            file.write(f"\x1b[36m(TaskRunner pid=1)\x1b[0m step:{step} - {pairs}\n")
    return step


def main() -> None:
    for megabytes in map(int, sys.argv[1:] or [1, 100, 300]):
        with tempfile.TemporaryDirectory() as folder:
            log = Path(folder, "verl.log")
            steps = write_log(log, megabytes)
            command = [sys.executable, "-m", "analysis", "import", str(log), "--out", folder]
            process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                raise SystemExit(f"{' '.join(command)} failed")
        cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e3
        print(f"{megabytes:5} MB, {steps:7} steps: {cpu:5.1f} s of CPU, {memory:4.0f} MB of memory")


if __name__ == "__main__":
    main()
