"""A number that is not finite stops a run. All that it logged or saved after that would be noise."""

import torch
from torch import Tensor

from rft.distributed import Ranks
from rft.errors import UserError
from rft.policy.policy import local_shard
from rft.training.optimizer import Optimizer

ADVICE = {
    "logits": "Lower optim.lr or, if the weights were as loaded, check model and compute.precision",
    "advantages": "Look for a division by 0 in the method, as by the deviation of a group of equal rewards",
    "loss": "Lower optim.lr, or check the method's loss",
    "gradient": "Lower optim.lr, or check the method's loss",
    "weights": "Lower optim.lr",
    "critic": "Lower method.critic_lr",
}


class Diverged(UserError):
    pass


def require_finite(step: int, ranks: Ranks, **values: Tensor | float) -> None:
    """Raises on every rank if one has a NaN or an infinity. The first of `values` that has one is the cause."""

    def check() -> None:
        for name, value in values.items():
            if not torch.as_tensor(value).isfinite().all():
                raise Diverged(f"the run diverged at step {step}: NaN or overflow in the {name}. {ADVICE[name]}")

    ranks.on_each(check)


def weight_norm(optimizer: Optimizer) -> Tensor:
    """Of this rank's shards. It overflows for weights that are still finite but whose squares are not."""
    shards = [local_shard(weight.detach()) for weight in optimizer.parameters.values()]
    return torch.nn.utils.get_total_norm(shards, foreach=True)
