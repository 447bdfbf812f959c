"""The keys of a sweep file. docs/sweeps.md explains them."""

import contextlib
import itertools
import json
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from rft.config import Name, Names
from rft.errors import UserError, suggest
from rft.evaluation.options import Options, choose_label
from rft.settings import MAX_DEPTH, MAX_YAML_BYTES, Settings, merge, read_yaml, validate

MAX_RUNS = 5000
TOO_MANY = f"makes over {MAX_RUNS:,} runs, which is the most that a sweep may have"

Section = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]
Seeds = Annotated[list[NonNegativeInt], Field(min_length=1)]
Sets = Annotated[Names, Field(min_length=1)]


class Evaluation(Options):
    """One `rft eval`. A setting that is left out is the protocol's, or else the run's."""

    data: Sets
    protocol: Name | None = None
    label: Name | None = None
    checkpoint: Literal["last", "best"] = "last"
    optional: bool = False
    """Only if `--only` names its label."""

    @property
    def overrides(self) -> dict[str, Any]:
        return self.model_dump(include=set(Options.model_fields), exclude_unset=True)

    @property
    def folder_name(self) -> str:
        """Under `evals/`."""
        label = choose_label(self.protocol, self.overrides, self.label)
        return f"{label}-best" if self.checkpoint == "best" else label

    def arguments(self) -> list[str]:
        given = self.overrides | self.model_dump(include={"protocol", "label"}, exclude_none=True)
        if self.checkpoint == "best":
            given["label"] = self.folder_name
        return ["--data", *self.data, *itertools.starmap(as_flag, given.items())]


def as_flag(key: str, value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        return f"--set={key}={json.dumps(value, ensure_ascii=False)}"
    return f"--{key.replace('_', '-')}={value}"


def _rising_fractions(bounds: tuple[str, str]) -> tuple[str, str]:
    with contextlib.suppress(ZeroDivisionError):
        if Fraction(bounds[0]) < Fraction(bounds[1]):
            return bounds
    raise ValueError("give a lower and a higher rate, as in [1/16, 15/16]")


class Prepared(Settings):
    """A set that the sweep makes before it trains."""

    data: Sets
    limit: PositiveInt | None = None
    pass_rate: Annotated[tuple[str, str], AfterValidator(_rising_fractions)] | None = None
    """Keep the problems that the untrained model solves at a rate strictly between these."""


class Analysis(Settings):
    enabled: bool = True
    paper: Name | None = None
    baseline: Name | None = None
    select_on: Name | None = None


class Part(Settings):
    """The keys of a sweep that a named run, and `--set`, may have too."""

    base: Name | None = None
    grid: Section = {}
    slurm: Section = {}
    eval: list[Section] = []
    optional: bool = False


class Scale(Part):
    """The keys of a sweep that a scale may change."""

    set: Section = {}
    runs: dict[Name, Section] = {}
    prepare: dict[Name, Section] = {}
    seeds: Seeds | None = None
    only: Names = []


class SweepFile(Scale):
    untrained: bool = False
    analysis: Annotated[Analysis, BeforeValidator(lambda on: {"enabled": on} if isinstance(on, bool) else on)] = (
        Analysis()
    )
    shapes: dict[Name, Section] = {}
    scales: dict[Name, Scale] = {}

    def at_scale(self, name: str) -> "SweepFile":
        """`paper` is the file as it stands, and `smoke` needs no entry."""
        known = {"paper": Scale(), "smoke": Scale(), **self.scales}
        if name not in known:
            raise UserError(f"--scale: the file has no `scales.{name}`. {suggest(name, known)}")
        scale = known[name]
        changes = scale.model_dump(exclude_unset=True)
        for key in ("set", "slurm", "grid"):
            changes[key] = merge(getattr(self, key), getattr(scale, key))
        for key in ("runs", "prepare"):
            own, scaled = getattr(self, key), getattr(scale, key)
            changes[key] = {entry: merge(own.get(entry, {}), scaled.get(entry, {})) for entry in own | scaled}
        return self.model_copy(update=changes)


def read_sweep_file(path: Path) -> SweepFile:
    """Our YAML reader takes seconds for thousands of runs, so libyaml's counts them first."""
    room = [MAX_RUNS]  # for more nodes, in each list or mapping that is open
    with contextlib.suppress(OSError, yaml.YAMLError), path.open("rb") as file:
        for event in yaml.parse(file.read(MAX_YAML_BYTES), getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            room[-1] -= isinstance(event, yaml.NodeEvent)
            if room[-1] < 0:
                raise UserError(f"{path} {TOO_MANY}")
            if isinstance(event, yaml.CollectionStartEvent):
                room.append(2 * MAX_RUNS if isinstance(event, yaml.MappingStartEvent) else MAX_RUNS)
            elif isinstance(event, yaml.CollectionEndEvent):
                room.pop()
            if len(room) > MAX_DEPTH:
                break
    return validate(SweepFile, read_yaml(path))
