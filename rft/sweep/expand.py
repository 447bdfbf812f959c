"""A sweep file, expanded into named runs whose configs have all been checked."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, NonNegativeInt

from rft.config import Config, Name, Names
from rft.errors import UserError
from rft.evaluation.options import Options, choose_label
from rft.presets import load_config
from rft.settings import Settings, flatten, merge, read_yaml, validate
from rft.sweep.records import Goal
from rft.sweep.resources import Resources, analysis_resources, resources_for

MAX_RUNS = 5000
LONGEST_WORD = 40
LONGEST_NAME = 160

Section = Annotated[dict[str, Any], BeforeValidator(lambda value: {} if value is None else value)]


class Evaluation(Options):
    """The arguments of one `rft eval`. A setting that is left out is the protocol's, or else the run's."""

    data: Annotated[Names, Field(min_length=1)]
    protocol: Name | None = None
    label: Name | None = None

    @property
    def overrides(self) -> dict[str, Any]:
        return self.model_dump(exclude={"data", "protocol", "label"}, exclude_unset=True)

    def arguments(self) -> list[str]:
        def flag(key: str, value: Any) -> str:
            if value is None or isinstance(value, dict | list):
                return f"--set={key}={json.dumps(value, ensure_ascii=False)}"
            return f"--{key.replace('_', '-')}={value}"

        given = self.overrides | self.model_dump(include={"protocol", "label"}, exclude_none=True)
        return ["--data", *self.data, *itertools.starmap(flag, given.items())]


class Variant(Settings):
    """The keys that a whole sweep has, and that a named run may have too."""

    base: Name | None = None
    grid: Section = {}
    slurm: Section = {}
    eval: list[Section] = []


class SweepFile(Variant):
    set: Section = {}
    runs: dict[Name, Section] = {}
    seeds: Annotated[list[NonNegativeInt], Field(min_length=1)] | None = None
    analysis: bool = True
    shapes: dict[Name, Section] = {}


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    resources: Resources
    evaluations: list[Evaluation]

    @property
    def goal(self) -> Goal:
        return Goal(self.config.steps, [evaluation.arguments() for evaluation in self.evaluations])


@dataclass(frozen=True)
class Sweep:
    out: Path
    runs: list[Run]
    analysis: Resources | None
    shapes: dict[str, dict[str, Any]]


def load_sweep(path: Path, out: Path, profile: Mapping[str, Any]) -> Sweep:
    file = validate(SweepFile, read_yaml(path))
    variants = {name: _variant(file, name, values) for name, values in (file.runs or {"": {}}).items()}
    points = sum(math.prod(map(len, variant.grid.values())) for variant, _ in variants.values())
    if (count := points * len(file.seeds or [0])) > MAX_RUNS:
        raise UserError(f"{path} makes {count:,} runs, and a sweep may have {MAX_RUNS:,}")
    runs: dict[str, Run] = {}
    for name, (variant, overrides) in variants.items():
        if variant.base and (beside := path.parent / variant.base).is_file():
            variant = variant.model_copy(update={"base": str(beside)})
        for run in _expand(name, variant, overrides, file.seeds, out, profile):
            # Some file systems ignore case.
            if runs.setdefault(run.folder.name.lower(), run) is not run:
                raise UserError(f"two runs would be named {run.folder.name}: is a value or a seed repeated?")
    analysis = analysis_resources(profile, file.slurm) if file.analysis else None
    return Sweep(out, list(runs.values()), analysis, file.shapes)


def _variant(file: SweepFile, name: str, values: dict[str, Any]) -> tuple[Variant, dict[str, Any]]:
    """A named run's own keys on top of the sweep's, and its overrides of the config."""
    values = merge(values)
    own = {key: value for key, value in values.items() if key in Variant.model_fields}
    if isinstance(own.get("eval"), dict):
        del own["eval"]  # the config's section of that name
    named = validate(Variant, own, f"runs.{name}.")
    variant = Variant(
        base=named.base or file.base,
        grid=dict(flatten(file.grid)) | dict(flatten(named.grid)),
        slurm=merge(file.slurm, named.slurm),
        eval=named.eval if "eval" in own else file.eval,
    )
    overrides = merge(file.set, {key: value for key, value in values.items() if key not in own})
    for key, choices in variant.grid.items():
        if not isinstance(choices, list) or not choices:
            raise UserError(f"grid.{key} must be a list of one value or more, not {choices!r}")
    if "out" in overrides or "out" in variant.grid:
        raise UserError("out: a sweep names each run's folder itself, under --out")
    if "seed" in variant.grid or (file.seeds and "seed" in overrides):
        raise UserError("seed: give a sweep's seeds once, as `seeds: [0, 1, 2]`")
    return variant, overrides


def _expand(
    name: str,
    variant: Variant,
    overrides: dict[str, Any],
    seeds: list[int] | None,
    out: Path,
    profile: Mapping[str, Any],
) -> Iterator[Run]:
    resources = resources_for(profile, variant.slurm)
    evaluations = _evaluations(variant.eval, resources.ranks)
    for values in itertools.product(*variant.grid.values()):
        point = dict(zip(variant.grid, values, strict=True))
        label = _label(name, point)
        try:
            config = load_config(variant.base, overrides, point, {"out": str(out)})
            if config.rollout.backend == "vllm" and resources.ranks % config.vllm.tensor_parallel:
                raise UserError(f"vllm.tensor_parallel must divide the run's {resources.ranks} ranks")
        except UserError as error:
            raise UserError(f"run {label}: {error}") from None
        wandb = config.wandb.model_copy(update={"group": config.wandb.group or out.name})
        for seed in seeds or [config.seed]:
            folder = out / f"{label}_seed{seed}"
            changes = {"out": str(folder), "seed": seed, "wandb": wandb}
            yield Run(folder, config.model_copy(update=changes), resources, evaluations)


def _evaluations(entries: list[dict[str, Any]], ranks: int) -> list[Evaluation]:
    evaluations = [validate(Evaluation, merge(entry), "eval.") for entry in entries]
    places = set()
    for evaluation in evaluations:
        if ranks % evaluation.vllm.tensor_parallel:
            raise UserError(f"eval.vllm.tensor_parallel must divide the run's {ranks} ranks")
        label = choose_label(evaluation.protocol, evaluation.overrides, evaluation.label)
        for source in evaluation.data:
            if (place := (label, source, evaluation.limit)) in places:
                raise UserError(f"eval: {source} would be written twice to evals/{label}. Give one a `label`")
            places.add(place)
    return evaluations


def _label(name: str, point: Mapping[str, Any]) -> str:
    """Depends on the run's own values alone, so that editing the rest of the file renames nothing."""
    words = [as_word(name)] if name else []
    for key in sorted(point, key=lambda key: (key not in ("method", "method.name"), key)):
        prefix = "" if key in ("method", "method.name") else as_word(key.rpartition(".")[2]) + "-"
        words.append(prefix + as_word(point[key]))
    return as_word("_".join(words) or "run", LONGEST_NAME)


def as_word(value: Any, longest: int = LONGEST_WORD) -> str:
    """Safe in a path and in a shell. Where that loses something, a hash keeps values apart."""
    text = value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)
    if re.fullmatch(r"(\w|-\d)[\w.-]*", text, re.ASCII) and len(text) <= longest:
        return text
    readable = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII)[: longest - 7].strip("-.")
    return f"{readable}-{digest(text)}".lstrip("-")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:6]
