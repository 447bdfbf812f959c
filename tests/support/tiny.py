"""Tiny random models of real architectures, and short runs on them."""

import copy
import itertools
import json

import tokenizers
import torch
import transformers

from rft import load_config
from rft.lab.arithmetic import WORDS
from rft.lab.model import lab_tokenizer

SHAPE = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "initializer_range": 0.2,
    "bos_token_id": None,
    "eos_token_id": 0,
    "pad_token_id": None,
}
CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
GEMMA_2 = {"head_dim": 8, "query_pre_attn_scalar": 8, "attn_logit_softcapping": 1.5, "sliding_window": 6}


def long_rope(switch, rotated=1.0):
    """The changes that make a `phi3` a Phi-3.5 or, with three quarters of each head rotated, a Phi-4-mini."""
    pairs = int(8 * rotated) // 2
    factors = {"short_factor": [1.1] * pairs, "long_factor": [3.0 + pair for pair in range(pairs)]}
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "partial_rotary_factor": rotated, **factors}
    return {"rope_parameters": rope, "original_max_position_embeddings": switch, "sliding_window": 1024}


def save_tiny_model(folder, architecture="llama", seed=0, **changes):
    """With the lab's tokenizer, whose 56 words are fewer than the model's ids, as in Qwen."""
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(architecture, **copy.deepcopy(SHAPE | changes))
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    lab_tokenizer(WORDS).save_pretrained(folder)
    return str(folder)


def save_forced_model(folder, completion, special=(), chat_template=None):
    """A one-layer Llama whose next token depends only on the last. After any prompt, it says `completion` and <eos>.

    Each item of `completion` is a token of any text, or a tuple of tokens that are equally likely there. No token may
    stand twice, or end the prompt. They decode with spaces between them. `special` are marked as special tokens.
    """
    stages = [item if isinstance(item, tuple) else (item,) for item in [*completion, "<eos>"]]
    words = [word for stage in stages[:-1] for word in stage]
    assert len(set(words)) == len(words)
    tokenizer = lab_tokenizer(list(dict.fromkeys([*words, *special])))
    tokenizer.add_tokens([tokenizers.AddedToken(word, special=True) for word in special], special_tokens=True)
    tokenizer.chat_template = chat_template
    ids = [tokenizer.convert_tokens_to_ids(list(stage)) for stage in stages]

    size, width = len(tokenizer), 8 * (len(tokenizer) // 8 + 1)
    shape = {"vocab_size": size, "hidden_size": width, "num_hidden_layers": 1, "max_position_embeddings": 4096}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**SHAPE | shape))
    follows = torch.zeros(width, size)  # [last token, next token]
    follows[:, ids[0]] = 1
    for last, following in itertools.pairwise(ids):
        follows[last] = torch.zeros(size).index_fill(0, torch.tensor(following), 1)
    model.model.embed_tokens.weight.data = torch.eye(size, width)
    model.model.layers[0].self_attn.o_proj.weight.data.zero_()
    model.model.layers[0].mlp.down_proj.weight.data.zero_()
    model.lm_head.weight.data = 30 / width**0.5 * follows.T.contiguous()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def tiny_settings(model, out):
    """A few hundredths of a second a step, with a reward that varies within most groups."""
    return {
        "model": model,
        "out": str(out),
        "steps": 4,
        "reward": f"{__file__.replace('tiny.py', 'rewards.py')}:odd_share",
        "data": {"train": "countdown_dev"},
        "rollout": {"prompts": 4, "samples": 4, "max_new_tokens": 8},
        "optim": {"lr": 3e-3},
        "compute": {"device": "cpu"},
    }


def tiny_config(model, out, *overrides):
    return load_config(None, tiny_settings(model, out), *overrides)


def read_metrics(run, times=False):
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [{key: value for key, value in row.items() if times or not key.startswith("time/")} for row in rows]


def read_weights(run):
    return (run / "model" / "model.safetensors").read_bytes()
