"""The model under test: what it is, and where its results go."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError, suggest
from rft.evaluation.options import options_of
from rft.presets import load_config
from rft.registry import MODELS
from rft.run.folder import checkpoints_of, step_name
from rft.run.stored import read_record, stored_config


@dataclass(frozen=True)
class Weights:
    """A run's final `model/`, or one of its checkpoints."""

    run: Path
    config: Config
    step: int
    folder: Path

    @property
    def is_checkpoint(self) -> bool:
        return self.folder != self.run / "model"

    @property
    def checkpoint(self) -> Path:
        """That of this step, which may have been deleted."""
        return self.run / "checkpoints" / step_name(self.step)


@dataclass(frozen=True)
class Subject:
    source: str
    """A folder, a Hub id or a toy task's model."""
    name: str
    """What the results call it."""
    out: Path
    defaults: dict[str, Any]
    weights: Weights | None = None
    """None for a model that is not a run."""


def find_weights(path: Path) -> Weights | None:
    """Those of a checkpoint, or a run's latest. None if `path` is neither."""
    record = read_record(path)
    if record:
        if record.get("state") == "finished" and (path / "model").is_dir():
            return Weights(path, stored_config(path), record["step"], path / "model")
        if not checkpoints_of(path):
            raise UserError(f"{path} ({record.get('state')}) has no model/ folder and no checkpoint")
        path = checkpoints_of(path)[-1]
    folder = path.resolve()
    run = folder.parent.parent
    if folder.parent.name != "checkpoints" or not read_record(run):
        if (path / "state.pt").is_file():
            raise UserError(f"{path} is a checkpoint away from its run, whose config.yaml says what model it fits")
        return None
    for checkpoint in checkpoints_of(run):
        step = int(checkpoint.name.removeprefix("step-"))
        if re.fullmatch(f"step-0*{step}", folder.name):
            return Weights(run, stored_config(run), step, checkpoint)
    kept = ", ".join(checkpoint.name for checkpoint in checkpoints_of(run)) or "none"
    raise UserError(f"there is no checkpoint {path}. The run has {kept}: see checkpoint.every and checkpoint.keep")


def find_subject(model: str, out: Path | None) -> Subject:
    folder, out = Path(model).expanduser(), out and out.expanduser()
    weights = find_weights(folder)
    if weights and (not out or out.resolve() == weights.run.resolve()):
        return Subject(
            str(weights.folder), weights.config.model, out or weights.run, options_of(weights.config), weights
        )
    if out and read_record(out):
        raise UserError(f"--out: {out} is a run, and holds only the results of its own model")
    if weights and out:
        # Away from their run, results under the name of the initial model would pass for that model's.
        return Subject(str(weights.folder), str(weights.run), out, options_of(weights.config), weights)
    runs = sorted(str(path.parent) for path in folder.glob("*/run.json"))
    if runs:
        raise UserError(f"{model} holds several runs. Name one, such as {runs[0]}")
    siblings = [path.parent.name for path in folder.parent.glob("*/run.json")]
    if siblings and len(folder.parts) > 1 and not folder.exists():
        raise UserError(f"there is no run {model}. {suggest(folder.name, siblings)}")
    if not model or folder.is_file() or (model.startswith(("/", ".", "~")) and not folder.is_dir()):
        raise UserError(f"there is no folder {model}. MODEL is a Hub id, a model's folder, a run or a checkpoint")
    out = out or Path("runs", "eval-" + safe_name("-".join(folder.parts[-2:])))
    defaults = options_of(load_config(MODELS[model].preset)) if model in MODELS else {}
    return Subject(str(folder) if folder.is_dir() else model, model, out, defaults)


def safe_name(text: str) -> str:
    """For a file or a folder that is not hidden."""
    return re.sub(r"[^\w.-]+", "-", text).strip("-").lstrip(".") or "unnamed"
