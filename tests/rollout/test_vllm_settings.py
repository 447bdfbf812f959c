"""What can be said of the vLLM backend without an engine."""

import importlib.util
import os

import numpy as np
import pytest
import torch
from tiny import tiny_config

from rft import UserError
from rft.config import VllmSettings
from rft.distributed import Ranks
from rft.policy import Response
from rft.rollout.gap import compare_with_engine
from rft.rollout.vllm_sampler import VllmSampler, typed


def compare(log_ratios, bf16=False, **settings):
    engine_logp = np.full(len(log_ratios), -2, np.float32)
    response = Response([1], [1] * len(log_ratios), engine_logp=engine_logp)
    return compare_with_engine([response], torch.tensor(log_ratios) - 2, VllmSettings(**settings), bf16)


def start(**settings):
    return VllmSampler("model", [0], 16, VllmSettings(**settings), Ranks(torch.device("cpu")), False, None)


def test_the_gap_is_logged_and_not_corrected_by_default():
    metrics, importance = compare([0.1, -0.02, 0.0], bf16=True)
    assert metrics == pytest.approx(
        {"engine/gap_mean": 0.04, "engine/gap_max": 0.1, "engine/ratio_mean": 1.028457}, rel=1e-4
    )
    assert importance is None


@pytest.mark.parametrize(("gap", "bf16"), [(2e-3, False), (-0.2, True), (float("nan"), True)])
def test_a_gap_that_means_stale_weights_stops_the_run(gap, bf16):
    with pytest.raises(UserError, match=r"vllm\.max_gap"):
        compare([gap], bf16)


def test_the_correction_is_capped_and_usable_on_a_long_response():
    _, importance = compare([1.5, *[-0.05] * 4095], bf16=True, importance_cap=2)
    assert importance.tolist() == pytest.approx([2, *[np.exp(-0.05)] * 4095])


@pytest.mark.parametrize("setting", ["rollout.top_p=0.8", "rollout.top_k=20"])
def test_training_refuses_a_truncated_distribution(setting):
    with pytest.raises(UserError, match="biases the gradient"):
        tiny_config("model", "out", "rollout.backend=vllm", setting)


def test_tensor_parallelism_needs_its_ranks():
    with pytest.raises(UserError, match=r"tensor_parallel \(2\) must divide the number of ranks \(1\)"):
        start(tensor_parallel=2)


def test_engine_arguments_cannot_undo_what_training_relies_on():
    with pytest.raises(UserError, match=r"vllm\.engine\.logprobs_mode"):
        start(engine={"logprobs_mode": "raw_logprobs"})


def test_engine_arguments_from_the_command_line_are_not_left_as_text():
    texts = ["enforce_eager=false", "max_num_seqs=64", "kv_cache_dtype=auto", "compilation_config.mode=0"]
    config = tiny_config("model", "out", *(f"vllm.engine.{text}" for text in texts))
    assert typed(config.vllm.engine) == {
        "enforce_eager": False,
        "max_num_seqs": 64,
        "kv_cache_dtype": "auto",
        "compilation_config": {"mode": 0},
    }


@pytest.mark.skipif(importlib.util.find_spec("vllm") is not None, reason="vLLM is installed")
def test_a_missing_vllm_names_the_extra_and_tf32_is_off_before_the_import(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with pytest.raises(UserError, match=r"\[vllm\]"):
        start()
    assert os.environ["TRITON_F32_DEFAULT"] == "ieee"
