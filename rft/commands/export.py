"""`rft export RUN_OR_CHECKPOINT DIR`"""

import argparse
from pathlib import Path

from rft.errors import UserError
from rft.evaluation.subject import find_weights


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run gives its latest weights")
    add("folder", type=Path, metavar="DIR", help="a new folder, for `from_pretrained`")


def run(args: argparse.Namespace) -> None:
    weights, folder = find_weights(args.source.expanduser()), args.folder.expanduser().resolve()
    if not weights:
        raise UserError(f"{args.source} is neither a run nor one of its checkpoints, such as RUN/checkpoints/step-20")
    if folder.is_file() or any(folder.glob("*")):
        raise UserError(f"{args.folder} exists and is not an empty folder. Choose another DIR")
    from rft.evaluation.export import export  # it needs torch

    export(weights, folder)
    print(f"{args.folder}: step {weights.step} of {weights.run}")
