"""Checkpoints that are complete or absent, and that load at any number of ranks.

Tensors are a torch distributed checkpoint; the rest (step, data position, method state) is `state.pt`.
"""

import io
import pickle
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from rft.distributed import Ranks
from rft.errors import UserError
from rft.files import new_folder, partial_path, remove_folder
from rft.run.folder import checkpoints_of, step_name


def save_checkpoint(
    run: Path, tensors: dict[str, torch.Tensor], state: dict[str, Any], keep: int, ranks: Ranks
) -> None:
    folder = run / "checkpoints" / step_name(state["step"])
    serialised = serialise(state)
    with ExitStack() as on_success, _single_process_is_fine():
        ranks.on_leader(lambda: on_success.enter_context(new_folder(folder)))
        try:
            dcp.save(tensors, checkpoint_id=partial_path(folder), no_dist=ranks.size == 1)
        except dcp.CheckpointException as error:
            raise UserError(f"cannot write {folder}: {_cause(error)}\nCheck the disk's free space") from error
        if ranks.leader:
            (partial_path(folder) / "state.pt").write_bytes(serialised)

    def prune() -> None:
        for old in checkpoints_of(run)[:-keep] if keep else []:
            remove_folder(old)

    ranks.on_leader(prune)


def load_checkpoint(folder: Path, tensors: dict[str, torch.Tensor], ranks: Ranks) -> dict[str, Any]:
    """Fills `tensors` in place, and returns the rest."""
    try:
        with _single_process_is_fine():
            dcp.load(tensors, checkpoint_id=folder, no_dist=ranks.size == 1)
        return torch.load(folder / "state.pt", weights_only=True)
    except (dcp.CheckpointException, OSError, RuntimeError, pickle.UnpicklingError) as error:
        raise UserError(
            f"cannot load {folder}: {_cause(error)}\nIt belongs to another model, or it is damaged. "
            "Move a damaged checkpoint away to resume from the one before it"
        ) from error


def find_checkpoint(source: str) -> Path:
    """`source` if it is a checkpoint, or its latest one if it is a run."""
    path = Path(source).expanduser()
    if (path / "state.pt").is_file():
        return path
    if not checkpoints_of(path):
        raise UserError(f"init_from: {source} is neither a checkpoint nor a run that has one")
    return checkpoints_of(path)[-1]


def serialise(state: dict[str, Any]) -> bytes:
    """Fails now, rather than at the resume, on a state that could not be loaded safely."""
    buffer = io.BytesIO()
    try:
        torch.save(state, buffer)
        torch.load(io.BytesIO(buffer.getvalue()), weights_only=True)
    except (pickle.PickleError, AttributeError, TypeError) as error:
        raise UserError(
            "the method's `state` cannot be saved: it may hold only Python numbers, strings, tensors, "
            "and lists and dicts of them"
        ) from error
    return buffer.getvalue()


@contextmanager
def _single_process_is_fine() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        yield


def _cause(error: BaseException) -> str:
    """torch's message holds every rank's traceback, and ends on what went wrong."""
    return str(error).strip().rpartition("\n")[2]
