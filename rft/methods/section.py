"""From a config's `method` section to an Algorithm.

`name` chooses a row of table.py. The options of the row's own parts stand beside it, and a part that replaces one of
them, or a further filter, has its options in its own braces.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from rft.errors import UserError, suggest
from rft.methods.algorithm import Algorithm
from rft.methods.parts import Advantage, Control, Filter, Method, Objective, Part
from rft.methods.table import BUILT_IN, PARTS, Row
from rft.plugins import is_plugin, load_plugin
from rft.settings import merge, validate

KINDS: dict[str, type[Part]] = {"advantage": Advantage, "objective": Objective, "control": Control, "filter": Filter}
HOOKS = {
    "advantage": ("advantages", "plan"),
    "objective": ("loss",),
    "control": ("term", "loss", "prepare"),
    "filter": ("keep",),
}
REPLACEABLE = ("advantage", "objective", "control")

Options = dict[str, Any]


@dataclass(frozen=True)
class _Choice:
    """A part before it is built."""

    name: str
    part: type[Part]
    options: Options
    defaults: Options

    def build(self, prefix: str) -> Any:
        return validate(self.part, self.defaults | self.options, prefix)


def build_algorithm(section: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Algorithm:
    """`defaults` holds, by the name of a method or a part, options that the section may override."""
    defaults = _checked_defaults(defaults or {})
    options = dict(section)
    name = options.pop("name", "grpo")
    row = find_row(name)
    entries = options.pop("filters", None) or []
    extra = [_choose("filter", entry, defaults) for entry in (entries if isinstance(entries, list) else [entries])]

    given = {kind: options.pop(kind) for kind in REPLACEABLE if kind in options}
    if row.advantage == row.objective and given.keys() - {"control"}:
        raise UserError(
            f"method {name} decides the advantage and the objective together, so neither can be replaced. "
            "Write it as a subclass of rft.Advantage, rft.Objective or rft.Control"
        )
    wanted = {kind: entry for kind, entry in given.items() if _name_of(entry) not in (None, "none")}
    replaced = {kind: _choose(kind, entry, defaults) for kind, entry in wanted.items()}
    if "objective" in replaced and "aggregation" in row.options:
        # How tokens are averaged is what the method is, whatever their loss.
        replaced["objective"].defaults["aggregation"] = row.options["aggregation"]
    row_defaults = row.options | defaults.get(name, {})
    own = {}
    for kind, part_name in row.parts.items():
        if kind not in given:
            part = find_part(kind, part_name)
            own[kind] = _Choice(part_name, part, {}, _owned(part, row_defaults))
    if missing := {"advantage", "objective"} - own.keys() - replaced.keys():
        raise UserError(f"method.{min(missing)} needs a name: a method cannot do without one")
    for choice in extra:
        for key in _owned(choice.part, options):
            if not any(key in other.part.model_fields for other in (*own.values(), *replaced.values())):
                raise UserError(
                    f"method.{key}: an added filter has its own options, as [{{name: {choice.name}, {key}: ...}}]"
                )
    _hand_out(options, own, replaced)

    parts = {kind: choice.build("method.") for kind, choice in own.items()}
    if row.advantage == row.objective:
        parts["objective"] = parts["advantage"]
    parts |= {kind: choice.build(f"method.{kind}.") for kind, choice in replaced.items()}
    filters = [(row.filter, parts["filter"])] if row.filter else []
    filters += [(choice.name, choice.build("method.filters.")) for choice in extra]
    return Algorithm(
        name,
        parts["advantage"],
        parts["objective"],
        parts.get("control"),
        filters,
        replaced={kind: replaced[kind].name if kind in replaced else None for kind in given},
        named_after_filter=row.filter is not None,
        dynamic_rounds=row.dynamic_rounds,
    )


def find_row(name: Any, key: str = "method.name") -> Row:
    """A user's class stands in for the parts of GRPO that it is."""
    if isinstance(name, str) and is_plugin(name):
        found = load_plugin(name)
        kinds: Options = {kind: name for kind, base in KINDS.items() if _is_subclass(found, base)}
        if not kinds:
            raise UserError(
                f"{key}: {name} must be a subclass of rft.GRPO, rft.Method, rft.Advantage, rft.Objective, "
                "rft.Control or rft.Filter"
            )
        return replace(Row(), **kinds)
    if not isinstance(name, str) or name not in BUILT_IN:
        raise UserError(f"{key}: there is no method `{name}`. {suggest(str(name), BUILT_IN)}")
    return BUILT_IN[name]


def find_part(kind: str, name: str) -> type[Part]:
    key = "method.filters" if kind == "filter" else f"method.{kind}"
    if is_plugin(name):
        found = load_plugin(name)
        if not _is_subclass(found, KINDS[kind]):
            raise UserError(f"{key}: {name} must be a subclass of rft.{KINDS[kind].__name__}")
        if all(getattr(found, hook) is getattr(KINDS[kind], hook) for hook in HOOKS[kind]):
            raise UserError(f"{key}: {name} would do nothing. It must define `{'` or `'.join(HOOKS[kind])}`")
        return found
    if name in PARTS[kind]:
        return PARTS[kind][name]
    for other, names in PARTS.items():
        if name in names:
            raise UserError(f"{key}: {name} is {_a(other)}, not {_a(kind)}. Choose from {', '.join(PARTS[kind])}")
    raise UserError(f"{key}: there is no {kind} `{name}`. {suggest(name, PARTS[kind])}")


def override_section(lower: Options, upper: Options) -> Options:
    """`upper` on top of `lower`. A stored section spells out defaults, which another part must not inherit."""
    lower = dict(lower)
    changed = [
        key for key in ("name", *REPLACEABLE) if _name_of(upper.get(key, {})) not in ({}, _name_of(lower.get(key)))
    ]
    if changed:
        row = find_row(lower.get("name", "grpo"))
        parts = [find_part(kind, name) for kind, name in row.parts.items()]
        defaults = {key: field.default for part in parts for key, field in part.model_fields.items()} | row.options
        lower = {key: value for key, value in lower.items() if key not in defaults or value != defaults[key]}
    for kind in REPLACEABLE:
        if kind in changed:
            lower.pop(kind, None)
        elif isinstance(lower.get(kind), str) and isinstance(upper.get(kind), Mapping):
            lower[kind] = {"name": lower[kind]}
    return merge(lower, upper)


def _name_of(entry: Any) -> Any:
    """Empty for options that come without a name."""
    return entry.get("name", {}) if isinstance(entry, Mapping) else entry


def _choose(kind: str, entry: Any, defaults: Mapping[str, Options]) -> _Choice:
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = options.pop("name", None)
    if not isinstance(name, str):
        raise UserError(f"method: each {kind} is a name, or {{name: NAME, option: ...}}, not {entry!r}")
    part = find_part(kind, name)
    if issubclass(part, Method):
        raise UserError(f"method.{kind}: {name} is a whole method. Give it as method.name")
    return _Choice(name, part, options, _owned(part, defaults.get(name, {})))


def _hand_out(options: Options, own: dict[str, _Choice], replaced: dict[str, _Choice]) -> None:
    """Gives each option that stands beside `name` to the part that has it."""
    choices = [*own.values(), *replaced.values()]
    for key, value in options.items():
        owners = [choice for choice in choices if key in choice.part.model_fields]
        if not owners:
            known = {option for choice in choices for option in choice.part.model_fields}
            raise UserError(
                f"unknown setting method.{key}. {suggest(key, sorted(known | {'name', 'filters', *REPLACEABLE}))}"
            )
        if len(owners) > 1:
            owners = [choice for choice in owners if key not in choice.options] or owners
        names = list(dict.fromkeys(choice.name for choice in owners))
        if len(names) > 1:
            raise UserError(
                f"method.{key} could be meant for {' or '.join(names)}. "
                f"Give {names[-1]} its own, as {{name: {names[-1]}, {key}: ...}}"
            )
        for choice in owners:
            choice.options[key] = value


def _checked_defaults(defaults: Any) -> Mapping[str, Options]:
    if not isinstance(defaults, Mapping) or not all(isinstance(entry, Mapping) for entry in defaults.values()):
        raise UserError("method_defaults must map each method's name to its options")
    for name, options in defaults.items():
        parts = [names[name] for names in PARTS.values() if name in names]
        if name in BUILT_IN or not parts:
            parts = [find_part(*entry) for entry in find_row(name, "method_defaults").parts.items()]
        known = {option for part in parts for option in part.model_fields}
        for key in options.keys() - known:
            raise UserError(f"unknown setting method_defaults.{name}.{key}. {suggest(key, sorted(known))}")
    return defaults


def _owned(part: type[Part], options: Options) -> Options:
    return {key: value for key, value in options.items() if key in part.model_fields}


def _is_subclass(found: Any, base: type) -> bool:
    return isinstance(found, type) and issubclass(found, base)


def _a(kind: str) -> str:
    return f"an {kind}" if kind[0] in "ao" else f"a {kind}"
