"""`rft demo [--out DIR]`"""

import argparse
from pathlib import Path

from rft.signals import catch_stop_signals

# As in sweeps/lab/headline.yaml.
RUNS: dict[str, dict[str, object]] = {
    "paths-grpo": {"optim.lr": 3.5e-4},
    "paths-track": {"optim.lr": 1.4e-3, "method.name": "track"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, default=Path("runs/demo"), metavar="DIR", help="default: runs/demo")


def run(args: argparse.Namespace) -> int:
    with catch_stop_signals():
        from rft import load_config, train

        for name, settings in RUNS.items():
            outcome = train(load_config("lab_paths", settings, {"out": str(args.out / name)}))
            if outcome.signal:
                return 128 + outcome.signal

    from analysis.demo import draw_demo

    figure = args.out.expanduser() / "demo.png"
    draw_demo([figure.parent / name for name in RUNS], figure)
    print(figure)
    return 0
