"""`--scale smoke`: any sweep, cut down to seconds a run on a CPU, with tiny models in place of its own."""

from pathlib import Path
from typing import Any

from rft.config import Config
from rft.files import new_folder
from rft.registry import MODELS
from rft.settings import flatten
from rft.sweep.file import Evaluation
from rft.sweep.records import HIDDEN

NOTICE = "this is a smoke test, with tiny models and a few problems: its scores mean nothing"
PREPARED_PROBLEMS = 200
CHUNK = 1024
LIMITS = {
    "steps": 4,
    "rollout.prompts": 16,
    "rollout.samples": 8,
    "rollout.max_new_tokens": 16,
    "optim.updates": 4,
    "optim.epochs": 1,
    "eval.every": 2,
    "eval.samples": 4,
    "eval.limit": 4,
    "eval.max_new_tokens": 16,
    "checkpoint.every": 2,
    "ledger.every": 2,
    "log.samples_every": 2,
    "grader.workers": 1,
    "compute.threads": 1,
}
"""The most that each setting may be."""
ON_CPU = {"rollout.backend": "torch", "vllm.tensor_parallel": 1, "compute.device": "cpu", "wandb.project": None}
FILLERS = ["so", "wait", "however", "check"]
ANSWERS = [rf"\boxed{{{number}}}" for number in range(1, 7)]


def shrink_run(config: Config, out: Path) -> dict[str, Any]:
    """The overrides that make a smoke test of `config`."""
    values = dict(flatten(config.model_dump()))
    limited = {key: limit if values[key] is None else min(values[key], limit) for key, limit in LIMITS.items()}
    # At a large model's learning rate, every method would give the same four steps.
    stand_in = {"model": str(stand_ins(out) / f"smoke-for-{Path(config.model).name}"), "optim.lr": 3e-3}
    return limited | ON_CPU | ({} if config.model in MODELS else stand_in)


def shrink_evaluation(evaluation: Evaluation) -> Evaluation:
    settings = evaluation.model_dump(exclude_unset=True, exclude={"backend", "vllm", "compute"})
    # Other lengths would rename it `custom`.
    settings["label"] = evaluation.folder_name.removesuffix("-best")
    settings |= {"limit": LIMITS["eval.limit"], "max_new_tokens": LIMITS["eval.max_new_tokens"], "chunk": CHUNK}
    return Evaluation(**settings)


def stand_ins(out: Path) -> Path:
    return out / HIDDEN / "models"


def save_stand_in(folder: Path) -> None:
    """A model that says a few words, boxes a small number and stops, so that the real grader rewards it at times."""
    import torch
    import transformers

    from rft.lab.model import lab_tokenizer

    transformers.logging.disable_progress_bar()
    tokenizer, width = lab_tokenizer([*FILLERS, *ANSWERS]), 32
    words, eos = len(tokenizer), tokenizer.eos_token_id
    config = transformers.LlamaConfig(
        vocab_size=words,
        hidden_size=width,
        intermediate_size=width,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=8192,
        bos_token_id=None,
        eos_token_id=eos,
    )
    fillers, answers = map(tokenizer.convert_tokens_to_ids, (FILLERS, ANSWERS))
    logits = torch.zeros(words, width)  # [next token, last token]
    logits[fillers] = torch.linspace(9, 6, len(fillers))[:, None]
    logits[answers] = torch.linspace(8.5, 7, len(answers))[:, None]
    logits[:, answers] = 0
    logits[eos, answers] = 8
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.LlamaForCausalLM(config)
        # The layer adds little to a one-hot embedding, which the last norm scales by sqrt(width).
        model.model.embed_tokens.weight.copy_(torch.eye(words, width))
        model.lm_head.weight.add_(logits / width**0.5)
    with new_folder(folder) as scratch:
        model.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)
