"""Groups runs into arms, the seeds of one set of settings, and names each arm by what sets it apart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from analysis.runs import Run, log

# These say where and how fast a run goes, and what it records, but not what it learns.
OPERATIONAL_KEYS = (
    *("seed", "out", "data.eval", "eval.every", "optim.micro_batch_tokens", "rollout.memory_gb"),
    *("compute.device", "compute.threads", "compute.compile", "compute.share_prefixes"),
    "compute.activation_checkpointing",
    *("grader.workers", "grader.timeout", "grader.memory_mb"),
    *("vllm.tensor_parallel", "vllm.memory_fraction", "vllm.sleep", "vllm.max_gap"),
)
OPERATIONAL_SECTIONS = ("wandb.", "checkpoint.", "log.", "ledger.", "vllm.engine.")

METHOD_NAMES = {
    "grpo": "GRPO",
    "clip_b": "Clip-B",
    "clip_v": "Clip-V",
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
} | {name: name.upper() for name in ("aec", "nsr", "psr", "dmmpt", "gspo", "sapo", "cispo")}


@dataclass(eq=False)
class Arm:
    label: str
    settings: dict[str, Any]
    """What its runs share. Empty for a model that was only evaluated."""
    runs: list[Run]
    """One a seed."""

    @property
    def method(self) -> str | None:
        return self.settings.get("method.name")

    @property
    def model(self) -> str:
        return self.runs[0].model

    @property
    def is_plain_grpo(self) -> bool:
        return self.method == "grpo" and not self.settings["method.filters"]


def group_arms(runs: Sequence[Run]) -> list[Arm]:
    """Model by model: the untrained model, then GRPO, then the other methods by name."""
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[repr((run.model, sorted(_defining_settings(run).items())))].append(run)
    arms = [Arm(group[0].model, _defining_settings(group[0]), _one_a_seed(group)) for group in groups.values()]
    trained = [arm for arm in arms if arm.method]
    for arm in trained:
        arm.label = _label(arm, trained)
    return sorted(arms, key=_order)


def find_baseline(arm: Arm, arms: Sequence[Arm]) -> Arm | None:
    """The plain GRPO arm of the same model and data that differs from `arm` in the fewest settings."""

    def distance(other: Arm) -> int:
        return sum(arm.settings.get(key, value) != value for key, value in other.settings.items())

    if arm.is_plain_grpo or not arm.method:
        return None
    shared = ("model", "data.train", "data.fingerprint")
    alike = [other for other in arms if all(other.settings.get(k) == arm.settings.get(k) for k in shared)]
    return min((other for other in alike if other.is_plain_grpo), key=distance, default=None)


def show(value: Any) -> str:
    """A setting's value, as it would be typed."""
    if isinstance(value, list):
        return f"[{', '.join(map(show, value))}]"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def _defining_settings(run: Run) -> dict[str, Any]:
    if not run.method:
        return {}
    settings = {
        key: value
        for key, value in run.settings.items()
        if key not in OPERATIONAL_KEYS and not key.startswith(OPERATIONAL_SECTIONS)
    }
    names: list[str] = []
    for options in settings.get("method.filters") or []:
        repeats = sum(name.rstrip("'") == options["name"] for name in names)
        names.append(options["name"] + "'" * repeats)
        settings |= {f"filter.{names[-1]}.{key}": value for key, value in options.items() if key != "name"}
    return settings | {"method.filters": names, "data.fingerprint": run.train_fingerprint}


def _one_a_seed(runs: list[Run]) -> list[Run]:
    if not runs[0].method:
        return [Run(runs[0].path, {}, {}, [evaluation for run in runs for evaluation in run.evaluations])]
    kept: dict[int, Run] = {}
    for run in sorted(runs, key=lambda run: (run.seed, -run.step)):
        if (first := kept.setdefault(run.seed, run)) is not run:
            log.warning("left out %s: it repeats the settings and the seed of %s", run.path, first.path)
    return list(kept.values())


def _label(arm: Arm, arms: list[Arm]) -> str:
    def varies(key: str) -> bool:
        # Arms are compared within a model, options within a method, and fingerprints within a data name.
        scope = [] if key == "model" else ["model"]
        scope += ["method.name"] * key.startswith("method.") + ["data.train"] * (key == "data.fingerprint")
        peers = [other for other in arms if all(other.settings.get(k) == arm.settings.get(k) for k in scope)]
        if key.startswith("filter."):
            peers = [other for other in peers if key in other.settings]
        return any(other.settings.get(key) != arm.settings[key] for other in peers)

    name = " + ".join(METHOD_NAMES.get(name, name) for name in [str(arm.method), *arm.settings["method.filters"]])
    keys = [key for key in arm.settings if key not in ("method.name", "method.filters") and varies(key)]
    details = [f"{key.removeprefix('method.').removeprefix('filter.')}={show(arm.settings[key])}" for key in keys]
    return f"{name} ({', '.join(details)})" if details else name


def _order(arm: Arm) -> tuple[Any, ...]:
    # Numbers sort by value, so mu=2 comes before mu=10.
    values = [(0, v, "") if isinstance(v, int | float) else (1, 0, show(v)) for v in arm.settings.values()]
    filters = arm.settings.get("method.filters", [])
    return arm.model, bool(arm.method), not arm.is_plain_grpo, arm.method or "", filters, values
