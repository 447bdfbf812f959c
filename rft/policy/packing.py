"""Responses as model inputs: split into micro-batches, then packed into a prefix tree or padded."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rft.policy.attention import PrefixTree

# Rows share a block of attention if their lengths are within this factor, or short enough for padding to be cheap.
BLOCK_SPREAD, SHORT_ROW = 1.25, 64


@dataclass(frozen=True)
class Response:
    prompt: list[int]
    tokens: list[int]
    """Ends with the EOS token, unless the response was truncated."""
    truncated: bool = False
    scores: np.ndarray | None = None
    """[tokens, 3]: log p, H and E[S], if the sampler knows them."""
    engine_logp: np.ndarray | None = None
    """[tokens]: log p according to a sampler that runs its own copy of the model."""

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.tokens)


@dataclass(frozen=True)
class Packed:
    inputs: dict[str, Any]
    """The model's keyword arguments."""
    predictors: Tensor
    """[response tokens]: the flat position of the hidden state that predicts each one."""
    targets: Tensor
    """[response tokens]"""


def micro_batches(responses: Sequence[Response], rows: Iterable[int], budget: int) -> list[list[int]]:
    """Splits `rows` in order, into batches that hold at most `budget` tokens when padded."""
    batches: list[list[int]] = []
    longest = 0
    for row in rows:
        longest = max(longest, responses[row].length)
        if not batches or longest * (len(batches[-1]) + 1) > budget:
            batches.append([])
            longest = responses[row].length
        batches[-1].append(row)
    return batches


def pack(responses: Sequence[Response], device: torch.device, share_prefixes: bool) -> Packed:
    """The arrays here are [responses, longest], unless they say otherwise."""

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(device)

    # A response's last token predicts nothing. The plain path feeds it, since LongRoPE depends on the length.
    sequences = [response.prompt + response.tokens[: -1 if share_prefixes else None] for response in responses]
    ids = pad(sequences)
    columns = np.arange(ids.shape[1])
    real = columns < np.array([response.length - 1 for response in responses])[:, None]
    predicts = real & (columns >= np.array([len(response.prompt) - 1 for response in responses])[:, None])
    targets = tensor(np.array([token for response in responses for token in response.tokens]))
    if not share_prefixes:
        return Packed({"input_ids": tensor(ids)}, tensor(np.flatnonzero(predicts)), targets)

    # Sorted, each sequence shares its longest prefix with the one above it. The rest are new nodes of the tree.
    order = np.array(sorted(range(len(sequences)), key=sequences.__getitem__))
    ids, real = ids[order], real[order]
    shared = np.zeros_like(real)
    shared[1:] = np.logical_and.accumulate((ids[1:] == ids[:-1]) & real[:-1], axis=1)
    new = real & ~shared
    # New cells are numbered in reading order, and a shared cell takes the number above it.
    numbers = np.where(new, new.cumsum().reshape(new.shape) - 1, 0)
    nodes = np.maximum.accumulate(numbers, axis=0)

    blocks = _blocks(real.sum(1), np.flatnonzero(new.any(1)))
    # [places]: the flat cell at each place of the blocks.
    cells = np.concatenate([(rows[:, None] * ids.shape[1] + np.arange(length)).ravel() for rows, length in blocks])
    place_of_cell = np.zeros(ids.size, dtype=np.int64)
    place_of_cell[cells] = np.arange(len(cells))
    shapes = [(len(rows), length) for rows, length in blocks]
    tree = PrefixTree(shapes, tensor(nodes.ravel()[cells]), tensor(place_of_cell[new.ravel()]))
    inputs = {"input_ids": tensor(ids[new][None]), "position_ids": tensor(np.nonzero(new)[1][None])}  # [1, nodes]
    return Packed(inputs | {"attend": tree.attend}, tensor(nodes[order.argsort()][predicts]), targets)


def _blocks(lengths: np.ndarray, distinct: np.ndarray) -> list[tuple[np.ndarray, int]]:
    """The rows of each block, and its length. Only `distinct` rows have nodes of their own, and need attention."""
    lengths = lengths[distinct]
    raised = np.maximum(lengths, SHORT_ROW)
    block = np.log(raised.max() / raised) // np.log(BLOCK_SPREAD)
    return [(distinct[block == each], int(lengths[block == each].max())) for each in np.unique(block)]


def pad(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    """Right-padded with 0. Lengths, never token values, say what is padding."""
    lengths = np.array([len(sequence) for sequence in sequences])
    ids = np.zeros((len(sequences), lengths.max()), dtype=np.int64)
    ids[np.arange(ids.shape[1]) < lengths[:, None]] = np.fromiter(itertools.chain.from_iterable(sequences), np.int64)
    return ids
