"""Short runs on random models, and a second opinion on them from plain transformers."""

import json
import math
import subprocess
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
import transformers

import rft
from rft.files import write_json, write_jsonl
from rft.lab.model import lab_tokenizer
from rft.run.folder import read_jsonl
from rft.sweep.task import cause_of_exit

TINY: dict[str, float] = {"vocab_size": 64, "hidden_size": 128, "intermediate_size": 128, "num_hidden_layers": 2}
TINY |= {"num_attention_heads": 2, "num_key_value_heads": 1, "initializer_range": 0.1}

Overrides = Mapping[str, Any]


def coin(completion: str, answer: str) -> float:
    """A reward that differs within most groups, whatever the model."""
    return zlib.crc32(completion.encode()) % 2


def save_random_model(folder: Path, sizes: Mapping[str, Any]) -> int:
    """Its words are w0, w1, ... Returns the number of its parameters."""
    torch.manual_seed(0)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes, bos_token_id=None, eos_token_id=0))
    model.save_pretrained(folder)
    lab_tokenizer([f"w{number}" for number in range(sizes["vocab_size"] - 2)]).save_pretrained(folder)
    return model.num_parameters()


class Bench:
    def __init__(self, folder: Path) -> None:
        transformers.logging.disable_progress_bar()
        self.folder, self.gpus = folder, torch.cuda.device_count() if torch.cuda.is_available() else 0
        save_random_model(folder / "tiny", TINY)
        # Of several lengths, so that a fault in padding or positions shows.
        prompts = [" ".join(f"w{(n * n + n // 8 + k) % 60}" for k in range(2 + n % 8)) for n in range(256)]
        write_jsonl(folder / "problems.jsonl", ({"problem": prompt, "answer": "0"} for prompt in prompts))

    def train(self, name: str, *overrides: Overrides, ranks: int = 0) -> Path:
        """In this process or, with `ranks`, under torchrun. In fp32 and uncompiled, unless `overrides` differ."""
        settings = {
            "model": str(self.folder / "tiny"),
            "out": str(self.folder / name),
            "steps": 1,
            "reward": f"{__file__}:coin",
            "data.train": str(self.folder / "problems.jsonl"),
            "rollout": {"prompts": 8, "samples": 4, "max_new_tokens": 16},
            "optim": {"lr": 1e-4, "micro_batch_tokens": 128},
            "compute": {"precision": "fp32", "compile": False},
            "log": {"samples_every": 1, "samples": 32},
        }
        config = rft.load_config(None, settings, *overrides)
        if not ranks:
            return rft.train(config).folder
        file, log = self.folder / f"{name}.json", self.folder / f"{name}.log"
        write_json(file, config.model_dump(mode="json"))
        torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", f"--nproc-per-node={ranks}"]
        with log.open("wb") as output:
            command = [sys.executable, "-m", *torchrun, "-m", "rft", "train", str(file)]
            code = subprocess.run(command, stdout=output, stderr=output).returncode
        if code:
            record = self.folder / name / "run.json"
            cause = json.loads(record.read_bytes()).get("error") if record.exists() else None
            raise RuntimeError(f"{cause or cause_of_exit(code, log)}\n{log.read_text(errors='replace')}")
        return self.folder / name

    def second_opinion(self, run: Path) -> tuple[float, float, float]:
        """Repeats a run's only step of GRPO from its logged responses, one at a time, in fp32 on the CPU.

        Returns the mean error of log p in nats, the relative error of the gradient's norm, and the share of the
        gradient that points against the run's update.
        """
        tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder / "tiny")
        model, rows = load_model(self.folder / "tiny"), read_jsonl(run / "samples" / "step-000001.jsonl")
        tokens, error = sum(len(row["logp"]) for row in rows), 0.0
        for row in rows:
            prompt = tokenizer.convert_tokens_to_ids(row["prompt"].split())
            response = tokenizer.convert_tokens_to_ids([piece.strip() or "<eos>" for piece in row["tokens"]])
            logits = model(torch.tensor([prompt + response])).logits[0, len(prompt) - 1 : -1]  # [response, words]
            logp = -torch.nn.functional.cross_entropy(logits, torch.tensor(response), reduction="none")
            error += (logp - torch.tensor(row["logp"])).abs().sum().item()
            (-row["advantage"] * logp.sum() / tokens).backward()
        gradient = torch.cat([weight.grad.flatten() for weight in model.parameters()])
        # AdamW's first step goes against the sign of each entry of the gradient.
        change = weights_of(run / "model") - weights_of(self.folder / "tiny")
        astray = gradient[change.sign() != -gradient.sign()].norm() / gradient.norm()
        return error / tokens, abs(metrics_of(run)[0]["grad_norm"] / gradient.norm().item() - 1), astray.item()


def load_model(folder: Path) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def weights_of(folder: Path) -> torch.Tensor:
    return torch.nn.utils.parameters_to_vector(load_model(folder).parameters()).detach()


def metrics_of(run: Path) -> list[dict[str, float]]:
    rows = read_jsonl(run / "metrics.jsonl")
    return [{key: math.nan if value is None else value for key, value in row.items()} for row in rows]
