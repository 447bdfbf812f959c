"""The settings of an evaluation: those that training has for its held-out sets, and what only `rft eval` needs."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from rft.config import (
    ComputeSettings,
    Config,
    EvalSettings,
    GraderSettings,
    Name,
    PromptSettings,
    VllmSettings,
    as_list,
)
from rft.errors import UserError, suggest
from rft.evaluation.protocols import PROTOCOLS
from rft.lab.settings import LabSettings
from rft.reward.code.limits import Limits

SAMPLING = {"max_new_tokens": 512, "temperature": 1.0, "top_p": 1.0, "top_k": 0}
"""The keys that shape the samples, with their values for a model that is no run."""


class Options(EvalSettings, PromptSettings, LabSettings):
    """Each setting that has a description is a flag of `rft eval`."""

    own_warm_start: bool = False  # `--seed` alone must not change the model
    shots: NonNegativeInt = 0
    """Worked examples before each problem."""
    shots_from: Name | None = None
    """The set or file that they come from. By default the set's training split."""
    seed: NonNegativeInt = 0
    """Decides every sample."""
    backend: Literal["torch", "vllm"] = "torch"
    """The sampler: torch or vllm."""
    reward: Name | list[Name] | None = None
    """math, a toy task, or file.py:function. By default a run's own, a toy set's own, and otherwise math."""
    correct: Name | None = None
    """Decides right and wrong in place of the reward: 1 or more is right. A shaped reward alone gives no score."""
    chunk: PositiveInt | None = None
    """Responses between saves. By default 32 on CPU, and 1,024 for each GPU."""
    memory_gb: PositiveFloat | None = None
    """The torch sampler's budget for its cache and logits."""
    grader: GraderSettings = GraderSettings()
    sandbox: Limits = Limits()
    compute: ComputeSettings = ComputeSettings()
    vllm: VllmSettings = VllmSettings()

    @property
    def all_rewards(self) -> list[str]:
        """Only the first is called, but the others have a say in the default instruction."""
        return as_list(self.correct) + as_list(self.reward)


def options_of(config: Config) -> dict[str, Any]:
    """How a run evaluates. The machine may be another, so its layout is left out."""
    return {
        **config.rollout.model_dump(include={"max_new_tokens", "temperature", "backend"}),
        **config.eval.model_dump(exclude={"every", "limit"}, exclude_none=True),
        **config.data.model_dump(include=set(PromptSettings.model_fields)),
        **config.model_dump(include={"reward", "correct", "grader", *LabSettings.model_fields}),
        "compute": config.compute.model_dump(include={"precision", "share_prefixes", "merge_responses", "threads"}),
        "vllm": config.vllm.model_dump(include={"engine"}),
    }


def choose_label(protocol: str | None, overrides: Mapping[str, Any], label: str | None) -> str:
    """The folder under `evals/`. Refuses an unknown protocol, and a label that does not suit a folder."""
    if protocol is not None and protocol not in PROTOCOLS:
        raise UserError(f"unknown protocol {protocol}. {suggest(protocol, PROTOCOLS)}")
    if label is not None and not re.fullmatch(r"(?!step-)\w[\w.-]*", label):
        raise UserError(f"label {label}: use letters, digits and `_.-`, and leave `step-` to the trainer")
    return label or ("custom" if changes_sampling(overrides) else protocol or "default")


def changes_sampling(overrides: Mapping[str, Any]) -> bool:
    return any(key in overrides for key in ("samples", "shots", *SAMPLING))
