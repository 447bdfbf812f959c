"""Checkpoints that are complete or absent, and that load at any number of ranks.

Tensors are a torch distributed checkpoint; the rest (step, data position, method state) is `state.pt`.
`SHA256SUMS` covers both, in the format of `sha256sum`.
"""

import hashlib
import io
import pickle
import warnings
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor

from rft.distributed import Ranks
from rft.errors import UserError
from rft.files import new_folder, partial_path, writing
from rft.run.folder import step_name

CHECKSUMS = "SHA256SUMS"
WEIGHT = "weight/"


def save_checkpoint(run: Path, tensors: dict[str, Tensor], state: dict[str, Any], ranks: Ranks) -> None:
    """Every rank writes its shards to a scratch folder, which gets its name once the leader has added the rest."""
    folder = run / "checkpoints" / step_name(state["step"])
    scratch, serialised = partial_path(folder), serialise(state)
    with ExitStack() as on_success:
        ranks.on_leader(lambda: on_success.enter_context(new_folder(folder)))
        try:
            _transfer(dcp.save, tensors, scratch, ranks)
        except dcp.CheckpointException as error:
            remedy = "Check the disk's free space, and run the same command again"
            raise UserError(f"cannot write {folder}: {_cause(error)}. {remedy}") from error
        lines = [*_checksums(scratch, ranks), _line("state.pt", io.BytesIO(serialised))]

        def complete() -> None:
            with writing(folder):
                (scratch / "state.pt").write_bytes(serialised)
                (scratch / CHECKSUMS).write_bytes(b"".join(lines))
            on_success.close()

        ranks.on_leader(complete)


def load_checkpoint(folder: Path, tensors: dict[str, Tensor], ranks: Ranks) -> dict[str, Any]:
    """Fills `tensors` in place, and returns the rest."""
    try:
        _verify(folder, ranks)
        state = torch.load(folder / "state.pt", weights_only=True)
        if state.get("weights_alone") and not all(name.startswith(WEIGHT) for name in tensors):
            raise UserError(f"{folder} has no optimiser state. To train on from it, `rft export` it and set model=")
        _transfer(dcp.load, tensors, folder, ranks)
        return state
    except UserError:
        raise
    except (dcp.CheckpointException, Exception) as error:  # unpickling damaged bytes can raise anything
        raise UserError(f"{folder} is damaged, or belongs to another model: {_cause(error)}") from error


def load_newest_sound(
    saved: Sequence[Path], tensors: dict[str, Tensor], ranks: Ranks
) -> tuple[dict[str, Any], dict[Path, str]]:
    """Loads the last of `saved` that loads. Returns its state, and what is wrong with each later one."""
    faults: dict[Path, str] = {}
    for folder in reversed(saved):
        try:
            return load_checkpoint(folder, tensors, ranks), faults
        except UserError as error:
            faults[folder] = str(error)
    raise UserError("\n".join([*faults.values(), "Restore a checkpoint from a copy, or choose another out"]))


def drop_optimizer_state(checkpoint: Path) -> None:
    """Rewrites it with the policy's weights alone, which are a third of it. They can be evaluated and exported."""
    stored = dcp.FileSystemReader(checkpoint).read_metadata().state_dict_metadata
    weights = {name: torch.empty(entry.size) for name, entry in stored.items() if name.startswith(WEIGHT)}  # type: ignore[union-attr]
    alone = Ranks(torch.device("cpu"))
    state = load_checkpoint(checkpoint, weights, alone)
    save_checkpoint(checkpoint.parents[1], weights, state | {"weights_alone": True}, alone)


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


def _transfer(save_or_load: Callable[..., Any], tensors: dict[str, Tensor], folder: Path, ranks: Ranks) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        save_or_load(tensors, checkpoint_id=folder, no_dist=ranks.size == 1)


def _verify(folder: Path, ranks: Ranks) -> None:
    if (folder / CHECKSUMS).exists():
        stored = (folder / CHECKSUMS).read_bytes().splitlines(keepends=True)
        differing = [line.split()[1].decode() for line in _checksums(folder, ranks, "state.pt") if line not in stored]
    else:
        # Each tensor is stored as a zip archive, whose CRCs torch writes and never reads.
        stored_at = dcp.FileSystemReader(folder).read_metadata().storage_data.values()
        archives = [(place.relative_path, place.offset, place.length) for place in stored_at] + [("state.pt", 0, -1)]
        differing = ranks.concatenate([entry[0] for entry in ranks.share(archives) if _fails_crc(folder, *entry)])
    if differing:
        raise UserError(f"{folder} is damaged: {differing[0]} does not match its checksum")


def _fails_crc(folder: Path, name: str, offset: int, length: int) -> bool:
    try:
        with (folder / name).open("rb") as file:
            file.seek(offset)
            return zipfile.ZipFile(io.BytesIO(file.read(length))).testzip() is not None
    except Exception:  # as can unzipping them
        return True


def _checksums(folder: Path, ranks: Ranks, *others: str) -> list[bytes]:
    """A line for each file of tensors, and for `others`. The ranks share the reading."""

    def line(name: str) -> bytes:
        try:
            with (folder / name).open("rb") as file:
                return _line(name, file)
        except OSError as error:
            raise UserError(f"cannot read {folder / name}: {error.strerror}") from None

    names = ranks.on_leader(lambda: [*sorted(path.name for path in folder.glob("__*.distcp")), ".metadata", *others])
    shares = ranks.on_each(lambda: [line(name) for name in names[ranks.rank :: ranks.size]])
    return [entry for share in shares for entry in share]


def _line(name: str, file: Any) -> bytes:
    return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n".encode()


def _cause(error: BaseException) -> str:
    """torch's own message holds every rank's traceback."""
    if isinstance(error, dcp.CheckpointException):
        error, _ = next(iter(error.failures.values()))
    if isinstance(error.__context__, OSError):
        error = error.__context__
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
