"""Which code a run was started with."""

import contextlib
import functools
import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("entropy-rft", "torch", "transformers", "datasets", "math-verify", "numpy", "vllm")
SOURCE_ROOT = Path(__file__).parents[2]
# A copy of the source that has no repository, such as a sweep's snapshot, names its commit in this file.
COMMIT_FILE = "COMMIT"


def provenance() -> dict[str, Any]:
    packages = {"python": platform.python_version()}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            packages[name] = metadata.version(name)
    return {"commit": commit(), "packages": packages}


@functools.cache
def commit() -> str | None:
    """The commit, with `-dirty` if the source has changed since. None for a wheel."""
    if (SOURCE_ROOT / COMMIT_FILE).is_file():
        return (SOURCE_ROOT / COMMIT_FILE).read_text(encoding="utf-8").strip() or None
    with contextlib.suppress(OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        if (SOURCE_ROOT / ".git").exists():
            return _git("rev-parse", "HEAD") + ("-dirty" if _git("status", "--porcelain", "rft") else "")
        origin = json.loads(metadata.distribution("entropy-rft").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    return None


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", "-C", str(SOURCE_ROOT), *arguments]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.strip()
