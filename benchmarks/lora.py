"""LoRA on SmolLM2-135M: whether it learns, resumes and exports, what survives bf16, and its memory.

python benchmarks/lora.py [learning rounding memory] [--gsm8k FILE] [--device cuda]    # from the repository's root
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
from rft.config import ComputeSettings, LoraSettings
from rft.distributed import Ranks
from rft.errors import one_of
from rft.files import write_json
from rft.policy import ChatTokenizer, Response, load_policy, resolve_model
from rft.policy.saving import plain_weights
from rft.run.checkpoints import load_checkpoint
from rft.run.folder import checkpoints_of, read_jsonl, read_record

RANK, STEPS, RESUMED_AFTER = 16, 30, 27
SMALL_STEP = 1e-4


def learning(args: argparse.Namespace) -> None:
    """On the addition task of experiments/control, with a learning rate that is not tuned."""
    with tempfile.TemporaryDirectory() as scratch:
        data, run, killed, exported = (Path(scratch, name) for name in ("data", "run", "killed", "exported"))
        subprocess.run([sys.executable, "-m", "experiments.control.addition", data], check=True)
        layers = [
            "experiments/control/addition.yaml",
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


def rounding(args: argparse.Namespace) -> None:
    """One AdamW step on the licence's text, merged and rounded to bf16. All but the last row compute in fp32."""
    source, ranks = resolve_model(SMOLLM2), Ranks(torch.device(args.device))
    compute = ComputeSettings(precision="fp32", share_prefixes=False)
    tokens = ChatTokenizer(source).hf(Path("LICENSE").read_text()).input_ids
    text = [Response(tokens[:1], tokens[1:])]
    policy = load_policy(source, compute, ranks, 0, lora=LoraSettings(rank=RANK))
    before = policy(text, 1.0).logp
    (-before.mean()).backward()
    torch.optim.AdamW(policy.trained_parameters().values(), SMALL_STEP, weight_decay=0).step()
    after, plain = policy.score(text, 1.0).logp, load_policy(source, compute, ranks, 0)

    def row(name: str, logp: torch.Tensor) -> list[str]:
        return [name, f"{(logp - before.cpu()).mean():.4f}", f"{(logp - after).abs().mean():.4f}"]

    def scored_with(weights: dict[str, torch.Tensor]) -> torch.Tensor:
        plain.model.load_state_dict(weights, strict=False)
        return plain.score(text, 1.0).logp

    rows = [
        row("unmerged", after),
        row("rounded to the nearest", scored_with({name: w.bfloat16() for name, w in plain_weights(policy)})),
        row("rounded stochastically", scored_with(dict(plain_weights(policy, torch.bfloat16)))),
    ]
    policy.bf16 = True
    rows.append(row("unmerged, with the layers' products in bf16", policy.score(text, 1.0).logp))
    print_table([f"{len(after)} tokens", "mean gain in log p", "mean distance from the first row"], rows)


def _two_steps(args: argparse.Namespace, rank: int) -> float:
    """The peak, in GiB."""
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
    return (peak_gb(cuda) - before) * 1e9 / 2**30


def memory(args: argparse.Namespace) -> None:
    """Two steps on GSM8K, each of 4 responses of 16 tokens, none skipped."""
    cases = {"all weights": 0, f"LoRA, rank {RANK}": RANK}
    rows = [[name, f"{in_fresh_process(_two_steps, args, rank):.2f}"] for name, rank in cases.items()]
    print_table(["trained", "GiB"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learning, rounding, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    print(hardware(arguments.device == "cuda"), "\n")
    for name in arguments.parts or parts:
        parts[name](arguments)
