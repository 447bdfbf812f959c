"""What every typed setting shares: YAML with useful errors, `key=value` overrides, and validation."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from rft.errors import UserError, suggest
from rft.latex import DOUBLE_QUOTED, Backslashes

MAX_YAML_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 200_000
_TOO_DEEP = f"a value holds itself, or is nested over {MAX_DEPTH} levels deep"


class Settings(BaseModel):
    """Frozen, and strict about unknown keys. The string under a field is its documentation."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


class Kind(Enum):
    """Marks a field or a section, as `Annotated[int, Kind.FREE]`. Any other setting is fixed once a run has begun."""

    FREE = "decides where and how fast a run goes, or what it records, but not what it learns"
    SOURCE = "says where problems are. It may change, since the problems themselves are compared"
    READING = "is an argument of `load_problems`, and may change for the same reason"


def keys_of_kind(schema: type[BaseModel], *kinds: Kind) -> set[str]:
    """The dotted keys of the fields and sections that are marked with one of `kinds`."""
    keys = set()
    for name, field in schema.model_fields.items():
        if any(kind in field.metadata for kind in kinds):
            keys.add(name)
        elif isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            keys |= {f"{name}.{key}" for key in keys_of_kind(field.annotation, *kinds)}
    return keys


class _Loader(yaml.SafeLoader):
    """Reads `1e-4` as a number and `"\\boxed"` as LaTeX, and refuses a repeated key or an endless value."""

    # Dates and YAML 1.1's other numbers (`007`, `1_0`, `12:30`) stay text: they are usually names.
    yaml_implicit_resolvers: ClassVar[dict[str, list[Any]]] = {  # type: ignore[misc]
        first: [entry for entry in entries if not entry[0].endswith((":timestamp", ":int", ":float"))]
        for first, entries in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str | bytes, source: str | None) -> None:
        super().__init__(text)
        self._backslashes = Backslashes(source)

    def scan_flow_scalar(self, style: str) -> yaml.ScalarToken:
        if style == '"':
            end = DOUBLE_QUOTED.match(self.buffer, self.pointer).end()  # type: ignore[union-attr]
            quoted = self.buffer[self.pointer : end]
            mended = self._backslashes.in_string(quoted, self.line + 1)
            if mended != quoted:
                self.buffer = self.buffer[: self.pointer] + mended + self.buffer[end:]
        return super().scan_flow_scalar(style)

    def fetch_flow_collection_start(self, token: type[yaml.Token]) -> None:
        if self.flow_level > MAX_DEPTH:  # the scanner's time is quadratic in it
            raise RecursionError
        super().fetch_flow_collection_start(token)

    def construct_document(self, node: yaml.Node) -> Any:
        """Follows each alias, as everything that later walks the settings would."""
        pending, count = [(node, 0)], 0
        while pending:
            inner, depth = pending.pop()
            if depth > MAX_DEPTH:
                raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=inner.start_mark)
            count += 1
            if count > MAX_VALUES:
                problem = f"with its aliases spelled out, it holds over {MAX_VALUES:,} values"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=inner.start_mark)
            if isinstance(inner, yaml.MappingNode):
                for key, value in inner.value:
                    dots = key.value.count(".") if isinstance(key, yaml.ScalarNode) else 0
                    pending += [(key, depth + 1), (value, depth + 1 + dots)]
            elif isinstance(inner, yaml.SequenceNode):
                pending += [(value, depth + 1) for value in inner.value]
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"`{key.value}` is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?(0|[1-9]\d*)$"), list("-+0123456789"))
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)$"),
    list("-+.0123456789"),
)


def _load(text: str | bytes, source: str | None = None) -> Any:
    loader = _Loader(text, source)
    try:
        return loader.get_single_data()
    except RecursionError:
        raise yaml.MarkedYAMLError(problem=_TOO_DEEP, problem_mark=loader.get_mark()) from None
    except (ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:  # such as `!!int a`
        raise yaml.MarkedYAMLError(problem=f"a value cannot be read as its type: {error}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_YAML_BYTES:
            raise UserError(f"{path} is over 1 MB, too large for a settings file")
        content = _load(path.read_bytes(), str(path))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        context = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise UserError(f"{path}{line}: {error.problem}{context}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not UTF-8 or UTF-16 text: {error}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold `key: value` lines")
    return content or {}


def parse_override(text: str) -> dict[str, Any]:
    """`optim.lr=1e-4` as `{"optim.lr": "1e-4"}`. Only lists, mappings, quotes and null are read as YAML."""
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise UserError(f"`{text}` is not of the form key=value")
    if key.count(".") > MAX_DEPTH:
        raise UserError(f"{key:.60}: {_TOO_DEEP}")
    if value != "null" and not value.startswith(("[", "{", '"', "'")):
        return {key: value}
    try:
        return {key: _load(value, key)}
    except yaml.YAMLError as error:
        cause = getattr(error, "problem", "it holds a control character")
        raise UserError(f"{key}: cannot read `{value:.200}` ({cause}); check its brackets and quotes") from None


def typed(value: Any) -> Any:
    """Options that another library reads: `key=false` arrives as text, which it would take as true."""
    if isinstance(value, dict):
        return {key: typed(inner) for key, inner in value.items()}
    if isinstance(value, str):
        with suppress(ValueError):
            scalar = json.loads(value.lower())
            if isinstance(scalar, bool | int | float):
                return scalar
    return value


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings in which later layers win. A dotted key stands for nesting."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for dotted, value in layer.items():
            key, dot, rest = str(dotted).partition(".")
            value = {rest: value} if dot else value
            if isinstance(value, Mapping):
                earlier = merged.get(key)
                value = merge(earlier if isinstance(earlier, dict) else {}, value)
            merged[key] = value
    return merged


def flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


S = TypeVar("S", bound=BaseModel)


def validate(schema: type[S], values: Mapping[str, Any], prefix: str = "") -> S:
    """Builds `schema`, or raises a UserError with one line for each wrong key."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key, siblings = _locate(schema, fault["loc"])
            faults.setdefault(key, _explain(f"{prefix}{key}".rstrip("."), fault, siblings))
        raise UserError("\n".join(faults.values())) from None


def _locate(schema: Any, location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """The dotted key of a pydantic error, and the keys that are valid beside it."""
    parts, siblings = [], []
    for part in location:
        if not hasattr(schema, "model_fields"):
            break
        parts.append(str(part))
        fields = schema.model_fields
        # A key that belongs in a section is the likeliest thing to be meant.
        inner = [name for name, field in fields.items() if part in getattr(field.annotation, "model_fields", ())]
        siblings = [f"{name}.{part}" for name in inner] or list(fields)
        schema = fields[part].annotation if part in fields else None
    return ".".join(parts), siblings


def _explain(key: str, fault: Mapping[str, Any], siblings: list[str]) -> str:
    if fault["type"] == "extra_forbidden":
        return f"unknown setting {key}. {suggest(str(fault['loc'][-1]), siblings)}"
    if fault["type"] == "missing" and isinstance(fault["loc"][-1], str):
        return f"{key} is required"
    if fault["type"] == "model_type":
        return f"{key} is a section, which takes keys of its own, not the value {fault['input']!r}"
    if fault["type"] == "value_error":
        return f"{key}: {fault['ctx']['error']}".removeprefix(": ")
    return f"{key}: {fault['msg'].lower()}, not {fault['input']!r}"
