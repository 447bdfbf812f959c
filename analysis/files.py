"""Reads the kinds of file in a run folder, which may be half written."""

import gzip
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from analysis.errors import UNREADABLE, leave_out, log

FORMAT = 1


def read_lines(path: Path, numbered_by: str | None = None) -> list[dict[str, Any]]:
    """The objects of a JSON Lines file, or of its gzipped form. A missing file has none.

    With `numbered_by`, each must have a whole number under that key.
    """
    zipped = path.with_name(path.name + ".gz")
    try:
        data = gzip.decompress(zipped.read_bytes()) if zipped.exists() and not path.exists() else path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return []
    except UNREADABLE as error:
        leave_out(path, error)
        return []
    rows, torn = [], []
    # Not splitlines: damage can hold a carriage return, at which no editor counts a line.
    for number, line in enumerate(data.split(b"\n"), 1):
        try:
            row = json.loads(line.decode("utf-8-sig"))
        except (ValueError, RecursionError):
            row = None
        if isinstance(row, dict) and (not numbered_by or type(row.get(numbered_by)) is int):
            rows.append(row)
        elif line.strip():
            torn.append(number)
    if torn:
        more = f" and {len(torn) - 1} more" if len(torn) > 1 else ""
        lacks = f" with a {numbered_by}" if numbered_by else ""
        log.warning("left out line %d%s of %s: not a whole JSON object%s", torn[0], more, path, lacks)
    return rows


def check_format(content: dict[str, Any]) -> None:
    if content["format"] > FORMAT:
        raise ValueError(f"it has format {content['format']}, and this version reads up to {FORMAT}")


def flatten(values: Mapping[str, Any], separator: str = ".") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= {f"{key}{separator}{inner}": leaf for inner, leaf in flatten(value, separator).items()}
        else:
            flat[str(key)] = value
    return flat


def visible(folder: Path, suffix: str = "") -> list[Path]:
    """What is in `folder` and not hidden, by name."""
    try:
        names = sorted(entry.name for entry in os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    return [folder / name for name in names if name.endswith(suffix) and not name.startswith(".")]
