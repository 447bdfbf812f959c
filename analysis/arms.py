"""Groups runs into arms, the seeds of one set of settings, and names each arm by what sets it apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from analysis.errors import UserError, log
from analysis.runs import SEED_IN_NAME, Run
from analysis.settings import (
    PARTS,
    SECOND_NAMES,
    VERSION,
    additions_of,
    defining_settings,
    kind_of,
    method_of,
    with_later_defaults,
)

METHOD_NAMES = {
    "grpo": "GRPO",
    "clip_b": "Clip_B",
    "clip_v": "Clip_V",
    "id": "ID",
    "did": "DID",
    "od": "OD",
    "entropic": "EntroPIC",
    "clip_higher": "Clip-Higher",
    "clip_lower": "Clip-Lower",
    "clip_cov": "Clip-Cov",
    "kl_cov": "KL-Cov",
    "w_reinforce": "W-REINFORCE",
    "dr_grpo": "Dr. GRPO",
    "track": "Track",
    "maxrl": "MaxRL",
    "pass_at_k": "Pass@k training",
    "ce_gppo": "CE-GPPO",
    "steer_reweight": "STEER",
    "repo_r": "REPO-R",
    "entrocraft": "Entrocraft",
}
ACRONYMS = ("aec", "nsr", "psr", "dmmpt", "gspo", "sapo", "cispo", "pkpo", "qae", "dppo", "ppo", "rloo", "dapo")
METHOD_NAMES |= {name: name.upper() for name in ACRONYMS}


@dataclass(eq=False)
class Arm:
    label: str
    settings: dict[str, Any]
    """What its runs share. Empty for a model that was only evaluated."""
    runs: list[Run]
    """One a seed."""

    @property
    def name(self) -> str:
        """Its label, without the settings."""
        return self.label.partition(" (")[0]

    @property
    def method(self) -> str | None:
        return self.settings.get("method.name")

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def start(self) -> int:
        """The step at which it branched, or 0."""
        return self.runs[0].start

    @property
    def imported(self) -> dict[str, Any]:
        """Of another trainer's runs: their `source`, and the `keys` that were taken for ours."""
        return self.runs[0].imported

    @property
    def additions(self) -> list[str]:
        """The parts that replace its method's own, and its filters."""
        return additions_of(self.settings)

    @property
    def is_plain_grpo(self) -> bool:
        return self.method == "grpo" and not self.additions and not self.imported


def group_arms(runs: Sequence[Run]) -> list[Arm]:
    """Model by model: the untrained model, then GRPO, then the other methods by name. Other trainers' come last."""
    evaluated = _evaluated_models([run for run in runs if not run.method])
    trained = _labelled_groups([run for run in runs if run.method and not run.imported])
    imported = _imported_groups([run for run in runs if run.imported])
    for arm in trained:
        arm.runs = _one_a_seed(arm.runs)
    # Without training there is no GRPO to compare with, and the first that was given stays first to take its place.
    ours = sorted(evaluated + trained, key=_order) if trained else evaluated
    return ours + imported


def fitting_arms(label: str, arms: Sequence[Arm]) -> list[Arm]:
    """The arms that have this label; else a run of this name; else this method, as a config or a label spells it."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).lower()

    tests = (
        lambda arm: arm.label == label or (arm.model == label and not arm.method),
        lambda arm: arm.method and any(label in (run.name, SEED_IN_NAME.sub("", run.name)) for run in arm.runs),
        lambda arm: method_of(arm.settings) == SECOND_NAMES.get(label, label) and not arm.additions,
        lambda arm: plain(arm.label) == plain(label),
        lambda arm: plain(arm.name) == plain(label),
        lambda arm: arm.runs[0].name == label,
    )
    for fits in tests:
        found = [arm for arm in arms if fits(arm)]
        if found:
            return found
    return []


def find_baseline(arm: Arm, arms: Sequence[Arm], label: str | None = None) -> Arm | None:
    """Of the arms called `label`, the one that differs from `arm` in the fewest settings.

    By default they are the plain GRPO arms of the same model and data or, if we trained none, the first of its kind.
    """

    def distance(other: Arm) -> tuple[bool, int]:
        return not alike(other), sum(arm.settings.get(key, value) != value for key, value in other.settings.items())

    def alike(other: Arm) -> bool:
        return all(other.settings.get(k) == arm.settings.get(k) for k in ("model", "data.train", "data.fingerprint"))

    if label is not None:
        candidates = fitting_arms(label, arms)
        if not candidates:
            raise UserError(f"--baseline: no arm is called {label}. There are: {_labels(arms)}")
        if arm in candidates:
            return None
        nearest = [other for other in candidates if distance(other) == min(map(distance, candidates))]
        if len(nearest) > 1:
            raise UserError(f"--baseline: {label} fits several arms. Give one of: {_labels(nearest)}")
        return nearest[0]
    if not any(other.method and not other.imported for other in arms):
        first = next(other for other in arms if bool(other.imported) == bool(arm.imported))
        return None if first is arm else first
    if arm.is_plain_grpo or not arm.method:
        return None
    return min((other for other in arms if other.is_plain_grpo and alike(other)), key=distance, default=None)


def show(value: Any) -> str:
    """A setting's value, as it would be typed."""
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _labels(arms: Sequence[Arm]) -> str:
    return "; ".join(arm.label for arm in arms)


def _evaluated_models(runs: Sequence[Run]) -> list[Arm]:
    """Folders of one model make one arm. Another tool's files may share a name by chance, so their folder counts."""
    groups: dict[tuple[str, Path | None], list[Run]] = defaultdict(list)
    for run in runs:
        is_foreign = any(evaluation.sampled_elsewhere for evaluation in run.evaluations)
        has_namesake = any(other is not run and other.model == run.model for other in runs)
        groups[run.model, run.path if is_foreign and has_namesake else None].append(run)
    arms = []
    for (model, folder), group in groups.items():
        joined = Run(group[0].path, {}, {}, [evaluation for run in group for evaluation in run.evaluations])
        arms.append(Arm(f"{folder}/{model}" if folder else model, {}, [joined]))
    return arms


def _imported_groups(runs: Sequence[Run]) -> list[Arm]:
    """Logs whose names differ only in `seedN` are one arm. Trainers differ in what they call entropy, so it says."""
    arms: list[Arm] = []
    for run in runs:
        entropy = run.imported["keys"].get("entropy")
        source = f"{run.imported['source']}: {entropy}" if entropy else run.imported["source"]
        name = SEED_IN_NAME.sub("", str(run.method)) or "log"
        label = f"{name} ({source})"
        peers = [arm for arm in arms if arm.label == label]
        if not peers or any(other.seed == run.seed for other in peers[0].runs):
            label = f"{run.path} ({source})" if peers else label
            arms.append(Arm(label, {"method.name": name, "steps": run.step}, [run]))
        else:
            peers[0].runs = sorted([*peers[0].runs, run], key=lambda run: run.seed)
            peers[0].settings["steps"] = max(peers[0].settings["steps"], run.step)
    return arms


def _labelled_groups(runs: Sequence[Run]) -> list[Arm]:
    settings = with_later_defaults({run: defining_settings(run) for run in runs})
    for run, origin in _origins(runs).items():
        settings[run]["init_from"] = origin
    groups: dict[str, list[Run]] = defaultdict(list)
    for run, own in settings.items():
        groups[repr(sorted((own | {"method.name": method_of(own)}).items()))].append(run)
    arms = [Arm("", settings[group[0]], group) for group in groups.values()]
    for arm in arms:
        arm.label = _label(arm, arms)
    return arms


def _origins(runs: Sequence[Run]) -> dict[Run, str]:
    """Where each branch started, in words that are the same for every seed of its parent's arm."""
    parents = [run.parent for run in runs if run.parent]
    arms = _labelled_groups([*parents, *(run for run in runs if not run.parent)]) if parents else []
    labels = {run: arm.label for arm in arms for run in arm.runs}
    origins = {}
    for run in runs:
        if run.parent:
            origins[run] = f"{labels[run.parent]} at step {run.start}"
        elif run.parent_checkpoint:
            origins[run] = SEED_IN_NAME.sub("", str(run.parent_checkpoint))
    return origins


def _one_a_seed(runs: list[Run]) -> list[Run]:
    kept: dict[tuple[int, ...], Run] = {}
    for run in sorted(runs, key=lambda run: (run.lineage, -run.step)):
        first = kept.setdefault(run.lineage, run)
        if first is not run:
            log.warning("left out %s: it repeats the settings and the seed of %s", run.path, first.path)
    return list(kept.values())


def _label(arm: Arm, arms: list[Arm]) -> str:
    def varies(key: str) -> bool:
        # Arms are compared within a model, options within a method, fingerprints within a data name, and lengths
        # within an origin.
        scope = [] if key == "model" else ["model"]
        scope += {"data.fingerprint": ["data.train"], "steps": ["init_from"]}.get(key, [])
        peers = [other for other in arms if all(other.settings.get(k) == arm.settings.get(k) for k in scope)]
        if key.startswith("method."):
            peers = [other for other in peers if kind_of(other.settings) == kind_of(arm.settings)]
        if key.startswith(("filter.", "grader.strict", VERSION)):
            peers = [other for other in peers if key in other.settings]
        return any(other.settings.get(key) != arm.settings[key] for other in peers)

    name = " + ".join(METHOD_NAMES.get(name, name) for name in [str(arm.method), *arm.additions])
    in_name = ("method.name", "method.filters", *(f"method.{part}.name" for part in PARTS))
    keys = [key for key in arm.settings if key not in in_name and varies(key)]
    # Where there are branches, an arm that names no origin has none.
    keys = [key for key in keys if key != "init_from" or arm.settings[key]]
    details = [f"{key.removeprefix('method.').removeprefix('filter.')}={show(arm.settings[key])}" for key in keys]
    return f"{name} ({', '.join(details)})" if details else name


def _order(arm: Arm) -> tuple[Any, ...]:
    # Numbers sort by value, so mu=2 comes before mu=10.
    values = [(0, v, "") if isinstance(v, int | float) else (1, 0, show(v)) for v in arm.settings.values()]
    return arm.model, bool(arm.method), not arm.is_plain_grpo, arm.method or "", arm.additions, values
