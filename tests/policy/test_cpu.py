"""oneDNN's products against torch's own."""

import pytest
import torch
from parts import distance, flat_gradient, plain_model, plain_scores, policy_of, random_responses
from tiny import save_tiny_model

from rft import products, scoring
from rft.instruments.forward_mode import score_slopes


@pytest.fixture(autouse=True)
def every_matrix_is_large(monkeypatch):
    monkeypatch.setattr(products, "LARGE_MATRIX", 1)
    monkeypatch.setattr(products, "PIECE_ROWS", 40)
    monkeypatch.setattr(scoring, "FEWEST_ROWS", 16)
    monkeypatch.setitem(scoring.CHUNK_ELEMENTS, "cpu", 1)
    products._onednn_works.cache_clear()
    yield
    products._onednn_works.cache_clear()


def assert_as_the_plain_model(folder, **compute):
    policy, model, responses = policy_of(folder, **compute), plain_model(folder), random_responses([1, 7, 20, 6])
    ours, expected = torch.stack(policy(responses, 0.6)), plain_scores(model, responses, 0.6)
    ours.sum().backward()
    expected.sum().backward()
    assert (ours - expected).abs().max() < 1e-4
    assert distance(flat_gradient(policy), flat_gradient(model)) < 1e-4


@pytest.mark.parametrize("kept", [0, 10**6])
@pytest.mark.parametrize("compute", [{}, {"share_prefixes": False}, {"activation_checkpointing": True}])
def test_scores_and_gradient_are_the_models_own(tmp_path, monkeypatch, compute, kept):
    monkeypatch.setattr(scoring, "KEPT_ELEMENTS", kept)
    model = plain_model(folder := save_tiny_model(tmp_path, "phi"))
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight)
    model.save_pretrained(folder)
    assert_as_the_plain_model(folder, **compute)


def test_forward_mode_agrees_with_the_plain_models_gradient(tmp_path):
    folder, responses = save_tiny_model(tmp_path, "qwen2"), random_responses([7, 20])
    policy, model = policy_of(folder), plain_model(folder)
    torch.manual_seed(0)
    direction = {name: torch.randn_like(weight) for name, weight in model.named_parameters()}
    plain_scores(model, responses)[0].sum().backward()
    expected = sum((weight.grad * direction[name]).sum() for name, weight in model.named_parameters()).item()
    assert score_slopes(policy, direction, responses, [0, 1], 1.0)[0].sum() == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("changed", [None, lambda inputs, *_: inputs], ids=["gone", "wrong"])
def test_torchs_product_serves_if_the_private_operator_changes(tiny_model, monkeypatch, changed):
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", changed, raising=False)
    assert not products.suits_onednn(torch.ones(8, 8))
    assert_as_the_plain_model(tiny_model)
