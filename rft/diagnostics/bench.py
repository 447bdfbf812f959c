"""What the checks share: random models, short runs on them, and the plainest way to take a step."""

import os
import socket
import subprocess
import sys
import time
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor

from rft.config import Config
from rft.files import write_json
from rft.lab.arithmetic import WORDS
from rft.lab.model import lab_tokenizer
from rft.presets import load_config
from rft.rollout.collector import Collector, Group
from rft.sweep.memory import Shape
from rft.sweep.task import POLL_S, cause_of_exit
from rft.training.build import open_trainer
from rft.training.trainer import Trainer

TINY = Shape(
    vocab_size=64,
    hidden_size=128,
    intermediate_size=128,
    num_hidden_layers=2,
    num_attention_heads=2,
    num_key_value_heads=1,
)
PLAIN = {"compute": {"device": "cpu", "share_prefixes": False}, "optim.micro_batch_tokens": 4096}
"""The model's own attention on the CPU, in one pass."""
LAUNCH_LIMIT_S = 180

Overrides = Mapping[str, Any]


class Skipped(Exception):
    pass


class Failed(Exception):
    pass


def coin(completion: str, answer: str) -> float:
    """A reward that differs within most groups, whatever the model."""
    return zlib.crc32(completion.encode()) % 2


def save_random_model(folder: Path, shape: Shape, deviation: float) -> str:
    sizes = shape.model_dump(exclude_none=True)
    config = transformers.LlamaConfig(**sizes, initializer_range=deviation, bos_token_id=None, eos_token_id=0)
    torch.manual_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)
    more_words = (f"w{number}" for number in range(shape.vocab_size - len(WORDS) - 2))
    lab_tokenizer([*WORDS, *more_words]).save_pretrained(folder)
    return str(folder)


class Bench:
    def __init__(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        self.folder, self.cuda = folder, torch.cuda.is_available()
        self.model = save_random_model(folder / "tiny", TINY, deviation=0.1)

    def config(self, *overrides: Overrides, out: str = "unused") -> Config:
        """In fp32 and uncompiled unless a check says otherwise, so that each fault shows in its own line."""
        settings = {
            "model": self.model,
            "out": str(self.folder / out),
            "steps": 2,
            "reward": f"{__file__}:coin",
            "data.train": "countdown_dev",
            "rollout": {"prompts": 4, "samples": 4, "max_new_tokens": 16},
            "optim": {"lr": 1e-4, "micro_batch_tokens": 128},
            "compute": {"precision": "fp32", "compile": False},
        }
        return load_config(None, settings, *overrides)

    def gradient_gap(self, shared: Overrides, tried: Overrides | None = None) -> float:
        """How far the gradients of a short run are from those of the PLAIN path, on the same responses."""
        rollouts: list[list[Group]] = []
        gradients = []
        for settings in (PLAIN, tried or {}):
            with open_trainer(self.config(shared, settings)) as trainer:
                trainer.collector = _Replay(trainer.collector, rollouts)  # type: ignore[assignment]
                for step in range(1, trainer.config.steps + 1):
                    trainer.step(step)
            gradients.append(mean_gradient(trainer))
        return distance(gradients[1], gradients[0])

    def launch(self, config: Config, ranks: int) -> None:
        """Runs `rft train` in processes of its own, which meet on the loopback interface."""
        file, listener = Path(f"{config.out}.json"), socket.create_server(("127.0.0.1", 0))
        write_json(file, config.model_dump(mode="json"))
        host, port = listener.getsockname()
        _store = torch.distributed.TCPStore(host, port, is_master=True, master_listen_fd=listener.detach())
        shared = {"MASTER_ADDR": host, "MASTER_PORT": port, "WORLD_SIZE": ranks, "TORCHELASTIC_USE_AGENT_STORE": True}
        logs = {}
        with ExitStack() as held:
            for rank in range(ranks):
                own = {key: str(value) for key, value in (shared | {"RANK": rank, "LOCAL_RANK": rank}).items()}
                log = file.with_suffix(f".{rank}.log")
                output, command = held.enter_context(log.open("wb")), [sys.executable, "-m", "rft", "train", str(file)]
                process = held.enter_context(
                    subprocess.Popen(command, env=os.environ | own, stdout=output, stderr=output)
                )
                held.callback(process.kill)
                logs[process] = log
            deadline = time.monotonic() + LAUNCH_LIMIT_S
            while {process.poll() for process in logs} != {0}:
                for rank, (process, log) in enumerate(logs.items()):
                    if process.returncode:
                        raise Failed(f"rank {rank}: {cause_of_exit(process.returncode, log)}")
                if time.monotonic() > deadline:
                    raise Failed(f"it had not ended after {LAUNCH_LIMIT_S} s")
                time.sleep(POLL_S)


@dataclass
class _Replay:
    """Samples each step once, since sampling again would now and then round to another token.

    The sampler's scores are left out, so that a fault in them fails only the check of sampling.
    """

    collector: Collector
    rollouts: list[list[Group]]
    taken: int = 0

    def collect_informative(self, *arguments: Any) -> tuple[list[Group], list[Group]]:
        if self.taken == len(self.rollouts):
            self.rollouts.append(self.collector.collect_informative(*arguments)[0])
        groups = [
            replace(group, responses=[replace(response, scores=None) for response in group.responses])
            for group in self.rollouts[self.taken]
        ]
        self.taken += 1
        return groups, groups


def mean_gradient(trainer: Trainer) -> Tensor:
    """AdamW's running mean, which holds every update's gradient."""
    return torch.cat([tensor.flatten().cpu() for name, tensor in trainer.tensors().items() if "exp_avg/" in name])


def distance(values: Tensor, expected: Tensor) -> float:
    return ((values - expected).norm() / expected.norm()).item()
