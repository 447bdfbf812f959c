"""A real vLLM engine, on one rank and on two. `make test-vllm` runs these."""

import json
import os
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import torch
from parts import policy_of
from tiny import save_tiny_model, tiny_config
from two_ranks import on_two_ranks
from vllm_jobs import EOS_IDS, PROMPTS, SAMPLING, probe, train_and_resume

from rft import UserError
from rft.distributed import Ranks
from rft.rollout.vllm_sampler import VllmSampler

pytestmark = pytest.mark.vllm

ALONE = Ranks(torch.device("cpu"))
LAYOUTS = ("one rank", "two ranks", "tensor parallel")
STEPS = 12


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    os.environ.update(
        VLLM_HOST_IP="127.0.0.1",
        VLLM_NO_USAGE_STATS="1",
        DO_NOT_TRACK="1",
        VLLM_CPU_OMP_THREADS_BIND="nobind",
    )
    folder = tmp_path_factory.mktemp("vllm")
    # vLLM's attention needs heads of 32 or more.
    shape = {"hidden_size": 64, "num_attention_heads": 2, "initializer_range": 0.05}
    model = save_tiny_model(folder / "model", "qwen2", tie_word_embeddings=True, **shape)
    # Defaults that the sampler must ignore.
    Path(model, "generation_config.json").write_text(json.dumps({"top_k": 1, "repetition_penalty": 2.0}))

    def for_layout(layout, *overrides):
        settings = {
            "steps": STEPS,
            "rollout": {"backend": "vllm", "temperature": 0.8},
            "data": {"eval": "countdown_dev"},
            "eval": {"every": 4, "limit": 2, "samples": 2, "top_p": 0.8},
            "vllm": {
                "tensor_parallel": 2 if layout == "tensor parallel" else 1,
                "importance_cap": 2,
                "engine": {"enforce_eager": True, "kv_cache_memory_bytes": 2**25, "block_size": 32},
            },
        }
        return tiny_config(model, folder / layout, settings, *overrides)

    return for_layout


@pytest.fixture(scope="module", params=LAYOUTS)
def result_of(request, config, tmp_path_factory):
    """Each layout has its own processes, since vLLM sets up its groups once."""
    jobs = {job.__name__: partial(job, config(request.param)) for job in (probe, train_and_resume)}
    if request.param == "one rank":
        return lambda name: jobs[name](ALONE)
    results = on_two_ranks(jobs, tmp_path_factory.mktemp("ranks"))
    return lambda name: results(name)[0]


@pytest.fixture(scope="module")
def probed(result_of):
    return result_of("probe")


@pytest.fixture(scope="module")
def metrics(result_of):
    return result_of("train_and_resume")


def tokens(result):
    return [tuple(response.tokens) for group in result[0] for response in group]


def test_reward_rises(metrics):
    rewards = [row["reward"] for row in metrics]
    assert fmean(rewards[-3:]) > fmean(rewards[:3]) + 0.15


def test_the_gap_stays_small_after_every_update_and_a_resume(metrics):
    assert [row["step"] for row in metrics] == list(range(1, STEPS + 1))
    assert max(row["engine/gap_max"] for row in metrics) < 1e-3


@pytest.mark.parametrize("way", ["plain", "cool", "one prompt", "new weights"])
def test_the_engine_samples_from_the_policy(probed, way):
    assert np.abs(probed[way][1]).max() < 1e-3


def test_responses_belong_to_their_prompts_and_end_at_any_eos(probed):
    groups, _ = probed["plain"]
    assert [[response.prompt for response in group] for group in groups] == [[p] * 4 for p in PROMPTS]
    responses = [response for group in groups for response in group]
    for response in responses:
        assert not set(response.tokens[:-1]) & set(EOS_IDS)
        assert response.truncated == (response.tokens[-1] not in EOS_IDS)
        assert not response.truncated or len(response.tokens) == SAMPLING.max_new_tokens
    assert {response.truncated for response in responses} == {True, False}


def test_seeds_repeat_and_differ(probed):
    """The first and the last prompt are the same, and land on different ranks."""
    assert tokens(probed["again"]) == tokens(probed["plain"])
    assert tokens(probed["one prompt"]) == tokens(probed["plain"])[:4]
    long_enough = [sample for sample in tokens(probed["plain"]) + tokens(probed["other seed"]) if len(sample) > 3]
    assert len(set(long_enough)) == len(long_enough) > 12


def test_top_k_and_top_p_reach_the_engine(probed):
    assert tokens(probed["top-1"]) == tokens(probed["narrow nucleus"]) == tokens(probed["greedy"])
    assert tokens(probed["greedy"]) != tokens(probed["plain"])


def test_without_a_policy_it_samples_the_stored_weights(config):
    """It also shows that stale weights would not pass the tests above."""
    results = probe(config("one rank"), ALONE, follows_policy=False)
    assert np.abs(results["plain"][1]).max() < 1e-3
    assert np.abs(results["new weights"][1]).mean() > 0.1


def test_a_sleeping_engine_is_woken_before_it_is_torn_down(config, caplog):
    # vLLM logs a traceback as it starts. pytest would keep that, and with its frames the sampler.
    caplog.set_level("ERROR", logger="vllm")
    run = config("one rank")
    sampler = VllmSampler(run.model, EOS_IDS, 64, run.vllm, ALONE, False, policy_of(run.model))
    engine = sampler.engine.llm_engine
    assert engine.is_sleeping()
    del sampler
    assert not engine.is_sleeping()


def test_an_unknown_engine_argument_is_named(config):
    with pytest.raises(UserError, match=r"(?s)vLLM cannot start.*no_such_option"):
        probe(config("one rank", "vllm.engine.no_such_option=1"), ALONE)
