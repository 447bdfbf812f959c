"""What a job will cost, by arithmetic. Whatever depends on the responses' length is a pair: [low, high]."""

import contextlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import torch
import transformers
from pydantic import NonNegativeFloat, PositiveFloat

from rft.config import Config
from rft.errors import UserError
from rft.evaluation.protocols import OTHER_SETS_SAMPLES, PROTOCOLS
from rft.methods import build_algorithm
from rft.settings import Settings, validate
from rft.sweep.stages import Job

GB = 1e9
LENGTH_SHARES = np.array([0.1, 0.4])
"""The mean response, as a share of `max_new_tokens`."""
OVERHEAD_PARAMETERS = 1e9
"""Time goes with a model's parameters plus these, since a small model does not fill a GPU."""
TEST_SETS = {"aime24": 30, "aime25": 30, "amc": 83, "amc23": 40, "gsm8k": 1319, "omni_math": 4428, "mmlu_redux": 5700}
TRAINING_SETS = {"dapo": 17_400, "dapo_train": 16_900, "orz": 57_000, "deepscaler": 40_000, "gsm8k_train": 7473}
OTHER_SETS = 500


class Rates(Settings):
    """Tokens a second on one GPU, for a model of this size."""

    source: str = "assumed for an H100"
    parameters: PositiveFloat = 7.6e9
    sampling: PositiveFloat = 6000
    training: PositiveFloat = 4000
    """Scored, then forward and backward with recomputation: 10 FLOPs a parameter, at 30% of the H100's peak."""


class Shape(Settings):
    parameters: NonNegativeFloat = 0
    """0 if it is not known, which leaves only the tokens to count."""
    response_tokens: tuple[PositiveFloat, PositiveFloat] | None = None


@dataclass
class Cost:
    tokens: np.ndarray
    gpu_hours: np.ndarray
    memory_gb: float = 0
    """On each GPU: weights, gradients and moments, and the sampler's copy. Activations and its cache come on top."""
    peak_disk_gb: float = 0
    kept_disk_gb: float = 0


def read_rates(report: Path) -> Rates:
    """Those that `rft check` measured on a GPU, if there are any."""
    try:
        return validate(Rates, json.loads(report.read_bytes()).get("rates") or {}, f"{report}: rates.")
    except FileNotFoundError:
        return Rates()
    except (OSError, ValueError, AttributeError):
        raise UserError(f"{report} is not a report of `rft check`") from None


def find_shape(model: str, stated: Mapping[str, Mapping[str, Any]]) -> Shape:
    """From the sweep file, the model's folder or the Hub's local cache. It never opens a connection."""
    values = dict(stated.get(model, {}))
    if "parameters" not in values:
        with contextlib.suppress(Exception):  # a config.json can be absent or unknown to transformers in many ways
            values["parameters"] = _count_parameters(values if "hidden_size" in values else _read_config(model))
    return validate(Shape, {key: values[key] for key in Shape.model_fields if key in values}, f"shapes.{model}.")


def _read_config(model: str) -> dict[str, Any]:
    folder = Path(model).expanduser()
    found = folder / "config.json" if folder.is_dir() else huggingface_hub.try_to_load_from_cache(model, "config.json")
    return json.loads(Path(str(found)).read_bytes())


def _count_parameters(sizes: Mapping[str, Any]) -> int:
    config = transformers.AutoConfig.for_model(**{"model_type": "llama", **sizes})
    with torch.device("meta"):
        return transformers.AutoModelForCausalLM.from_config(config).num_parameters()


def estimate(job: Job, shape: Shape, rates: Rates) -> Cost:
    def length(limit: float) -> np.ndarray:
        return np.minimum(shape.response_tokens, limit) if shape.response_tokens else LENGTH_SHARES * limit

    sampled, trained = np.zeros(2), np.zeros(2)
    for entry in job.evaluations:
        protocol = PROTOCOLS.get(entry.protocol or "")
        settings = (protocol.sampling if protocol else {}) | entry.overrides
        for name in entry.data:
            samples = settings.get("samples") or PROTOCOLS[entry.protocol or ""].samples.get(name, OTHER_SETS_SAMPLES)
            sampled += _problems(job, name, entry.limit) * samples * length(settings["max_new_tokens"])
    cost = Cost(sampled, np.zeros(2), memory_gb=2 * shape.parameters / GB)
    if job.config:
        config, rollout, held_out = job.config, job.config.rollout, job.config.eval
        rollouts = config.steps * rollout.prompts * rollout.samples * length(rollout.max_new_tokens)
        trained = rollouts * config.optim.epochs * _models(config)[0]
        rounds = config.steps // held_out.every + 1 if held_out.every else 0
        problems = sum(_problems(job, name, held_out.limit) for name in config.data.eval)
        sampled += rollouts * [1, rollout.dynamic_rounds]
        sampled += rounds * problems * held_out.samples * length(held_out.max_new_tokens or rollout.max_new_tokens)
        _add_storage(cost, config, shape.parameters / GB, job.resources.ranks)
    if shape.parameters:
        slower = (shape.parameters + OVERHEAD_PARAMETERS) / (rates.parameters + OVERHEAD_PARAMETERS)
        cost.gpu_hours = slower * (sampled / rates.sampling + trained / rates.training) / 3600
    return cost


def _problems(job: Job, name: str, limit: int | None) -> int:
    if name.startswith("pool="):
        return sum(TRAINING_SETS.get(source.name, OTHER_SETS) for source in job.needs[0].sources)
    size = (TEST_SETS | TRAINING_SETS).get(name, OTHER_SETS)
    return min(size, limit or size)


def _models(config: Config) -> tuple[int, int]:
    """The networks that train, which a critic makes two, and the frozen copies of the initial model."""
    algorithm = build_algorithm(config.method)
    restores = getattr(algorithm.control, "actuator", None) == "restore"
    return 1 + bool(algorithm.critic), int(bool(config.optim.kl) or restores)


def _add_storage(cost: Cost, config: Config, billions: float, ranks: int) -> None:
    """In fp32: 4 bytes a weight, 4 for its gradient and 8 for AdamW's moments. Adapters are too small to count."""
    trained, frozen = _models(config)
    cost.memory_gb += billions * ((4 if config.lora.rank else 16) * trained + 4 * frozen) / ranks
    weights = 0 if config.lora.rank else 4 * billions
    checkpoint, settings = 3 * weights * trained, config.checkpoint
    written = config.steps // settings.every + 1 if settings.every else 1
    latest, best = min(settings.keep or written, written), bool(config.data.eval)
    # The next checkpoint is whole before the oldest goes, and `model/` is written beside them.
    cost.peak_disk_gb = checkpoint * min(max(latest, 2) + best + 1, written + best) + 4 * billions
    as_weights = weights * (best if settings.keep else written)
    cost.kept_disk_gb = 4 * billions + (checkpoint * (latest + best) if settings.keep_optimizer else as_weights)
