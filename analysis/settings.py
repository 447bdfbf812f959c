"""The settings that decide what a run learns, in a form that compares across releases."""

import re
from collections import defaultdict
from typing import Any

from analysis.runs import Run

# These say where and how fast a run goes, and what it records, but not what it learns.
OPERATIONAL_KEYS = (
    *("seed", "out", "accept_changes", "data.eval", "data.max_too_long"),
    # The problems' fingerprint tells whether these made a difference.
    *("data.prompt_column", "data.answer_column", "data.any_of", "data.skip_blank"),
    *("eval.every", "optim.micro_batch_tokens", "rollout.memory_gb"),
    *("compute.device", "compute.threads", "compute.compile", "compute.share_prefixes"),
    *("compute.activation_checkpointing", "compute.merge_responses"),
    *("grader.workers", "grader.timeout", "grader.memory_mb"),
    *("vllm.tensor_parallel", "vllm.memory_fraction", "vllm.sleep", "vllm.max_gap"),
)
OPERATIONAL_SECTIONS = ("wandb.", "checkpoint.", "log.", "ledger.", "vllm.engine.")

VERSION = "version of "
PARTS = ("advantage", "objective", "control")

SECOND_NAMES = {"steer": "track"}
# A run from before one of these options existed behaved as this value does, which is not the default.
BEFORE_OPTIONS = {"kl_cov": {"select": "rollout"}, "clip_cov": {"select": "rollout"}}


def defining_settings(run: Run) -> dict[str, Any]:
    settings = {
        key: value
        for key, value in run.settings.items()
        if key not in OPERATIONAL_KEYS and not key.startswith(OPERATIONAL_SECTIONS)
    }
    for key, value in BEFORE_OPTIONS.get(str(run.method), {}).items():
        settings.setdefault(f"method.{key}", value)
    names: list[str] = []
    for options in settings.get("method.filters") or []:
        options = BEFORE_OPTIONS.get(options["name"], {}) | options
        repeats = sum(name.rstrip("'") == options["name"] for name in names)
        names.append(options["name"] + "'" * repeats)
        settings |= {f"filter.{names[-1]}.{key}": value for key, value in options.items() if key != "name"}
    for part in PARTS:
        name = settings.pop(f"method.{part}", None)  # a part with no options may be given by its name alone
        if name:
            settings[f"method.{part}.name"] = name
    # A method or a reward whose file was edited is another one.
    for spec, digest in (run.record.get("plugins") or {}).items():
        settings[VERSION + spec.rpartition(":")[0]] = digest[:8]
    return settings | {"method.filters": names, "data.fingerprint": run.train_fingerprint}


def with_later_defaults(settings: dict[Run, dict[str, Any]]) -> dict[Run, dict[str, Any]]:
    """Fills in the settings that a run is too old to have.

    Later runs list in `non_default` each setting that departs from how older runs behaved. Any other value that one of
    them has is therefore that of the older run too.
    """

    def family(own: dict[str, Any]) -> str:
        return repr((kind_of(own), own["method.filters"]))

    def scope(own: dict[str, Any], key: str) -> str:
        """A method's options mean nothing to another method."""
        return family(own) if key.startswith(("method.", "filter.")) else ""

    defaults: dict[tuple[str, str], Any] = {}
    # Seeds of all ages list their settings in one order, that of the fullest, for labels and sorting.
    orders: dict[str, dict[str, None]] = defaultdict(dict)
    for run, own in sorted(settings.items(), key=lambda item: -len(item[1])):
        orders[family(own)].update(dict.fromkeys(own))
        for key, value in own.items():
            as_recorded = re.sub(r"^filter\..*\.", "method.", key)
            is_default = "non_default" in run.record and as_recorded not in run.record["non_default"]
            if is_default and not key.startswith(VERSION):
                defaults[scope(own, key), key] = value
    filled = {}
    for run, own in settings.items():
        known = {key: value for (whose, key), value in defaults.items() if whose == scope(own, key)} | own
        filled[run] = {key: known[key] for key in [*orders[family(own)], *known] if key in known}
        _drop_idle_settings(filled[run])
    return filled


def method_of(settings: dict[str, Any]) -> str | None:
    name = settings.get("method.name")
    return SECOND_NAMES.get(str(name), name)


def additions_of(settings: dict[str, Any]) -> list[str]:
    parts = [settings.get(f"method.{part}.name") for part in PARTS]
    return [*filter(None, parts), *settings.get("method.filters", [])]


def kind_of(settings: dict[str, Any]) -> str:
    """The same for runs whose methods have the same options."""
    return repr((method_of(settings), [settings.get(f"method.{part}.name") for part in PARTS]))


def _drop_idle_settings(settings: dict[str, Any]) -> None:
    """Values that only spell out a default, or that nothing reads, set no arm apart."""
    rewards = settings.get("reward")
    first, *others = rewards if isinstance(rewards, list) and rewards else [rewards]
    if first and not others:
        settings["reward"] = first
    if isinstance(settings.get("data.train"), list) and len(settings["data.train"]) == 1:
        settings["data.train"] = settings["data.train"][0]
    idle = {
        "correct": settings.get("correct") in (None, first),
        "reward_weights": all(weight == 1 for weight in settings.get("reward_weights") or []),
        "lora.alpha": not settings.get("lora.rank"),
        "lora.freeze_experts": True,  # it only lets a run start
        "own_warm_start": not str(settings["model"]).startswith("lab:"),
        "grader.strict": "math" not in (first, *others, settings.get("correct")),
    }
    for key in filter(idle.get, idle):
        settings.pop(key, None)
