"""FSDP2. Only the leader reads the weights; the other ranks receive their shards, a tensor at a time."""

from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import transformers
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from transformers.modeling_layers import GradientCheckpointingLayer

from rft.distributed import Ranks
from rft.policy.policy import Policy


def load_sharded(read: Callable[[], Any], wrap: Callable[[Any], Policy], ranks: Ranks) -> Policy:
    """`read` gives the whole model, and `wrap` makes the policy from an empty one."""
    whole: dict[str, torch.Tensor] = {}

    def read_on_leader() -> tuple[Any, Any]:
        model = read()
        whole.update(_tensors(model))
        return model.config, model.generation_config

    config, generation_config = ranks.on_leader(read_on_leader)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        policy = wrap(model)
    model.generation_config = generation_config
    _shard(policy)
    policy.to_empty(device=ranks.device)
    with torch.no_grad():
        for name, tensor in _tensors(model):
            value = torch.empty(tensor.shape, dtype=tensor.dtype, device=ranks.device)
            if ranks.leader:
                value.copy_(whole.pop(name))
            dist.broadcast(value, src=0)
            if isinstance(tensor, DTensor):
                value = distribute_tensor(value, tensor.device_mesh, tensor.placements, src_data_rank=None)
            tensor.copy_(value)
    return policy


def _tensors(model: Any) -> list[tuple[str, torch.Tensor]]:
    return [*model.named_parameters(), *model.named_buffers()]


def _shard(policy: Policy) -> None:
    mesh = dist.init_device_mesh(policy.ranks.device.type, (policy.ranks.size,))
    precision = MixedPrecisionPolicy(
        torch.bfloat16 if policy.bf16 else None, reduce_dtype=torch.float32, cast_forward_inputs=False
    )
    layers = [module for module in policy.modules() if isinstance(module, GradientCheckpointingLayer)]
    for module in [*layers, policy]:
        unit = fully_shard(module, mesh=mesh, mp_policy=precision, reshard_after_forward=True)
        # Losses are already divided by global counts, so gradients add up over ranks.
        unit.set_gradient_divide_factor(1.0)
        unit.set_force_sum_reduction_for_comms(True)
