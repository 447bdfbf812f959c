"""What the tests of a real vLLM engine run, on one rank and on two."""

from dataclasses import replace

import numpy as np
import torch
from tiny import read_metrics

from rft import train
from rft.policy import load_policy
from rft.policy.policy import local_shard
from rft.rollout import Request, Sampling, request_seed
from rft.rollout.vllm_sampler import VllmSampler

EOS_IDS = [0, 1, 2, 3]
PROMPTS = [[5, 6, 7], [8] * 40, [5, 6, 7]]
SAMPLING = Sampling(samples=4, max_new_tokens=12)


def allow_new_weights():
    """The CPU build packs its weights for oneDNN, and then cannot take others."""
    from vllm import _custom_ops

    _custom_ops._supports_onednn = False


def train_and_resume(config, ranks):
    allow_new_weights()
    for steps in (config.steps // 2, config.steps):
        outcome = train(config.model_copy(update={"steps": steps}))
    return read_metrics(outcome.folder)


def probe(config, ranks, follows_policy=True):
    """For several ways to sample from one engine: the groups, and their log-ratios to the policy."""
    allow_new_weights()
    policy = load_policy(config.model, config.compute, ranks, 64)
    sampler = VllmSampler(config.model, EOS_IDS, 64, config.vllm, ranks, False, policy if follows_policy else None)

    def sample(seed=0, prompts=PROMPTS, **changes):
        sampling = replace(SAMPLING, **changes)
        requests = [Request(prompt, request_seed(seed, index)) for index, prompt in enumerate(prompts)]
        groups = ranks.concatenate(list(sampler.sample(ranks.share(requests), sampling)))
        responses = [response for group in groups for response in group]
        logp = policy.score(responses, sampling.temperature or 1).logp.numpy()
        return groups, logp - np.concatenate([response.engine_logp for response in responses])

    results = {
        "plain": sample(),
        "again": sample(),
        "other seed": sample(seed=1),
        "cool": sample(temperature=0.6),
        "greedy": sample(temperature=0),
        "top-1": sample(top_k=1),
        "narrow nucleus": sample(top_p=1e-6),
        "one prompt": sample(prompts=PROMPTS[:1]),
    }
    with torch.no_grad():
        for weight in policy.parameters():
            local_shard(weight).mul_(1.5)
    return results | {"new weights": sample()}
