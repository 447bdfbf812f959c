"""Questions to Slurm. None needs `sacct`, which many clusters lack."""

import re
import subprocess
from dataclasses import dataclass

from rft.errors import UserError

ENDED = {
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
}
PATIENCE_S = 120


@dataclass(frozen=True)
class Entry:
    state: str
    reason: str

    @property
    def live(self) -> bool:
        return self.state not in ENDED


def slurm(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, check=True, timeout=PATIENCE_S, encoding="utf-8", errors="replace"
        ).stdout
    except FileNotFoundError:
        raise UserError(f"there is no `{command[0]}` on this machine: is it a Slurm login node?") from None
    except subprocess.TimeoutExpired:
        raise UserError(f"`{command[0]}` gave no answer in {PATIENCE_S} s") from None
    except subprocess.CalledProcessError as error:
        raise UserError(f"`{command[0]}` failed: {(error.stderr or error.stdout).strip()}") from None


def jobs_named(name: str) -> dict[str, Entry]:
    """By id. Slurm forgets a job some minutes after its end."""
    lines = slurm("squeue", "--noheader", "--all", "--array", "--states=all", f"--name={name}", "-o%i|%T|%r")
    rows = (line.split("|", 2) for line in lines.splitlines())
    return {job: Entry(state, reason) for job, state, reason in rows}


def array_limit() -> int:
    limits = re.findall(r"(?:MaxArraySize\s*= |max_array_tasks=)(\d+)", slurm("scontrol", "show", "config"))
    return max(1, min(map(int, limits), default=1))


def node_address(node: str) -> str:
    """Slurm's name for a node need not be a host name."""
    found = re.search(r"NodeAddr=(\S+)", slurm("scontrol", "show", "node", node))
    return found[1] if found else node
