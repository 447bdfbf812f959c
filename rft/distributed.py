"""The processes of one run, and the few things that they do together. With one process, all of it is free."""

import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist

from rft.config import ComputeSettings
from rft.errors import UserError

T = TypeVar("T")

# A rank with short responses waits for the others' whole rollout.
COLLECTIVE_TIMEOUT = timedelta(hours=2)
GPU_GRANTS = ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "CUDA_VISIBLE_DEVICES")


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

    def led(self, writer: T) -> T:
        """`writer`, with every call of a method going through `on_leader`. Its callers need not know their rank."""
        return cast(T, _Led(self, writer))


@dataclass(frozen=True)
class _Led:
    ranks: Ranks
    writer: Any

    def __getattr__(self, name: str) -> Any:
        member = getattr(self.writer, name)
        if not callable(member):
            return member
        return lambda *args, **kwargs: self.ranks.on_leader(functools.partial(member, *args, **kwargs))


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
    device = choose_device(compute.device)
    ours = int(os.environ.get("WORLD_SIZE", 1)) > 1 and not dist.is_initialized()
    if ours:
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=COLLECTIVE_TIMEOUT)
    ranks = Ranks(device, dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else Ranks(device)
    threads, silenced = torch.get_num_threads(), logging.root.manager.disable
    torch.set_num_threads(compute.threads or threads)
    logging.disable(silenced if ranks.leader else logging.WARNING)  # the ranks would all say the same
    try:
        yield ranks
    finally:
        torch.set_num_threads(threads)
        logging.disable(silenced)
    # Not after an error: tearing down waits for ranks that may be stuck in a collective.
    if ours and dist.is_initialized():
        dist.destroy_process_group()


def choose_device(choice: str) -> torch.device:
    if choice == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        grants = [name for name in GPU_GRANTS if os.environ.get(name, "") not in ("", "-1", "NoDevFiles")]
        if choice == "cuda":
            raise UserError("compute.device is cuda, but torch finds no CUDA device")
        if grants:
            raise UserError(
                f"this job was given GPUs ({grants[0]}={os.environ[grants[0]]}), but torch {torch.__version__} finds "
                "no CUDA device. Check the driver and torch's build, or set compute.device=cpu"
            )
        return torch.device("cpu")
    # Slurm may show each task only its own GPU.
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device
