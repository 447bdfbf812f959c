"""Samplers: token ids in, responses out."""

from rft.config import ComputeSettings, VllmSettings
from rft.distributed import Ranks
from rft.policy import ChatTokenizer, Policy, load_policy
from rft.policy.loading import uses_bf16
from rft.rollout.base import Request, Sampler, Sampling, request_seed
from rft.rollout.torch_sampler import TorchSampler
from rft.weights import holds_adapter

__all__ = ["Request", "Sampler", "Sampling", "TorchSampler", "make_sampler", "request_seed"]


def make_sampler(
    backend: str,
    source: str,
    tokenizer: ChatTokenizer,
    longest: int,
    ranks: Ranks,
    compute: ComputeSettings,
    vllm: VllmSettings,
    memory_gb: float | None,
    policy: Policy | None = None,
) -> Sampler:
    """It follows `policy`'s weights. Without a policy, it samples from `source` as stored."""
    if backend == "torch":
        return TorchSampler(policy or load_policy(source, compute, ranks, longest), tokenizer.eos_ids, memory_gb)
    from rft.rollout.vllm_sampler import VllmSampler

    if policy is None and holds_adapter(source):
        # vLLM's own loader would ignore the adapter, or round it away.
        policy = load_policy(source, compute, ranks, longest)
    return VllmSampler(source, tokenizer.eos_ids, longest, vllm, ranks, uses_bf16(compute, ranks.device), policy)
