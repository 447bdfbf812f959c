"""What a job asks of Slurm: a site's profile, under a sweep's `slurm:` section."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from rft.errors import UserError, suggest
from rft.run.provenance import SOURCE_ROOT
from rft.settings import Settings, merge, read_yaml, validate

# A line break would end the #SBATCH comment, and the rest would run as shell code.
Line = Annotated[str, Field(pattern=r"^[^\r\n]+$")]
Option = Annotated[str, Field(pattern=r"^[a-z][a-z_-]*$")]

SLURM_TICK_S = 30
"""Slurm looks at time limits this often, so its warning can come this much early."""
PROFILE_ONLY = ("setup", "analysis", "download")
USUAL_GPUS_PER_NODE = 8
GRES_GPUS = re.compile(r"\b(gpu(?::(?!\d+\b)[^:,]+)?)(?::(\d+))?(?=,|$)")
"""As in `gpu`, `gpu:4` or `gpu:a100:4`: the kind, and the count."""


class Resources(Settings):
    nodes: PositiveInt = 1
    gpus_per_node: Annotated[str, Field(pattern=r"^([\w.-]+:)?\d+$")] | None = None
    """As in 4 or `a100:4`. Each GPU gets a rank. Without GPUs, each node does."""
    gpus: PositiveInt | None = None
    """In all, in place of `nodes`: on as few nodes as `gpus_per_node` allows."""
    cpus_per_task: PositiveInt = 2
    mem_gb: PositiveFloat | None = None
    """Host memory on each node."""
    timeout_min: PositiveInt = 240
    """The length of one allocation. A run that needs more is requeued."""
    warning_s: PositiveInt | None = None
    """The time to end a step and save. By default a quarter of the allocation, up to 30 minutes."""
    max_requeues: NonNegativeInt = 50
    max_parallel: PositiveInt = 256
    """Runs at a time in each job array."""
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    sbatch: dict[Option, bool | Line] = {}
    """Any other option of sbatch, without its dashes."""
    setup: list[str] = []
    """Shell lines that start every job."""
    analysis: dict[str, Any] = {}
    """What differs for the jobs that need no GPU."""
    download: bool = False
    """`rft sweep` fetches the models and sets itself, for compute nodes that cannot."""

    @property
    def node_gpus(self) -> int:
        """On each of the job's nodes."""
        gres = GRES_GPUS.search(str(self.sbatch.get("gres", "")))
        offered = int(gres[2] or 1) if gres else 0
        if self.gpus_per_node:
            offered = int(self.gpus_per_node.rpartition(":")[2])
        return min(self.gpus, offered or USUAL_GPUS_PER_NODE) if self.gpus else offered

    @property
    def node_count(self) -> int:
        return self.gpus // self.node_gpus if self.gpus else self.nodes

    @property
    def ranks_per_node(self) -> int:
        return self.node_gpus or 1

    @property
    def ranks(self) -> int:
        return self.node_count * self.ranks_per_node

    def sbatch_options(self) -> dict[str, Any]:
        """The requests for CPUs and GPUs, each made in one way only, and the site's other options."""
        options = {key.replace("-", "_"): value for key, value in self.sbatch.items() if value is not False}
        if GRES_GPUS.search(str(options.get("gres", ""))):
            options["gres"] = GRES_GPUS.sub(rf"\1:{self.node_gpus}", str(options["gres"]))
        elif self.node_gpus:
            kind, colon, _ = (self.gpus_per_node or "").rpartition(":")
            options["gpus_per_node"] = f"{kind}{colon}{self.node_gpus}"
        cpus = {} if "cpus_per_gpu" in options else {"cpus_per_task": self.cpus_per_task}
        return cpus | options

    @property
    def warning(self) -> int:
        return self.warning_s or min(self.timeout_min * 60 // 4, 1800)

    @model_validator(mode="after")
    def _leaves_time_to_train(self) -> Self:
        if self.warning + SLURM_TICK_S >= self.timeout_min * 60:
            raise ValueError(
                f"timeout_min ({self.timeout_min}) must be over {SLURM_TICK_S} s longer than warning_s "
                f"({self.warning}), or a run is told to stop as soon as it starts"
            )
        return self

    @model_validator(mode="after")
    def _gives_each_gpu_a_rank(self) -> Self:
        if self.gpus and ("nodes" in self.model_fields_set or self.gpus % self.node_gpus):
            raise ValueError(f"gpus ({self.gpus}) goes without `nodes`, and must fill nodes of {self.node_gpus} GPUs")
        if not self.node_gpus and any(option.startswith("gpus") for option in self.sbatch):
            raise ValueError("ask for GPUs with gpus_per_node or gpus, so that each gets a rank")
        return self


def read_profile(name: str | None) -> dict[str, Any]:
    """A file, or NAME for slurm/NAME.yaml."""
    if not name:
        return {}
    known = {path.stem: path for root in (SOURCE_ROOT, Path()) for path in root.glob("slurm/*.yaml")}
    path = known.get(name, Path(name).expanduser())
    if not path.is_file():
        raise UserError(f"profile {name} is neither a file nor in slurm/. {suggest(name, known)}")
    profile = read_yaml(path)
    try:
        resources_for(profile, {})
        cpu_resources(profile, {})
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return profile


def resources_for(profile: Mapping[str, Any], section: Mapping[str, Any]) -> Resources:
    for key in PROFILE_ONLY:
        if key in merge(section):
            raise UserError(f"slurm.{key} is a site's setting: put it in a profile")
    return validate(Resources, merge(profile, section), "slurm.")


def cpu_resources(profile: Mapping[str, Any], section: Mapping[str, Any]) -> Resources:
    """A small job without GPUs, in the sweep's partition and account unless the profile names others."""
    site = resources_for(profile, section)
    shared = site.model_dump(include={"partition", "account", "qos", "setup"})
    small = {"cpus_per_task": 1, "mem_gb": 8, "timeout_min": 30}
    return validate(Resources, merge(shared, small, site.analysis), "slurm.analysis.")
