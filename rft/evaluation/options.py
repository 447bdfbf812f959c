"""The settings of an evaluation."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from rft.config import (
    READING,
    ComputeSettings,
    Config,
    GraderSettings,
    Name,
    TemplateOptions,
    TopP,
    VllmSettings,
    as_list,
)
from rft.errors import UserError, suggest
from rft.evaluation.protocols import PROTOCOLS
from rft.lab.settings import LabSettings
from rft.reward.code.sandbox import Limits

SAMPLING = ("max_new_tokens", "temperature", "top_p", "top_k")


class Options(LabSettings):
    own_warm_start: bool = False
    samples: PositiveInt = 8
    """Responses to each problem."""
    limit: PositiveInt | None = None
    """Only the first N problems of each set, whose result is then called SET_firstN."""
    max_new_tokens: PositiveInt = 512
    """The longest response."""
    temperature: NonNegativeFloat = 1.0
    """0 is greedy."""
    top_p: TopP = 1.0
    """Nucleus sampling; 1 is off."""
    top_k: NonNegativeInt = 0
    """Top-k sampling; 0 is off."""
    shots: NonNegativeInt = 0
    """Worked examples before each problem."""
    shots_from: Name | None = None
    """The set or file that they come from. By default the set's training split."""
    seed: NonNegativeInt = 0
    """Decides every sample."""
    backend: Literal["torch", "vllm"] = "torch"
    """The sampler: torch or vllm."""
    reward: Name | list[Name] | None = None
    """math, a lab task, or file.py:function. By default a run's judge, a lab set's own, and otherwise math."""
    correct: Name | None = None
    """As in training: judges in place of the reward, and may give values other than 0 and 1 with no warning."""
    instruction: str | None = None
    """Appended to each prompt. By default, a request for a boxed answer when the reward is math."""
    system: str | None = None
    """The system message, for problems that bring none."""
    chat: bool = True
    """Use the tokenizer's chat template, if it has one: true or false."""
    template_kwargs: TemplateOptions = None
    """Options of the chat template, such as '{enable_thinking: false}'."""
    prompt_column: str | None = None
    """The column of the prompt. By default it is found by its usual names."""
    answer_column: str | None = None
    """The column of the answer, likewise."""
    skip_blank: bool = False
    """Leave out a file's rows that have no answer or no prompt."""
    any_of: bool = False
    """A list of golds holds alternatives, not the parts of one answer."""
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
        """The judge first. Only it is called, but the others have a say in the default instruction."""
        return as_list(self.correct) + as_list(self.reward)


def options_of(config: Config) -> dict[str, Any]:
    """How a run evaluates its held-out sets. The machine may be another, so its layout is left out."""
    settings, rollout = config.eval, config.rollout
    return {
        **settings.model_dump(include={"samples", "top_p", "top_k"}),
        "max_new_tokens": settings.max_new_tokens or rollout.max_new_tokens,
        "temperature": rollout.temperature if settings.temperature is None else settings.temperature,
        **config.data.model_dump(include={"instruction", "system", "chat", "template_kwargs", *READING}),
        **config.model_dump(include={"seed", "reward", "correct", "grader", "paths"}),
        "backend": rollout.backend,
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
