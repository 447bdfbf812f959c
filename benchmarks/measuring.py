"""What the benchmarks share."""

import concurrent.futures
import contextlib
import multiprocessing
import platform
import re
import resource
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch

from rft.products import linear

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NOISE_REWARD, HALF_NOISE_REWARD = f"{__file__}:noise", f"{__file__}:half_noise"
_UNTIL_EXIT = contextlib.ExitStack()


def noise(completion: str, answer: str) -> float:
    """A reward that differs within every group, so that no response can be skipped."""
    return zlib.crc32(completion.encode()) / 2**32


def half_noise(completion: str, answer: str) -> float:
    """On about half of the problems, every response gets 0."""
    return noise(completion, answer) * (zlib.crc32(answer.encode()) % 2)


def count_cpu_time(wanted: bool) -> None:
    """Makes the trainers' own stopwatches leave out the time that other processes take."""
    if wanted:
        time.perf_counter = time.process_time


def trainer_for(*layers: Any) -> Any:
    from rft import load_config
    from rft.api import open_trainer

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
    """FLOP a second of a large product, at the best of several tries by torch's and by oneDNN's."""
    size, options = (8192, {"device": "cuda", "dtype": torch.bfloat16}) if cuda else (2048, {})
    matrix, seconds = torch.randn(size, size, **options), []
    for product in [torch.mm, linear] * 4:
        started = time.perf_counter()
        product(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - started)
    return 2 * size**3 / min(seconds)


def hardware(cuda: bool = False) -> str:
    info = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    instructions = torch.backends.cpu.get_cpu_capability()
    cpu = f"{name[1] if name else platform.machine()} with {instructions}, threads: {torch.get_num_threads()}"
    return f"{torch.cuda.get_device_name() if cuda else cpu}, torch {torch.__version__}"


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "".join("| " + " | ".join(map(str, row)) + " |\n" for row in [header, ["---"] * len(header), *rows])


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(table(header, rows), flush=True)
