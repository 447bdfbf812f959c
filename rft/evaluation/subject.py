"""The model under test: what it is, where its results go, and which weights it has."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rft.errors import UserError, suggest
from rft.evaluation.options import options_of
from rft.presets import load_config
from rft.registry import MODELS
from rft.run.folder import checkpoints_of, read_record
from rft.run.sameness import stored_config

MODEL_SUFFIXES = (".safetensors", ".bin", ".distcp", ".json", ".jinja", ".model", ".txt")
BLOCKS, BLOCK_BYTES = 1024, 4096


@dataclass(frozen=True)
class Weights:
    """A run's final `model/`, or one of its checkpoints."""

    run: Path
    step: int
    folder: Path

    @property
    def is_checkpoint(self) -> bool:
        return self.folder != self.run / "model"


@dataclass(frozen=True)
class Subject:
    source: str
    """A folder, a Hub id or a lab model."""
    name: str
    """What the results call it."""
    out: Path
    step: int | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    is_checkpoint: bool = False


def find_weights(path: Path) -> Weights | None:
    """Those of a checkpoint, or a run's latest. None if `path` is neither."""
    if record := read_record(path):
        if record.get("state") == "finished" and (path / "model").is_dir():
            return Weights(path, record["step"], path / "model")
        if not (saved := checkpoints_of(path)):
            raise UserError(
                f"{path} ({record.get('state')}, at step {record.get('step')}) has no model/ folder and no checkpoint"
            )
        path = saved[-1]
    run = path.resolve().parent.parent
    if path.resolve().parent.name != "checkpoints" or not read_record(run):
        if (path / "state.pt").is_file():
            raise UserError(f"{path} is a checkpoint away from its run, whose config.yaml says what model it fits")
        return None
    steps = {int(folder.name.removeprefix("step-")): folder for folder in checkpoints_of(run)}
    if not (match := re.fullmatch(r"step-(\d+)", path.resolve().name)) or int(match[1]) not in steps:
        kept = ", ".join(folder.name for folder in steps.values()) or "none"
        raise UserError(f"there is no checkpoint {path}. The run has {kept}: see checkpoint.every and checkpoint.keep")
    return Weights(run, int(match[1]), steps[int(match[1])])


def find_subject(model: str, out: Path | None) -> Subject:
    folder, out = Path(model).expanduser(), out and out.expanduser()
    weights = find_weights(folder)
    in_own_run = weights is not None and (not out or out.resolve() == weights.run.resolve())
    if out and read_record(out) and not in_own_run:
        raise UserError(f"--out: {out} is a run, and holds only the results of its own model")
    if weights:
        config = stored_config(weights.run)
        # Away from their run, results under the name of the initial model would pass for that model's.
        name = config.model if in_own_run else str(weights.run)
        out = out or weights.run
        return Subject(str(weights.folder), name, out, weights.step, options_of(config), weights.is_checkpoint)
    if not model or folder.is_file() or (model.startswith(("/", ".", "~")) and not folder.is_dir()):
        raise UserError(f"there is no folder {model}. MODEL is a Hub id, a model's folder, a run or a checkpoint")
    if runs := sorted(path.parent for path in folder.glob("*/run.json")):
        raise UserError(f"{model} holds several runs. Name one, such as {runs[0]}")
    if not folder.exists() and any(folder.parent.glob("*/run.json")) and len(folder.parts) > 1:
        raise UserError(
            f"there is no run {model}. {suggest(folder.name, (run.name for run in folder.parent.iterdir()))}"
        )
    out = out or Path("runs", "eval-" + re.sub(r"[^\w.-]+", "-", "-".join(folder.parts[-2:])).strip("-"))
    defaults = options_of(load_config(MODELS[model].preset)) if model in MODELS else {}
    return Subject(str(folder) if folder.is_dir() else model, model, out, defaults=defaults)


def weights_id(source: str) -> str | None:
    """A digest of a folder, or the commit of a Hub model. None if the model is not on this machine yet."""
    if Path(source).is_dir():
        return _digest(Path(source))
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(source, "config.json")
    except ValueError:
        return None
    return Path(cached).parent.name if isinstance(cached, str) else None


def _digest(folder: Path) -> str:
    """Reads 4 MB of a larger file, evenly spread: training changes weights throughout."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if path.suffix in MODEL_SUFFIXES and path.is_file():
            size = path.stat().st_size
            digest.update(f"{path.name} {size}".encode())
            with path.open("rb") as file:
                for start in range(0, size, max(size // BLOCKS, BLOCK_BYTES)):
                    file.seek(start)
                    digest.update(file.read(BLOCK_BYTES))
    return digest.hexdigest()[:16]
