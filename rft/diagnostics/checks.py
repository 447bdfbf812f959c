"""The checks. Each yields what it measured, and raises Skipped where it cannot run."""

import importlib.util
import os
import resource
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import transformers
from torch import Tensor

from rft.config import Config, GraderSettings
from rft.diagnostics.bench import Bench, Failed, Overrides, Skipped, distance, mean_gradient, save_random_model
from rft.policy import Response, save_model
from rft.reward import Grader
from rft.rollout import Sampling
from rft.rollout.gap import MAX_GAP_BF16, MAX_GAP_FP32
from rft.run.checkpoints import load_checkpoint
from rft.run.folder import checkpoints_of, read_jsonl
from rft.sweep.memory import GB, Shape, estimate
from rft.training.build import open_trainer
from rft.training.loop import train
from rft.training.trainer import Trainer

GRADIENT_FP32, GRADIENT_BF16 = 0.01, 0.2
# On a GPU, the shape of Qwen2.5-0.5B.
SPEED_SHAPE = {
    "cuda": {"vocab_size": 151936, "hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24},
    "cpu": {"vocab_size": 8192, "hidden_size": 224, "intermediate_size": 1216, "num_hidden_layers": 4},
}
SPEED_ROLLOUT = {
    "cuda": {"prompts": 16, "samples": 8, "max_new_tokens": 256},
    "cpu": {"prompts": 4, "samples": 8, "max_new_tokens": 32},
}


@dataclass(frozen=True)
class Measurement:
    what: str
    value: float
    limit: float | None = None

    @property
    def holds(self) -> bool:
        return self.limit is None or self.value <= self.limit


def sampling(bench: Bench) -> Iterator[Measurement]:
    with open_trainer(bench.config()) as trainer:
        responses, gap = _sample(trainer)
        yield Measurement("log p, sampled against scored", gap, MAX_GAP_FP32)
        yield Measurement("scored against transformers", _gap_to_model(trainer, responses, bench.model), MAX_GAP_FP32)


def bf16(bench: Bench) -> Iterator[Measurement]:
    if bench.cuda and not torch.cuda.is_bf16_supported(including_emulation=False):
        raise Skipped("this GPU has no bf16: set compute.precision=fp32")
    precision = {"compute.precision": "bf16"}
    with open_trainer(bench.config(precision)) as trainer:
        responses, gap = _sample(trainer)
        yield Measurement("log p, sampled against scored", gap, MAX_GAP_BF16)
        yield Measurement("against fp32", _gap_to_model(trainer, responses, bench.model), MAX_GAP_BF16)
    yield Measurement("gradient", bench.gradient_gap({"steps": 1}, precision), GRADIENT_BF16)


def compiled(bench: Bench) -> Iterator[Measurement]:
    if not (bench.cuda or shutil.which(os.environ.get("CXX", "g++"))):
        raise Skipped("there is no C++ compiler, and a run on a CPU needs none")
    switch = {"compute.compile": True}
    yield Measurement("log p, sampled against scored", _accelerated_gap(bench.config(switch)), MAX_GAP_FP32)
    yield Measurement("gradient against eager", bench.gradient_gap({"steps": 1}, switch), GRADIENT_FP32)


def graph(bench: Bench) -> Iterator[Measurement]:
    if not bench.cuda:
        raise Skipped("it needs a GPU")
    config = bench.config({"compute": {"compile": None, "precision": "auto"}})
    yield Measurement("log p, sampled against scored", _accelerated_gap(config), MAX_GAP_BF16)


def method(settings: Overrides, bench: Bench) -> Iterator[Measurement]:
    yield Measurement(
        "gradient against the plain path", bench.gradient_gap({"optim.updates": 2, **settings}), GRADIENT_FP32
    )


def ledger(bench: Bench) -> Iterator[Measurement]:
    with open_trainer(bench.config({"ledger.every": 1, "optim.lr": 1e-5})) as trainer:
        row = trainer.step(1).metrics
    miss = abs(row["ledger/predicted_param"] / row["ledger/measured"] - 1)
    yield Measurement("change of entropy, predicted against measured", miss, 0.2)


def probes(bench: Bench) -> Iterator[Measurement]:
    with open_trainer(bench.config({"ledger.probes": 4, "optim.betas": [0, 0.999]})) as trainer:
        row = trainer.step(1).metrics
    miss = abs(row["ledger/probes/unexplained"] / row["ledger/probes/tokens"])
    yield Measurement("unexplained, against the tokens' share", miss, 0.2)


def lora(bench: Bench) -> Iterator[Measurement]:
    adapters = {"lora.rank": 4, "optim.kl": 0.1}
    yield from method(adapters, bench)
    with open_trainer(bench.config(adapters, {"optim.lr": 1e-2})) as trainer:
        responses = trainer.step(1).batch.responses
        save_model(trainer.policy, trainer.collector.codec.tokenizer, merged := bench.folder / "merged")
        yield Measurement("log p of the merged model", _gap_to_model(trainer, responses, str(merged)), MAX_GAP_FP32)


def resume(bench: Bench) -> Iterator[Measurement]:
    train(bench.config({"steps": 1}, out="resumed"))
    train(config := bench.config(out="resumed"))
    # A GPU adds in no fixed order.
    yield Measurement("gradient against an unbroken run", _gap_to_unbroken(config), GRADIENT_FP32 if bench.cuda else 0)


def grader(bench: Bench) -> Iterator[Measurement]:
    with Grader("math", GraderSettings(workers=1)) as maths:
        verdicts = maths.grade([r"\boxed{\frac{2}{\sqrt{2}}}", r"\boxed{\sqrt{3}}"], [r"\sqrt{2}"] * 2)
    if (statuses := [verdict.status for verdict in verdicts]) != ["correct", "wrong"]:
        raise Failed(f"a right and a wrong answer were graded {statuses}")
    yield Measurement("answers graded rightly", len(statuses))


def fsdp2(bench: Bench) -> Iterator[Measurement]:
    if (ranks := torch.cuda.device_count() if bench.cuda else 2) < 2:
        raise Skipped("it needs two GPUs")
    bench.launch(config := bench.config({"steps": 1}, out="sharded"), ranks)
    yield Measurement(f"gradient on {ranks} ranks against one", _gap_to_unbroken(config), GRADIENT_FP32)


def vllm(bench: Bench) -> Iterator[Measurement]:
    if not (bench.cuda and importlib.util.find_spec("vllm")):
        raise Skipped("vLLM is not installed" if bench.cuda else "it needs a GPU")
    # The first update is large, so that an engine which kept its old weights would be far off at the second step.
    settings = {"rollout.backend": "vllm", "compute.precision": "auto", "optim.lr": 1e-2}
    bench.launch(config := bench.config(settings, out="engine"), torch.cuda.device_count())
    gap = max(row["engine/gap_mean"] for row in read_jsonl(Path(config.out, "metrics.jsonl")))
    yield Measurement("log p, the engine's against the trainer's", gap, MAX_GAP_BF16)


def speed(bench: Bench) -> Iterator[Measurement]:
    """With a run's defaults for the device, on one rank. The first step, which compiles, is not timed."""
    kind = "cuda" if bench.cuda else "cpu"
    shape = Shape(**SPEED_SHAPE[kind], num_attention_heads=14, num_key_value_heads=2, tie_word_embeddings=True)
    defaults = {"compute": {"precision": "auto", "compile": None}, "optim": {"lr": 1e-6, "micro_batch_tokens": None}}
    model = save_random_model(bench.folder / "timed", shape, deviation=0.02)
    config = bench.config(defaults, {"model": model, "rollout": SPEED_ROLLOUT[kind], "data.max_prompt_tokens": 16})
    if bench.cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with open_trainer(config) as trainer:
        rows = [trainer.step(step).metrics for step in (1, 2, 3)][1:]
    yield Measurement("million parameters", shape.parameters / 1e6)
    yield Measurement("tokens a second", sum(row["tokens"] for row in rows) / sum(row["time/step"] for row in rows))
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield Measurement("peak GB", (torch.cuda.max_memory_reserved() if bench.cuda else resident) / GB)
    need = estimate(config, shape, 1)
    yield Measurement("estimated for a GPU", max(need.update, need.rollout))


METHODS: dict[str, Overrides] = {
    "grpo": {"optim.kl": 0.1},
    "clip_b": {"method.mu": 0.5},
    "id": {},
    "gspo": {},
    "entropy_bonus": {},
    "entropic": {"method.target": 1},
    "track": {"method.target": 5},
    "ppo": {},
}
"""One of each kind: a KL term, a filter, a clip schedule, a response's ratio, a loss on entropy, control, a critic."""
CHECKS: dict[str, Callable[[Bench], Iterator[Measurement]]] = {
    **{check.__name__: check for check in (sampling, bf16, compiled, graph)},
    **{name: partial(method, {"method.name": name, **options}) for name, options in METHODS.items()},
    **{check.__name__: check for check in (ledger, probes, lora, resume, grader, fsdp2, vllm, speed)},
}


def _sample(trainer: Trainer) -> tuple[list[Response], float]:
    """Responses, and how far the sampler's log p of them is from the training pass's."""
    rollout = trainer.config.rollout
    requests = [posed.request for posed in trainer.stream.take(rollout.prompts)]
    groups = trainer.collector.sampler.sample(requests, Sampling(rollout.samples, rollout.max_new_tokens))
    responses = [response for group in groups for response in group]
    sampled = torch.cat([torch.tensor(response.scores)[:, 0] for response in responses])
    return responses, _gap(trainer, responses, sampled)


def _accelerated_gap(config: Config) -> float:
    with open_trainer(config) as trainer:
        accelerations = trainer.collector.sampler.accelerations  # type: ignore[attr-defined]
        best, gap = accelerations[0], _sample(trainer)[1]
    if best not in accelerations:
        raise Failed(f"the sampler gave up its {best.__name__} step, for the reason in the warning above")
    return gap


@torch.no_grad()
def _gap_to_model(trainer: Trainer, responses: list[Response], source: str) -> float:
    """How far the training pass's log p is from that of transformers' own forward pass, in fp32 on the CPU."""
    model, logps = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), []
    for response in responses:
        logits = model(torch.tensor([response.prompt + response.tokens])).logits[0, len(response.prompt) - 1 : -1]
        logps.append(-torch.nn.functional.cross_entropy(logits, torch.tensor(response.tokens), reduction="none"))
    return _gap(trainer, responses, torch.cat(logps))


def _gap(trainer: Trainer, responses: list[Response], logp: Tensor) -> float:
    """In nats: the largest of any token or, where bf16 rounds some far off, the mean."""
    gaps = (trainer.policy.score(responses, 1.0).logp - logp).abs()
    return (gaps.mean() if trainer.policy.bf16 else gaps.max()).item()


def _gap_to_unbroken(config: Config) -> float:
    """How far the gradients in a run's last checkpoint are from those of the same steps in this process."""
    with open_trainer(config) as trainer:
        for step in range(1, config.steps + 1):
            trainer.step(step)
        expected = mean_gradient(trainer)
        load_checkpoint(checkpoints_of(Path(config.out))[-1], trainer.tensors(), trainer.policy.ranks)
        return distance(mean_gradient(trainer), expected)
