"""Leaves run folders in the current folder. It uses nothing but public names, so a released commit can run it."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import tokenizers
import torch
import transformers

import rft
import rft.cli

REWARD = """
import os, signal
def odd(completion, answer):
    left = int(os.environ.get("COMPLETIONS_BEFORE_SIGTERM", -1))
    os.environ["COMPLETIONS_BEFORE_SIGTERM"] = str(left - 1)
    if left == 0:
        signal.raise_signal(signal.SIGTERM)
    return float(completion[:1] in set("13579"))
"""
SETTINGS = {
    "model": "toy",
    "steps": 4,
    "reward": "reward.py:odd",
    "data": {"train": "train.jsonl"},
    "rollout": {"prompts": 4, "samples": 4, "max_new_tokens": 4},
    "optim": {"lr": 3e-3, "updates": 2},
    "compute": {"device": "cpu", "threads": 1},
}
ENTROPIC = {"method": {"name": "entropic", "target": 0.9, "relative": True, "ki": 0.3, "filters": ["clip_b"]}}
GRPO = {"optim.kl": 0.1, "ledger.every": 1, "data.eval": "unseen.jsonl", "eval": {"every": 4, "samples": 4}}
RUNS = {
    "afc7f36": {
        "grpo": GRPO,
        "entropic": ENTROPIC,
        "od": {"method": {"name": "od", "floor": 0.99}},
        "steer": {"method": {"name": "steer", "target": 0.9, "relative": True}},
        # These had other defaults then.
        "sapo": {"method": {"name": "sapo"}},
        "kl_cov": {
            "method": {"name": "kl_cov", "share": 0.2, "filters": [{"name": "clip_cov", "share": 0.1, "low": 0}]}
        },
        # The file's `context` has since become a part of the prompt.
        "in_parts": {"data.train": "parts.jsonl"},
    },
    "30d1f16": {
        "grpo": GRPO | {"ledger.probes": 2},
        "entropic": ENTROPIC,
        "track": {"method": {"name": "track"}},
        "ppo_lora": {"method": {"name": "ppo", "critic_lr": 3e-3}, "lora.rank": 2},
    },
}
STOPPED_AFTER = 2


def make_inputs():
    """A random toy model, problems and a reward, in the current folder."""
    words = {word: index for index, word in enumerate(["<eos>", "<unk>", "+", "=", *"0123456789"])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<eos>").save_pretrained("toy")
    torch.manual_seed(0)
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=len(words), initializer_range=0.3, bos_token_id=None, eos_token_id=0, **shape
    )
    transformers.LlamaForCausalLM(config).save_pretrained("toy")
    for name, firsts in {"train": range(3), "unseen": range(3, 5)}.items():
        rows = [{"prompt": f"{a} + {b} =", "answer": str(a + b)} for a in firsts for b in range(4)]
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    parts = [{"context": "7 +", "question": row["prompt"], "answer": row["answer"]} for row in rows]
    Path("parts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in parts))
    Path("reward.py").write_text(REWARD)


def train(settings, out, *overrides, stop_after=0):
    with mock.patch.dict(os.environ, COMPLETIONS_BEFORE_SIGTERM=str(stop_after - 1)):
        return rft.train(rft.load_config(None, SETTINGS, settings, {"out": out}, *overrides))


def store_runs(release):
    make_inputs()
    for name, settings in RUNS[release].items():
        train(settings, f"finished/{name}")
        held_out = 8 * 4 * ("data.eval" in settings)
        train(settings, f"stopped/{name}", stop_after=held_out + 16 * STOPPED_AFTER)
    assert rft.cli.main(["eval", "finished/entropic", "--data", "unseen.jsonl"]) == 0


if __name__ == "__main__":
    store_runs(sys.argv[1])
