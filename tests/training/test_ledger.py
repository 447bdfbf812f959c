import pytest
import torch
from parts import plain_model, trainer_of
from tiny import read_metrics, read_weights, tiny_config
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from rft import train
from rft.instruments import Probes, instruments_for
from rft.methods.base import entropy_penalty

OWN_BATCH = {"ledger": {"every": 1, "own_batch": True}}


def entropy_of(logits):
    return torch.distributions.Categorical(logits=logits).entropy()


def slope(function, size=1e-4):
    return (function(size) - function(-size)) / (2 * size)


def test_an_entry_equals_finite_differences_of_a_plain_model(tiny_model):
    trainer = trainer_of(tiny_model, OWN_BATCH, "optim.lr=1e-4")
    model = plain_model(tiny_model).double()
    step = trainer.step(1)
    responses, advantage = step.batch.responses, step.batch.selection.plan.advantage.double()
    start, end = (parameters_to_vector(own.parameters()).detach().double() for own in (model, trainer.policy.model))

    @torch.no_grad()
    def logits_at(share_of_step):
        vector_to_parameters(start.lerp(end, share_of_step), model.parameters())
        rows = [model(torch.tensor([r.prompt + r.tokens])).logits[0, len(r.prompt) - 1 : -1] for r in responses]
        return torch.cat(rows).double()

    logits, tokens = logits_at(0).requires_grad_(), step.batch.rollout.token
    (towards_token,) = torch.autograd.grad(-cross_entropy(logits, tokens, reduction="sum"), logits)
    by_raising = slope(lambda size: entropy_of(logits + size * one_hot(tokens, logits.shape[1])))
    by_reinforcing = slope(lambda size: entropy_of(logits + size * towards_token))
    # Plain gradient descent on free logits, with the token-mean loss.
    by_token = 1e-4 * advantage / len(tokens) * by_reinforcing
    masks = [(advantage * sign > 0) & (by_raising * side < 0) for sign in (1, -1) for side in (1, -1)]
    by_region = torch.stack([by_token[mask].sum() for mask in masks])
    expected = {
        "measured": entropy_of(logits_at(1)).mean() - entropy_of(logits).mean(),
        "predicted_param": slope(lambda size: entropy_of(logits_at(size)).mean(), size=0.1),
        "predicted_logit": by_token.sum(),
        "s_star": -by_raising.mean(),
        "s_centred": -by_reinforcing.mean(),
        "covariance": torch.stack([advantage, -by_reinforcing]).cov(correction=0)[0, 1],
    }
    for number, (mask, change) in enumerate(zip(masks, by_region, strict=True), start=1):
        expected |= {f"e{number}/tokens": mask.double().mean(), f"e{number}/predicted": change / by_region.abs().sum()}
    for key, value in expected.items():
        assert step.metrics[f"ledger/{key}"] == pytest.approx(value.item(), rel=2e-3), key


def test_the_ledger_leaves_training_bit_identical_and_its_parts_add_up(tiny_model, tmp_path):
    runs = [
        train(tiny_config(tiny_model, tmp_path / str(every), {"ledger.every": every, "optim.updates": 4})).folder
        for every in (0, 2)
    ]
    plain, audited = map(read_metrics, runs)
    assert read_weights(runs[0]) == read_weights(runs[1])
    assert plain == [{key: row[key] for key in row if not key.startswith("ledger/")} for row in audited]
    assert ["ledger/measured" in row for row in audited] == [False, True, False, True]
    assert sum(audited[1][f"ledger/e{region}/clipped"] for region in "1234") == pytest.approx(1)


def test_the_ledgers_totals_are_the_change_that_the_updates_really_made(tiny_model):
    """Against the entropy of many other responses. On the step's own, the total even has the wrong sign."""
    settings = {
        "optim": {"lr": 1e-3, "betas": [0, 0.999]},
        "rollout": {"prompts": 32, "samples": 2, "max_new_tokens": 3},
    }
    fresh, own = trainer_of(tiny_model, settings, "ledger.every=1"), trainer_of(tiny_model, settings, OWN_BATCH)
    many = Probes(256)
    many.start(fresh)
    totals = torch.zeros(4, dtype=torch.float64)
    for step in range(1, 9):
        before = many.read(step - 1)
        row, own_row = fresh.step(step).metrics, own.step(step).metrics
        real = many.entropy(before.responses).mean() - before.entropy.mean()
        totals += torch.tensor(
            [real, row["ledger/measured"], row["ledger/predicted_param"], own_row["ledger/measured"]]
        )
    real, measured, predicted, on_own_batch = totals.tolist()
    assert max(abs(measured - real), abs(predicted - real)) < abs(on_own_batch - real) / 4


def test_when_the_weights_stand_still_all_change_is_resampling(tiny_model, tmp_path):
    first, second = read_metrics(
        train(tiny_config(tiny_model, tmp_path, "steps=2", "ledger.every=1", "optim.lr=0")).folder
    )
    assert (first["ledger/measured"], first["ledger/predicted_param"]) == pytest.approx((0, 0), abs=1e-6)
    assert second["ledger/resampling"] == pytest.approx(second["entropy"] - first["entropy"], abs=1e-6)


@pytest.mark.parametrize(("prompts", "asked", "probes"), [(8, 0, 8), (512, 0, 32), (512, 64, 64)])
def test_the_ledgers_cost_does_not_grow_with_a_large_batch(prompts, asked, probes):
    config = tiny_config("model", "run", {"rollout.prompts": prompts, "ledger": {"every": 1, "probes": asked}})
    assert instruments_for(config)[0].prompts == probes


def test_in_bf16_a_small_change_is_still_measured(tiny_model):
    metrics = trainer_of(tiny_model, "ledger.every=1", "optim.lr=1e-5", "compute.precision=bf16").step(1).metrics
    assert metrics["ledger/measured"] == pytest.approx(metrics["ledger/predicted_param"], rel=0.05)


@pytest.mark.parametrize("grad_clip", [0, 0.05])
def test_the_measured_response_is_what_a_small_bonus_really_does(tiny_model, grad_clip):
    """Without momentum, and with second moments that have settled, one step shows the whole response."""
    changes = []
    for coefficient in (0, 0.02):
        trainer = trainer_of(
            tiny_model,
            OWN_BATCH | {"optim": {"lr": 1e-6, "betas": [0, 0.999], "grad_clip": grad_clip}},
        )
        for _ in range(20):
            trainer.stream.position = 4
            trainer.step(1)
        trainer.stream.position = 4
        for state in trainer.optimizer.adamw.state.values():
            state["step"].fill_(10_000)
            state["exp_avg_sq"].fill_(1e-4)
        bonus = trainer_of(tiny_model, {"method": {"name": "entropy_bonus", "coefficient": coefficient}}).algorithm
        trainer.algorithm = trainer.updater.algorithm = bonus
        step = trainer.step(2)
        changes.append(step.metrics["ledger/predicted_param"])
    response = step.batch.rollout.entropy_response(entropy_penalty, step.batch.selection.plan.advantage)
    overestimate = response / ((changes[1] - changes[0]) / -0.02)
    # Clipping also removes the part of the bonus that lies along the gradient, which the estimate keeps.
    assert 0.9 < overestimate < (2 if grad_clip else 1.1)
