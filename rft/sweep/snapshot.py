"""A copy of the code, so that editing the source cannot change runs that are queued or requeued."""

import hashlib
import os
from pathlib import Path

from rft.errors import UserError
from rft.files import new_folder
from rft.run.provenance import COMMIT_FILE, SOURCE_ROOT, commit
from rft.sweep.records import HIDDEN

PATTERNS = ("rft/**/*", "analysis/**/*")


def take_snapshot(out: Path) -> Path:
    """Named after its content, so that submitting the same code again copies nothing."""
    if os.pathsep in str(out):
        raise UserError(f"--out: Python cannot import a snapshot from {out}, which holds a `{os.pathsep}`")
    files = {
        str(path.relative_to(SOURCE_ROOT)): path.read_bytes()
        for pattern in PATTERNS
        for path in sorted(SOURCE_ROOT.glob(pattern))
        if path.is_file() and path.parent.name != "__pycache__"
    }
    files[COMMIT_FILE] = (commit() or "").encode()
    folder = out / HIDDEN / "code" / hashlib.sha256(repr(files).encode()).hexdigest()[:12]
    if not folder.exists():
        with new_folder(folder) as scratch:
            for name, content in files.items():
                (scratch / name).parent.mkdir(parents=True, exist_ok=True)
                (scratch / name).write_bytes(content)
    return folder
