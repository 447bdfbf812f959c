import pytest
import torch
from parts import plain_model, plain_scores, trainer_of
from tiny import read_metrics, read_weights, tiny_config

from rft import train
from rft.methods.control.actuators import entropy_penalty


def test_an_entry_equals_a_plain_calculation(tiny_model):
    trainer, model = trainer_of(tiny_model, "ledger.every=1", "optim.lr=1e-4"), plain_model(tiny_model)
    step = trainer.step(1)
    logp, entropy, expected_s = plain_scores(model, step.batch.responses)
    entropy.mean().backward()
    moved = plain_model(tiny_model)
    moved.load_state_dict(trainer.policy.model.state_dict())
    after = plain_scores(moved, step.batch.responses)[1]
    advantage, s_star = step.batch.selection.plan.advantage, logp.exp() * (entropy + logp)
    by_token = -1e-4 * advantage * (s_star - expected_s) / len(logp)
    e4 = (advantage < 0) & (s_star < 0)
    by_region = [by_token[(advantage * a > 0) & (s_star * s > 0)].sum().abs() for a in (1, -1) for s in (1, -1)]
    pairs = zip(model.parameters(), moved.parameters(), strict=True)
    expected = {
        "measured": after.mean() - entropy.mean(),
        "predicted_param": sum((old.grad * (new - old)).sum() for old, new in pairs),
        "predicted_logit": by_token.sum(),
        "s_star": s_star.mean(),
        "s_centred": (s_star - expected_s).mean(),
        "covariance": torch.cov(torch.stack([advantage, s_star - expected_s]), correction=0)[0, 1],
        "e4/tokens": e4.double().mean(),
        "e4/predicted": by_token[e4].sum() / sum(by_region),
    }
    for key, value in expected.items():
        assert step.metrics[f"ledger/{key}"] == pytest.approx(value.item(), rel=2e-3), key
    assert step.metrics["ledger/predicted_param"] == pytest.approx(step.metrics["ledger/measured"], rel=0.1)


def test_the_ledger_leaves_training_bit_identical_and_its_parts_add_up(tiny_model, tmp_path):
    runs = [
        train(tiny_config(tiny_model, tmp_path / str(every), {"ledger.every": every, "optim.updates": 4})).folder
        for every in (0, 2)
    ]
    plain, audited = map(read_metrics, runs)
    assert read_weights(runs[0]) == read_weights(runs[1])
    assert plain == [{key: row[key] for key in row if not key.startswith("ledger/")} for row in audited]
    assert ["ledger/measured" in row for row in audited] == [False, True, False, True]
    change = audited[2]["entropy"] - audited[1]["entropy"]
    assert audited[1]["ledger/measured"] + audited[2]["ledger/resampling"] == pytest.approx(change)
    assert sum(audited[1][f"ledger/e{region}/clipped"] for region in "1234") == pytest.approx(1)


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
            {"optim": {"lr": 1e-6, "betas": [0, 0.999], "grad_clip": grad_clip}, "ledger.every": 1},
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
