"""This trainer and TRL in turn, on the same model, prompts, precision and length limit.

python benchmarks/speed.py [A C G] [--gsm8k FILE] [--record]
"""

import argparse
import json
import random
import re
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from measuring import (
    HALF_NOISE_REWARD,
    NOISE_REWARD,
    SMOLLM2,
    count_cpu_time,
    hardware,
    in_fresh_process,
    matmul_rate,
    peak_gb,
    table,
    trainer_for,
)

from rft.errors import one_of
from rft.run.provenance import commit

RECORD, PAGE = Path(__file__).with_suffix(".json"), Path(__file__).parents[1] / "docs/speed.md"
ON_PAGE = re.compile("(?<=<!-- speed -->\n).*(?=<!-- /speed -->)", re.DOTALL)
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
    """Our config's layers, TRL's micro-batches to try, in responses, and the steps to discard and to time."""
    job = {"micro_batches": [1, 2, 4, 8], "warm_up": 0, "steps": args.steps, "cpu_time": args.cpu_time}
    if name == "C":
        lab = {"layers": ["lab", {"compute.threads": None}], "micro_batches": [64, 128, 256]}
        return job | lab | {"warm_up": 5, "steps": 20 * args.steps}
    rollout = {"prompts": args.prompts, "samples": 8, "max_new_tokens": args.max_new_tokens}
    if name == "G":
        settings = {**random_qwen(scratch, args.layers), "reward": NOISE_REWARD, "rollout": rollout}
        settings["compute.activation_checkpointing"] = False
        settings["optim.micro_batch_tokens"] = 8 * (G_PROMPT_TOKENS + args.max_new_tokens)
        return job | {"layers": [None, settings], "warm_up": 2 if torch.cuda.is_available() else 0}
    settings = {"model": SMOLLM2, "data.train": args.gsm8k, "rollout": rollout, "compute.device": "cpu"}
    return job | {"layers": [None, settings, {"reward": NOISE_REWARD}]}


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


def run_ours(job: dict[str, Any], *overrides: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our measurements, and the job that gives TRL the same prompts in the same order."""
    count_cpu_time(job["cpu_time"])
    trainer = trainer_for(*job["layers"], *overrides)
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
        informative = fmean(group.informative for group in step.groups)
        steps.append(times | {"tokens": step.metrics["tokens"], "flop": flop, "informative": informative})
    cuda = policy.ranks.device.type == "cuda"
    theirs = job | {"model": policy.model.name_or_path, "problems": problems, "cuda": cuda}
    ours = {"steps": steps[job["warm_up"] :], "peak_gb": peak_gb(cuda)}
    return ours, theirs | {"config": config.model_dump(mode="json")}


def has_trl(python: str) -> bool:
    return bool(shutil.which(python)) and not subprocess.run([python, "-c", "import trl"], check=False).returncode


def run_trl(job: dict[str, Any], python: str, scratch: Path) -> dict[str, Any]:
    """The search has a process of its own, so that its memory does not count."""

    def run(**changes: Any) -> Any:
        (scratch / "job.json").write_text(json.dumps(job | changes))
        subprocess.run([python, Path(__file__).with_name("trl_side.py"), scratch], check=True, stdout=sys.stderr)
        return json.loads((scratch / "result.json").read_text())

    seconds = run()
    best = int(min(seconds, key=seconds.get))
    return run(micro_batch=best) | {"micro_batch": best, "seconds_a_response": seconds}


def compare(name: str, args: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        job = in_fresh_process(workload, name, args, Path(folder)) if name == "G" else workload(name, args, Path())
        ours, theirs = in_fresh_process(run_ours, job)
        sides = {name: ours}
        if name == "A":
            sides["B"], _ = in_fresh_process(run_ours, job, {"reward": HALF_NOISE_REWARD})
        trl = None if args.ours_only else run_trl(theirs, args.trl_python, Path(folder))
    count_cpu_time(args.cpu_time)
    return {
        "size": "{prompts} x {samples} x {max_new_tokens}".format(**theirs["config"]["rollout"]),
        "machine": f"{hardware(theirs['cuda'])}, {'CPU' if args.cpu_time else 'wall-clock'} time",
        "commit": commit(),
        "transformers": metadata.version("transformers"),
        "matmul_rate": matmul_rate(theirs["cuda"]),
        "ours": sides,
        "trl": trl,
    }


def describe(results: dict[str, Any]) -> str:
    def mean(side: dict[str, Any], key: str) -> float:
        return fmean(step[key] for step in side["steps"])

    def measured(side: dict[str, Any]) -> list[Any]:
        times = [f"{mean(side, key):.3g}" for key in ("step", "rollout", "update")]
        return [len(side["steps"]), *times, f"{mean(side, 'tokens'):,.0f}", f"{side['peak_gb']:.2f}"]

    rows, notes = [], []
    for _, result in sorted(results.items()):
        trl, rate = result["trl"], result["matmul_rate"]
        for name, ours in result["ours"].items():
            shares = [f"{mean(ours, 'informative'):.0%}", f"{mean(ours, 'flop') / mean(ours, 'step') / rate:.0%}"]
            ratio = f"**{mean(trl, 'step') / mean(ours, 'step'):.2f}**" if trl else ""
            rows.append([name, result["size"], "entropy-rft", *measured(ours), *shares, ratio])
        names = ", ".join(result["ours"])
        if trl:
            trainer = f"TRL {trl['version']}, micro-batch {trl['micro_batch']}"
            rows.append([names, result["size"], trainer, *measured(trl), "", "", ""])
        notes.append(f"- {names}: {result['machine']}. A large product runs at {rate / 1e9:.0f} GFLOP/s.\n")
    header = ["workload", "prompts x responses x tokens", "trainer", "steps", "step s", "sampling s", "update s"]
    header += ["tokens", "peak GB", "informative groups", "of a large product's rate", "speed-up"]
    return f"\n{table(header, rows)}\n{''.join(notes)}\n"


def record(name: str, result: dict[str, Any]) -> None:
    results = (json.loads(RECORD.read_text()) if RECORD.exists() else {}) | {name: result}
    RECORD.write_text(json.dumps(results) + "\n")
    PAGE.write_text(ON_PAGE.sub(lambda _: describe(results), PAGE.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads",
        nargs="*",
        type=one_of(list("ACG")),
        help="A, which includes B, or C or G; by default G with a GPU, and the others without",
    )
    parser.add_argument("--gsm8k", default="gsm8k_train", help="a local copy of GSM8K's training set")
    parser.add_argument("--trl-python", default=sys.executable, help="a Python that has the `trl` extra")
    parser.add_argument("--steps", type=int, default=5, help="steps to time; C takes 20 times as many")
    parser.add_argument("--prompts", type=int, default=4, help="in A and G")
    parser.add_argument("--max-new-tokens", type=int, default=256, help="in A and G")
    parser.add_argument("--layers", type=int, default=QWEN_1_5B["num_hidden_layers"], help="of G's model")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine, with OMP_NUM_THREADS=1")
    parser.add_argument("--ours-only", action="store_true")
    parser.add_argument("--record", action="store_true", help="write speed.json, and the table in docs/speed.md")
    args = parser.parse_args()
    if not args.ours_only and not has_trl(args.trl_python):
        parser.error(f"{args.trl_python} cannot import trl. Give --trl-python, or --ours-only")
    for name in args.workloads or ("G" if torch.cuda.is_available() else "CA"):
        result = compare(name, args)
        print(describe({name: result}), flush=True)
        if args.record:
            record(name, result)


if __name__ == "__main__":
    main()
