"""Adapters train, resume and save as the merged model would, and the frozen weights serve as the reference."""

import copy
import shutil

import peft
import pytest
import torch
from parts import CPU, plain_model, plain_scores, policy_of, random_responses, trainer_of
from tiny import read_metrics, read_weights, save_tiny_model, tiny_config

from rft import UserError, train
from rft.config import ComputeSettings, LoraSettings
from rft.policy import ChatTokenizer, load_policy, save_model
from rft.policy.lora import round_stochastically
from rft.policy.saving import plain_weights
from rft.weights import holds_adapter, weights_id

EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LORA = {"lora": {"rank": 4, "alpha": 12}}
RESPONSES = random_responses([5, 1, 7, 3])


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("qwen2", {"tie_word_embeddings": True}),
        ("gpt2", {}),
        ("qwen3_moe", EXPERTS),
    ],
)
def test_the_saved_model_gives_the_adapted_log_probabilities(architecture, changes, tmp_path):
    source = save_tiny_model(tmp_path / "base", architecture, **changes)
    policy = load_policy(source, ComputeSettings(), CPU, 64, lora=LoraSettings(**LORA["lora"], freeze_experts=True))
    for weight in policy.trained_parameters().values():
        torch.nn.init.normal_(weight, std=0.1)
    save_model(policy, ChatTokenizer(source).hf, tmp_path / "saved")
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


def test_experts_are_not_left_frozen_unasked(tmp_path):
    with pytest.raises(UserError, match=r"cannot reach this model's experts.*lora\.freeze_experts"):
        trainer_of(save_tiny_model(tmp_path / "mixture", "qwen3_moe", **EXPERTS), LORA)
    with_convolutions = save_tiny_model(tmp_path / "lfm2", "lfm2", layer_types=["conv", "full_attention"])
    assert load_policy(with_convolutions, ComputeSettings(), CPU, 16, lora=LoraSettings(rank=2)).adapted


def save_adapter(base, folder, std=0.1, **options):
    """As peft saves one. Returns the log-probabilities of peft's unmerged model."""
    config = peft.LoraConfig(**{"r": 2, "target_modules": ["q_proj", "v_proj", "up_proj", "down_proj"]} | options)
    adapted = peft.get_peft_model(plain_model(base), config)
    torch.manual_seed(0)
    for weight in adapted.parameters():
        if weight.requires_grad:
            torch.nn.init.normal_(weight, std=std)
    adapted.save_pretrained(folder)
    return plain_scores(adapted, RESPONSES)[0].detach()


@pytest.mark.parametrize("rank", [0, 2])
@pytest.mark.parametrize("beside_its_base", [False, True])
def test_an_adapter_folder_trains_and_exports_real_weights(tiny_model, tmp_path, beside_its_base, rank):
    expected = save_adapter(tiny_model, tmp_path / "adapter")
    if beside_its_base:
        shutil.copytree(tiny_model, tmp_path / "adapter", dirs_exist_ok=True)
    config = tiny_config(str(tmp_path / "adapter"), tmp_path / "run", {"steps": 1, "lora.rank": rank, "optim.lr": 1e-4})
    saved = train(config).folder / "model"

    assert not list(saved.glob("adapter*"))
    distance = (plain_scores(plain_model(saved), RESPONSES)[0] - expected).abs().mean()
    assert 1e-5 < distance < 0.03
    assert (plain_scores(plain_model(tiny_model), RESPONSES)[0] - expected).abs().mean() > 0.3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options", [{"use_dora": True}, {"modules_to_save": ["lm_head"]}, {"target_modules": ["q_proj", "lm_head"]}]
)
def test_other_kinds_of_adapter_load_and_save_as_peft_runs_them(tmp_path, options):
    base = save_tiny_model(tmp_path / "base", tie_word_embeddings=True)
    expected = save_adapter(base, tmp_path / "adapter", **options)
    save_model(policy_of(str(tmp_path / "adapter")), ChatTokenizer(base).hf, tmp_path / "saved")
    torch.testing.assert_close(plain_scores(plain_model(tmp_path / "saved"), RESPONSES)[0], expected, rtol=0, atol=1e-4)


def test_an_adapter_is_known_by_its_base_too_and_refused_if_it_does_not_fit(tmp_path):
    base, adapter = save_tiny_model(tmp_path / "base"), str(tmp_path / "adapter")
    save_adapter(base, adapter)
    before = weights_id(adapter)
    save_tiny_model(base, num_hidden_layers=3)
    assert weights_id(adapter) != before
    with pytest.raises(UserError, match="lacks weights for the layers of its base model"):
        policy_of(adapter)
    shutil.rmtree(base)
    with pytest.raises(UserError, match="base model is not at"):
        ChatTokenizer(adapter)


def test_stochastic_rounding_picks_a_neighbour_and_is_right_on_average():
    step = 2.0**-7  # between bf16's numbers from 1 to 2
    for share in (0.0, 0.02, 0.5, 0.9):
        for sign in (1, -1):
            rounded = round_stochastically(torch.full((100_000,), sign * (1.5 + share * step))).double() * sign
            assert set(rounded.tolist()) <= {1.5, 1.5 + step}
            assert (rounded.mean().item() - 1.5) / step == pytest.approx(share, abs=0.005)


def test_a_small_update_survives_bf16_in_an_engine_an_export_and_an_adapter_folder(tmp_path):
    base = save_tiny_model(tmp_path / "base", hidden_size=128, intermediate_size=256, num_hidden_layers=1)
    plain_model(base).bfloat16().save_pretrained(base)  # as real models are stored
    policy = load_policy(base, ComputeSettings(precision="bf16"), CPU, 16, lora=LoraSettings(rank=2))
    torch.manual_seed(0)
    for weight in policy.trained_parameters().values():
        torch.nn.init.normal_(weight, std=0.0015)
    save_model(policy, ChatTokenizer(base).hf, tmp_path / "export")
    save_adapter(base, tmp_path / "adapter", std=0.003, target_modules="all-linear")

    def flat(weights):
        return torch.cat([weight.flatten() for _, weight in sorted(dict(weights).items())]).double()

    def stored(source, precision):
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        return flat(plain_weights(policy_of(str(source), precision=precision), dtype))

    def survived(rounded, exact):
        update = exact - initial
        return ((rounded - initial) @ update / (update @ update)).item()

    initial, trained = stored(base, "fp32"), flat(plain_weights(policy))
    assert survived(trained.bfloat16().double(), trained) < 0.4
    assert survived(flat(plain_weights(policy, torch.bfloat16)), trained) == pytest.approx(1, abs=0.05)
    for source in (tmp_path / "export", tmp_path / "adapter"):
        assert holds_adapter(str(source))
        assert survived(stored(source, "bf16"), stored(source, "fp32")) == pytest.approx(1, abs=0.05)
    assert not holds_adapter(base)


@pytest.mark.parametrize("architecture", ["qwen2", "gpt2"])
def test_a_small_update_survives_bf16_in_the_policys_own_layers(tmp_path, architecture):
    source = save_tiny_model(tmp_path, architecture)
    policy = load_policy(source, ComputeSettings(precision="bf16"), CPU, 16, lora=LoraSettings(rank=2))
    layer = next(iter(policy.adapted.values()))
    torch.manual_seed(0)
    torch.nn.init.normal_(layer.base_layer.bias)
    inputs = torch.randn(4, 2000, 32)
    with policy.autocast():
        before = layer(inputs).float()
    torch.nn.init.normal_(layer.lora_B.default.weight, std=3e-5)
    with policy.autocast():
        change = (layer(inputs).float() - before).flatten()
    term = (16 * inputs @ layer.lora_A.default.weight.T @ layer.lora_B.default.weight.T).flatten()
    assert (change @ term / (term @ term)).item() == pytest.approx(1, abs=0.1)
    assert (before - layer.base_layer(inputs)).abs().max() < 0.05
