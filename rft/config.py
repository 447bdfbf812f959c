"""Every setting of a run. The string under a field is its documentation, and a `Kind` on it says how it is treated."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from rft.lab.settings import LabSettings
from rft.settings import Kind, Settings, keys_of_kind, parse_override, typed


def as_list(value: Any) -> list[Any]:
    """A setting that holds one value, several or none."""
    return [value] if isinstance(value, str | int | float) else value or []


def _template_options(value: Any) -> Any:
    if isinstance(value, str):
        value = parse_override(f"template_kwargs={value}")["template_kwargs"]
    return typed(value) or None


Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(as_list)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Beta = Annotated[float, Field(ge=0, lt=1)]
TopP = Annotated[float, Field(gt=0, le=1)]
TemplateOptions = Annotated[dict[str, Any] | None, BeforeValidator(_template_options)]


class PromptSettings(Settings):
    prompt_column: Annotated[str | None, Kind.READING] = None
    """The column of the prompt, or several as `body+question`, in files that have it. By default the usual names."""
    answer_column: Annotated[str | None, Kind.READING] = None
    """The column of the answer, likewise."""
    skip_blank: Annotated[bool, Kind.READING] = False
    """Leave out a file's rows that have no answer or no prompt, in place of refusing the file."""
    any_of: Annotated[bool, Kind.READING] = False
    """A list of golds in a file holds alternatives, not the parts of one answer."""
    instruction: str | None = None
    """Appended to each prompt. By default, a request for a boxed answer when the reward is `math`."""
    system: str | None = None
    """The system message, for problems that bring none."""
    chat: bool = True
    """Use the tokenizer's chat template, if it has one."""
    template_kwargs: TemplateOptions = None
    """Options of the chat template, such as `{enable_thinking: false}`."""


class DataSettings(PromptSettings):
    train: Annotated[Name | list[Name], Kind.SOURCE]
    """A registered name or a file, or a list of these to mix."""
    weights: Annotated[list[PositiveFloat], BeforeValidator(as_list)] = []
    """How often each set of a mix is drawn from. By default, in proportion to its size."""
    eval: Annotated[Names, Kind.SOURCE] = []
    """Held-out sets: registered names or files."""
    max_prompt_tokens: PositiveInt = 1024
    """Longer prompts are counted, reported and left out of training."""
    max_too_long: Annotated[Fraction, Kind.FREE] = 0.5
    """Stop if a larger share of a training set is left out."""

    @property
    def train_sets(self) -> list[str]:
        return as_list(self.train)

    @model_validator(mode="after")
    def _weights_fit(self) -> Self:
        if not self.train:
            raise ValueError("the list data.train is empty")
        if self.weights and len(self.weights) != len(self.train_sets):
            raise ValueError(f"data.weights has {len(self.weights)} values for {len(self.train_sets)} training sets")
        return self


class RolloutSettings(Settings):
    prompts: PositiveInt = 16
    """Prompts a step, over all ranks."""
    samples: int = 8
    """Responses to each prompt."""
    max_new_tokens: PositiveInt = 512
    """The longest response."""
    temperature: PositiveFloat = 1.0
    """Applies to sampling, and to every log-probability and entropy."""
    top_p: TopP = 1.0
    """Must stay 1: a truncated distribution biases the gradient."""
    top_k: NonNegativeInt = 0
    """Must stay 0, for the same reason."""
    backend: Literal["torch", "vllm"] = "torch"
    """The sampler."""
    memory_gb: Annotated[PositiveFloat | None, Kind.FREE] = None
    """The torch sampler's budget for its cache and logits. By default 1 on CPU, and half the free memory on CUDA."""
    dynamic_rounds: PositiveInt = 1
    """Dynamic sampling: above 1, sample up to this many rounds to replace groups whose rewards are all equal."""
    mask_truncated: bool = False
    """Leave responses that hit `max_new_tokens` out of the loss and its denominator."""

    @field_validator("samples")
    @classmethod
    def _needs_a_group(cls, samples: int) -> int:
        if samples < 2:
            raise ValueError("must be 2 or more, since advantages compare the responses to one prompt")
        return samples

    @field_validator("top_p", "top_k")
    @classmethod
    def _no_truncation(cls, value: float, info: Any) -> float:
        if value != cls.model_fields[info.field_name].default:
            raise ValueError(
                "training samples from the whole distribution, since truncating it biases the gradient. "
                f"For evaluation, set eval.{info.field_name}"
            )
        return value


class OptimSettings(Settings):
    lr: NonNegativeFloat = 1e-6
    """AdamW's learning rate."""
    updates: PositiveInt = 1
    """Optimiser steps per rollout, over all epochs."""
    epochs: PositiveInt = 1
    """Passes over the rollout. Each pass splits the responses into `updates / epochs` parts."""
    warmup: NonNegativeInt = 0
    """Steps over which the learning rate rises linearly."""
    decay: Fraction = 0.0
    """The share of the run, at its end, over which the learning rate falls linearly towards 0."""
    betas: tuple[Beta, Beta] = (0.9, 0.999)
    """AdamW's betas."""
    weight_decay: NonNegativeFloat = 0.0
    """AdamW's weight decay."""
    grad_clip: NonNegativeFloat = 1.0
    """The largest gradient norm; 0 is off."""
    kl: NonNegativeFloat = 0.0
    """Weight of the k3 estimate of the KL divergence from `model` as it was loaded."""
    micro_batch_tokens: Annotated[PositiveInt | None, Kind.FREE] = None
    """Tokens in one pass, where a group's prompt counts in full once and a quarter for each further response. \
It changes memory, not the result. \
By default 768 on CPU and 16,384 on CUDA."""


class LoraSettings(Settings):
    rank: NonNegativeInt = 0
    """Above 0, train LoRA adapters of this rank on every linear layer but the output layer, and freeze the rest."""
    alpha: PositiveFloat = 32.0
    """An adapter's output is scaled by alpha / rank."""
    freeze_experts: bool = False
    """Adapters cannot reach a mixture's experts, so such a model is refused. With this, the rest of it is trained."""


class EvalSettings(Settings):
    samples: PositiveInt = 8
    """Responses to each problem: the k of avg@k and pass@k."""
    temperature: NonNegativeFloat | None = None
    """0 is greedy. By default the rollout's, or 1 for a model that is no run."""
    top_p: TopP = 1.0
    """Nucleus sampling; 1 is off."""
    top_k: NonNegativeInt = 0
    """Top-k sampling; 0 is off."""
    max_new_tokens: PositiveInt | None = None
    """The longest response. By default the rollout's, or 512 for a model that is no run."""
    limit: PositiveInt | None = None
    """Use only the first problems of each set."""


class HeldOutSettings(EvalSettings):
    every: Annotated[NonNegativeInt, Kind.FREE] = 20
    """Steps between evaluations of `data.eval`; 0 is off. The first and the last weights are evaluated too."""


class GraderSettings(Settings):
    workers: Annotated[PositiveInt, Kind.FREE] = 2
    """math-verify processes on each rank."""
    timeout: PositiveFloat = 5.0
    """Processor seconds for one comparison, after which its worker is killed."""
    memory_mb: PositiveInt = 2048
    """Memory cap of each worker."""
    strict: bool | None = None
    """The maths reward refuses an answer that leaves arithmetic undone, such as 2+3 for 5. By default, training \
does and evaluation does not."""


class ComputeSettings(Settings):
    device: Annotated[Literal["auto", "cpu", "cuda"], Kind.FREE] = "auto"
    """`auto` takes CUDA where there is one, and stops if the job was given GPUs that torch cannot find."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of the matrix products; weights and statistics stay fp32. `auto` is bf16 on CUDA."""
    activation_checkpointing: Annotated[bool | None, Kind.FREE] = None
    """By default on for CUDA."""
    compile: Annotated[bool | None, Kind.FREE] = None
    """Compile the head's softmax statistics and the torch sampler's decode step. By default, CUDA compiles the \
statistics and replays the step as a graph, and a CPU does neither."""
    share_prefixes: Annotated[bool, Kind.FREE] = True
    """Compute a prompt once for its group. Off, the model's own attention and cache run on padded batches."""
    merge_responses: Annotated[bool, Kind.FREE] = False
    """In sampling, compute a group's responses once for as long as they agree. It needs `share_prefixes`, and applies \
where prompt and response have at most 32 tokens."""
    threads: Annotated[PositiveInt | None, Kind.FREE] = None
    """CPU threads. By default torch's choice."""


class VllmSettings(Settings):
    tensor_parallel: Annotated[PositiveInt, Kind.FREE] = 1
    """Ranks that share one engine."""
    memory_fraction: Annotated[float, Field(gt=0, le=1), Kind.FREE] = 0.5
    """The share of each GPU that the engine takes while it is awake."""
    sleep: Annotated[bool, Kind.FREE] = True
    """Free the engine's memory during updates."""
    max_gap: Annotated[PositiveFloat | None, Kind.FREE] = None
    """Stop when the mean gap between the engine's and the trainer's log-probabilities is larger. \
By default 0.001 in fp32 and 0.1 in bf16."""
    importance_cap: Annotated[float, Field(ge=1)] | None = None
    """Weigh each token by min(trainer's probability / engine's, this). By default there is no correction."""
    engine: Annotated[dict[str, Any], Kind.FREE] = {}
    """Further arguments of `vllm.LLM`."""


class LedgerSettings(Settings):
    every: NonNegativeInt = 0
    """Steps between entries of the entropy ledger; 0 is off."""
    probes: Annotated[int, Field(ge=0, le=16384)] = 0
    """Attribute each ledger step's change of entropy to its tokens, measured on this many probe prompts; 0 is off. \
Without `ledger.every`, every step is attributed."""
    own_batch: bool = False
    """Measure `ledger/measured` and `ledger/predicted_param` on the step's own responses, as the papers do, in \
place of fresh ones."""


class CheckpointSettings(Settings):
    every: NonNegativeInt = 20
    """Steps between checkpoints; 0 is off. A stop signal and the last step always save."""
    keep: NonNegativeInt = 2
    """How many of the latest to keep, beside the best on `data.eval`; 0 keeps all."""
    keep_optimizer: bool = True
    """If false, a finished run keeps `model/` and the best checkpoint's weights (every checkpoint's, with \
`keep: 0`), and cannot be extended."""


class LogSettings(Settings):
    samples_every: NonNegativeInt = 20
    """Steps between files in `samples/`; 0 is off."""
    samples: PositiveInt = 16
    """Responses in each file."""


class WandbSettings(Settings):
    project: str | None = None
    """Setting it turns the mirror on."""
    entity: str | None = None
    """The wandb team or user."""
    group: str | None = None
    """A sweep sets its own name here."""


class Config(LabSettings):
    model: Name
    """A Hub id, a folder or a registered name."""
    out: Annotated[Name, Kind.FREE]
    """The run folder."""
    seed: NonNegativeInt = 0
    """Decides the order of the data and every sample."""
    steps: PositiveInt = 100
    """The number of rollouts."""
    reward: Name | list[Name] = "math"
    """`math`, a registered name, `file.py:function`, or a list of these, whose weighted sum is trained on."""
    reward_weights: Annotated[list[float], BeforeValidator(as_list)] = []
    """One for each reward. By default 1 each."""
    correct: Name | None = None
    """The reward that decides right and wrong, trained on or not. By default the first of `reward`."""
    init_from: str | None = None
    """Another run, or one of its checkpoints, whose weights, optimiser and data position this run starts from."""
    accept_changes: Annotated[Names, Kind.FREE] = []
    """Go on although the run's code, data or model has changed. The refusal gives the digests to list here."""
    method: dict[str, Any] = {"name": "grpo"}
    """`name`, and that method's options: see `rft methods`."""
    data: DataSettings
    rollout: RolloutSettings = RolloutSettings()
    optim: OptimSettings = OptimSettings()
    lora: LoraSettings = LoraSettings()
    eval: HeldOutSettings = HeldOutSettings()
    grader: GraderSettings = GraderSettings()
    compute: ComputeSettings = ComputeSettings()
    vllm: VllmSettings = VllmSettings()
    ledger: Annotated[LedgerSettings, Kind.FREE] = LedgerSettings()
    checkpoint: Annotated[CheckpointSettings, Kind.FREE] = CheckpointSettings()
    log: Annotated[LogSettings, Kind.FREE] = LogSettings()
    wandb: Annotated[WandbSettings, Kind.FREE] = WandbSettings()

    @property
    def all_rewards(self) -> list[str]:
        """The one that decides right and wrong comes first."""
        return list(dict.fromkeys(as_list(self.correct) + as_list(self.reward)))

    @model_validator(mode="after")
    def _rewards_fit_together(self) -> Self:
        rewards = as_list(self.reward)
        if not rewards:
            raise ValueError("reward: the list is empty")
        if self.reward_weights and len(self.reward_weights) != len(rewards):
            raise ValueError(f"reward_weights has {len(self.reward_weights)} values for {len(rewards)} rewards")
        names = [
            spec.rpartition(":")[2] for spec in rewards + as_list(None if self.correct in rewards else self.correct)
        ]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"reward: two rewards are called {repeated[0]}, and would be logged as one")
        return self


FREE = keys_of_kind(Config, Kind.FREE)
READING = keys_of_kind(PromptSettings, Kind.READING)
