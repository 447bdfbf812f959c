"""The checks. Each trains as a user would, yields what it measured, and raises Skipped where it cannot run."""

import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch

from rft.config import GraderSettings
from rft.diagnostics.bench import Bench, Overrides, metrics_of, save_random_model, weights_of
from rft.reward import Rewards

# On a GPU, the shape of Qwen2.5-0.5B.
TIMED_ON_GPU = {"vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24}
TIMED_ON_CPU = {"vocab_size": 8192, "hidden_size": 224, "intermediate_size": 1216, "num_hidden_layers": 4}
TIMED_HEADS = {"num_attention_heads": 14, "num_key_value_heads": 2, "tie_word_embeddings": True}
AS_IN_A_RUN = {"compute": {"precision": "auto", "compile": None}}


class Skipped(Exception):
    pass


class Reading(NamedTuple):
    what: str
    value: float
    limit: float | None = None


def step(bench: Bench, name: str, settings: Overrides, bf16: bool = False, ranks: int = 0) -> Iterator[Reading]:
    logp, norm, astray = bench.second_opinion(bench.train(name, settings, ranks=ranks))
    yield Reading("error of log p", logp, 0.1 if bf16 else 0.001)
    yield Reading("of the gradient's norm", norm, 0.2 if bf16 else 0.01)
    yield Reading("of its direction", astray, 0.2 if bf16 else 0.01)


def sampling(bench: Bench) -> Iterator[Reading]:
    yield from step(bench, "sampling", {})


def bf16(bench: Bench) -> Iterator[Reading]:
    if bench.gpus and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise Skipped("this GPU has no bf16: set compute.precision=fp32")
    yield from step(bench, "bf16", {"compute.precision": "bf16"}, bf16=True)


def compiled(bench: Bench) -> Iterator[Reading]:
    if not shutil.which(os.environ.get("CXX", "g++")):
        raise Skipped("there is no C++ compiler, and a run needs none")
    yield from step(bench, "compiled", {"compute.compile": True})


def graph(bench: Bench) -> Iterator[Reading]:
    if not bench.gpus:
        raise Skipped("it needs a GPU")
    yield from step(bench, "graph", AS_IN_A_RUN, bf16=True)


def trains(name: str, settings: Overrides, bench: Bench) -> Iterator[Reading]:
    """Finds what fails on this device. The test suite checks the methods' gradients."""
    rows = metrics_of(bench.train(name, {"steps": 3, "optim.updates": 2}, AS_IN_A_RUN, settings))
    yield Reading("steps without a finite gradient", sum(not row["grad_norm"] > 0 for row in rows), 0)


def resume(bench: Bench) -> Iterator[Reading]:
    bench.train("resumed")
    resumed, unbroken = (weights_of(bench.train(name, {"steps": 2}) / "model") for name in ("resumed", "unbroken"))
    gap = (resumed - unbroken).norm() / (unbroken - weights_of(bench.folder / "tiny")).norm()
    # A GPU adds in no fixed order.
    yield Reading("difference from an unbroken run", gap.item(), 0.01 if bench.gpus else 0)


def grader(bench: Bench) -> Iterator[Reading]:
    with Rewards({"math": 1.0}, GraderSettings(workers=1)) as maths:
        right, wrong = maths.grade_pairs([r"\boxed{\frac{2}{\sqrt{2}}}", r"\boxed{\sqrt{3}}"], [r"\sqrt{2}"] * 2)
    yield Reading("answers misgraded", (right.status != "correct") + (wrong.status != "wrong"), 0)


def speed(bench: Bench) -> Iterator[Reading]:
    """On one rank, with the torch sampler. The first step, which compiles, is not timed."""
    model = bench.folder / "timed"
    yield Reading("parameters", save_random_model(model, TIMED_HEADS | (TIMED_ON_GPU if bench.gpus else TIMED_ON_CPU)))
    rollout = {"prompts": 64, "samples": 8, "max_new_tokens": 256} if bench.gpus else {"max_new_tokens": 32}
    settings = {"model": str(model), "steps": 3, "rollout": rollout, "optim": {"lr": 1e-6, "micro_batch_tokens": None}}
    rows = metrics_of(bench.train("speed", AS_IN_A_RUN, settings, {"log.samples_every": 0}))[1:]
    tokens, sampling, total = (sum(row[key] for row in rows) for key in ("tokens", "time/rollout", "time/step"))
    yield Reading("tokens sampled a second", tokens / sampling)
    yield Reading("trained on a second", tokens / (total - sampling))


def fsdp2(bench: Bench) -> Iterator[Reading]:
    if bench.gpus == 1:
        raise Skipped("it needs two GPUs")
    yield from step(bench, "fsdp2", {}, ranks=bench.gpus or 2)


def vllm(bench: Bench) -> Iterator[Reading]:
    if not (bench.gpus and importlib.util.find_spec("vllm")):
        raise Skipped("vLLM is not installed" if bench.gpus else "it needs a GPU")
    # The first update is large, so that an engine which kept its old weights would be far off at the second step.
    settings = {"steps": 2, "rollout.backend": "vllm", "optim.lr": 1e-2}
    rows = metrics_of(bench.train("vllm", AS_IN_A_RUN, settings, ranks=bench.gpus))
    yield Reading("log p, the engine's against the trainer's", max(row["engine/gap_mean"] for row in rows), 0.1)


FEATURES: dict[str, Overrides] = {
    **{name: {"method.name": name} for name in ("clip_b", "id", "gspo", "entropy_bonus", "entropic", "ppo")},
    "grpo": {"optim.kl": 0.1},
    "track": {"method": {"name": "track", "target": 5}},
    "ledger": {"ledger.every": 1},
    "probes": {"ledger.probes": 4},
    "lora": {"lora.rank": 4},
}
CHECKS: dict[str, Callable[[Bench], Iterator[Reading]]] = {
    **{check.__name__: check for check in (sampling, bf16, compiled, graph)},
    **{name: partial(trains, name, settings) for name, settings in FEATURES.items()},
    # Ranks and vLLM come last and have no time limit: a cold start can take many minutes.
    **{check.__name__: check for check in (resume, grader, speed, fsdp2, vllm)},
}
