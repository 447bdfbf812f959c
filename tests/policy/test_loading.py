"""What is found out and set up when a model loads."""

import pytest
import torch
from parts import CPU, plain_model, plain_scores, policy_of, random_responses
from tiny import GEMMA_2, save_tiny_model
from torch.utils._python_dispatch import TorchDispatchMode

from rft.config import ComputeSettings
from rft.policy import Response, attention, load_policy, loading
from rft.rollout import Request, Sampling, TorchSampler


@pytest.mark.parametrize(
    ("architecture", "changes", "dropped", "length"),
    [("gemma2", GEMMA_2, {"cap": None}, 7), ("mistral", {"sliding_window": 200}, {"window": None}, 250)],
)
def test_a_model_that_our_attention_gets_wrong_takes_its_own(
    tmp_path, monkeypatch, caplog, architecture, changes, dropped, length
):
    """As if it had a feature that we do not know, which shows on any input or only on a long one."""
    form = attention.Form
    monkeypatch.setattr(attention, "Form", lambda *fields: form(*fields)._replace(**dropped))
    folder, responses = save_tiny_model(tmp_path, architecture, **changes), random_responses([3, 240])
    policy = load_policy(folder, ComputeSettings(), CPU, longest=300)
    assert "runs on its own attention" in caplog.text and f"on {length} tokens" in caplog.text
    assert (policy(responses, 1.0).logp - plain_scores(plain_model(folder), responses)[0]).abs().max() < 1e-4


def test_a_model_whose_layers_attend_twice_is_sampled_by_its_own_attention(tmp_path, caplog):
    folder = save_tiny_model(tmp_path, "diffllama")
    (responses,) = TorchSampler(policy_of(folder), [0]).sample([Request([5, 9, 2], 0)], Sampling(2, 6))
    assert "attends more than once" in caplog.text
    sampled = torch.cat([torch.tensor(response.scores[:, 0]) for response in responses])
    assert (sampled - plain_scores(plain_model(folder), responses)[0]).abs().max() < 1e-4


def test_without_a_compiler_tokens_are_still_scored(tiny_model, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("Failed to find C compiler")

    monkeypatch.setattr(torch, "compile", lambda *_, **__: fail)
    monkeypatch.setattr(loading, "_compiler_works", loading._compiler_works.__wrapped__)
    responses = random_responses([3, 4])
    logp = policy_of(tiny_model, compile=True)(responses, 1.0).logp
    assert (logp - plain_scores(plain_model(tiny_model), responses)[0]).abs().max() < 1e-4
    assert "Failed to find C compiler" in caplog.text


def peak_bytes(action):
    with torch.profiler.profile(profile_memory=True) as profile:
        action()
    changes = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return torch.tensor([event.nbytes() for event in sorted(changes, key=lambda e: e.start_ns())]).cumsum(0).max()


def test_prompts_with_a_long_common_start_stay_near_the_sampler_s_budget(tmp_path):
    policy = load_policy(save_tiny_model(tmp_path), ComputeSettings(), CPU, 1024)
    requests = [Request([3] * 1000 + [number % 50, *[5] * 19], number) for number in range(120)]
    sampler = TorchSampler(policy, [0], memory_gb=4 / 1024)
    assert peak_bytes(lambda: list(sampler.sample(requests, Sampling(1, 4)))) < 12 * 2**20


@pytest.mark.parametrize(("architecture", "changes"), [("mistral", {}), ("gemma2", GEMMA_2)])
def test_memory_with_a_sliding_window_is_linear_in_the_length(tmp_path, architecture, changes):
    small = {"sliding_window": 256, "num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 1}
    policy = load_policy(save_tiny_model(tmp_path, architecture, **changes | small), ComputeSettings(), CPU, 8192)

    def peak(length):
        return peak_bytes(lambda: policy([Response([1], [2] * length)], 1.0).logp.sum().backward()).item()

    short, long = peak(2048), peak(8192)
    print(f"{short / 1e6:.1f} MB at 2k tokens, {long / 1e6:.1f} MB at 8k")
    assert short < long <= 5 * short


class Products(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.dtypes = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function.__name__.partition(".")[0].endswith("mm") and 24 in args[1].shape:
            self.dtypes.add(args[1].dtype)
        return function(*args, **(kwargs or {}))


def test_experts_multiply_in_bf16(tmp_path):
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 24}
    policy = policy_of(save_tiny_model(tmp_path, "qwen3_moe", **experts), precision="bf16")
    with Products() as products:
        policy(random_responses([3, 4]), 1.0)
    assert products.dtypes == {torch.bfloat16}


@pytest.mark.parametrize(("dtype", "key_heads"), [(torch.float32, 4), (torch.bfloat16, 2)])
def test_off_the_cpu_fp32_attention_has_no_grouped_heads(monkeypatch, dtype, key_heads):
    """With them, CUDA would take the kernel whose memory is quadratic."""
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", lambda query, key, *_, **__: key)
    query, key = (torch.empty(1, heads, 8, 16, dtype=dtype, device="meta") for heads in (4, 2))
    assert attention.causal_attention(None, query, key, key, attention.Form(1.0)).shape[2] == key_heads
