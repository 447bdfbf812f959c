"""What a command takes from the run that it continues or branches from."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError
from rft.methods import build_algorithm
from rft.policy import resolve_model
from rft.presets import load_config, named_settings
from rft.run.folder import RunFolder, checkpoints_of
from rft.run.stored import chosen_keys, differences, read_record, refuse_changes, refuse_other_settings, stored_config
from rft.training.build import load_data
from rft.weights import weights_id

log = logging.getLogger(__name__)


def continued(config: Config) -> Config:
    """If `config.out` holds steps of a run, every setting that `config` does not name comes from that run."""
    folder = RunFolder(config)
    if not folder.has_begun():
        return config
    stored = stored_config(folder.path).model_dump(mode="json")
    try:
        merged = load_config(None, _on_top(stored, named_settings(config)))
    except UserError:
        return config  # it is another run, which the folder refuses with the differences
    inherited = [f"{key}={value}" for key, (value, _) in differences(merged, config, ignored=()).items()]
    if inherited:
        log.info(f"as {folder.path} was started: {' '.join(inherited)}")
    return merged


def _on_top(stored: Any, named: Any) -> Any:
    """A method, or a part of one, keeps its stored options unless it is replaced by another."""
    if isinstance(stored, list) and isinstance(named, list) and len(stored) == len(named):
        return list(map(_on_top, stored, named))
    if isinstance(stored, dict) and isinstance(named, str):
        named = {"name": named}
    if isinstance(stored, dict) and isinstance(named, dict) and named.get("name") in (None, stored.get("name")):
        return stored | {key: _on_top(stored.get(key), value) for key, value in named.items()}
    return named


def check_unchanged(configs: Iterable[Config]) -> None:
    """Refuses a config whose folder holds a run with other settings, problems or code. It writes nothing."""
    described: dict[str, dict[str, Any]] = {}
    for given in configs:
        config = continued(given)
        folder = RunFolder(config)
        if not folder.check_contents(build_algorithm(config.method).follows_schedule):
            continue
        refuse_other_settings(folder.path, _dropped_choices(config, given, chosen_keys(folder.record, config)))
        reading = config.model_dump_json(exclude={"out", "seed", "method", "optim"})
        if reading not in described:
            described[reading] = load_data(config).describe()
        folder.accept_data(described[reading])
        folder.accept_code()


def _dropped_choices(stored: Config, given: Config, chosen: list[str]) -> dict[str, list[Any]]:
    """A sweep's file describes its runs in full, so a choice that it no longer makes is a change too."""
    chosen = ["method.name", *chosen]

    def as_chosen(token_filter: dict[str, Any]) -> dict[str, Any]:
        return {option: value for option, value in token_filter.items() if f"method.{option}" in chosen}

    dropped = {key: values for key, values in differences(stored, given).items() if key in chosen}
    there, now = (list(map(as_chosen, config.method["filters"])) for config in (stored, given))
    return dropped if there == now else dropped | {"method.filters": [there, now]}


def identify_model(config: Config) -> str | None:
    return weights_id(resolve_model(config.model, config))


def find_parent(config: Config, model: str | None) -> Path:
    """The checkpoint that `init_from` names. `model` is the digest of this run's, which must be the parent's too."""
    path = Path(str(config.init_from)).expanduser()
    saved = [path] if (path / "state.pt").is_file() else checkpoints_of(path)
    if not saved:
        raise UserError(f"init_from: {config.init_from} is neither a checkpoint nor a run that has one")
    run, theirs = saved[-1].resolve().parents[1], None
    with suppress(UserError):  # a checkpoint away from its run, or a parent whose model is gone
        parent = stored_config(run)
        theirs = read_record(run).get("model_digest") or identify_model(parent)
    if model and theirs and model != theirs:
        change = f"it grew from {parent.model} with seed {parent.seed}, and {config.model} has other weights here"
        remedy = "Give that model, and that seed if it decides the model"
        refuse_changes(f"init_from: {run}", {model: change}, config.accept_changes, remedy)
    return saved[-1]
