"""Writes that a crash cannot leave half done."""

import errno
import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from rft.errors import UserError

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)
_LEASE_SECONDS = 30.0


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Names `path` in a failure to write it, and frees the room that its unfinished copy took."""
    try:
        yield
    except Exception as error:
        remove(partial_path(path))
        # safetensors and tokenizers have the system's words only in their messages.
        for words in map(os.strerror, NO_ROOM):
            if words in str(error):
                raise UserError(f"cannot write {path}: {words}. Make room, and run the same command again") from error
        if isinstance(error, OSError):
            raise UserError(f"cannot write {path}: {error.strerror or error}") from error
        raise


def remove(path: Path) -> None:
    """A file or a folder, if it is there and can be removed."""
    with suppress(OSError):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_text(path: Path, text: str) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = partial_path(path)
        partial.write_text(text, encoding="utf-8")
        flush_to_disk(partial)
        partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def write_jsonl(path: Path, rows: Iterable[Any]) -> None:
    write_text(path, "".join(json.dumps(row) + "\n" for row in rows))


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove_folder(folder: Path) -> None:
    """Renames first, so that a half-deleted folder never stands under its real name."""
    if folder.exists():
        doomed = folder.with_name(f".{folder.name}.removed")
        remove(doomed)
        folder.rename(doomed)
        shutil.rmtree(doomed)


@contextmanager
def sole_writer(lock_file: Path, when_taken: str, setting: str, wait_s: float = 0) -> Iterator[None]:
    """Holds a lock, or refuses with `when_taken`. `setting` is what the user chose the folder with."""
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = _acquire(lock_file, wait_s)
    except filelock.Timeout:
        raise UserError(when_taken) from None
    except OSError as error:
        raise UserError(f"{setting}: cannot write to {lock_file.parent}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(lock_file: Path) -> bool:
    """Whether a live process is the sole writer."""
    with suppress(FileNotFoundError):
        return time.time() - _lease_file(lock_file).stat().st_mtime < _LEASE_SECONDS
    try:
        with lock_file.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _acquire(lock_file: Path, wait_s: float) -> filelock.BaseFileLock:
    lock: filelock.BaseFileLock = filelock.FileLock(lock_file, fallback_to_soft=False)
    try:
        lock.acquire(wait_s)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        # No kernel frees this lock when its holder is killed. So the holder renews it, and it lapses otherwise.
        lock = filelock.SoftFileLease(_lease_file(lock_file), lease_duration=_LEASE_SECONDS)
        lock.acquire(wait_s + 1.5 * _LEASE_SECONDS)
    return lock


def _lease_file(lock_file: Path) -> Path:
    return lock_file.with_name(f"{lock_file.name}.lease")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty scratch folder, which takes `folder`'s place once the block has filled it."""
    partial = partial_path(folder)
    with writing(folder):
        remove(partial)
        partial.mkdir(parents=True)
        yield partial
        for path in [*partial.rglob("*"), partial]:
            flush_to_disk(path)
        remove_folder(folder)
        partial.rename(folder)
        flush_to_disk(folder.parent)
