"""Whether a command continues the run in a folder, or would mix another run into it."""

import logging
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError
from rft.settings import Settings, flatten, read_yaml, validate

log = logging.getLogger(__name__)

# These decide where and how fast a run goes, and what is recorded, but not what it learns.
# Data may move, since its content is compared.
FREE_TO_CHANGE = (
    "out",
    "checkpoint.*",
    "log.*",
    "ledger.*",
    "wandb.*",
    "eval.every",
    "data.train",
    "data.eval",
    "grader.workers",
    "optim.micro_batch_tokens",
    "rollout.memory_gb",
    "compute.device",
    "compute.threads",
    "compute.compile",
    "compute.share_prefixes",
    "compute.merge_responses",
    "compute.activation_checkpointing",
    "vllm.tensor_parallel",
    "vllm.memory_fraction",
    "vllm.sleep",
    "vllm.max_gap",
    "vllm.engine.*",
)
REMEDY = "Choose another out. To branch from this run, add init_from={}"
# Options whose default was corrected to match the authors' code, each with the value that earlier runs had.
CORRECTED = {"sapo": ("aggregation", "token_mean"), "kl_cov": ("select", "rollout"), "clip_cov": ("select", "rollout")}


def non_default_keys(config: Config, components: Sequence[Settings]) -> list[str]:
    """For run.json. From the other keys, analysis learns the defaults of settings that older runs lack."""
    chosen = config.model_dump(mode="json", exclude_defaults=True)
    options = (component.model_dump(mode="json", exclude_defaults=True) for component in components)
    chosen["method"] = {key: value for own in options for key, value in own.items()}
    return [key for key, _ in flatten(chosen)]


def as_started(config: Config) -> Config:
    """If `config.out` holds steps that were taken with a default since corrected, the run goes on with that one."""
    run = Path(config.out).expanduser()
    metrics = run / "metrics.jsonl"
    if not ((run / "config.yaml").is_file() and metrics.is_file() and metrics.stat().st_size):
        return config
    config = config.model_copy(deep=True)
    for old, new in zip(_components(stored_config(run)), _components(config), strict=False):
        if old.get("name") == new.get("name") in CORRECTED:
            option, value = CORRECTED[old["name"]]
            if old[option] == value != new.get(option):
                log.warning(f"{run} goes on with {old['name']}'s {option}={value}. To change that, choose another out")
                new[option] = value
    return config


def stored_config(run: Path) -> Config:
    # Validating fills in the settings that later releases added.
    stored = validate(Config, read_yaml(run / "config.yaml"))
    for component in _components(stored):
        if component.get("name") in CORRECTED:
            component.setdefault(*CORRECTED[component["name"]])
    return stored


def _components(config: Config) -> list[dict[str, Any]]:
    return [config.method, *(entry for entry in config.method.get("filters") or [] if isinstance(entry, dict))]


def check_same_settings(run: Path, config: Config, steps_done: int, follows_schedule: bool) -> None:
    stored = stored_config(run)
    old, new = (dict(flatten(settings.model_dump(mode="json"))) for settings in (stored, config))
    fixed_length = follows_schedule or config.optim.decay or config.steps < steps_done
    free = FREE_TO_CHANGE if fixed_length else (*FREE_TO_CHANGE, "steps")
    # A method may have gained or lost an option since. A template's options are the user's own.
    keys = [key for key in old | new if (key in old and key in new) or key.startswith("data.template_kwargs.")]
    differences = [
        f"  {key}: {old.get(key)!r} there, {new.get(key)!r} now"
        for key in keys
        if old.get(key) != new.get(key) and not any(fnmatch(key, pattern) for pattern in free)
    ]
    if differences:
        raise UserError("\n".join([f"{run} holds a run with other settings:", *differences, REMEDY.format(run)]))


def differing_settings(first: Config, second: Config) -> dict[str, list[Any]]:
    """Both values of each setting that bears on what two runs learn. None stands for an option that one lacks."""
    one, other = (dict(flatten(config.model_dump(mode="json"))) for config in (first, second))
    ignored = [*(pattern for pattern in FREE_TO_CHANGE if pattern != "data.train"), "eval.*"]
    return {
        key: [one.get(key), other.get(key)]
        for key in one | other
        if one.get(key) != other.get(key) and not any(fnmatch(key, pattern) for pattern in ignored)
    }


def check_same_data(run: Path, stored: dict[str, Any], data: dict[str, Any]) -> None:
    for key in ("train", "eval"):
        old, new = (side[key] if key == "eval" else [side[key]] for side in (stored, data))
        if [entry["fingerprint"] for entry in old] != [entry["fingerprint"] for entry in new]:
            there, now = (
                ", ".join(f"{entry['source']} ({entry['problems']} problems)" for entry in side) or "none"
                for side in (old, new)
            )
            raise UserError(
                f"{run} holds a run on other problems:\n  data.{key}: {there} there, {now} now\n{REMEDY.format(run)}"
            )
