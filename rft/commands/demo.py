"""`rft demo [--out DIR]`"""

import argparse
from pathlib import Path

from rft.signals import catch_stop_signals

RUNS = {
    "grpo": {},
    "steer": {"name": "steer", "relative": True, "target": [[0, 1], [0.15, 0.6], [0.55, 0.6], [1, 0.2]]},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo")


def run(args: argparse.Namespace) -> int:
    with catch_stop_signals():
        from rft import load_config, train

        for name, method in RUNS.items():
            outcome = train(load_config("lab", {"method": method, "out": str(args.out / name)}))
            if outcome.signal:
                return 128 + outcome.signal

    from analysis.demo import draw_demo

    figure = args.out.expanduser() / "demo.png"
    draw_demo([figure.parent / name for name in RUNS], figure)
    print(figure)
    return 0
