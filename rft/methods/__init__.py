"""The methods, one file each, by the names that `method.name` takes."""

import importlib
from collections.abc import Mapping
from typing import Any

from rft.errors import UserError, suggest
from rft.methods.algorithm import Algorithm
from rft.methods.base import Filter, Method
from rft.methods.grpo import GRPO
from rft.plugins import is_plugin, load_plugin
from rft.settings import validate

BUILT_IN = {
    "grpo": "grpo:GRPO",
    "ppo": "ppo:PPO",
    # Entropy dynamics
    "clip_b": "clip_b:ClipB",
    "clip_v": "clip_v:ClipV",
    "sign_mask": "sign_mask:SignMask",
    # Flexible entropy control
    "region_clip": "region_clip:RegionClip",
    "dynamic_upper": "dynamic_clip:DynamicUpper",
    "dynamic_lower": "dynamic_clip:DynamicLower",
    "id": "two_phase:ID",
    "did": "two_phase:DID",
    "od": "od:OD",
    # EntroPIC
    "entropic": "entropic:EntroPIC",
    "group_mask": "group_mask:GroupMask",
    # Ours
    "track": "track:Track",
    "steer": "track:Steer",
    # Baselines
    "clip_higher": "asymmetric_clip:ClipHigher",
    "clip_lower": "asymmetric_clip:ClipLower",
    "entropy_bonus": "entropy_bonus:EntropyBonus",
    "aec": "aec:AEC",
    "nsr": "decomposed:NSR",
    "psr": "decomposed:PSR",
    "w_reinforce": "decomposed:WReinforce",
    "clip_cov": "clip_cov:ClipCov",
    "kl_cov": "kl_cov:KLCov",
    "dmmpt": "dmmpt:DMMPT",
    "top_entropy": "top_entropy:TopEntropy",
    "gspo": "gspo:GSPO",
    "sapo": "sapo:SAPO",
    "cispo": "cispo:CISPO",
    "dr_grpo": "dr_grpo:DrGRPO",
    "maxrl": "maxrl:MaxRL",
    "pass_at_k": "pass_at_k:PassAtK",
    "pkpo": "pass_at_k:PKPO",
    "qae": "qae:QAE",
    "ce_gppo": "ce_gppo:CEGPPO",
    "dppo": "dppo:DPPO",
    "steer_reweight": "steer_reweight:SteerReweight",
}


def find(name: Any, key: str = "method.name") -> type[Method] | type[Filter]:
    if isinstance(name, str) and is_plugin(name):
        found = load_plugin(name)
        if not (isinstance(found, type) and issubclass(found, Method | Filter)):
            raise UserError(f"{key}: {name} must be a subclass of rft.GRPO, rft.Method or rft.Filter")
        return found
    if not isinstance(name, str) or name not in BUILT_IN:
        raise UserError(f"{key}: there is no method `{name}`. {suggest(str(name), BUILT_IN)}")
    module, _, attribute = BUILT_IN[name].partition(":")
    return getattr(importlib.import_module(f"rft.methods.{module}"), attribute)


def build_algorithm(section: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Algorithm:
    """Builds a config's `method` section. `defaults` holds, by method name, options that the section may override."""
    defaults = defaults or {}
    if not isinstance(defaults, Mapping) or not all(isinstance(entry, Mapping) for entry in defaults.values()):
        raise UserError("method_defaults must map each method's name to its options")
    for known in defaults:
        find(known, "method_defaults")
    options = dict(section)
    name, entries = options.pop("name", "grpo"), options.pop("filters", None) or []
    chosen = find(name)
    options = {**defaults.get(name, {}), **options}
    filters = [_build_filter(entry, defaults) for entry in (entries if isinstance(entries, list) else [entries])]
    if issubclass(chosen, Method):
        return Algorithm(name, validate(chosen, options, "method."), filters)
    for_grpo = {key: options.pop(key) for key in GRPO.model_fields if key in options}
    method = validate(GRPO, chosen.objective_defaults | for_grpo, "method.")
    return Algorithm(name, method, [(name, validate(chosen, options, "method.")), *filters], named_after_filter=True)


def without_defaults(section: Mapping[str, Any]) -> dict[str, Any]:
    chosen = find(section["name"])
    fields = chosen.model_fields if issubclass(chosen, Method) else GRPO.model_fields | chosen.model_fields
    defaults = {key: field.default for key, field in fields.items()} | getattr(chosen, "objective_defaults", {})
    return {key: value for key, value in section.items() if key not in defaults or value != defaults[key]}


def _build_filter(entry: Any, defaults: Mapping[str, Any]) -> tuple[str, Filter]:
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = options.pop("name", None)
    chosen = find(name, "method.filters")
    if not issubclass(chosen, Filter):
        raise UserError(f"method.filters: {name} is an objective, not a filter; `rft methods` tells them apart")
    return name, validate(chosen, {**defaults.get(name, {}), **options}, "method.filters.")
