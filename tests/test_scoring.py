import os

import pytest
import torch
from parts import distance, flat_gradient, plain_model, plain_scores, policy_of, random_responses
from tiny import GEMMA_2, long_rope, save_tiny_model
from torch.utils._python_dispatch import TorchDispatchMode

from rft import score_logits, scoring
from rft.policy import attention, micro_batches, packing
from rft.policy.packing import pack
from rft.scoring import Head

# Architecture, changes to its config, and whether our attention can stand in for its own.
MODELS = [
    ("llama", {"tie_word_embeddings": True}, True),
    ("qwen2", {}, True),
    ("qwen3", {"head_dim": 16}, True),
    ("phi3", {}, True),
    # Phi-3.5 and Phi-4-mini, with responses on both sides of LongRoPE's switch, and in a run that stays short of it.
    ("phi3", long_rope(switch=12), False),
    ("phi3", long_rope(switch=12, rotated=0.75), False),
    ("phi3", long_rope(switch=64, rotated=0.75), True),
    ("gpt2", {}, True),
    ("phi", {}, True),
    ("cohere", {"logit_scale": 0.3}, True),
    ("granite", {"logits_scaling": 4.0, "attention_multiplier": 0.7}, True),
    ("gemma2", GEMMA_2 | {"final_logit_softcapping": 2.0}, True),
    ("mistral", {"sliding_window": 4}, True),
    ("bloom", {}, False),
    ("lfm2", {"layer_types": ["conv", "full_attention"]}, False),
]


@pytest.mark.parametrize(("architecture", "changes", "shares"), MODELS, ids=[model[0] for model in MODELS])
def test_scores_and_gradient_equal_those_of_the_models_own_logits(tmp_path, monkeypatch, architecture, changes, shares):
    monkeypatch.setattr(attention, "QUERIES_AT_ONCE", 8)
    monkeypatch.setattr(packing, "SHORT_ROW", 4)
    folder = save_tiny_model(tmp_path, architecture, **changes)
    policy, model = policy_of(folder), plain_model(folder)
    responses = random_responses([1, 3, 7, 20, 4, 4])
    ours, expected = torch.stack(policy(responses, 0.6)), plain_scores(model, responses, 0.6)
    mix = torch.randn(ours.shape)
    (ours * mix).sum().backward()
    (expected * mix).sum().backward()

    assert policy.shares_prefixes == shares
    assert (ours - expected).abs().max() < 1e-4
    assert distance(flat_gradient(policy), flat_gradient(model)) < 1e-4


@pytest.mark.parametrize("compute", [{"share_prefixes": False}, {"activation_checkpointing": True}])
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_compute_settings_leave_the_gradient_alone(tmp_path, architecture, compute):
    folder, responses = save_tiny_model(tmp_path, architecture), random_responses([2, 5, 9, 1])
    gradients = []
    for policy in (policy_of(folder), policy_of(folder, **compute)):
        sum(policy(responses, 1.0)).sum().backward()
        gradients.append(flat_gradient(policy))
    assert distance(*gradients) < 1e-5


def test_bf16_keeps_weights_and_statistics_in_fp32(tiny_model):
    responses, gradients = random_responses([6, 9, 12, 3]), []
    for precision in ("fp32", "bf16"):
        policy = policy_of(tiny_model, precision=precision)
        scores = policy(responses, 1.0)
        scores.logp.sum().backward()
        gradients.append(flat_gradient(policy))
    assert scores.entropy.dtype == gradients[1].dtype == torch.float32
    assert 1e-4 < distance(gradients[1], gradients[0]) < 0.1


@pytest.mark.parametrize("cap", [None, 1.5])
def test_the_chunked_backward_pass_equals_finite_differences(monkeypatch, cap):
    monkeypatch.setitem(scoring.CHUNK_ELEMENTS, "cpu", 14)
    monkeypatch.setattr(scoring, "FEWEST_ROWS", 1)
    torch.manual_seed(0)
    layer, tokens = torch.nn.Linear(3, 7).double(), torch.randint(7, (5,))
    hidden = torch.randn(5, 3, dtype=torch.float64, requires_grad=True)
    head = Head(layer, scale=2.0, cap=cap)
    assert torch.autograd.gradcheck(lambda *_: head.score(hidden, tokens, 0.7), (hidden, layer.weight, layer.bias))


class LargestTensor(TorchDispatchMode):
    elements = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        self.elements = max(self.elements, result.numel() if isinstance(result, torch.Tensor) else 0)
        return result


def test_no_tensor_grows_with_tokens_times_vocabulary(monkeypatch):
    vocabulary, chunk = 151_936, 1 << 21
    monkeypatch.setitem(scoring.CHUNK_ELEMENTS, "cpu", chunk)
    monkeypatch.setattr(scoring, "FEWEST_ROWS", 1)
    layer, hidden = torch.nn.Linear(4, vocabulary), torch.randn(100, 4, requires_grad=True)
    tokens = torch.randint(vocabulary, (100,))
    with LargestTensor() as largest:
        scores = Head(layer).score(hidden, tokens, 1.0)
        sum(scores).sum().backward()
    assert chunk / 2 < largest.elements <= chunk
    torch.testing.assert_close(scores, score_logits(layer(hidden), tokens), atol=1e-4, rtol=1e-4)


def test_masked_logits_score_as_if_absent():
    logits = torch.tensor([[0.3, -torch.inf, 1.0]], requires_grad=True)
    scores = score_logits(logits, torch.tensor([2]))
    sum(scores).sum().backward()
    torch.testing.assert_close(scores, score_logits(torch.tensor([[0.3, 1.0]]), torch.tensor([1])))
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("seed", range(20))
def test_the_tree_holds_each_prefix_once_and_unfolds_to_the_responses(seed):
    lengths = torch.randint(1, 6, (8,), generator=torch.Generator().manual_seed(seed)).tolist()
    responses = random_responses(lengths, samples=4, seed=seed)
    packed = pack(responses, torch.device("cpu"), share_prefixes=True)
    whole = [response.prompt + response.tokens for response in responses]
    predicted_from = [
        tuple(ids[:end]) for ids, r in zip(whole, responses, strict=True) for end in range(len(r.prompt), len(ids))
    ]
    node_of = dict(zip(predicted_from, packed.predictors.tolist(), strict=True))

    assert packed.inputs["input_ids"].numel() == len({tuple(ids[:end]) for ids in whole for end in range(1, len(ids))})
    assert len(set(node_of.values())) == len(node_of)
    for prefix, node in zip(predicted_from, packed.predictors, strict=True):
        assert packed.inputs["input_ids"][0, node] == prefix[-1]
        assert packed.inputs["position_ids"][0, node] == len(prefix) - 1

    batches = micro_batches(responses, range(8), budget=20)
    assert [row for batch in batches for row in batch] == list(range(8))
    assert all(len(batch) * max(responses[row].length for row in batch) <= 20 for batch in batches)


@pytest.mark.skipif(
    not (torch.cuda.is_available() or os.environ.get("RFT_TEST_COMPILE")), reason="slow: set RFT_TEST_COMPILE"
)
def test_the_compiled_head_equals_the_plain_one(tiny_model):
    responses, results = random_responses([2, 5, 9, 1]), []
    for compile in (False, True):
        policy = policy_of(tiny_model, compile=compile)
        scores = torch.stack(policy(responses, 0.7))
        scores.sum().backward()
        results.append((scores, flat_gradient(policy)))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
