"""How every token's scores change as the weights move in one direction: one Jacobian-vector product."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from rft.errors import UserError
from rft.policy import Policy, Response
from rft.policy.packing import micro_batches
from rft.policy.policy import FILLER, unsharded

ATTENTION_ELEMENTS = 1 << 26


@torch.no_grad()
def score_slopes(
    policy: Policy, direction: dict[str, Tensor], responses: Sequence[Response], rows: list[int], temperature: float
) -> Tensor:
    """[3, tokens]: the derivatives of log p, H and E[S] along `direction`, which is named and sharded as weights are.

    Every rank calls it, and gets all of it. Responses outside `rows` get 0.
    """
    starts = [0, *itertools.accumulate(len(response.tokens) for response in responses)]
    slopes = torch.zeros(3, starts[-1])

    def fill(duals: dict[str, Tensor]) -> None:
        for micro_batch in policy.ranks.share(micro_batches(responses, rows, policy.micro_batch_tokens)):
            index = torch.cat([torch.arange(starts[row], starts[row + 1]) for row in micro_batch])
            slopes[:, index] = _slopes(policy, duals, [responses[row] for row in micro_batch], temperature)

    with policy.whole(), forward_ad.dual_level(), _unfused(policy.model):
        weights = {name: policy.model.get_parameter(name).detach() for name in direction}
        duals = {
            f"model.{name}": forward_ad.make_dual(weight, unsharded(direction[name].to(weight.dtype)))
            for name, weight in weights.items()
        }
        policy.ranks.on_each(lambda: fill(duals))
    return policy.ranks.sum(slopes)


def check_forward_mode(policy: Policy) -> None:
    """A model that lacks it should fail at the start, and not at its first attributed step."""
    score_slopes(policy, {name: w.detach() for name, w in policy.trained_parameters().items()}, [FILLER], [0], 1.0)


def _slopes(policy: Policy, duals: dict[str, Tensor], responses: list[Response], temperature: float) -> Tensor:
    try:
        scores = torch.func.functional_call(policy, duals, (responses, temperature))
    except NotImplementedError as error:
        raise UserError(
            "this model has a layer without forward-mode derivatives, which attributing entropy to tokens needs: "
            f"{str(error).splitlines()[0]}\nWith ledger.probes=0, ledger.every still gives a step's totals"
        ) from error
    return torch.stack([forward_ad.unpack_dual(score).tangent for score in scores]).float().cpu()


@contextmanager
def _unfused(model: Any) -> Iterator[None]:
    """The fused kernels for attention and for a mixture of experts have no forward mode."""
    experts = model.get_experts_implementation()
    model.set_experts_implementation("eager")
    try:
        with sdpa_kernel(SDPBackend.MATH), _AttentionByHead(), _PlainConstants():
            yield
    finally:
        model.set_experts_implementation(experts)


class _AttentionByHead(TorchFunctionMode):
    """Unfused attention holds [rows, heads, length, length]. Where that is large, this takes a head at a time."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is not torch.nn.functional.scaled_dot_product_attention or len(args) != 3:
            return function(*args, **kwargs)
        query, key, value = args
        heads, mask = query.shape[1], kwargs.get("attn_mask")
        differs_by_head = mask is not None and mask.shape[-3:-2].numel() > 1
        if query.shape[:3].numel() * key.shape[2] <= ATTENTION_ELEMENTS or differs_by_head:
            return function(*args, **kwargs)
        shared = [head * key.shape[1] // heads for head in range(heads)]
        outputs = [function(query[:, [q]], key[:, [k]], value[:, [k]], **kwargs) for q, k in enumerate(shared)]
        return torch.cat(outputs, dim=1)


class _PlainConstants(TorchFunctionMode):
    """torch gives a constant a lazy zero as its tangent, and works out such results' shapes slowly, in Python."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if function in (Tensor.mul, Tensor.add) and len(args) == 2 and not kwargs:
            first, slope = forward_ad.unpack_dual(args[0])
            if slope is not None and not (torch.is_tensor(args[1]) and _has_tangent(args[1])):
                result = function(first, args[1])
                return forward_ad.make_dual(
                    result,
                    slope * args[1] if function is Tensor.mul else slope.expand_as(result).to(result.dtype, copy=True),
                )
        return function(*args, **kwargs or {})


def _has_tangent(tensor: Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None
