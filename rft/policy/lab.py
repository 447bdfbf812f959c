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

from rft.data.lab.tasks import TASKS, WORDS, lab_problems
from rft.errors import UserError, suggest
from rft.files import new_folder
from rft.policy.packing import pad

log = logging.getLogger(__name__)

# Names the cached folder. Raise it with any change to the tasks or to this file's recipe.
RECIPE_VERSION = 1
WARM_START_STEPS = {"countdown": 1200, "sums": 1000}
BATCH_SIZE = 64
PEAK_LR = 5e-3


def lab_model(task: str) -> Path:
    if task not in TASKS:
        raise UserError(f"model: there is no lab model for `{task}`. {suggest(task, TASKS)}")
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "entropy-rft"
    folder = Path(os.environ.get("RFT_CACHE") or default) / f"{task}-v{RECIPE_VERSION}"
    if not folder.exists():
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(folder.with_suffix(".lock")):
                if not folder.exists():
                    _build(task, folder)
        except OSError as error:
            raise UserError(f"cannot cache the lab model: {error}. Set RFT_CACHE to a writable folder") from None
    return folder


def lab_tokenizer() -> Any:
    vocabulary = {word: index for index, word in enumerate(["<eos>", "<unk>", *WORDS])}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<eos>", pad_token="<eos>")


def _build(task: str, folder: Path) -> None:
    log.info("warm-starting the lab model for %s; this happens once", task)
    tokenizer = lab_tokenizer()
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
            torch.manual_seed(0)
            model = transformers.LlamaForCausalLM(config)
            _warm_start(model, tokenizer, task)
    finally:
        torch.set_num_threads(threads)
    with new_folder(folder) as scratch:
        model.save_pretrained(scratch)
        tokenizer.save_pretrained(scratch)


def _warm_start(model: Any, tokenizer: Any, task: str) -> None:
    rng, problems, steps = random.Random(0), lab_problems(task), WARM_START_STEPS[task]
    optimizer = torch.optim.AdamW(model.parameters(), PEAK_LR, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_LR, total_steps=steps, pct_start=0.1)
    vocabulary = tokenizer.get_vocab()
    for _ in range(steps):
        prompts = [prompt for prompt, _ in rng.sample(problems, BATCH_SIZE)]
        texts = [f"{prompt} {TASKS[task].demonstrate(prompt, rng)} <eos>" for prompt in prompts]
        ids = torch.from_numpy(pad([[vocabulary[word] for word in text.split()] for text in texts]))
        # Within a task, all prompts have one length, and so have all demonstrations.
        prompt_length = len(prompts[0].split())
        logits = model(input_ids=ids[:, :-1], use_cache=False).logits[:, prompt_length - 1 :]
        torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, prompt_length:].flatten()).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
