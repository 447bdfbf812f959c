"""Groups runs into arms, the seeds of one set of settings, and names each arm by what sets it apart."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from analysis.runs import SEED_IN_NAME, Run, UserError, log

# These say where and how fast a run goes, and what it records, but not what it learns.
OPERATIONAL_KEYS = (
    *("seed", "out", "data.eval", "eval.every", "optim.micro_batch_tokens", "rollout.memory_gb"),
    *("compute.device", "compute.threads", "compute.compile", "compute.share_prefixes"),
    *("compute.activation_checkpointing", "compute.merge_responses"),
    *("grader.workers", "grader.timeout", "grader.memory_mb"),
    *("vllm.tensor_parallel", "vllm.memory_fraction", "vllm.sleep", "vllm.max_gap"),
)
OPERATIONAL_SECTIONS = ("wandb.", "checkpoint.", "log.", "ledger.", "vllm.engine.")

VERSION = "version of "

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
} | {
    name: name.upper() for name in ("aec", "nsr", "psr", "dmmpt", "gspo", "sapo", "cispo", "pkpo", "qae", "dppo", "ppo")
}
SECOND_NAMES = {"steer": "track"}
# A run from before one of these options existed behaved as this value does, which is not the default.
BEFORE_OPTIONS = {"kl_cov": {"select": "rollout"}, "clip_cov": {"select": "rollout"}}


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
    def is_plain_grpo(self) -> bool:
        return self.method == "grpo" and not self.settings["method.filters"]


def group_arms(runs: Sequence[Run]) -> list[Arm]:
    """Model by model: the untrained model, then GRPO, then the other methods by name."""
    arms = _labelled_groups(runs)
    for arm in arms:
        arm.runs = _one_a_seed(arm.runs)
    return sorted(arms, key=_order)


def find_arm(label: str, arms: Sequence[Arm]) -> list[Arm]:
    """The arms that have this label; else a run of this name; else this method, as a config or a label spells it."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).lower()

    for fits in (
        lambda arm: arm.label == label,
        lambda arm: any(label in (run.name, SEED_IN_NAME.sub("", run.name)) for run in arm.runs),
        lambda arm: _method(arm.settings) == SECOND_NAMES.get(label, label) and not arm.settings["method.filters"],
        lambda arm: plain(arm.label) == plain(label),
        lambda arm: plain(arm.name) == plain(label),
    ):
        if found := list(filter(fits, arms)):
            return found
    raise UserError(f"--baseline: no arm is called {label}. There are: {'; '.join(spelt(arm.label) for arm in arms)}")


def find_baseline(arm: Arm, arms: Sequence[Arm], label: str | None = None) -> Arm | None:
    """Of the arms called `label`, the one that differs from `arm` in the fewest settings.

    By default they are the plain GRPO arms of the same model and data.
    """

    def distance(other: Arm) -> tuple[bool, int]:
        return not alike(other), sum(arm.settings.get(key, value) != value for key, value in other.settings.items())

    def alike(other: Arm) -> bool:
        return all(other.settings.get(k) == arm.settings.get(k) for k in ("model", "data.train", "data.fingerprint"))

    if label is not None:
        candidates = find_arm(label, arms)
        if arm in candidates:
            return None
        nearest, *tied = (other for other in candidates if distance(other) == min(map(distance, candidates)))
        if tied:
            choices = "; ".join(spelt(other.label) for other in (nearest, *tied))
            raise UserError(f"--baseline: {label} fits several arms. Give one of: {choices}")
        return nearest
    if arm.is_plain_grpo or not arm.method:
        return None
    return min((other for other in arms if other.is_plain_grpo and alike(other)), key=distance, default=None)


def spelt(text: str) -> str:
    """Clip_B and Clip_V as their paper spells them. Labels and CSV files keep the values that scripts match on."""
    return re.sub(r"(?:(?<![\w:/.-])Clip-|(?<=\+)Clip)([BV])\b", r"Clip_\1", text)


def show(value: Any) -> str:
    """A setting's value, as it would be typed."""
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _labelled_groups(runs: Sequence[Run]) -> list[Arm]:
    settings = _with_later_defaults({run: _defining_settings(run) for run in runs})
    for run, origin in _origins(runs).items():
        settings[run]["init_from"] = origin
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[repr((run.model, sorted((settings[run] | {"method.name": _method(settings[run])}).items())))].append(run)
    arms = [Arm(group[0].model, settings[group[0]], group) for group in groups.values()]
    trained = [arm for arm in arms if arm.method]
    for arm in trained:
        arm.label = _label(arm, trained)
    return arms


def _method(settings: dict[str, Any]) -> str | None:
    name = settings.get("method.name")
    return SECOND_NAMES.get(str(name), name)


def _origins(runs: Sequence[Run]) -> dict[Run, str]:
    """Where each branch started, in words that are the same for every seed of its parent's arm."""
    parents = [run.parent for run in runs if run.parent]
    arms = _labelled_groups([*parents, *(run for run in runs if not run.parent)]) if parents else []
    labels = {run: arm.label for arm in arms for run in arm.runs}
    return {
        run: f"{labels[run.parent]} at step {run.start}" if run.parent else SEED_IN_NAME.sub("", str(checkpoint))
        for run in runs
        if (checkpoint := run.parent_checkpoint)
    }


def _with_later_defaults(settings: dict[Run, dict[str, Any]]) -> dict[Run, dict[str, Any]]:
    """A run from before a setting existed behaved as its default does. Later runs record which values are defaults."""

    def owner(own: dict[str, Any], key: str) -> str:
        return repr((_method(own), own["method.filters"])) if key.startswith(("method.", "filter.")) else ""

    defaults, order = {}, defaultdict[str, dict[str, None]](dict)
    for run, own in sorted(settings.items(), key=lambda item: -len(item[1])):
        for key, value in own.items():
            order[owner(own, "method.")][key] = None
            as_recorded = re.sub(r"^filter\..*\.", "method.", key)
            if "non_default" in run.record and as_recorded not in run.record["non_default"]:
                defaults[owner(own, key), key] = value
    filled = {}
    for run, own in settings.items():
        known = {key: value for (whose, key), value in defaults.items() if own and whose == owner(own, key)}
        known = {key: value for key, value in known.items() if not key.startswith(VERSION)} | own
        # Seeds of all ages list their settings in one order, for labels and sorting.
        filled[run] = (
            {key: known[key] for key in [*order[owner(own, "method.")], *known] if key in known} if own else {}
        )
    return filled


def _defining_settings(run: Run) -> dict[str, Any]:
    if not run.method:
        return {}
    settings = {
        key: value
        for key, value in run.settings.items()
        if key not in OPERATIONAL_KEYS and not key.startswith(OPERATIONAL_SECTIONS)
    }
    for key, value in BEFORE_OPTIONS.get(run.method, {}).items():
        settings.setdefault(f"method.{key}", value)
    names: list[str] = []
    for options in settings.get("method.filters") or []:
        options = BEFORE_OPTIONS.get(options["name"], {}) | options
        repeats = sum(name.rstrip("'") == options["name"] for name in names)
        names.append(options["name"] + "'" * repeats)
        settings |= {f"filter.{names[-1]}.{key}": value for key, value in options.items() if key != "name"}
    _drop_idle_settings(settings)
    # A method or a reward whose file was edited is another one.
    for spec, digest in (run.record.get("plugins") or {}).items():
        settings[VERSION + spec.rpartition(":")[0]] = digest[:8]
    return settings | {"method.filters": names, "data.fingerprint": run.train_fingerprint}


def _drop_idle_settings(settings: dict[str, Any]) -> None:
    """Values that only spell out a default, or that nothing reads, set no arm apart."""
    rewards = settings.get("reward")
    first, *others = rewards if isinstance(rewards, list) and rewards else [rewards]
    if first and not others:
        settings["reward"] = first
    idle = {
        "correct": settings.get("correct") in (None, first),
        "reward_weights": all(weight == 1 for weight in settings.get("reward_weights") or []),
        "lora.alpha": not settings.get("lora.rank"),
    }
    for key in filter(idle.get, idle):
        settings.pop(key, None)


def _one_a_seed(runs: list[Run]) -> list[Run]:
    if not runs[0].method:
        return [Run(runs[0].path, {}, {}, [evaluation for run in runs for evaluation in run.evaluations])]
    kept: dict[tuple[int, ...], Run] = {}
    for run in sorted(runs, key=lambda run: (run.lineage, -run.step)):
        if (first := kept.setdefault(run.lineage, run)) is not run:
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
            peers = [other for other in peers if _method(other.settings) == _method(arm.settings)]
        if key.startswith(("filter.", VERSION)):
            peers = [other for other in peers if key in other.settings]
        return any(other.settings.get(key) != arm.settings[key] for other in peers)

    name = " + ".join(METHOD_NAMES.get(name, name) for name in [str(arm.method), *arm.settings["method.filters"]])
    keys = [key for key in arm.settings if key not in ("method.name", "method.filters") and varies(key)]
    # Where there are branches, an arm that names no origin has none.
    keys = [key for key in keys if key != "init_from" or arm.settings[key]]
    details = [f"{key.removeprefix('method.').removeprefix('filter.')}={show(arm.settings[key])}" for key in keys]
    return f"{name} ({', '.join(details)})" if details else name


def _order(arm: Arm) -> tuple[Any, ...]:
    # Numbers sort by value, so mu=2 comes before mu=10.
    values = [(0, v, "") if isinstance(v, int | float) else (1, 0, show(v)) for v in arm.settings.values()]
    filters = arm.settings.get("method.filters", [])
    return arm.model, bool(arm.method), not arm.is_plain_grpo, arm.method or "", filters, values
