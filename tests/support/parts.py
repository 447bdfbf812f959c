"""A trainer's parts on a tiny model, and the plain computations that tests hold them against."""

from types import SimpleNamespace

import numpy as np
import torch
import transformers
from tiny import tiny_config

from rft.api import measuring
from rft.config import ComputeSettings
from rft.distributed import Ranks
from rft.methods import build_algorithm
from rft.methods.base import Rollout
from rft.monitors import Touched
from rft.policy import Response, load_policy
from rft.reward import Rewards
from rft.training.build import build_trainer, load_data
from rft.training.update import Batch

CPU = Ranks(torch.device("cpu"))


def policy_of(folder, micro_batch_tokens=None, **compute):
    return load_policy(folder, ComputeSettings(**compute), CPU, 64, micro_batch_tokens)


def plain_model(folder):
    """With the attention that is written out in the model's own file. The fused one drops Gemma 2's cap."""
    return transformers.AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager").eval()


def trainer_of(model, *overrides):
    config = tiny_config(model, "unused", *overrides)
    trainer = build_trainer(config, build_algorithm(config.method), load_data(config), Rewards.of_run(config), CPU)
    return watched(trainer)


def watched(trainer):
    trainer.observers = measuring(trainer.config)
    for observer in trainer.observers:
        observer.start(trainer)
    return trainer


def plain_scores(model, responses, temperature=1.0):
    """One response at a time, from the model's own full logits."""
    columns = []
    for response in responses:
        logits = model(torch.tensor([response.prompt + response.tokens])).logits[0, len(response.prompt) - 1 : -1]
        probs = torch.softmax(logits.double() / temperature, -1)
        entropy = -(probs * probs.log()).sum(-1)
        expected_s = (probs * probs * (entropy[:, None] + probs.log())).sum(-1)
        columns.append(torch.stack([probs[range(len(probs)), response.tokens].log(), entropy, expected_s]))
    return torch.cat(columns, dim=1)


def random_responses(lengths, samples=2, seed=0):
    """Groups with prompts of different lengths, from so few ids that many prefixes are shared."""
    rng = np.random.default_rng(seed)
    prompts = [rng.integers(0, 3, rng.integers(1, 7)).tolist() for _ in lengths]
    return [Response(prompts[row // samples], rng.integers(0, 3, n).tolist()) for row, n in enumerate(lengths)]


def rollout_of(scores, lengths, rewards, **fields):
    response = torch.repeat_interleave(torch.tensor(lengths))
    fields = {"step": 1, "steps": 1, "initial_entropy": 1.0, "token": torch.zeros_like(response)} | fields
    return Rollout(*scores, response=response, rewards=torch.tensor(rewards, dtype=torch.float64), **fields)


def flat_gradient(model):
    weights = list(model.parameters())
    gradient = torch.cat([(torch.zeros_like(w) if w.grad is None else w.grad).flatten() for w in weights])
    model.zero_grad()
    return gradient


def gradient_of(trainer, responses, rollout, on_policy=False, eligible=None):
    """The gradient of one update on all of `responses`, as the trainer computes it."""
    eligible = torch.ones(len(rollout.logp), dtype=torch.bool) if eligible is None else eligible
    torch.manual_seed(0)
    selection = trainer.updater.algorithm.select(rollout, eligible)
    batch = Batch(responses, rollout, selection)
    trace = trainer.updater.accumulate_gradient(batch, np.arange(len(responses)), on_policy)
    watcher = trainer.observer(Touched)
    watcher.before_updates(batch)
    watcher.on_gradient(trace)
    trace = SimpleNamespace(**vars(trace), touched=watcher.touched)
    return SimpleNamespace(gradient=flat_gradient(trainer.policy), trace=trace, selection=selection)


def distance(actual, expected):
    return ((actual - expected).norm() / expected.norm()).item()
