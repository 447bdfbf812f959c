"""A sweep file, expanded into named runs whose configs have all been checked."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from rft.config import Config, as_list
from rft.errors import UserError, suggest
from rft.presets import load_config
from rft.settings import flatten, merge, parse_override, validate
from rft.sweep import smoke
from rft.sweep.file import MAX_RUNS, TOO_MANY, Evaluation, Part, Prepared, SweepFile, read_sweep_file
from rft.sweep.resources import Resources, cpu_resources, resources_for

LONGEST_WORD = 40
LONGEST_NAME = 160


@dataclass(frozen=True)
class Choices:
    """What the command line changes in a sweep."""

    scale: str = "paper"
    set: Sequence[str] = ()
    only: Sequence[str] = ()
    seeds: Sequence[int] = ()


@dataclass(frozen=True)
class Run:
    folder: Path
    config: Config
    resources: Resources
    evaluations: list[Evaluation]


@dataclass
class Sweep:
    path: Path
    file: SweepFile
    out: Path
    profile: Mapping[str, Any]
    choices: Choices
    runs: list[Run] = field(default_factory=list)

    @property
    def is_smoke(self) -> bool:
        return self.choices.scale == "smoke"

    def prepared(self, name: str) -> Prepared:
        entry = validate(Prepared, self.file.prepare[name], f"prepare.{name}.")
        return entry.model_copy(update={"limit": smoke.PREPARED_PROBLEMS}) if self.is_smoke else entry

    def prepared_folder(self, name: str, filtered: bool) -> Path:
        return self.out / as_word(f"filtered_{name}" if filtered else f"data_{name}")

    def locate(self, source: str) -> str:
        """The name of a prepared set stands for its file."""
        if source not in self.file.prepare:
            return source
        return str(self.prepared_folder(source, bool(self.prepared(source).pass_rate)) / "train.jsonl")

    def part(self, name: str = "") -> tuple[Part, dict[str, Any], dict[str, Any]]:
        """A named run's keys on top of the sweep's; its overrides of the config; and those of `--set`."""
        named, overrides = _split(self.file.runs.get(name, {}), f"runs.{name}.")
        typed, forced = _split(merge(*map(parse_override, self.choices.set)), "")
        keys: dict[str, Any] = {"grid": {}, "slurm": {}}
        for layer in (self.file, named, typed):
            keys |= layer.model_dump(include={"base", "eval", "optional"}, exclude_unset=True)
            keys["grid"] |= dict(flatten(merge(layer.grid)))
            keys["slurm"] = merge(keys["slurm"], layer.slurm)
        # Otherwise runs would be named after values that they do not have.
        keys["grid"] |= {key: [value] for key, value in flatten(forced) if key in keys["grid"]}
        for key, values in keys["grid"].items():
            if not isinstance(values, list) or not values:
                raise UserError(f"grid.{key} must be a list of one value or more, not {values!r}")
        overrides = merge(self.file.set, overrides)
        if "out" in overrides | forced | keys["grid"]:
            raise UserError("out: a sweep names each run's folder itself, under --out")
        if "seed" in keys["grid"] or (self.file.seeds and "seed" in overrides | forced):
            raise UserError("seed: give a sweep's seeds once, as `seeds: [0, 1, 2]` or --seeds 0 1 2")
        return Part(**keys), overrides, forced

    def run(self, name: str = "", point: Mapping[str, Any] | None = None) -> Run:
        """One point of a named run's grid, before it has a seed. By default, the settings that all runs share."""
        part, overrides, forced = self.part(name)
        beside = self.path.parent / (part.base or "")
        base = beside if beside.is_file() else part.base
        layers = [overrides, point or {}, forced, {"out": str(self.out)}]
        config = load_config(base, *layers)
        if self.is_smoke:
            layers += [smoke.shrink_run(config, self.out), forced]
            config = load_config(base, *layers)
        if self.file.prepare:
            train = [self.locate(source) for source in as_list(config.data.train)]
            data = {"train": train if len(train) > 1 else train[0], "eval": list(map(self.locate, config.data.eval))}
            config = load_config(base, *layers, {"data": data})
        resources = (cpu_resources if self.is_smoke else resources_for)(self.profile, part.slurm)
        if config.rollout.backend == "vllm" and resources.ranks % config.vllm.tensor_parallel:
            raise UserError(f"vllm.tensor_parallel must divide the run's {resources.ranks} ranks")
        return Run(self.out, config, resources, self._evaluations(part.eval, config, resources.ranks))

    def _evaluations(self, entries: list[dict[str, Any]], config: Config, ranks: int) -> list[Evaluation]:
        evaluations, places = [], set()
        for entry in entries:
            evaluation = validate(Evaluation, merge(entry), "eval.")
            if evaluation.optional and evaluation.label not in self.choices.only:
                continue
            if self.is_smoke:
                evaluation = smoke.shrink_evaluation(evaluation)
            if ranks % evaluation.vllm.tensor_parallel:
                raise UserError(f"eval.vllm.tensor_parallel must divide the run's {ranks} ranks")
            if evaluation.checkpoint == "best" and not (config.data.eval and config.eval.every):
                raise UserError("eval: `checkpoint: best` is chosen on data.eval, so it needs that and eval.every")
            for source in evaluation.data:
                place = (evaluation.folder_name, source, evaluation.limit)
                if place in places:
                    raise UserError(f"eval: {source} would be written twice to evals/{place[0]}. Give one a `label`")
                places.add(place)
            evaluations.append(evaluation.model_copy(update={"data": list(map(self.locate, evaluation.data))}))
        return evaluations


def load_sweep(path: Path, out: Path, profile: Mapping[str, Any], choices: Choices | None = None) -> Sweep:
    choices = choices or Choices()
    file = read_sweep_file(path).at_scale(choices.scale)
    if choices.seeds:
        file = file.model_copy(update={"seeds": validate(SweepFile, {"seeds": choices.seeds}).seeds})
    sweep = Sweep(path, file, out, profile, choices)
    parts = _parts(sweep)
    points = [(name, point) for name, part in parts.items() for point in _points(part.grid)]
    # A seed that the config gives is not known yet, and matters only to a pattern that names it.
    seeds: Sequence[int | None] = file.seeds if file.seeds else (None,)
    planned = [(name, point, seed) for name, point in points for seed in seeds]
    names = [f"{_label(name, point)}_seed{seed or 0}" for name, point, seed in planned]
    chosen = _choose(names, [name for name, _, _ in planned], parts, choices.only or file.only)

    unseeded: dict[str, Run] = {}
    taken = set()
    for name, point, seed in (planned[index] for index in chosen):
        label = _label(name, point)
        try:
            run = unseeded[label] = unseeded.get(label) or sweep.run(name, point)
        except UserError as error:
            raise UserError(f"run {label}: {error}") from None
        seed = run.config.seed if seed is None else seed
        folder = out / f"{label}_seed{seed}"
        if folder.name.lower() in taken:  # some file systems ignore case
            raise UserError(f"two runs would be named {folder.name}: is a value or a seed repeated?")
        taken.add(folder.name.lower())
        wandb = run.config.wandb.model_copy(update={"group": run.config.wandb.group or out.name})
        config = run.config.model_copy(update={"out": str(folder), "seed": seed, "wandb": wandb})
        sweep.runs.append(Run(folder, config, run.resources, run.evaluations))
    return sweep


def _parts(sweep: Sweep) -> dict[str, Part]:
    """Counts as it goes, so that a file past the limit is refused before the work of expanding it."""
    names, seeds = list(sweep.file.runs or [""]), len(sweep.file.seeds or [0])
    parts: dict[str, Part] = {}
    points = len(names)
    while points * seeds <= MAX_RUNS:
        if not names:
            return parts
        name = names.pop(0)
        parts[name] = sweep.part(name)[0]
        points += math.prod(map(len, parts[name].grid.values())) - 1
    raise UserError(f"{sweep.path} {TOO_MANY}")


def _split(values: Mapping[str, Any], prefix: str) -> tuple[Part, dict[str, Any]]:
    """The sweep's own keys, and the rest, which override the config."""
    rest = merge(values)
    # A list under `eval` is the sweep's. A mapping is the config's section of that name.
    own = [key for key in rest if key in Part.model_fields and not (key == "eval" and isinstance(rest[key], dict))]
    return validate(Part, {key: rest.pop(key) for key in own}, prefix), rest


def _points(grid: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))


def _choose(names: list[str], part_names: list[str], parts: dict[str, Part], patterns: Sequence[str]) -> list[int]:
    """The indices of the runs that `patterns` keep. An optional part needs a pattern that names it."""
    optional_evaluations = [entry.get("label") for part in parts.values() for entry in part.eval if "optional" in entry]
    patterns = [pattern for pattern in patterns if pattern not in optional_evaluations]
    if not patterns:
        return [index for index, part in enumerate(part_names) if not parts[part].optional]
    chosen: set[int] = set()
    for pattern in patterns:
        named = {name for name, part in parts.items() if not part.optional or name in pattern}
        named |= {name for name in parts if fnmatchcase(name, pattern)}
        candidates = {index: f"{name}_" for index, name in enumerate(names) if part_names[index] in named}
        # `7b` means 7b_grpo and not math_7b_grpo. Only where no name starts so is it sought further in.
        at_start = [index for index, name in candidates.items() if fnmatchcase(name, f"{pattern}_*")]
        within = [index for index, name in candidates.items() if fnmatchcase(name, f"*_{pattern}_*")]
        if not (at_start or within):
            raise UserError(f"--only {pattern} matches no run. {suggest(pattern, names if '' in parts else parts)}")
        chosen.update(at_start or within)
    return sorted(chosen)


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
