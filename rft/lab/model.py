"""The lab's model: a tiny Llama, warm-started on imperfect demonstrations on first use, then cached."""

import logging
import os
import random
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from filelock import FileLock

from rft.errors import UserError
from rft.files import new_folder
from rft.lab.task import Task

log = logging.getLogger(__name__)

BATCH_SIZE = 64
PEAK_LR = 5e-3
IGNORED = -100


def warm_started(task: Task, seed: int) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "entropy-rft"
    folder = Path(os.environ.get("RFT_CACHE") or default) / (f"{task.key}-seed{seed}" if seed else task.key)
    if not folder.exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{folder}.lock"):
                if not folder.exists():
                    _build(task, seed, folder)
        except OSError as error:
            raise UserError(f"cannot cache the lab model: {error}. Set RFT_CACHE to a writable folder") from None
    return folder


def lab_tokenizer(words: list[str]) -> Any:
    vocabulary = {word: index for index, word in enumerate(["<eos>", "<unk>", *words])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<eos>", pad_token="<eos>")


def _build(task: Task, seed: int, folder: Path) -> None:
    log.info("warm-starting the lab model for %s; this happens once", folder.name)
    tokenizer = lab_tokenizer(task.words)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=128,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    threads = torch.get_num_threads()
    # One thread, so that the weights do not depend on who asks first.
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(seed)
            model = transformers.LlamaForCausalLM(config)
            _warm_start(model, tokenizer, task, random.Random(seed))
    finally:
        torch.set_num_threads(threads)
    with new_folder(folder) as scratch:
        model.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)


def _warm_start(model: Any, tokenizer: Any, task: Task, rng: random.Random) -> None:
    problems, steps = task.problems("train"), task.warm_start_steps
    optimizer = torch.optim.AdamW(model.parameters(), PEAK_LR, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LR, total_steps=steps, pct_start=0.1)
    vocabulary = tokenizer.get_vocab()
    for _ in range(steps):
        prompts = [prompt for prompt, _ in rng.sample(problems, BATCH_SIZE)]
        texts = [f"{prompt} {task.demonstrate(prompt, rng)} <eos>" for prompt in prompts]
        sequences = [torch.tensor([vocabulary[word] for word in text.split()]) for text in texts]
        targets = torch.nn.utils.rnn.pad_sequence(sequences, batch_first=True, padding_value=IGNORED)
        ids = targets.clamp(min=0)
        # Within a task, all prompts have one length.
        prompt_length = len(prompts[0].split())
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits[:, prompt_length - 1 :]
        targets = targets[:, prompt_length:]
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten(), ignore_index=IGNORED).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
