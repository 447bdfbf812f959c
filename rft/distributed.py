"""The processes of one run, and the few things that they do together. With one process, all of it is free."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from rft.config import ComputeSettings
from rft.errors import UserError

T = TypeVar("T")

# A rank with short responses waits for the others' whole rollout.
COLLECTIVE_TIMEOUT = timedelta(hours=2)


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leader(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        """This rank's run of `items`. `concatenate` puts the shares back in order."""
        return items[len(items) * self.rank // self.size : len(items) * (self.rank + 1) // self.size]

    def gather(self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        dist.all_gather_object(values, value)
        return values

    def concatenate(self, items: list[T]) -> list[T]:
        return [item for share in self.gather(items) for item in share]

    def sum(self, tensor: torch.Tensor) -> torch.Tensor:
        """The sum over ranks, on the CPU."""
        total = tensor.detach().cpu().clone()
        if self.size > 1:
            dist.all_reduce(total)
        return total

    def on_each(self, action: Callable[[], T]) -> list[T]:
        """Every rank's result of `action`. A UserError on one rank is raised on all."""
        return [_unwrap(outcome) for outcome in self.gather(_attempt(action))]

    def on_leader(self, action: Callable[[], T]) -> T:
        """Runs `action` on the leader alone. Every rank waits, and gets its result or its UserError."""
        outcome: list[Any] = [_attempt(action) if self.leader else None]
        if self.size > 1:
            dist.broadcast_object_list(outcome, src=0)
        return _unwrap(outcome[0])


def _attempt(action: Callable[[], T]) -> T | UserError:
    try:
        return action()
    except UserError as error:
        return error


def _unwrap(outcome: T | UserError) -> T:
    if isinstance(outcome, UserError):
        raise outcome
    return outcome


@contextmanager
def join_ranks(compute: ComputeSettings) -> Iterator[Ranks]:
    """Joins the process group that torchrun's environment variables describe, or one that already stands."""
    device = _choose_device(compute.device)
    ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if ours:
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    threads = torch.get_num_threads()
    torch.set_num_threads(compute.threads or threads)
    try:
        yield (Ranks(device, dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else Ranks(device))
    finally:
        torch.set_num_threads(threads)
    # Not after an error: tearing down waits for ranks that may be stuck in a collective.
    if ours and dist.is_initialized():
        dist.destroy_process_group()


def _choose_device(choice: str) -> torch.device:
    if choice == "cuda" and not torch.cuda.is_available():
        raise UserError("compute.device is cuda, but torch finds no CUDA device")
    if choice == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    # Slurm may show each task only its own GPU.
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
