"""What would mix devices on a GPU fails here: a step runs with the model on the `meta` device, which has no values."""

import pytest
import torch
from parts import CPU
from tiny import GEMMA_2, save_tiny_model, tiny_config
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from rft import scoring
from rft.api import measuring
from rft.distributed import Ranks
from rft.methods import build_algorithm
from rft.policy import load_policy, loading, policy
from rft.reward import Rewards
from rft.rollout import torch_sampler
from rft.training import build

ELSEWHERE = Ranks(torch.device("meta"))


class OtherDevice(TorchDispatchMode):
    """Fake tensors judge each operation that is given both devices. What the host reads back is made up."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        # Inference mode hands over composite operations, such as `item` and `cpu`, whole.
        with self:
            if (result := function.decompose(*args, **kwargs)) is not NotImplemented:
                return result
        if len({leaf.device for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)}) > 1:
            with FakeTensorMode():
                fake_args, fake_kwargs = tree_map_only(torch.Tensor, fake, (args, kwargs))
                function(*fake_args, **fake_kwargs)
        if function is torch.ops.aten._local_scalar_dense.default and args[0].is_meta:
            return {torch.bool: True, torch.long: 0}.get(args[0].dtype, 2.0)
        if function is torch.ops.aten._to_copy.default and args[0].is_meta and kwargs.get("device") == CPU.device:
            made_up = {torch.bool: 0, torch.long: 50}.get(args[0].dtype, 1) * torch.rand(args[0].shape)
            return made_up.to(kwargs.get("dtype", args[0].dtype))
        return function(*args, **kwargs)


def fake(tensor):
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=tensor.device)


@pytest.fixture
def step(monkeypatch, tmp_path):
    def load_and_move(source, compute, ranks, *arguments, **options):
        loaded = load_policy(source, compute, CPU, *arguments, **options).to(ranks.device)
        loaded.ranks = ranks
        return loaded

    autocast, total_norm = torch.autocast, torch.nn.utils.get_total_norm
    monkeypatch.setattr(build, "load_policy", load_and_move)
    monkeypatch.setattr(torch, "autocast", lambda device, *rest, **options: autocast("cpu", *rest, **options))
    monkeypatch.setattr(torch.nn.utils, "get_total_norm", lambda tensors, foreach: total_norm(tensors))
    for by_device in (scoring.CHUNK_ELEMENTS, loading.MICRO_BATCH_TOKENS, torch_sampler.TOKENS_BETWEEN_LOOKS):
        monkeypatch.setitem(by_device, "meta", by_device["cuda"])

    def run(*overrides, architecture="llama", **changes):
        model = save_tiny_model(tmp_path, architecture, num_hidden_layers=1, **changes)
        config = tiny_config(model, "unused", {"rollout": {"prompts": 2, "max_new_tokens": 3}}, *overrides)
        with Rewards.of_run(config) as rewards:
            algorithm, data = build_algorithm(config.method), build.load_data(config)
            with OtherDevice():
                trainer = build.build_trainer(config, algorithm, data, rewards, ELSEWHERE)
                with trainer.watched_by(measuring(config)):
                    return trainer.step(1).metrics

    return run


def test_a_step_with_the_ledger_and_a_kl_term(step):
    metrics = step({"ledger.every": 1, "optim.kl": 0.1}, architecture="gemma2", **GEMMA_2)
    assert metrics["kl"] > 0 and "ledger/measured" in metrics


def test_an_attributed_step(step):
    assert "ledger/probes/tokens" in step({"ledger.probes": 2})


def test_a_step_with_a_critic_and_adapters(step):
    assert step({"method.name": "ppo", "lora.rank": 2})["critic/loss"] > 0


def test_a_tensor_left_on_the_host_fails(step, monkeypatch):
    pack = policy.pack

    def positions_on_host(responses, device, shared):
        packed = pack(responses, device, shared)
        packed.inputs["position_ids"] = pack(responses, CPU.device, shared).inputs["position_ids"]
        return packed

    monkeypatch.setattr(policy, "pack", positions_on_host)
    with pytest.raises(RuntimeError, match=r"two (different )?devices"):
        step()
