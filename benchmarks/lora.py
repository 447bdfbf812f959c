"""LoRA on SmolLM2-135M: whether it learns, resumes and exports, and its memory beside full training's.

python benchmarks/lora.py [learning memory] [--gsm8k FILE] [--device cuda]    # from the repository's root
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from measuring import NOISE_REWARD, SMOLLM2, hardware, in_fresh_process, peak_gb, print_table, trainer_for

import rft
from rft.cli import main
from rft.errors import one_of
from rft.files import write_json
from rft.run.checkpoints import load_checkpoint
from rft.run.folder import checkpoints_of, read_jsonl, read_record
from rft.scoring import CHUNK_ELEMENTS
from rft.sweep.memory import GB, RUNTIME_BYTES, estimate, find_shape

RANK, STEPS, RESUMED_AFTER = 16, 30, 27


def learning(args: argparse.Namespace) -> None:
    """On the addition task of experiments/pretrained, with a learning rate that is not tuned."""
    with tempfile.TemporaryDirectory() as scratch:
        data, run, killed, exported = (Path(scratch, name) for name in ("data", "run", "killed", "exported"))
        subprocess.run([sys.executable, "-m", "experiments.pretrained.addition", data], check=True)
        layers = [
            "experiments/pretrained/addition.yaml",
            {"steps": STEPS, "lora.rank": RANK, "optim.lr": 2e-4, "compute.device": args.device},
            {"data": {"train": f"{data}/train.jsonl", "eval": [f"addition={data}/test.jsonl"]}},
            {"eval": {"every": STEPS, "samples": 2}, "checkpoint": {"every": RESUMED_AFTER, "keep": 0}},
        ]
        rft.train(rft.load_config(*layers, {"out": str(run)}))
        last = checkpoints_of(run)[-1]

        # What a kill before the last checkpoint would have left.
        shutil.copytree(run, killed, ignore=shutil.ignore_patterns("model", last.name))
        record = {key: value for key, value in read_record(run).items() if key != "finished_at"}
        write_json(killed / "run.json", record | {"state": "running"})
        rft.train(rft.load_config(*layers, {"out": str(killed)}))
        first, *_, final = _metrics(run)
        weights = [(folder / "model/model.safetensors").read_bytes() for folder in (run, killed)]

        assert main(["export", str(last), str(exported)]) == 0
        trainer = trainer_for(*layers, {"optim.lr": 0})
        load_checkpoint(last, trainer.tensors(), trainer.policy.ranks)
        batch = trainer.step(STEPS + 1).batch
        gaps = [(_plain_logp(model, batch.responses) - batch.rollout.logp).abs().max() for model in (exported, SMOLLM2)]
        score = "eval/addition/avg@2"
        rows = [
            ["held-out avg@2, before and after", f"{first[f'initial/{score}']:.1%}, {final[score]:.1%}"],
            ["resumed: the same metrics", _metrics(run) == _metrics(killed)],
            ["resumed: the same bytes of weights", weights[0] == weights[1]],
            ["largest gap from the trained log p: exported, untrained", f"{gaps[0]:.1e}, {gaps[1]:.1f}"],
        ]
        print_table([f"rank {RANK}, {STEPS} steps", "result"], rows)


def _metrics(run: Path) -> list[dict[str, Any]]:
    rows = read_jsonl(run / "metrics.jsonl")
    return [{key: value for key, value in row.items() if "time/" not in key} for row in rows]


@torch.no_grad()
def _plain_logp(source: Path | str, responses: list[Any]) -> torch.Tensor:
    model, parts = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), []
    for prompt, tokens in ((response.prompt, response.tokens) for response in responses):
        logits = model(torch.tensor([prompt + tokens])).logits[0, len(prompt) - 1 : -1]
        parts.append(logits.log_softmax(-1)[range(len(tokens)), tokens])
    return torch.cat(parts)


def _two_steps(args: argparse.Namespace, rank: int) -> list[float]:
    """In GiB: the dry run's estimate, that without what this measurement cannot include, and the measured peak."""
    cuda = args.device == "cuda"
    settings = {
        "model": SMOLLM2,
        "reward": NOISE_REWARD,
        "lora.rank": rank,
        "data": {"train": args.gsm8k, "max_prompt_tokens": 128},
        "rollout": {"prompts": 1, "samples": 4, "max_new_tokens": 16},
        "optim.micro_batch_tokens": 144,
        "compute": {"device": args.device, "precision": "bf16" if cuda else "fp32", "activation_checkpointing": True},
    }
    _ = transformers.LlamaForCausalLM  # its imports are no part of a run's memory
    before, trainer = peak_gb(cuda), trainer_for(None, settings)
    for step in (1, 2):
        trainer.step(step)
    need = estimate(trainer.config, find_shape(SMOLLM2, {}), gpus=1)
    # Three fp32 tensors of a chunk of logits are counted, and a chunk is smaller on a CPU.
    update = need.update - 12 * (CHUNK_ELEMENTS["cuda"] - CHUNK_ELEMENTS[args.device]) / GB
    applies = max(update, need.rollout) - RUNTIME_BYTES / GB
    return [max(need.update, need.rollout), applies, (peak_gb(cuda) - before) * 1e9 / GB]


def memory(args: argparse.Namespace) -> None:
    """Two steps on GSM8K, each of 4 responses of 16 tokens, none skipped."""
    cases = {"all weights": 0, f"LoRA, rank {RANK}": RANK}
    rows = [[name, *(f"{gb:.2f}" for gb in in_fresh_process(_two_steps, args, rank))] for name, rank in cases.items()]
    print_table(["trained", "estimate, GiB", "its part that applies here", "measured"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learning, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    print(hardware(arguments.device == "cuda"), "\n")
    for name in arguments.parts or parts:
        parts[name](arguments)
