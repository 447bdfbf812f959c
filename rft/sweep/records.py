"""What a sweep keeps about each run, in a hidden folder beside the runs."""

import contextlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import yaml

from rft.config import Config
from rft.errors import UserError
from rft.files import write_json, write_text
from rft.run.folder import read_record

HIDDEN = ".sweep"


@dataclass(frozen=True)
class Goal:
    steps: int
    evaluations: list[list[str]]
    """The arguments of each `rft eval` that follows training."""

    def trained(self, run: Path) -> bool:
        record = read_record(run)
        return record.get("state") == "finished" and record.get("step") == self.steps

    def reached(self, run: Path) -> bool:
        evaluated = _read_json(_evaluated(run)) or {"steps": self.steps, "evaluations": []}
        return self.trained(run) and all(
            evaluated["steps"] == self.steps and arguments in evaluated["evaluations"] for arguments in self.evaluations
        )

    def mark_evaluated(self, run: Path) -> None:
        if self.evaluations:
            write_json(_evaluated(run), asdict(self))


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    """Slurm reuses ids, so a job is looked up under its sweep's job name."""


class Records:
    def __init__(self, run: Path) -> None:
        self.folder = run.parent / HIDDEN / "runs" / run.name
        self.config = self.folder / "config.yaml"
        self.failure = self.folder / "failure.txt"
        self.waiting = self.folder / "waiting"
        """Exists while the run waits for a core under --local."""

    def log(self, rank: int = 0) -> Path:
        return self.folder / f"rank{rank}.log"

    def prepare(self, config: Config, goal: Goal) -> None:
        settings = config.model_dump(mode="json")
        write_text(self.config, yaml.dump(settings, Dumper=_QuotingDumper, sort_keys=False))
        write_json(self.folder / "goal.json", asdict(goal))

    def goal(self) -> Goal | None:
        fields = _read_json(self.folder / "goal.json")
        return fields and Goal(**fields)

    def job(self) -> Job | None:
        fields = _read_json(self.folder / "job.json")
        return fields and Job(**fields)

    def set_job(self, job: Job | None) -> None:
        write_json(self.folder / "job.json", job and asdict(job))

    def fail(self, cause: str, rank: int = 0) -> None:
        """The first rank to fail has the cause. The others only lost their connection to it."""
        with contextlib.suppress(OSError), self.failure.open("x", encoding="utf-8") as file:
            file.write(f"rank {rank}: {cause}" if rank else cause)


def _evaluated(run: Path) -> Path:
    """Inside `evals/`, so that deleting the results also takes back the claim to have them."""
    return run / "evals" / ".sweep.json"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, RecursionError):
        raise UserError(f"{path} is damaged: delete it") from None


class _QuotingDumper(yaml.SafeDumper):
    """Text that looks like a number, such as `1e3`, must be read back as text."""


_QuotingDumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, style='"')
)
