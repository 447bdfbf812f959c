"""This trainer and TRL in turn, on the same model, prompts, precision and length limit.

python benchmarks/speed.py [A B C G] [--gsm8k FILE] [--trl-python PYTHON]
"""

import argparse
import json
import random
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import torch
from measuring import (
    NOISE_REWARD,
    SMOLLM2,
    hardware,
    in_fresh_process,
    matmul_rate,
    peak_gb,
    print_table,
    trainer_for,
)

from rft.errors import one_of

QWEN_1_5B = {
    "vocab_size": 151_936,
    "hidden_size": 1536,
    "intermediate_size": 8960,
    "num_hidden_layers": 28,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "tie_word_embeddings": True,
}
G_PROMPT_TOKENS = 128


def workload(name: str, args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    """Our config's layers, TRL's micro-batch in responses, and the steps to discard and to time."""
    if name == "C":
        return {"layers": ["lab", {"compute.threads": None}], "micro_batch": 256, "warm_up": 5, "steps": 100}
    rollout = {"prompts": 4, "samples": 8, "max_new_tokens": args.max_new_tokens}
    if name == "G":
        settings = {**random_qwen(scratch, args.layers), "reward": NOISE_REWARD, "rollout": rollout}
        settings["compute.activation_checkpointing"] = False
        settings["optim.micro_batch_tokens"] = 8 * (G_PROMPT_TOKENS + args.max_new_tokens)
        warm_up = 2 if torch.cuda.is_available() else 0
        return {"layers": [None, settings], "micro_batch": 8, "warm_up": warm_up, "steps": args.steps}
    settings = {"model": SMOLLM2, "data.train": args.gsm8k, "rollout": rollout, "compute.device": "cpu"}
    settings["reward"] = NOISE_REWARD if name == "A" else "math"
    return {"layers": [None, settings], "micro_batch": 4, "warm_up": 0, "steps": args.steps}


def random_qwen(folder: Path, layers: int) -> dict[str, str]:
    """A model of Qwen2.5-1.5B's shape and prompts for it, with nothing to download."""
    import transformers

    # Any id must decode to text of its own, or the reward could not vary.
    vocabulary = {"<|endoftext|>": 0} | {str(number): number + 1 for number in range(QWEN_1_5B["vocab_size"] - 1)}
    transformers.Qwen2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder / "model")
    config = transformers.Qwen2Config(**QWEN_1_5B | {"num_hidden_layers": layers}, eos_token_id=0)
    transformers.Qwen2ForCausalLM(config).save_pretrained(folder / "model")
    rng = random.Random(0)
    rows = [{"prompt": "".join(rng.choices("0123456789", k=G_PROMPT_TOKENS)), "answer": "0"} for _ in range(256)]
    (folder / "problems.json").write_text(json.dumps(rows))
    return {"model": str(folder / "model"), "data.train": str(folder / "problems.json")}


def run_ours(job: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our measurements, and the job that gives TRL the same prompts in the same order."""
    trainer = trainer_for(*job["layers"])
    config, policy, steps, problems = trainer.config, trainer.policy, [], []
    head = policy.head.layer.weight.numel()
    body = sum(weight.numel() for weight in policy.parameters() if weight.shape != policy.head.layer.weight.shape)
    for number in range(1, job["warm_up"] + job["steps"] + 1):
        step, flop = trainer.step(number), 0
        for group in step.groups:
            prompt, tokens = group.responses[0].prompt, sum(len(r.tokens) for r in group.responses)
            # Matrix products with the weights: once to sample, and three times more to train.
            flop += 2 * (body * (len(prompt) + tokens) + head * tokens) * (4 if group.informative else 1)
            problems.append({"ids": prompt, "answer": group.problem.answer})
        times = {key: step.metrics[f"time/{key}"] for key in ("step", "rollout", "update")}
        steps.append(times | {"tokens": step.metrics["tokens"], "flop": flop, "reward": step.metrics["reward"]})
    cuda = policy.ranks.device.type == "cuda"
    theirs = job | {"model": policy.model.name_or_path, "problems": problems, "cuda": cuda}
    return {"steps": steps, "peak_gb": peak_gb(cuda)}, theirs | {"config": config.model_dump(mode="json")}


def has_trl(python: str) -> bool:
    return bool(shutil.which(python)) and not subprocess.run([python, "-c", "import trl"], check=False).returncode


def run_trl(job: dict[str, Any], python: str, scratch: Path) -> dict[str, Any]:
    (scratch / "job.json").write_text(json.dumps(job))
    subprocess.run([python, Path(__file__).with_name("trl_side.py"), scratch], check=True, stdout=sys.stderr)
    return json.loads((scratch / "result.json").read_text())


def compare(name: str, args: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours, job = in_fresh_process(run_ours, in_fresh_process(workload, name, args, Path(folder)))
        sides = {"entropy-rft": ours}
        print(f"{name} entropy-rft: {json.dumps(ours['steps'][-3:])}", file=sys.stderr)
        if not args.ours_only:
            sides["TRL"] = run_trl(job | {"steps": args.trl_steps or job["steps"]}, args.trl_python, Path(folder))
            print(f"{name} TRL: {json.dumps(sides['TRL']['steps'][-3:])}", file=sys.stderr)
    rate, rows, seconds = in_fresh_process(matmul_rate, job["cuda"]), [], []
    for side, result in sides.items():
        steps = result["steps"][job["warm_up"] :]
        mid = {key: median(step[key] for step in steps) for key in steps[0]}
        share = f"{median(step['flop'] / step['step'] for step in steps) / rate:.0%}" if "flop" in mid else ""
        times = [f"{mid[key]:.3g}" for key in ("step", "rollout", "update")]
        rows.append([side, len(steps), *times, round(mid["tokens"]), f"{result['peak_gb']:.2f}", share])
        seconds.append(mid["step"])
    print(f"{name}: medians; {hardware(job['cuda'])}; {rate / 1e9:.0f} GFLOP/s\n")
    print_table(["", "steps", "step s", "sampling s", "update s", "tokens", "peak GB", "of matmul rate"], rows)
    if len(seconds) == 2:
        print(f"{seconds[1] / seconds[0]:.2f} times as fast\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        type=one_of(list("ABCG")),
        help="A, B, C or G; by default G with a GPU, and the others without",
    )
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    parser.add_argument("--trl-python", default=sys.executable, help="a Python that has the `trl` extra")
    parser.add_argument("--steps", type=int, default=3, help="steps to time in A, B and G")
    parser.add_argument("--trl-steps", type=int, help="time fewer of TRL's steps, which are slow")
    parser.add_argument("--max-new-tokens", type=int, default=256, help="in A, B and G")
    parser.add_argument("--layers", type=int, default=QWEN_1_5B["num_hidden_layers"], help="of G's model")
    parser.add_argument("--ours-only", action="store_true")
    args = parser.parse_args()
    if not args.ours_only and not has_trl(args.trl_python):
        parser.error(f"{args.trl_python} cannot import trl. Give --trl-python, or --ours-only")
    for name in args.workloads or ("G" if torch.cuda.is_available() else "ABC"):
        compare(name, args)


if __name__ == "__main__":
    main()
