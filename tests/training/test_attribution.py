import copy

import numpy as np
import pytest
import rewards
import torch
from parts import distance, plain_model, plain_scores, trainer_of
from tiny import read_metrics, read_weights, save_tiny_model, tiny_config

from rft import GRPO, Filter, UserError, train
from rft.instruments import Attribution, Probes, forward_mode
from rft.methods.algorithm import Algorithm

PROBED = {"ledger.probes": 2, "optim.lr": 1e-4, "rollout.max_new_tokens": 4}


class EveryScore(GRPO):
    """A loss that uses all three scores."""

    def loss(self, tokens):
        return super().loss(tokens).plus(0.3 * tokens.entropy + 2 * tokens.expected_s)


class Without(Filter):
    renormalise: bool = False
    dropped: list[int] = []

    def keep(self, rollout, advantage):
        return ~torch.isin(torch.arange(len(advantage)), torch.tensor(self.dropped, dtype=torch.long))


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("tiny-model"), num_hidden_layers=1)


def use(trainer, method, *filters):
    trainer.algorithm = trainer.updater.algorithm = Algorithm(
        "own", method, method, None, [("own", own) for own in filters]
    )


def flat(tensors):
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


def gradient(value, model):
    return flat(torch.autograd.grad(value, list(model.parameters()), retain_graph=True, materialize_grads=True))


def rate_and_resting_point(model, adamw):
    group, states = adamw.param_groups[0], [adamw.state[weight] for weight in model.parameters()]
    (beta1, beta2), squares = group["betas"], flat(state["exp_avg_sq"] for state in states)
    rate = group["lr"] / ((squares / (1 - beta2 ** states[0]["step"].item())).sqrt() + group["eps"]) * (squares > 0)
    coasting = sum(beta1**later for later in range(1, 300)) * flat(state["exp_avg"] for state in states)
    return rate, flat(model.parameters()) - rate * coasting


@pytest.mark.parametrize("beta1", [0.0, 0.9])
def test_each_share_is_the_token_s_own_backward_pass_dotted_with_the_entropy_gradient(tiny_model, beta1):
    optim = {"lr": 3e-3, "updates": 2, "epochs": 2, "kl": 0.5, "weight_decay": 0.1, "betas": [beta1, 0.999]}
    rollout = {"prompts": 2, "samples": 3, "max_new_tokens": 3, "temperature": 0.8}
    trainer = trainer_of(tiny_model, PROBED, {"optim": optim | {"grad_clip": 0.5}, "rollout": rollout})
    use(trainer, EveryScore(), Without(dropped=[1]))
    trainer.step(1)
    model, initial, elsewhere = (plain_model(tiny_model) for _ in range(3))
    model.load_state_dict(trainer.policy.model.state_dict())
    adamw = torch.optim.AdamW(model.parameters())
    adamw.load_state_dict(copy.deepcopy(trainer.optimizer.adamw.state_dict()))
    step = trainer.step(2)
    shares = trainer.observer(Attribution).shares
    assert step.metrics["clip_frac"] > 0 and step.metrics["grad_norm"] > 0.5

    responses, advantage = step.batch.responses, step.batch.selection.plan.advantage
    old_logp, initial_logp = (plain_scores(own, responses, 0.8)[0].detach() for own in (model, initial))
    weight = (torch.arange(len(advantage)) != 1) / len(advantage)
    expected = torch.zeros(3, len(advantage))
    for _ in range(2):
        logp, entropy, expected_s = plain_scores(model, responses, 0.8)
        ratio, back = (logp - old_logp).exp(), initial_logp - logp
        clipped = -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
        clipped = torch.where(advantage < 0, torch.minimum(clipped, -3 * advantage), clipped)
        losses = weight * torch.stack([clipped, 0.3 * entropy + 2 * expected_s, 0.5 * (back.exp() - 1 - back)])
        own = torch.stack([gradient(loss, model) for loss in losses.flatten()])
        _, start = rate_and_resting_point(model, adamw)
        losses.sum().backward()
        scale = min(1, 0.5 / torch.nn.utils.clip_grad_norm_(model.parameters(), 0.5).item())
        adamw.step()
        adamw.zero_grad()
        rate, end = rate_and_resting_point(model, adamw)
        for node, node_weight in zip(*np.polynomial.legendre.leggauss(2), strict=True):
            torch.nn.utils.vector_to_parameters(start.lerp(end, (1 + node) / 2), elsewhere.parameters())
            of_entropy = gradient(plain_scores(elsewhere, shares.before.responses, 0.8)[1].mean(), elsewhere)
            expected -= node_weight / 2 * scale * (own @ (rate * of_entropy)).view(3, -1)

    assert distance(shares.tokens, expected[0]) < 2e-3
    assert distance(shares.entropy_term, expected[1]) < 2e-3
    assert shares.source["kl"] == pytest.approx(expected[2].sum().item(), rel=5e-3)
    assert shares.tokens[1] == 0


def settled(trainer):
    for state in trainer.optimizer.adamw.state.values():
        state["step"].fill_(10_000)
        state["exp_avg_sq"].fill_(1e-3)
    return trainer


def shares_of(trainer, step):
    trainer.step(step)
    return trainer.observer(Attribution).shares


def second_step(model, *settings):
    trainer = trainer_of(model, PROBED, *settings)
    trainer.step(1)
    return shares_of(trainer, 2)


def test_shares_do_not_depend_on_how_the_passes_are_laid_out(tiny_model, monkeypatch):
    expected = second_step(tiny_model)
    monkeypatch.setattr(forward_mode, "ATTENTION_ELEMENTS", 0)
    for settings in (
        "optim.micro_batch_tokens=30",
        "compute.share_prefixes=false",
        "compute.activation_checkpointing=true",
    ):
        assert distance(second_step(tiny_model, settings).tokens, expected.tokens) < 1e-3, settings


@pytest.mark.parametrize(
    ("settings", "source"),
    [
        ({}, "momentum"),
        ({"optim": {"updates": 4, "epochs": 2, "betas": [0, 0.999], "warmup": 4}}, "tokens"),
        ({"optim.weight_decay": 20}, "weight_decay"),
        ({"optim.kl": 100}, "kl"),
        ({"method": {"name": "entropy_bonus", "coefficient": 1}}, "entropy_term"),
        ({"method": {"name": "gspo"}, "optim.updates": 2}, "tokens"),
        ({"method": {"name": "ppo"}}, "tokens"),
        ({"lora.rank": 2}, "tokens"),
    ],
)
def test_little_is_left_unexplained(tiny_model, settings, source):
    shares = second_step(tiny_model, settings)
    assert sum(shares.source.values()) == pytest.approx(shares.measured)
    assert abs(shares.source["unexplained"]) < 0.03 * abs(shares.source[source])


def test_what_is_unexplained_shrinks_faster_than_the_cube_of_the_step(tiny_model):
    def unexplained(lr):
        trainer = trainer_of(tiny_model, PROBED, {"optim": {"lr": lr, "betas": [0, 0.999]}})
        return abs(shares_of(trainer, 1).source["unexplained"])

    assert unexplained(8e-3) > 10 * unexplained(4e-3)


def test_bf16_gives_nearly_the_same_shares(tiny_model):
    """On the same responses, and with second moments that have settled."""
    exact, rounded = (settled(trainer_of(tiny_model, PROBED, f"compute.precision={name}")) for name in ("fp32", "bf16"))
    rounded.collector, rounded.observer(Probes).sampler = exact.collector, exact.collector.sampler
    assert distance(shares_of(rounded, 1).tokens, shares_of(exact, 1).tokens) < 0.1


@pytest.mark.parametrize(
    ("architecture", "changes"),
    [
        ("gemma2", {"head_dim": 8, "final_logit_softcapping": 2.0}),
        ("gpt2", {}),
        ("phi", {}),
        ("qwen3_moe", {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 16}),
    ],
)
def test_other_architectures_leave_little_unexplained(tmp_path, architecture, changes):
    source = second_step(save_tiny_model(tmp_path, architecture, **changes), "optim.betas=[0, 0.999]").source
    assert abs(source["unexplained"]) < 0.03 * abs(source["tokens"])


def test_a_layer_without_forward_mode_is_named(tiny_model):
    class Opaque(torch.autograd.Function):
        forward = staticmethod(lambda ctx, hidden: hidden.clone())

    policy = trainer_of(tiny_model).policy
    policy.model.model.norm.register_forward_hook(lambda layer, inputs, hidden: Opaque.apply(hidden))
    with pytest.raises(UserError, match="without forward-mode derivatives"):
        forward_mode.check_forward_mode(policy)


def test_a_step_without_a_gradient_moves_nothing(tiny_model):
    shares = second_step(tiny_model, {"reward": f"{rewards.__file__}:constant"})
    assert list(shares.source.values()) == pytest.approx([0] * 7, abs=1e-6)


def test_dropping_the_tokens_that_lower_entropy_most_takes_their_share_away(tiny_model):
    """With second moments that have settled, so that the other tokens' steps keep their size."""
    trainer = trainer_of(tiny_model, PROBED, {"optim": {"lr": 1e-5, "betas": [0, 0.999], "grad_clip": 0}})
    settled(trainer)
    start = copy.deepcopy(trainer.optimizer.tensors())
    first = shares_of(trainer, 1)
    dropped = first.tokens.argsort()[: round(0.02 * len(first.tokens))]
    for name, tensor in trainer.optimizer.tensors().items():
        tensor.copy_(start[name])
    trainer.stream.position = 0
    use(trainer, GRPO(), Without(dropped=dropped.tolist()))
    model = plain_model(tiny_model)
    trainer.observers = []
    trainer.step(1)
    model.load_state_dict(trainer.policy.model.state_dict())
    change = plain_scores(model, first.before.responses)[1].mean().item() - first.before.entropy.mean()
    difference = change - (first.measured - first.source["prefixes"])
    assert difference == pytest.approx(-first.tokens[dropped].sum().item(), rel=0.03)


def test_attribution_leaves_training_bit_identical(tiny_model, tmp_path):
    settings = {"optim": {"updates": 2, "kl": 0.1}, "method": {"name": "clip_cov", "share": 0.1, "low": 0}}
    runs = [
        train(
            tiny_config(
                tiny_model,
                tmp_path / str(probes),
                settings,
                {"ledger": {"every": 2, "probes": probes, "own_batch": True}},
            )
        ).folder
        for probes in (0, 2)
    ]
    plain, attributed = map(read_metrics, runs)
    assert read_weights(runs[0]) == read_weights(runs[1])
    assert plain == [{key: row[key] for key in row if not key.startswith("ledger/probes/")} for row in attributed]
    assert ["ledger/probes/tokens" in row for row in attributed] == [False, True, False, True]
