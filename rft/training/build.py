"""Builds a trainer from a config: the cheap things that can fail come first."""

import functools
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from rft.config import READING, Config
from rft.data import ProblemSet, find_overlap
from rft.data.benchmarks import LAYOUTS
from rft.data.columns import PROMPT_COLUMNS
from rft.distributed import Ranks, join_ranks
from rft.errors import UserError
from rft.evaluation.evaluator import Evaluator
from rft.methods import build_algorithm
from rft.methods.algorithm import Algorithm
from rft.methods.base import ActorCritic
from rft.policy import Policy, TextCodec, load_policy, resolve_model
from rft.policy.lora import WithoutAdapters
from rft.policy.text import BOX_INSTRUCTION
from rft.reward import Rewards
from rft.reward.functions import load_problems_for
from rft.rollout import Sampler, TorchSampler
from rft.rollout.collector import Collector
from rft.rollout.prompts import PromptStream
from rft.run.folder import read_record
from rft.training.critic import Critic
from rft.training.optimizer import Optimizer
from rft.training.probes import Probes
from rft.training.trainer import Trainer
from rft.training.update import Updater

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Data:
    train: ProblemSet
    eval: list[ProblemSet]

    def describe(self) -> dict[str, Any]:
        def entry(data: ProblemSet) -> dict[str, Any]:
            return {
                "name": data.name,
                "source": data.source,
                "fingerprint": data.fingerprint,
                "problems": len(data.problems),
            }

        return {"train": entry(self.train), "eval": [entry(data) for data in self.eval]}

    def warn_of_overlap(self) -> None:
        for data in self.eval:
            if shared := {index for _, index in find_overlap(self.train, data)}:
                log.warning(
                    f"{len(shared)} of the {len(data.problems)} problems of {data.name} are also in the "
                    "training set, which inflates its scores. `rft data --against` lists them"
                )


def load_data(config: Config) -> Data:
    """A run that began when a prompt was one column goes on with that column, where now several would be joined."""
    data, record = _read_data(config), read_record(Path(config.out).expanduser())
    stored = record.get("data", {}).get("train", {}).get("fingerprint")
    if config.data.prompt_column or stored in (None, data.train.fingerprint):
        return data
    for column in PROMPT_COLUMNS:
        with suppress(UserError):
            alone = _read_data(config, prompt_column=column)
            return alone if alone.train.fingerprint == stored else data
    return data


def _read_data(config: Config, **changes: str) -> Data:
    settings = config.data
    reading = settings.model_dump(include=READING) | {"settings": config} | changes
    train = load_problems_for(config.all_rewards, settings.train, **reading)
    if train.name in LAYOUTS:
        raise UserError(f"data.train: {train.name} is for evaluation only")
    held_out = [load_problems_for(config.all_rewards[:1], source, or_usual=True, **reading) for source in settings.eval]
    for data in held_out:
        if sum(other.name == data.name for other in held_out) > 1:
            raise UserError(f"data.eval: two sets are called {data.name}. Name them apart, as NAME=FILE")
    return Data(train, held_out)


def build_trainer(config: Config, algorithm: Algorithm, data: Data, rewards: Rewards, ranks: Ranks) -> Trainer:
    source = ranks.on_leader(lambda: resolve_model(config.model, config))
    codec = TextCodec(source, config.data.chat, config.data.system, config.data.template_kwargs)
    instruction = config.data.instruction
    if instruction is None:
        instruction = BOX_INSTRUCTION if "math" in config.all_rewards else ""
    prompt_limit = config.data.max_prompt_tokens
    prompt_limit = min(prompt_limit, codec.room_for_prompt(config.rollout.max_new_tokens) or prompt_limit)
    stream = PromptStream(data.train, codec, instruction, prompt_limit, config.seed)
    held_out = [Evaluator.of_run(config, problems, codec) for problems in data.eval]
    longest = max([stream.longest + config.rollout.max_new_tokens, *(entry.longest for entry in held_out)])

    load = functools.partial(
        load_policy, source, config.compute, ranks, longest, config.optim.micro_batch_tokens, config.lora, config.seed
    )
    policy = load()
    if (config.ledger.every or config.ledger.probes) and policy.bf16 and ranks.size > 1:
        log.warning(
            "with several ranks in bf16, ledger/measured and the probes' measured change include rounding, which hides "
            "it at small learning rates. Read ledger/predicted_param and the tokens' share, or set "
            "compute.precision=fp32"
        )

    @functools.cache
    def initial_model() -> Policy:
        # A method may first ask in the middle of a step, whose random numbers must not depend on that.
        with torch.random.fork_rng(devices=[]):
            return WithoutAdapters(policy) if policy.adapted else load().requires_grad_(False)

    reference = initial_model() if config.optim.kl else None
    method = algorithm.method
    critic = Critic(load(value_head=True), method, config.optim) if isinstance(method, ActorCritic) else None
    optimizer = Optimizer(policy, config.optim)
    collector = Collector(_sampler(config, source, policy, codec, longest), codec, rewards, ranks)
    updater = Updater(policy, reference, optimizer, algorithm, config)
    probes = Probes(config, stream, collector.sampler, policy) if config.ledger.probes else None
    return Trainer(
        config, policy, optimizer, algorithm, stream, collector, updater, held_out, initial_model, critic, probes
    )


@contextmanager
def open_trainer(config: Config) -> Iterator[Trainer]:
    """A trainer with no run folder, for a script that steps it by hand."""
    with Rewards.of_run(config) as rewards, join_ranks(config.compute) as ranks:
        yield build_trainer(config, build_algorithm(config.method), load_data(config), rewards, ranks)


def _sampler(config: Config, source: str, policy: Policy, codec: TextCodec, longest: int) -> Sampler:
    if config.rollout.backend == "torch":
        return TorchSampler(policy, codec.eos_ids, config.rollout.memory_gb)
    from rft.rollout.vllm_sampler import VllmSampler

    return VllmSampler(source, codec.eos_ids, longest, config.vllm, policy.ranks, policy.bf16, policy)
