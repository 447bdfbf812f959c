"""Adapters train, resume and save as the merged model would, and the frozen weights serve as the reference."""

import copy
from pathlib import Path

import pytest
import torch
from parts import CPU, plain_model, plain_scores, random_responses, trainer_of
from tiny import read_metrics, read_weights, save_tiny_model, tiny_config

from rft import train
from rft.config import ComputeSettings, LoraSettings
from rft.policy import TextCodec, load_policy, save_model
from rft.sweep.expand import load_sweep
from rft.sweep.memory import estimate, find_shape

LORA = {"lora": {"rank": 4, "alpha": 12}}
RESPONSES = random_responses([5, 1, 7, 3])


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("qwen2", {"tie_word_embeddings": True}),
        ("gpt2", {}),
        ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}),
    ],
)
def test_the_saved_model_gives_the_adapted_log_probabilities(architecture, changes, tmp_path):
    source = save_tiny_model(tmp_path / "base", architecture, **changes)
    policy = load_policy(source, ComputeSettings(), CPU, 64, lora=LoraSettings(**LORA["lora"]))
    for weight in policy.trained_parameters().values():
        torch.nn.init.normal_(weight, std=0.1)
    save_model(policy, TextCodec(source).tokenizer, tmp_path / "saved")
    adapted = policy.score(RESPONSES, 1.0).logp.double()
    torch.testing.assert_close(plain_scores(plain_model(tmp_path / "saved"), RESPONSES)[0], adapted, rtol=0, atol=1e-4)
    assert (plain_scores(plain_model(source), RESPONSES)[0] - adapted).abs().mean() > 0.1


def test_only_adapters_move_and_the_reference_shares_the_frozen_weights(tiny_model):
    trainer = trainer_of(tiny_model, LORA, "optim.kl=0.1", "ledger.every=1", "optim.lr=1e-4")
    policy, reference = trainer.policy, trainer.updater.reference
    before = copy.deepcopy(policy.state_dict())
    first, second = (trainer.step(step).metrics for step in (1, 2))
    moved = {name for name, weight in policy.state_dict().items() if not weight.equal(before[name])}
    assert moved == {name for name in before if ".lora_" in name}
    assert len(moved) == 2 * 7 * 2
    assert {id(weight) for weight in reference.parameters()} == {id(weight) for weight in policy.parameters()}
    initial = plain_scores(plain_model(tiny_model), RESPONSES)[0].float()
    torch.testing.assert_close(reference.score(RESPONSES, 1.0).logp, initial, rtol=0, atol=1e-5)
    assert first["kl"] == 0 < second["kl"]
    assert first["ledger/predicted_param"] == pytest.approx(first["ledger/measured"], rel=0.1)


def test_a_run_resumes_bit_for_bit_from_a_checkpoint_of_adapters(tiny_model, tmp_path):
    unbroken = train(tiny_config(tiny_model, tmp_path / "a", LORA)).folder
    train(tiny_config(tiny_model, tmp_path / "b", LORA, "steps=2"))
    resumed = train(tiny_config(tiny_model, tmp_path / "b", LORA)).folder
    assert (read_metrics(resumed), read_weights(resumed)) == (read_metrics(unbroken), read_weights(unbroken))


def test_the_estimate_counts_the_real_adapters(tiny_model):
    trained = trainer_of(tiny_model, LORA).optimizer.parameters.values()
    assert find_shape(tiny_model, {}).adapter_parameters(4) == sum(weight.numel() for weight in trained)


def test_the_example_fits_24_gb_by_the_estimate(tmp_path):
    sweep = load_sweep(Path(__file__).parents[2] / "sweeps/example_lora.yaml", tmp_path, {})
    for run in sweep.runs:
        shape = find_shape(run.config.model, sweep.shapes)
        need = estimate(run.config, shape, run.resources.ranks)
        assert round(shape.parameters / 1e9, 1) == 1.5
        assert max(need.update, need.rollout) < 21
