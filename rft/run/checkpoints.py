"""Checkpoints that are complete or absent, and that load at any number of ranks.

Tensors are a torch distributed checkpoint; the rest (step, data position, method state) is `state.pt`.
`SHA256SUMS` covers both, in the format of `sha256sum`. The first release wrote none.
"""

import hashlib
import io
import pickle
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp

from rft.distributed import Ranks
from rft.errors import UserError
from rft.files import new_folder, partial_path, remove_folder, writing
from rft.run.folder import checkpoints_of, step_name

CHECKSUMS = "SHA256SUMS"


def save_checkpoint(run: Path, tensors: dict[str, torch.Tensor], state: dict[str, Any], ranks: Ranks) -> None:
    folder = run / "checkpoints" / step_name(state["step"])
    scratch, serialised = partial_path(folder), serialise(state)

    def write(name: str, content: bytes) -> None:
        with writing(folder):
            (scratch / name).write_bytes(content)

    with ExitStack() as on_success, _single_process_is_fine():
        ranks.on_leader(lambda: on_success.enter_context(new_folder(folder)))
        try:
            dcp.save(tensors, checkpoint_id=scratch, no_dist=ranks.size == 1)
        except dcp.CheckpointException as error:
            raise UserError(
                f"cannot write {folder}: {_cause(error)}. Check the disk's free space, and run the same command again"
            ) from error
        ranks.on_leader(lambda: write("state.pt", serialised))
        lines = _checksums(scratch, ranks)
        ranks.on_leader(lambda: write(CHECKSUMS, b"".join(lines)))
        ranks.on_leader(on_success.close)


def prune_checkpoints(run: Path, keep: int) -> None:
    for old in checkpoints_of(run)[:-keep] if keep else []:
        remove_folder(old)


def load_checkpoint(folder: Path, tensors: dict[str, torch.Tensor], ranks: Ranks) -> dict[str, Any]:
    """Fills `tensors` in place, and returns the rest."""
    try:
        if (folder / CHECKSUMS).exists():
            stored = (folder / CHECKSUMS).read_bytes().splitlines(keepends=True)
            if differing := sorted(set(_checksums(folder, ranks)) - set(stored)):
                raise UserError(f"{folder} is damaged: {differing[0].split()[1].decode()} does not match its checksum")
        dcp.FileSystemReader(folder).read_metadata()  # `load` would print a traceback of this failure
        with _single_process_is_fine():
            dcp.load(tensors, checkpoint_id=folder, no_dist=ranks.size == 1)
        return torch.load(folder / "state.pt", weights_only=True)
    except UserError:
        raise
    except (dcp.CheckpointException, Exception) as error:  # unpickling damaged bytes can raise anything
        raise UserError(f"{folder} is damaged, or belongs to another model: {_cause(error)}") from error


def load_newest_sound(
    saved: Sequence[Path], tensors: dict[str, torch.Tensor], ranks: Ranks
) -> tuple[dict[str, Any], dict[Path, str]]:
    """Loads the last of `saved` that loads. Returns its state, and what is wrong with each later one."""
    faults: dict[Path, str] = {}
    for folder in reversed(saved):
        try:
            return load_checkpoint(folder, tensors, ranks), faults
        except UserError as error:
            faults[folder] = str(error)
    raise UserError("\n".join([*faults.values(), "Restore a checkpoint from a copy, or choose another out"]))


def set_aside(damaged: Iterable[Path]) -> None:
    """Under their new names they no longer count as checkpoints."""
    for folder in damaged:
        remove_folder(folder.with_suffix(".damaged"))
        folder.rename(folder.with_suffix(".damaged"))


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


def _checksums(folder: Path, ranks: Ranks) -> list[bytes]:
    """A line for each file. The ranks share the reading."""

    def line(name: str) -> bytes:
        try:
            with (folder / name).open("rb") as file:
                return f"{hashlib.file_digest(file, 'sha256').hexdigest()}  {name}\n".encode()
        except OSError as error:
            raise UserError(f"cannot read {folder / name}: {error.strerror}") from None

    names = ranks.on_leader(lambda: [*sorted(path.name for path in folder.glob("__*.distcp")), ".metadata", "state.pt"])
    shares = ranks.on_each(lambda: [line(name) for name in names[ranks.rank :: ranks.size]])
    return [entry for share in shares for entry in share]


@contextmanager
def _single_process_is_fine() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        yield


def _cause(error: BaseException) -> str:
    """torch's own message holds every rank's traceback."""
    if isinstance(error, dcp.CheckpointException):
        error, _ = next(iter(error.failures.values()))
    error = error.__context__ if isinstance(error.__context__, OSError) else error
    return getattr(error, "strerror", None) or str(error).partition("\n")[0] or type(error).__name__
