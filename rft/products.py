"""Large fp32 matrix products on an x86 CPU, by oneDNN. torch's own, MKL's, run at half its rate on AMD's processors."""

import functools
import platform

import torch
from torch import Tensor, nn

LARGE_MATRIX, FEWEST_ROWS = 1 << 16, 4
# oneDNN copies a matrix to its own layout. Of a vocabulary's, it is given a piece at a time, which stays in the cache.
PIECE_ROWS = 2048


def suits_onednn(matrix: Tensor) -> bool:
    return (
        matrix.is_cpu
        and matrix.dtype == torch.float32
        and matrix.numel() >= LARGE_MATRIX
        and not torch.is_autocast_enabled("cpu")
        and not torch.compiler.is_compiling()
        and _onednn_works()
    )


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`nn.functional.linear`, for where no derivative is needed."""
    if not suits_onednn(weight) or inputs.shape[:-1].numel() < FEWEST_ROWS:
        return nn.functional.linear(inputs, weight, bias)
    if len(weight) <= PIECE_ROWS or not weight.is_contiguous():
        return onednn_linear(inputs, weight, bias)
    outputs = inputs.new_empty(*inputs.shape[:-1], len(weight))
    for part, piece in zip(outputs.split(PIECE_ROWS, dim=-1), weight.split(PIECE_ROWS), strict=True):
        part.copy_(onednn_linear(inputs, piece, None))
    return outputs if bias is None else outputs.add_(bias)


def add_weight_gradient(total: Tensor, by_outputs: Tensor, inputs: Tensor) -> None:
    """total += by_outputs.T @ inputs, where `total` may have the higher precision."""
    if total.dtype != inputs.dtype:
        total += by_outputs.T @ inputs
    elif suits_onednn(total):
        for part, piece in zip(total.split(PIECE_ROWS), by_outputs.T.split(PIECE_ROWS), strict=True):
            part += onednn_linear(piece, inputs.T, None)
    else:
        total.addmm_(by_outputs.T, inputs)


def onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # Any layout but by rows or by columns would take oneDNN's reference kernel, which is a thousand times slower.
    if not (weight.is_mkldnn or weight.T.is_contiguous()):
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def prepacked(weight: Tensor, typical_rows: int) -> Tensor:
    """A copy in oneDNN's layout, for `onednn_linear`."""
    return torch.ops.mkldnn._reorder_linear_weight(weight, typical_rows)


@functools.cache
@torch.no_grad()
def _onednn_works() -> bool:
    """The two operators are private to torch, so they are tried before they are relied on."""
    if platform.machine() != "x86_64":
        return False
    matrix = torch.arange(16, dtype=torch.float32, device="cpu").view(4, 4)
    expected = nn.functional.linear(matrix, matrix, matrix[0])
    try:
        layouts = matrix, matrix.T.contiguous().T, prepacked(matrix, len(matrix))
        return all(onednn_linear(matrix, weight, matrix[0]).equal(expected) for weight in layouts)
    except (AttributeError, RuntimeError, TypeError):
        return False
