"""From a preset or a YAML file, plus overrides, to a checked config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.errors import UserError
from rft.settings import flatten, merge, parse_override, read_yaml, validate

PRESETS = Path(__file__).parent


class _MethodSection(dict[str, Any]):
    """With every option spelt out."""

    named: dict[str, Any]
    """As it was written."""


def load_config(source: str | Path | None = None, *overrides: str | Mapping[str, Any]) -> Config:
    """Reads a YAML file or a preset, applies `key=value` strings or mappings in order, and checks the result.

    Every default is filled in, the method's too.
    """
    from rft.methods import build_algorithm  # it needs torch, which `--help` should not wait for

    layers = [parse_override(layer) if isinstance(layer, str) else layer for layer in overrides]
    named = _override(_read_source(source), merge(*map(_with_named_parts, layers)))
    values = merge({"data": {}, "method": {"name": "grpo"}}, named)
    if not isinstance(values["method"], dict):
        raise UserError(f"method is a section: write method.name={values['method']}")
    algorithm = build_algorithm(values["method"], values.pop("method_defaults", None) or {})
    method = _MethodSection(algorithm.resolved())
    method.named = named.get("method", {})
    if algorithm.dynamic_rounds > 1:
        values = merge({"rollout.dynamic_rounds": algorithm.dynamic_rounds}, values)
    config = validate(Config, values).model_copy(update={"method": method})
    if algorithm.dynamic_rounds > config.rollout.dynamic_rounds == 1:
        raise UserError(
            f"method {algorithm.name} samples groups again: raise rollout.dynamic_rounds, "
            "or use method.advantage=dapo method.clip_high=0.28"
        )
    _check_updates(config)
    algorithm.check(config.optim.updates)
    return config


def named_settings(config: Config) -> dict[str, Any]:
    """Those that a file, a preset or an override gave."""
    named = config.model_dump(mode="json", exclude_unset=True)
    if isinstance(config.method, _MethodSection):
        named["method"] = config.method.named
    return named


def _read_source(source: str | Path | None, parents: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The settings of a file or preset, on top of those of its `base`."""
    if source is None:
        return {}
    presets = {path.stem: path for path in PRESETS.glob("*.yaml")}
    path = Path(source).expanduser()
    if parents and (parents[-1].parent / path).is_file():
        path = parents[-1].parent / path
    elif not path.is_file():
        if (path / "config.yaml").is_file() and str(source) not in presets:
            raise UserError(f"{source} is a run. To resume it, give its config: {path / 'config.yaml'}")
        if str(source) not in presets:
            raise UserError(f"{source} is neither a file nor a preset ({', '.join(sorted(presets))})")
        path = presets[str(source)]
    if path.resolve() in parents:
        raise UserError(f"{path} is its own base")
    values = read_yaml(path)
    base = values.pop("base", None)
    return _override(_read_source(base and str(base), (*parents, path.resolve())), merge(values))


def _override(lower: dict[str, Any], upper: dict[str, Any]) -> dict[str, Any]:
    from rft.methods import find_row, override_section

    merged = merge(lower, upper)
    if isinstance(lower.get("method"), dict) and isinstance(upper.get("method"), dict):
        merged["method"] = override_section(lower["method"], upper["method"])
        # A stored config spells out its method's default, which another method must not inherit.
        old, new = (find_row(each["method"].get("name", "grpo")).dynamic_rounds for each in (lower, merged))
        if old != new and dict(flatten(lower)).get("rollout.dynamic_rounds") == old:
            merged = merge(merged, {"rollout.dynamic_rounds": dict(flatten(upper)).get("rollout.dynamic_rounds", new)})
    return merged


def _with_named_parts(layer: Mapping[str, Any]) -> dict[str, Any]:
    """`method.control=track` as `method.control.name=track`, so that a later option does not take the name's place."""
    from rft.methods.section import REPLACEABLE

    nested = merge(layer)
    method = nested.get("method")
    if isinstance(method, dict):
        method |= {kind: {"name": method[kind]} for kind in REPLACEABLE if isinstance(method.get(kind), str)}
    return nested


def _check_updates(config: Config) -> None:
    optim, responses = config.optim, config.rollout.prompts * config.rollout.samples
    if optim.updates % optim.epochs:
        raise UserError(f"optim.updates ({optim.updates}) must be a multiple of optim.epochs ({optim.epochs})")
    if optim.updates // optim.epochs > responses:
        raise UserError(
            f"optim.updates: {responses} responses cannot be split into {optim.updates // optim.epochs} parts. "
            "Lower it, or raise optim.epochs or rollout.prompts"
        )
