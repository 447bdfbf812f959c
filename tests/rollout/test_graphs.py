"""The decode step of fixed shapes. `rft check compiled` runs the real compiler, and on a GPU the real graph."""

import functools
import os

import numpy as np
import pytest
import torch
from parts import policy_of
from tiny import GEMMA_2, save_tiny_model
from torch.fx.experimental.proxy_tensor import make_fx

from rft.policy import Response, sharding
from rft.rollout import Request, Sampling, TorchSampler, decoders, graphs

REQUESTS = [Request(prompt, seed) for seed, prompt in enumerate([[5, 9, 2, 17, 30], [7], [11, 3, 3]])]


def recorded(decoder):
    """As a CUDA graph does, it repeats the same operations on the same tensors, and runs none of our Python."""
    return make_fx(lambda: decoder.fixed_step())()


def stale(decoder):
    hidden = decoder.fixed_step()
    return lambda: hidden


def broken(decoder):
    raise RuntimeError("no compiler\nhere")


def assert_as_eager(policy, accelerations, tokens=16, requests=REQUESTS):
    def sample(accelerations):
        sampler = TorchSampler(policy, [0, 8, 16])
        sampler.accelerations = accelerations
        return [response for group in sampler.sample(requests, Sampling(4, tokens)) for response in group]

    ours, eager = sample(accelerations), sample([])
    assert len({len(response.tokens) for response in eager}) > 2
    for response, expected in zip(ours, eager, strict=True):
        assert response.tokens == expected.tokens
        np.testing.assert_allclose(response.scores, expected.scores, atol=1e-4)


@pytest.mark.parametrize(("architecture", "changes"), [("qwen2", {}), ("gemma2", GEMMA_2)])
def test_a_recorded_step_samples_as_the_eager_one(tmp_path, monkeypatch, architecture, changes):
    monkeypatch.setattr(graphs, "SHORTEST_STRETCH", 8)
    policy = policy_of(save_tiny_model(tmp_path, architecture, **changes | {"num_hidden_layers": 1}))
    assert_as_eager(policy, accelerations := [recorded])
    assert accelerations == [recorded]


def test_a_recorded_step_reads_the_common_prefix_too(tiny_model, monkeypatch):
    monkeypatch.setattr(decoders, "SHORTEST_COMMON_PREFIX", 3)
    requests = [Request([3, 1, 4, *request.prompt], request.seed) for request in REQUESTS]
    assert_as_eager(policy_of(tiny_model), accelerations := [recorded], requests=requests)
    assert accelerations == [recorded]


def test_a_step_that_fails_or_differs_is_given_up_before_it_is_used(tiny_model, caplog):
    assert_as_eager(policy_of(tiny_model), accelerations := [broken, stale])
    assert accelerations == []
    assert "without the broken step. RuntimeError: no compiler" in caplog.text
    assert "without the stale step. ArithmeticError" in caplog.text


def test_a_sharded_model_samples_without_fsdps_hooks_and_trains_with_them(tiny_model, monkeypatch):
    """On CUDA the hooks make other streams wait, which spoils a graph's capture."""

    def runs_hooks(action):
        with torch.profiler.profile() as profile:
            action()
        return any(event.name == "FSDP::root_pre_forward" for event in profile.events())

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        policy = policy_of(tiny_model)
        sharding._shard(policy)
        assert not runs_hooks(lambda: list(TorchSampler(policy, [0]).sample(REQUESTS, Sampling(1, 2))))
        assert runs_hooks(lambda: policy([Response([1], [2])], 1.0))
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.skipif(not os.environ.get("RFT_TEST_COMPILE"), reason="slow: set RFT_TEST_COMPILE")
def test_the_step_compiles_whole_and_not_again_for_each_shape(tmp_path, monkeypatch):
    made = []

    def backend(graph, _):
        made.append(graph)
        return graph

    monkeypatch.setattr(graphs, "SHORTEST_STRETCH", 4)
    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    monkeypatch.setattr(graphs, "_compiled_step", functools.cache(graphs._compiled_step.__wrapped__))
    policy = policy_of(save_tiny_model(tmp_path, num_hidden_layers=1))
    assert_as_eager(policy, accelerations := [graphs.compiled], tokens=16)
    assert accelerations == [graphs.compiled]
    assert 1 <= len(made) <= 3, "sizes that are 1, or equal by chance, are compiled apart"
