"""The model under test: what it is, where its results go, and which weights it has."""

import hashlib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError, suggest
from rft.evaluation.options import options_of
from rft.presets import load_config
from rft.run.folder import read_record
from rft.settings import read_yaml, validate

LAB_PRESETS = {"lab:countdown": "lab", "lab:sums": "lab_sums", "lab:paths": "lab_paths", "lab:chatty": "lab_chatty"}
MODEL_SUFFIXES = (".safetensors", ".bin", ".json", ".jinja", ".model", ".txt")
BLOCKS, BLOCK_BYTES = 1024, 4096


@dataclass(frozen=True)
class Subject:
    source: str
    """A folder, a Hub id or a lab model."""
    name: str
    """What the results call it."""
    out: Path
    step: int | None = None
    defaults: dict[str, Any] = field(default_factory=dict)


def find_subject(model: str, out: Path | None) -> Subject:
    folder, out = Path(model).expanduser(), out and out.expanduser()
    if out and read_record(out) and out.resolve() != folder.resolve():
        raise UserError(f"--out: {out} is a run, and holds only the results of its own model")
    if record := read_record(folder):
        return _finished_run(folder, record, out or folder)
    if not model or folder.is_file() or (model.startswith(("/", ".", "~")) and not folder.is_dir()):
        raise UserError(f"there is no folder {model}. MODEL is a Hub id, a model's folder or a run")
    if (folder / "state.pt").is_file():
        raise UserError(f"{model} is a checkpoint. Evaluate a finished run, or set data.eval to evaluate in training")
    if runs := sorted(path.parent for path in folder.glob("*/run.json")):
        raise UserError(f"{model} holds several runs. Name one, such as {runs[0]}")
    if not folder.exists() and any(folder.parent.glob("*/run.json")) and len(folder.parts) > 1:
        raise UserError(
            f"there is no run {model}. {suggest(folder.name, (run.name for run in folder.parent.iterdir()))}"
        )
    out = out or Path("runs", "eval-" + re.sub(r"[^\w.-]+", "-", "-".join(folder.parts[-2:])).strip("-"))
    defaults = options_of(load_config(LAB_PRESETS[model])) if model in LAB_PRESETS else {}
    return Subject(str(folder) if folder.is_dir() else model, model, out, defaults=defaults)


def _finished_run(run: Path, record: dict[str, Any], out: Path) -> Subject:
    if record.get("state") != "finished":
        raise UserError(
            f"{run} has not finished (it is {record.get('state')}, at step {record.get('step')}), so it has "
            f"no final model. Let it end, or resume it with `rft train {run / 'config.yaml'}`"
        )
    if not (run / "model").is_dir():
        raise UserError(f"{run} has no model/ folder: its weights were removed or not copied")
    config = validate(Config, read_yaml(run / "config.yaml"))
    # Away from their run, results under the name of the initial model would pass for that model's.
    name = config.model if out.resolve() == run.resolve() else str(run)
    return Subject(str(run / "model"), name, out, record["step"], options_of(config))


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
