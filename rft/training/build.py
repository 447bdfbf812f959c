"""Builds a trainer from a config: the cheap things that can fail come first."""

import functools
from dataclasses import dataclass
from typing import Any

import torch

from rft.config import READING, Config
from rft.data import ProblemSet, require_named_columns
from rft.data.benchmarks import LAYOUTS
from rft.distributed import Ranks
from rft.errors import UserError
from rft.methods.algorithm import Algorithm
from rft.policy import ChatTokenizer, Policy, load_policy, resolve_model
from rft.policy.lora import WithoutAdapters
from rft.policy.text import BOX_INSTRUCTION
from rft.reward import Rewards, load_problems_for
from rft.rollout import make_sampler
from rft.rollout.collector import Collector
from rft.rollout.prompts import PromptStream
from rft.training.critic import Critic
from rft.training.optimizer import Optimizer
from rft.training.trainer import Trainer
from rft.training.update import Updater


@dataclass(frozen=True)
class Data:
    train: list[ProblemSet]
    eval: list[ProblemSet]

    def describe(self) -> dict[str, Any]:
        """For run.json, where a mix is one entry."""

        def entry(*sets: ProblemSet) -> dict[str, Any]:
            joined = {key: "+".join(getattr(data, key) for data in sets) for key in ("name", "source", "fingerprint")}
            return joined | {"problems": sum(len(data.problems) for data in sets)}

        return {"train": entry(*self.train), "eval": [entry(data) for data in self.eval]}


def load_data(config: Config) -> Data:
    reading = config.data.model_dump(include=READING) | {"settings": config, "or_usual": True}
    train = [load_problems_for(config.all_rewards, source, **reading) for source in config.data.train_sets]
    held_out = [load_problems_for(config.all_rewards[:1], source, **reading) for source in config.data.eval]
    require_named_columns(train)
    require_named_columns(train + held_out)  # for a registered training set, which has no columns to name
    for data in train:
        if data.name in LAYOUTS:
            raise UserError(f"data.train: {data.name} is for evaluation only")
    for key, sets in {"train": train, "eval": held_out}.items():
        names = [data.name for data in sets]
        if len(set(names)) < len(names):
            repeated = max(names, key=names.count)
            raise UserError(f"data.{key}: two sets are called {repeated}. Name them apart, as NAME=FILE")
    return Data(train, held_out)


def build_trainer(config: Config, algorithm: Algorithm, data: Data, rewards: Rewards, ranks: Ranks) -> Trainer:
    # The prompts, for training and for evaluation.
    source = ranks.on_leader(lambda: resolve_model(config.model, config))
    tokenizer = ChatTokenizer(source, config.data.chat, config.data.system, config.data.template_kwargs)
    instruction = config.data.instruction
    if instruction is None:
        instruction = BOX_INSTRUCTION if "math" in config.all_rewards else ""
    prompt_limit = config.data.max_prompt_tokens
    prompt_limit = min(prompt_limit, tokenizer.room_for_prompt(config.rollout.max_new_tokens) or prompt_limit)
    stream = PromptStream(data.train, config, tokenizer, instruction, prompt_limit)
    held_out = []
    if data.eval:
        from rft.evaluation.evaluator import Evaluator

        held_out = [Evaluator.of_run(config, problems, tokenizer, data.train) for problems in data.eval]
    longest = max([stream.longest + config.rollout.max_new_tokens, *(entry.longest for entry in held_out)])

    # The networks.
    load = functools.partial(
        load_policy, source, config.compute, ranks, longest, config.optim.micro_batch_tokens, config.lora, config.seed
    )
    policy = load()

    @functools.cache
    def initial_model() -> Policy:
        # A method may first ask in the middle of a step, whose random numbers must not depend on that.
        with torch.random.fork_rng(devices=[]):
            return WithoutAdapters(policy) if policy.adapted else load().requires_grad_(False)

    reference = initial_model() if config.optim.kl else None
    critic = Critic(load(value_head=True), algorithm.critic, config.optim) if algorithm.critic else None
    optimizer = Optimizer(policy, config.optim)
    settings = config.rollout
    sampler = make_sampler(
        settings.backend, source, tokenizer, longest, ranks, config.compute, config.vllm, settings.memory_gb, policy
    )
    collector = Collector(sampler, tokenizer, rewards, ranks)
    updater = Updater(policy, reference, optimizer, algorithm, config)
    return Trainer(config, policy, optimizer, algorithm, stream, collector, updater, held_out, initial_model, critic)
