"""Which weights a folder or a Hub id stands for. It reads no tensors, and needs no network and no torch."""

import hashlib
import json
from pathlib import Path
from typing import Any

from rft.errors import UserError

MODEL_SUFFIXES = (".safetensors", ".bin", ".distcp", ".json", ".jinja", ".model", ".txt")
BLOCKS, BLOCK_BYTES = 1024, 4096
MERGED_MARK = "rft_merged_adapter"
"""A key of config.json. Such weights need care in bf16: see `rft.policy.lora.round_stochastically`."""


def weights_id(source: str) -> str | None:
    """A digest of a folder, or the commit of a Hub model. None if the model is not on this machine yet.

    That of an adapter includes its base model's.
    """
    if Path(source).is_dir():
        own = _digest(Path(source))
    elif config := _local_file(source, "config.json") or _local_file(source, "adapter_config.json"):
        own = config.parent.name
    else:
        return None
    base = base_model(source)
    if base == source:
        return own
    of_base = weights_id(base)
    return of_base and f"{own}+{of_base}"


def base_model(source: str) -> str:
    """The model that an adapter was trained on, unless it is saved beside it. For any other model, `source`."""
    adapter = _local_file(source, "adapter_config.json")
    if not adapter or Path(source, "config.json").is_file():
        return source
    base = _read(adapter).get("base_model_name_or_path") or source
    is_missing = base.startswith(("/", ".")) and not Path(base).is_dir()
    if is_missing or Path(base).resolve() == Path(source).resolve():
        raise UserError(f"model: the adapter's base model is not at {base}. Set base_model_name_or_path in {adapter}")
    return base


def is_adapter(source: str) -> bool:
    return _local_file(source, "adapter_config.json") is not None


def holds_adapter(source: str) -> bool:
    """Whether it is an adapter, or has one merged into its weights."""
    config = _local_file(source, "config.json")
    return is_adapter(source) or bool(config and _read(config).get(MERGED_MARK))


def _read(config: Path) -> dict[str, Any]:
    try:
        return json.loads(config.read_bytes())
    except ValueError as error:
        raise UserError(f"model: {config} is not JSON: {error}") from None


def _local_file(source: str, name: str) -> Path | None:
    """In the folder, or in the Hub's cache."""
    if Path(source).is_dir():
        return Path(source, name) if Path(source, name).is_file() else None
    import huggingface_hub

    try:
        cached = huggingface_hub.try_to_load_from_cache(source, name)
    except ValueError:  # no Hub id
        return None
    return Path(cached) if isinstance(cached, str) else None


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
