"""What a sweep keeps about each job, in a hidden folder beside the runs."""

import contextlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import yaml

from rft.config import Config
from rft.errors import UserError
from rft.files import write_json, write_text
from rft.run.folder import read_record

HIDDEN = ".sweep"
ANALYSIS = "analysis"
RECEIPT = ".sweep.json"

Command = list[str]
"""What follows `python -m`."""


@dataclass(frozen=True)
class Goal:
    """What a job is to do in its folder. When it has, it leaves a copy there as a receipt."""

    steps: int
    """Of training, or 0."""
    commands: list[Command]
    digests: list[str] = field(default_factory=list)
    """Of what the commands read. If one changes they run again, and refuse to mix the results."""

    @classmethod
    def read(cls, path: Path, folder: Path) -> "Goal | None":
        fields = _read_json(path)
        if fields and "evaluations" in fields:  # as stored before sweeps had stages
            fields["commands"] = [["rft", "eval", str(folder), *arguments] for arguments in fields.pop("evaluations")]
        return fields and cls(**fields)

    def trained(self, folder: Path) -> bool:
        record = read_record(folder)
        return not self.steps or (record.get("state") == "finished" and record.get("step") == self.steps)

    def reached(self, folder: Path) -> bool:
        done = Goal.read(self.receipt(folder), folder) or Goal(self.steps, [])
        ran = all(command in done.commands for command in self.commands)
        current = done.steps == self.steps and set(self.digests) <= set(done.digests)
        return self.trained(folder) and (not self.commands or (ran and current))

    def receipt(self, folder: Path) -> Path:
        """Beside the results, so that deleting them also takes back the claim to have them."""
        evaluates = self.commands and self.commands[-1][1] == "eval"
        return folder / "evals" / RECEIPT if evaluates else folder / RECEIPT

    def mark_reached(self, folder: Path) -> None:
        if self.commands:
            write_json(self.receipt(folder), asdict(self))


@dataclass(frozen=True)
class SlurmJob:
    id: str
    name: str
    """Slurm reuses ids, so a job is looked up under its sweep's job name."""


class Records:
    def __init__(self, job_folder: Path) -> None:
        self.job_folder = job_folder
        self.folder = job_folder.parent / HIDDEN / "runs" / job_folder.name
        self.config = self.folder / "config.yaml"
        self.failure = self.folder / "failure.txt"
        self.waiting = self.folder / "waiting"
        """Exists while the job waits for its turn under --local."""

    def log(self, rank: int = 0) -> Path:
        return self.folder / f"rank{rank}.log"

    def prepare(self, config: Config | None, goal: Goal) -> None:
        """For a new attempt."""
        if config:
            # Quoted, since text that looks like a number, such as `1e3`, must be read back as text.
            write_text(self.config, yaml.safe_dump(config.model_dump(mode="json"), default_style='"'))
        write_json(self.folder / "goal.json", asdict(goal))
        self.set_job(None)
        for stale in (self.failure, self.waiting, goal.receipt(self.job_folder)):
            stale.unlink(missing_ok=True)

    def goal(self) -> Goal | None:
        return Goal.read(self.folder / "goal.json", self.job_folder)

    def job(self) -> SlurmJob | None:
        fields = _read_json(self.folder / "job.json")
        return fields and SlurmJob(**fields)

    def set_job(self, job: SlurmJob | None) -> None:
        write_json(self.folder / "job.json", job and asdict(job))

    def fail(self, cause: str, rank: int = 0) -> None:
        """The first rank to fail has the cause. The others only lost their connection to it."""
        with contextlib.suppress(OSError), self.failure.open("x", encoding="utf-8") as file:
            file.write(f"rank {rank}: {cause}" if rank else cause)


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError):
        raise UserError(f"{path} is damaged: delete it") from None
