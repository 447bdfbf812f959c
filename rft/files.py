"""Writes that a crash cannot leave half done."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from rft.errors import UserError


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_text(path: Path, text: str) -> None:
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
        shutil.rmtree(doomed, ignore_errors=True)
        folder.rename(doomed)
        shutil.rmtree(doomed)


@contextmanager
def sole_writer(lock_file: Path, when_taken: str, setting: str, wait_s: float = 0) -> Iterator[None]:
    """Holds a lock, or refuses with `when_taken`. `setting` is what the user chose the folder with."""
    lock = filelock.FileLock(lock_file, timeout=wait_s)
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise UserError(when_taken) from None
    except OSError as error:
        raise UserError(f"{setting}: cannot write to {lock_file.parent}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Yields an empty scratch folder, which takes `folder`'s place once the block has filled it."""
    partial = partial_path(folder)
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    for path in [*partial.rglob("*"), partial]:
        flush_to_disk(path)
    remove_folder(folder)
    partial.rename(folder)
    flush_to_disk(folder.parent)
