"""What the tests of many ranks run, on two ranks and in one process alike."""

import functools
import os
import signal
from dataclasses import dataclass, replace

import numpy as np
import torch
from parts import watched
from rewards import odd_share

from rft import Config, train
from rft.data import Problem
from rft.files import write_json
from rft.instruments import Attribution
from rft.methods import GRPO, build_algorithm
from rft.policy import Response
from rft.policy.policy import local_shard, unsharded
from rft.reward import Verdict
from rft.rollout.collector import Group
from rft.run.folder import read_record
from rft.training.build import build_trainer, load_data


@dataclass(frozen=True)
class GivenRollout:
    """Stands where the trainer's collector does."""

    lengths: list[list[int]]
    rewards: list[list[float]]

    def groups(self):
        random, groups = np.random.default_rng(0), []
        for lengths, rewards in zip(self.lengths, self.rewards, strict=True):
            prompt = random.integers(1, 64, 3).tolist()
            responses = [Response(prompt, random.integers(1, 64, length).tolist()) for length in lengths]
            verdicts = [Verdict(reward, "correct" if reward >= 1 else "wrong", None) for reward in rewards]
            groups.append(Group(Problem("", ""), responses, [""] * len(lengths), verdicts))
        return groups

    def collect_informative(self, *_):
        # As a reward would that draws random numbers.
        torch.rand(1 + int(os.environ.get("RANK", 0)))
        return self.groups(), self.groups()


class Anchored(GRPO):
    def loss(self, tokens):
        return super().loss(tokens).plus((tokens.logp - tokens.ref_logp).square())


def given_steps(config, method, rollout, steps, ranks):
    """Each step's metrics, the method's state, and the weights and mean gradients after the last."""
    trainer, start = _trainer(config.model_dump_json(), ranks)
    for name, tensor in trainer.tensors().items():
        local_shard(tensor).copy_(start[name])
    algorithm = trainer.updater.algorithm = build_algorithm(method)
    trainer = replace(watched(trainer), algorithm=algorithm, collector=rollout)
    results = [trainer.step(step + 1) for step in range(steps)]
    rows = [result.metrics for result in results]

    def flat(kind):
        tensors = [tensor for name, tensor in trainer.optimizer.tensors().items() if name.startswith(kind)]
        return torch.cat([unsharded(tensor).flatten() for tensor in tensors])

    return {
        "metrics": [{key: value for key, value in row.items() if not key.startswith("time/")} for row in rows],
        "shares": trainer.observer(Attribution).shares if config.ledger.probes else None,
        "state": algorithm.state_dict(),
        "weights": flat("weight/"),
        "gradients": flat("exp_avg/"),
        "local_weights": sum(local_shard(weight).numel() for weight in trainer.policy.parameters()),
    }


@functools.cache
def _trainer(settings, ranks):
    config = Config.model_validate_json(settings)
    trainer = build_trainer(config, build_algorithm(config.method), load_data(config), None, ranks)
    return trainer, {name: local_shard(tensor).clone() for name, tensor in trainer.tensors().items()}


def run(config, ranks, mishap="", fault=""):
    """`mishap` strikes rank 1 in `eventful_reward`, and `fault` in faults.py."""
    os.environ["MISHAP"] = mishap if ranks.rank == 1 else ""
    os.environ["FAULT"] = fault if ranks.rank == 1 else ""
    # The launcher signals the ranks one after the other, and the second may have stopped by then.
    signal.signal(signal.SIGTERM, signal.SIG_IGN if mishap == "signal the launcher" else signal.SIG_DFL)
    return train(config)


def damaged_and_resumed(config, ranks):
    """As if the run had a step more to go, and rank 1's shard of its last checkpoint had lost its end."""
    folder = run(config, ranks).folder
    if ranks.leader:
        os.truncate(folder / "checkpoints/step-000002/__1_0.distcp", 100)
        write_json(folder / "run.json", read_record(folder) | {"finished_at": 0})
    return train(config.model_copy(update={"steps": 3}))


def eventful_reward(completion, answer):
    match os.environ.pop("MISHAP", ""):
        case "fail":
            raise ValueError("no luck on rank 1")
        case "signal this rank":
            os.kill(os.getpid(), signal.SIGUSR2)
        case "signal the launcher":
            os.kill(os.getppid(), signal.SIGTERM)
    return odd_share(completion, answer)
