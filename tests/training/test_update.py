"""The faults that trainers are known for, in the loss, the optimiser and the batch."""

import dataclasses
import math

import pytest
import torch
from parts import (
    distance,
    flat_gradient,
    gradient_of,
    plain_model,
    plain_scores,
    random_responses,
    rollout_of,
    trainer_of,
)
from tiny import tiny_settings

from rft import Loss
from rft.methods import GRPO
from rft.methods.base import group_advantages
from rft.policy import Response
from rft.training.trainer import Diverged
from rft.training.update import k3

LENGTHS, REWARDS = [1, 3, 7, 20], [[1, 0], [0, 1]]
AGGREGATIONS = ["token_mean", "sequence_mean", "fixed_length"]


def reward(name):
    return {"reward": tiny_settings("", "")["reward"].replace("odd_share", name)}


def rollout_for(trainer, responses, rewards):
    scores = trainer.policy.score(responses, trainer.config.rollout.temperature)
    return rollout_of(scores, [len(response.tokens) for response in responses], rewards)


def nudge(model, size=0.02):
    torch.manual_seed(0)
    with torch.no_grad():
        for weight in model.parameters():
            weight += size * torch.randn_like(weight)


def weights_of(trainer):
    return torch.cat([weight.detach().flatten() for weight in trainer.policy.parameters()])


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_with_entropy_and_kl_terms_the_gradient_is_the_naive_one_at_any_micro_batch(tiny_model, aggregation):
    method = {"name": "entropy_bonus", "coefficient": 0.3, "aggregation": aggregation}
    trainer = trainer_of(tiny_model, {"method": method, "optim.kl": 0.5, "rollout.temperature": 0.6})
    responses, model = random_responses(LENGTHS), plain_model(tiny_model)
    anchor = plain_scores(model, responses, 0.6)[0].detach()
    nudge(model)
    nudge(trainer.policy.model)

    logp, entropy, _ = plain_scores(model, responses, 0.6)
    advantage = torch.tensor([1, -1, -1, 1]).repeat_interleave(torch.tensor(LENGTHS)) * 0.5**0.5
    losses = -advantage * logp - 0.3 * entropy + 0.5 * ((anchor - logp).exp() - (anchor - logp) - 1)
    {
        "token_mean": losses.mean(),
        "sequence_mean": sum(part.mean() for part in losses.split(LENGTHS)) / 4,
        "fixed_length": losses.sum() / (4 * 8),
    }[aggregation].backward()
    expected, rollout = flat_gradient(model), rollout_for(trainer, responses, REWARDS)
    for tokens in (1, 30, 1000):
        trainer.policy.micro_batch_tokens = trainer.updater.reference.micro_batch_tokens = tokens
        assert distance(gradient_of(trainer, responses, rollout).gradient, expected) < 1e-4


@pytest.mark.parametrize("aggregation", AGGREGATIONS)
def test_repeating_the_batch_or_adding_masked_rows_changes_nothing(tiny_model, aggregation):
    trainer, responses = (
        trainer_of(tiny_model, {"method.aggregation": aggregation}),
        random_responses(LENGTHS),
    )
    once = gradient_of(trainer, responses, rollout_for(trainer, responses, REWARDS))
    twice = gradient_of(trainer, responses * 2, rollout_for(trainer, responses * 2, REWARDS * 2))
    more = responses + random_responses([30, 5], seed=1)
    rollout = rollout_for(trainer, more, [*REWARDS, [1, 0]])
    masked = gradient_of(trainer, more, rollout, eligible=rollout.response < 4)
    for other in (twice, masked):
        assert distance(other.gradient, once.gradient) < 1e-5
        assert other.trace.loss.sum().item() == pytest.approx(once.trace.loss.sum().item(), abs=1e-6)


def test_masking_every_response_leaves_finite_metrics_and_no_gradient(tiny_model):
    trainer = trainer_of(tiny_model, "rollout.mask_truncated=true", "method.aggregation=sequence_mean")
    trainer.collector.sampler.eos_ids = torch.tensor([-1])
    metrics = trainer.step(1).metrics
    assert (metrics["truncated_frac"], metrics["dropped_frac"], metrics["grad_norm"]) == (1, 1, 0)
    assert all(math.isfinite(value) for value in metrics.values())


def test_equal_rewards_move_the_model_only_through_kl(tiny_model):
    assert not group_advantages(torch.full((3, 8), 0.35)).any()
    assert trainer_of(tiny_model, reward("constant")).step(1).metrics["grad_norm"] == 0
    trainer = trainer_of(tiny_model, reward("constant"), "optim.kl=1", "optim.lr=3e-4")
    nudge(trainer.policy.model)
    divergences = []
    for step in range(1, 21):
        trainer.stream.position = 0
        divergences.append(trainer.step(step).metrics["kl"])
    assert divergences[-1] < divergences[0] / 2


def test_responses_without_advantage_get_no_pass_unless_the_loss_needs_them(tiny_model):
    class Inherits(GRPO):
        def loss(self, tokens):
            return Loss(super().loss(tokens).value)

    trainer, responses = trainer_of(tiny_model), random_responses(LENGTHS)
    rollout, seen, results = rollout_for(trainer, responses, [[1, 0], [1, 1]]), [], []
    trainer.policy.register_forward_pre_hook(lambda _, arguments: seen.append(len(arguments[0])))
    for method in (GRPO(), Inherits()):
        trainer.updater.algorithm = dataclasses.replace(trainer.algorithm, advantage=method, objective=method)
        results.append(gradient_of(trainer, responses, rollout).gradient)
    assert seen == [2, 4]
    assert distance(*results) < 1e-5


def test_huge_log_ratios_give_finite_gradients(tiny_model):
    logp = torch.tensor([-100.0, 0.0], requires_grad=True)
    k3(logp, torch.tensor([0.0, -100.0])).sum().backward()
    assert logp.grad.isfinite().all()

    trainer, responses = trainer_of(tiny_model, "method.dual_clip=null"), random_responses(LENGTHS)
    rollout = rollout_for(trainer, responses, REWARDS)
    rollout.logp[:3] -= 100
    assert gradient_of(trainer, responses, rollout).gradient.isfinite().all()


def test_the_eos_token_has_a_gradient_when_it_is_also_the_padding(tiny_model):
    trainer, responses = trainer_of(tiny_model), [Response([5], [0]), Response([5], [7, 9, 0])]
    before = trainer.policy.score(responses, 1.0).logp[0]
    rollout = rollout_for(trainer, responses, [[1, 0]])
    gradient = gradient_of(trainer, responses, rollout, eligible=rollout.response == 0).gradient
    torch.nn.utils.vector_to_parameters(weights_of(trainer) - 0.01 * gradient, trainer.policy.parameters())
    assert trainer.policy.score(responses, 1.0).logp[0] > before


def test_a_non_finite_gradient_touches_no_weight(tiny_model):
    trainer = trainer_of(tiny_model)
    trainer.step(1)
    before = {name: tensor.clone() for name, tensor in trainer.optimizer.tensors().items()}
    next(trainer.policy.parameters()).register_hook(lambda gradient: gradient * math.nan)
    with pytest.raises(Diverged, match="in the gradient"):
        trainer.step(2)
    torch.testing.assert_close(trainer.optimizer.tensors(), before, rtol=0, atol=0)


@pytest.mark.parametrize("precision", ["auto", "bf16"])
def test_small_updates_are_not_rounded_away(tiny_model, tmp_path, precision):
    plain_model(tiny_model).bfloat16().save_pretrained(tmp_path)
    trainer_of(tiny_model).collector.tokenizer.hf.save_pretrained(tmp_path)
    trainer = trainer_of(str(tmp_path), {"optim.lr": 1e-6, "compute.precision": precision})
    before = weights_of(trainer)
    for step in range(1, 11):
        trainer.step(step)
    squares = [state["exp_avg_sq"].flatten() for state in trainer.optimizer.adamw.state.values()]
    assert (weights_of(trainer) != before)[torch.cat(squares) > 0].float().mean() > 0.98


def test_several_updates_with_warm_up_and_clipping_equal_a_plain_loop(tiny_model):
    optim = {"lr": 4e-3, "updates": 4, "epochs": 2, "warmup": 4, "grad_clip": 0.1, "weight_decay": 0.1}
    trainer, model = trainer_of(tiny_model, {"optim": optim}), plain_model(tiny_model)
    before, step = weights_of(trainer), trainer.step(1)

    adamw = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.1)
    halves = [step.batch.responses[:8], step.batch.responses[8:]]
    old = [plain_scores(model, half)[0].detach() for half in halves]
    advantages = step.batch.selection.plan.advantage.split([len(logp) for logp in old])
    for half, old_logp, advantage in 2 * list(zip(halves, old, advantages, strict=True)):
        ratio = (plain_scores(model, half)[0] - old_logp).exp()
        (-torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)).mean().backward()
        assert torch.nn.utils.clip_grad_norm_(model.parameters(), 0.1) > 0.1
        adamw.step()
        adamw.zero_grad()
    expected = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    assert step.metrics["clip_frac"] > 0
    assert distance(weights_of(trainer) - before, expected - before) < 1e-2


def test_dynamic_sampling_replaces_groups_with_equal_rewards(tiny_model):
    settings = reward("starts_odd"), "rollout.samples=2", "rollout.prompts=6"
    plain = trainer_of(tiny_model, *settings).step(1)
    trainer = trainer_of(tiny_model, *settings, "rollout.dynamic_rounds=20")
    dynamic = trainer.step(1)
    assert plain.metrics["zero_advantage_frac"] > 0 == dynamic.metrics["zero_advantage_frac"]
    assert len(dynamic.groups) == 6 < trainer.stream.position < 120
    assert len(trainer_of(tiny_model, reward("constant"), "rollout.dynamic_rounds=3").step(1).groups) == 4


def test_the_entropy_bonus_raises_entropy_without_any_advantage(tiny_model):
    method = {"method.name": "entropy_bonus", "ledger": {"every": 1, "own_batch": True}, "optim.lr": 1e-3}
    assert trainer_of(tiny_model, reward("constant"), method).step(1).metrics["ledger/measured"] > 0.01
