"""Faster linear layers, for decoding and on a CPU. They change only rounding."""

import ctypes
import functools
import platform
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from rft.products import linear, onednn_linear, prepacked, suits_onednn

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
# Larger blocks still go back to the kernel: on the heap, chunks of logits fragment it by gigabytes.
LARGEST_KEPT_BLOCK = 32 << 20
TYPICAL_ROWS = 32


def keep_freed_memory() -> None:
    """Makes glibc reuse freed blocks, for the whole process.

    By default it hands each large tensor back to the kernel, and the next one faults every page in again.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK)
        libc.mallopt(M_TRIM_THRESHOLD, -1)


def speed_up_linears(model: nn.Module) -> None:
    """Gives the large linear layers oneDNN's products, forward and backward."""
    for layer in model.modules():
        if type(layer) is nn.Linear and suits_onednn(layer.weight):
            vars(layer)["forward"] = functools.partial(_forward, layer)


def _forward(layer: nn.Linear, inputs: Tensor) -> Tensor:
    return (_Linear.apply if suits_onednn(layer.weight) else nn.functional.linear)(inputs, layer.weight, layer.bias)


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(inputs, weight)
        ctx.save_for_forward(inputs, weight)
        # Detached, since autograd would not let a model change a view in place.
        return linear(inputs, weight, bias).detach()

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (inputs, weight), (d_inputs, d_weight, d_bias) = ctx.saved_tensors, tangents
        return linear(d_inputs, weight) + linear(inputs, d_weight, d_bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_outputs: Tensor) -> tuple[Tensor | None, ...]:
        (inputs, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        by_row = by_outputs.reshape(-1, len(weight))
        return (
            linear(by_outputs, weight.T) if needed[0] else None,
            linear(by_row.T, inputs.reshape(-1, weight.shape[1]).T) if needed[1] else None,
            by_row.sum(0) if needed[2] else None,
        )


def decoding_linear(weight: Tensor, bias: Tensor | None) -> Callable[[Tensor], Tensor]:
    """A linear map for many calls with few rows.

    A plain product lays the weight out anew at each call, which then takes as long as the arithmetic.
    This holds a copy in oneDNN's layout instead.
    """
    if not suits_onednn(weight):
        return functools.partial(nn.functional.linear, weight=weight, bias=bias)
    packed = prepacked(weight, TYPICAL_ROWS)

    def apply(inputs: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return nn.functional.linear(inputs, weight, bias)
        return onednn_linear(inputs, packed, bias)

    return apply


@contextmanager
def decoding_linears(model: nn.Module, dtype: torch.dtype) -> Iterator[None]:
    """Within it, the large linear layers of `model` are `decoding_linear`s. Their weights must not change.

    All linear layers' weights are cast to `dtype` here, once. Autocast would cast them again for every token.
    """
    with ExitStack() as restore:
        layers: list[Any] = [layer for layer in model.modules() if type(layer) in (nn.Linear, Conv1D)]
        for layer in layers:
            restore.callback(layer._parameters.update, dict(layer._parameters))
            layer._parameters["weight"] = layer.weight.to(dtype)
            if type(layer) is nn.Linear and suits_onednn(layer.weight):
                restore.callback(vars(layer).__setitem__, "forward", layer.forward)
                vars(layer)["forward"] = decoding_linear(layer.weight, layer.bias)
        yield
