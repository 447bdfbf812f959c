"""What the benchmarks share."""

import concurrent.futures
import contextlib
import multiprocessing
import platform
import resource
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOISE_REWARD = f"{__file__}:noise"
_UNTIL_EXIT = contextlib.ExitStack()


def noise(completion: str, answer: str) -> float:
    """A reward that differs within every group, so that no response can be skipped."""
    return zlib.crc32(completion.encode()) / 2**32


def trainer_for(*layers: Any) -> Any:
    from rft import load_config
    from rft.training.build import open_trainer

    return _UNTIL_EXIT.enter_context(open_trainer(load_config(*layers, {"out": "unused", "data.eval": []})))


def peak_gb(cuda: bool = False) -> float:
    """Of this process: allocated GPU memory, or else resident memory. Linux counts the latter in KiB."""
    if cuda:
        return torch.cuda.max_memory_allocated() / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def matmul_rate(cuda: bool) -> float:
    """FLOP a second of a large product, at the best of several tries."""
    size, options = (8192, {"device": "cuda", "dtype": torch.bfloat16}) if cuda else (2048, {})
    matrix, seconds = torch.randn(size, size, **options), []
    for _ in range(8):
        started = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def hardware(cuda: bool = False) -> str:
    device = torch.cuda.get_device_name() if cuda else f"{torch.get_num_threads()} {platform.machine()} threads"
    return f"{device}, torch {torch.__version__}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
