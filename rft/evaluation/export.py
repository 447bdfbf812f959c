"""Turns a checkpoint into a folder for `from_pretrained`."""

from pathlib import Path

import torch

from rft.config import ComputeSettings
from rft.distributed import Ranks
from rft.policy import TextCodec, load_policy, resolve_model, save_model
from rft.run.checkpoints import load_checkpoint
from rft.run.sameness import stored_config


def export_checkpoint(checkpoint: Path, folder: Path) -> None:
    """In one process on the CPU, however many ranks wrote it. AdamW's moments and a critic are not loaded."""
    run = checkpoint.resolve().parents[1]
    config, ranks = stored_config(run), Ranks(torch.device("cpu"))
    # Adapters need the weights that they were trained on. Otherwise only the architecture and the tokenizer count.
    has_own = (run / "model").is_dir() and not config.lora.rank
    source = resolve_model(str(run) if has_own else config.model, config)
    policy = load_policy(source, ComputeSettings(share_prefixes=False), ranks, longest=0, lora=config.lora)
    weights = {f"weight/{name}": weight.detach() for name, weight in policy.trained_parameters().items()}
    load_checkpoint(checkpoint, weights, ranks)
    save_model(policy, TextCodec(source).tokenizer, folder)
