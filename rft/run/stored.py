"""What a run has stored about itself, and whether a command continues that run or would mix another into it."""

import hashlib
import json
import shlex
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from rft.config import FREE, Config
from rft.errors import UserError
from rft.plugins import plugin_digests
from rft.settings import Kind, Settings, flatten, keys_of_kind, merge, read_yaml, validate

FORMAT = 1
# How a run behaved that is older than a setting, where that is not the setting's default.
BEFORE_SETTING = {"own_warm_start": False, "grader.strict": False, "ledger.own_batch": True, "data.max_too_long": 1}
BEFORE_OPTION = {"kl_cov": {"select": "rollout"}, "clip_cov": {"select": "rollout"}}
MAY_CHANGE = FREE | keys_of_kind(Config, Kind.SOURCE, Kind.READING)
BRANCH = "Choose another out. To branch from this run, add init_from={}"


def read_record(run: Path) -> dict[str, Any]:
    """`run.json`, or an empty record if there is none."""
    path = run / "run.json"
    try:
        record = json.loads(path.read_bytes())
        version = int(record["format"])
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (ValueError, KeyError, TypeError, RecursionError):
        raise UserError(f"{path} is damaged, or was not written by rft") from None
    if version > FORMAT:
        raise UserError(f"{run} has format {version}, and this release reads up to {FORMAT}: upgrade entropy-rft")
    return record


def stored_config(run: Path) -> Config:
    return upgrade(read_yaml(run / "config.yaml"))


def upgrade(stored: dict[str, Any]) -> Config:
    """The config.yaml of any release, with the settings that it lacks as they then behaved."""
    with_adapters = dict(flatten(stored)).get("lora.rank")
    config = validate(Config, merge(BEFORE_SETTING, {"lora.freeze_experts": bool(with_adapters)}, stored))
    for part in list(_parts(config.method)):
        for option, value in BEFORE_OPTION.get(part["name"], {}).items():
            part.setdefault(option, value)
    return config


def _parts(section: Any) -> Iterator[dict[str, Any]]:
    """A resolved method, and each of its parts and filters."""
    if isinstance(section, dict) and "name" in section:
        yield section
        section = list(section.values())
    if isinstance(section, list):
        for inner in section:
            yield from _parts(inner)


def non_default_keys(config: Config, components: Sequence[Settings]) -> list[str]:
    """For run.json. From the other keys, analysis learns how a run behaved that is older than a setting."""
    chosen = config.model_dump(exclude_defaults=True, exclude={"method"})
    keys = [key for key, _ in flatten(chosen) if key not in BEFORE_SETTING]
    options = [option for part in components for option in part.model_dump(exclude_defaults=True)]
    keys += [f"method.{option}" for option in options]
    for key, _ in flatten(config.method):
        if "." in key and key.rpartition(".")[2] in ("name", *options):  # of a part that replaces the method's own
            keys.append(f"method.{key}")
    settings = dict(flatten(config.model_dump()))
    return keys + [key for key, before in BEFORE_SETTING.items() if settings[key] != before]


def chosen_keys(record: dict[str, Any], config: Config) -> list[str]:
    """Those that were not at their default when the run began. Later, an earlier release's default looks alike."""
    keys = record.get("chosen", record.get("non_default", []))
    if config.method["name"] in ("track", "steer") and "method.target" not in keys:
        return [key for key in keys if key != "method.relative"]  # it came with the default curve
    return keys


def differences(first: Config, second: Config, ignored: Collection[str] = MAY_CHANGE) -> dict[str, list[Any]]:
    """Both values of each setting that differs, outside the `ignored` keys and sections. An absent one is None."""
    one, other = (dict(flatten(config.model_dump(mode="json"))) for config in (first, second))
    prefixes = tuple(f"{key}." for key in ignored)
    differing = {}
    for key in one | other:
        in_both = key in one and key in other
        # An option that one method lacks belongs to another method, or to a later release of the same.
        lone_option = not in_both and key.startswith("method.") and not key.endswith((".name", ".control"))
        if not (in_both and one[key] == other[key]) and not lone_option and not f"{key}.".startswith(prefixes):
            differing[key] = [one.get(key), other.get(key)]
    return differing


def refuse_other_settings(run: Path, changed: dict[str, list[Any]], reason: str = "") -> None:
    lines = [f"  {key}: {there!r} there, {now!r} now" for key, (there, now) in changed.items()]
    if lines:
        lines += [reason] if reason else []
        raise UserError("\n".join([f"{run} holds a run with other settings:", *lines, BRANCH.format(run)]))


def refuse_changes(subject: object, changes: dict[str, str], accepted: Sequence[str], remedy: str = "") -> None:
    """`changes` describes each input that is not what it was, under the digest of what it is now."""
    changes = {digest: change for digest, change in changes.items() if digest not in accepted}
    if changes:
        remedy = remedy or f"Put back what it was started with, or: {BRANCH.format(subject)}"
        accept = shlex.quote(json.dumps([*accepted, *changes], separators=(",", ":")))
        raise UserError(
            f"{subject}: {'; '.join(changes.values())}.\n{remedy}\n"
            f"To go on regardless, add accept_changes={accept} to the run's settings"
        )


def code_of(config: Config) -> dict[str, str]:
    """The digests of the user's own rewards and methods."""
    return plugin_digests([*config.all_rewards, *(part["name"] for part in _parts(config.method))])


def changed_code(record: dict[str, Any], digests: dict[str, str]) -> dict[str, str]:
    then = record.get("plugins", {})
    changed = [key for key, digest in digests.items() if then.get(key, digest) != digest]
    return {digests[key]: f"{key.rpartition(':')[0]} has been edited" for key in changed}


def changed_model(record: dict[str, Any], digest: str | None) -> dict[str, str]:
    if not digest or record.get("model_digest") in (None, digest):
        return {}
    return {digest: "`model` no longer holds the weights that the run started from"}


def changed_data(record: dict[str, Any], data: dict[str, Any]) -> dict[str, str]:
    changes = {}
    for key in data if "data" in record else ():
        sides = [sets if key == "eval" else [sets] for sets in (record["data"][key], data[key])]
        old, new = ([entry["fingerprint"] for entry in sets] for sets in sides)
        if old != new:
            there, now = (", ".join(map("{source} ({problems} problems)".format_map, sets)) or "none" for sets in sides)
            digest = hashlib.sha256(repr(new).encode()).hexdigest()[:16]
            changes[digest] = f"other problems in data.{key}: {there} there, {now} now"
    return changes


def check_base_model(run: Path, digest: str | None) -> None:
    changes = changed_model(read_record(run), digest)
    refuse_changes(run, changes, stored_config(run).accept_changes, "Put that model back, or name it in config.yaml")
