"""A run's weights as a policy, or as a folder for `from_pretrained`."""

import shutil
from pathlib import Path

import torch

from rft.config import ComputeSettings
from rft.distributed import Ranks
from rft.evaluation.store import read_json
from rft.evaluation.subject import Weights
from rft.files import new_folder, write_json
from rft.policy import ChatTokenizer, Policy, declare_stops, load_policy, resolve_model, save_model
from rft.run.checkpoints import load_checkpoint
from rft.run.stored import check_base_model
from rft.weights import MERGED_MARK, weights_id


def base_of(weights: Weights) -> str:
    """The model that a checkpoint is loaded into."""
    # Adapters need the weights that they were trained on. Otherwise only the architecture and the tokenizer count.
    if not weights.config.lora.rank and (weights.run / "model").is_dir():
        return str(weights.run / "model")
    source = resolve_model(weights.config.model, weights.config)
    if weights.config.lora.rank:
        check_base_model(weights.run, weights_id(source))
    return source


def load_trained(weights: Weights, base: str, compute: ComputeSettings, ranks: Ranks, longest: int) -> Policy:
    """A checkpoint's policy, with its adapters apart as they were trained. No optimiser or critic is loaded."""
    policy = load_policy(base, compute, ranks, longest, lora=weights.config.lora)
    tensors = {f"weight/{name}": weight.detach() for name, weight in policy.trained_parameters().items()}
    load_checkpoint(weights.checkpoint, tensors, ranks)
    return policy


def export(weights: Weights, folder: Path) -> None:
    """In one process on the CPU, however many ranks wrote the weights."""
    if weights.is_checkpoint:
        base, alone = base_of(weights), Ranks(torch.device("cpu"))
        policy = load_trained(weights, base, ComputeSettings(share_prefixes=False), alone, longest=0)
        save_model(policy, ChatTokenizer(base).hf, folder)
        return
    with new_folder(folder) as scratch:
        shutil.copytree(weights.folder, scratch, dirs_exist_ok=True)
        # Earlier releases left out some stop tokens, and the mark that has merged adapters rounded without bias.
        declare_stops(scratch)
        if weights.config.lora.rank:
            write_json(scratch / "config.json", read_json(scratch / "config.json") | {MERGED_MARK: True})
