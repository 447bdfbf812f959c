"""What a method cannot be combined with inside TRL. Each is refused by name, since ignoring it would mislead."""

from collections.abc import Mapping
from typing import Any

from trl import GRPOConfig

from rft.errors import UserError
from rft.methods.algorithm import Algorithm

# TRL's options for advantages and the loss, which the method decides, each with what takes its place.
REPLACED = {
    "loss_type": "the method's `name` or `aggregation`",
    "epsilon": "the method's `clip_low` and `clip_high`",
    "epsilon_high": "the method's `clip_high`",
    "delta": "the method's `dual_clip`",
    "importance_sampling_level": "the method gspo",
    "scale_rewards": "the method's `divide_by_std`",
    "multi_objective_aggregation": "reward_weights",
    "top_entropy_quantile": "the filter top_entropy",
    "entropy_coef": "the method entropy_bonus",
    "use_adaptive_entropy": "the method aec",
    "off_policy_mask_threshold": "a filter of your own",
}
# Options that make the sampling distribution another than the policy's, each with the value that leaves it alone.
NEUTRAL_SAMPLING = {
    "top_p": 1,
    "top_k": 0,
    "min_p": 0,
    "typical_p": 1,
    "repetition_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "no_repeat_ngram_size": 0,
}
# Keys that TRL adds to a batch, by their cause.
UNSUPPORTED_INPUTS = {
    "tool_mask": "tools, environment_factory or a rollout_func that masks tokens",
    "pixel_values": "images",
}


def updates_per_rollout(args: Any) -> int:
    return args.steps_per_generation // args.gradient_accumulation_steps * args.num_iterations


def check_arguments(algorithm: Algorithm, args: Any) -> None:
    faults = [
        f"{name}={getattr(args, name)!r} has no effect under a method. Remove it, and use {replacement}"
        for name, replacement in REPLACED.items()
        if getattr(args, name) != GRPOConfig.__dataclass_fields__[name].default
    ]
    sampling = vars(args) | (args.generation_kwargs or {})
    faults += [
        f"{name}={sampling[name]!r} changes the sampling distribution, which biases the method's statistics. Remove it"
        for name, neutral in NEUTRAL_SAMPLING.items()
        if sampling.get(name) not in (None, neutral)
    ]
    if algorithm.critic:
        faults.append(f"method {algorithm.label} needs a critic, which GRPOTrainer does not have. Use `rft train`")
    if algorithm.dynamic_rounds > 1:
        faults.append(
            f"method {algorithm.label} samples groups again, which GRPOTrainer does not. "
            "For the rest of it, give {advantage: dapo, clip_high: 0.28}"
        )
    if args.steps_per_generation % args.gradient_accumulation_steps:
        faults.append(
            f"steps_per_generation ({args.steps_per_generation}) must be a multiple of gradient_accumulation_steps "
            f"({args.gradient_accumulation_steps}), so that each update trains on one rollout"
        )
    elif algorithm.objective.needs_several_updates and updates_per_rollout(args) == 1:
        faults.append(
            f"method {algorithm.label} would do nothing: it acts on the ratio to the sampling policy, which is exactly "
            "1 when there is one update per rollout. Raise num_iterations or steps_per_generation"
        )
    if args.use_vllm and args.vllm_importance_sampling_correction:
        faults.append("vllm_importance_sampling_correction is not supported. Set it to False")
    if faults:
        raise UserError("\n".join(faults))


def check_batch(batch: Mapping[str, Any]) -> None:
    for key, cause in UNSUPPORTED_INPUTS.items():
        if key in batch:
            raise UserError(f"EntropyGRPOTrainer does not support {cause}: methods see sampled text alone")
