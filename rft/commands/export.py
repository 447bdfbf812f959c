"""`rft export RUN_OR_CHECKPOINT DIR`"""

import argparse
import shutil
from pathlib import Path

from rft.errors import UserError
from rft.evaluation.subject import find_weights
from rft.files import new_folder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="RUN_OR_CHECKPOINT", help="a run gives its latest weights")
    add("folder", type=Path, metavar="DIR", help="a new folder, for `from_pretrained`")


def run(args: argparse.Namespace) -> None:
    if not (weights := find_weights(args.source.expanduser())):
        raise UserError(
            f"{args.source} is neither a run nor one of its checkpoints, such as RUN/checkpoints/step-000020"
        )
    folder = args.folder.expanduser().resolve()
    try:
        if folder.exists() and (folder.is_file() or any(folder.iterdir())):
            raise UserError(f"{args.folder} exists and is not an empty folder. Choose another DIR")
        if weights.is_checkpoint:
            from rft.evaluation.export import export_checkpoint

            export_checkpoint(weights.folder, folder)
        else:
            with new_folder(folder) as scratch:
                shutil.copytree(weights.folder, scratch, dirs_exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write {args.folder}: {error.strerror or error}") from None
    print(f"{args.folder}: step {weights.step} of {weights.run}")
