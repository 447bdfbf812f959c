"""`rft demo [--out DIR]`"""

import argparse
from pathlib import Path

from rft.signals import catch_stop_signals

# The task dim32 of sweeps/lab/control, where GRPO stalls.
PRESET = "lab_paths"
TASK = {"paths": {"nodes": 32, "skew": 3, "guided": 0.1}, "steps": 400, "eval.every": 50}
RUNS: dict[str, dict[str, object]] = {
    "grpo": {},
    "maxrl": {"method.name": "maxrl"},
    "track_maxrl": {"method.name": "track", "method.advantage": "maxrl"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo")


def run(args: argparse.Namespace) -> int:
    with catch_stop_signals():
        from rft import load_config, train

        for name, settings in RUNS.items():
            outcome = train(load_config(PRESET, TASK, settings, {"out": str(args.out / name)}))
            if outcome.signal:
                return 128 + outcome.signal

    from analysis.demo import draw_demo

    figure = args.out.expanduser() / "demo.png"
    draw_demo([figure.parent / name for name in RUNS], figure)
    print(figure)
    return 0
