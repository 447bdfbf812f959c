"""`rft train CONFIG [key=value ...]`"""

import argparse
import os
from pathlib import Path

from rft.presets import PRESETS, load_config
from rft.signals import catch_stop_signals


def add_arguments(parser: argparse.ArgumentParser) -> None:
    presets = ", ".join(sorted(path.stem for path in PRESETS.glob("*.yaml")))
    meaning = f"a YAML file, or a preset: {presets}. Optional if key=value says it all"
    parser.add_argument("config", metavar="CONFIG", help=meaning)
    parser.add_argument("overrides", nargs="*", default=[], metavar="key=value", help="such as optim.lr=1e-4")


def run(args: argparse.Namespace) -> int:
    """The exit status is 128 + the signal's number if a signal stopped the run."""
    with catch_stop_signals():
        is_override = "=" in args.config and not Path(args.config).is_file()
        source, first = (None, [args.config]) if is_override else (args.config, [])
        config = load_config(source, *first, *args.overrides)

        from rft.api import train

        outcome = train(config)
    if os.environ.get("RANK", "0") == "0":
        print(outcome.folder)
    return 128 + outcome.signal if outcome.signal else 0
