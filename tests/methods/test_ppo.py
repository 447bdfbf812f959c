"""PPO against a naive version, one response and one token at a time."""

import pytest
import torch
import transformers
from parts import distance, flat_gradient, gradient_of, plain_model, plain_scores, rollout_of, trainer_of
from safetensors.torch import load_file
from tiny import read_metrics, tiny_config

from rft import load_config, train
from rft.methods import build_algorithm


def naive_advantages(values, reward, gamma, lam):
    """The definition: the discounted sum of later temporal differences."""
    rewards, following = [0.0] * (len(values) - 1) + [reward], [*values[1:], 0.0]
    deltas = [r + gamma * after - value for r, after, value in zip(rewards, following, values, strict=True)]
    return [sum((gamma * lam) ** k * delta for k, delta in enumerate(deltas[t:])) for t in range(len(values))]


def naive_plan(value, lengths, rewards, gamma, lam):
    rows = zip(value.split(lengths), rewards.flatten().tolist(), strict=True)
    raw = torch.tensor([a for row, reward in rows for a in naive_advantages(row.tolist(), reward, gamma, lam)])
    return raw, (raw - raw.mean()) / raw.std()


@pytest.mark.parametrize(("gamma", "lam"), [(1, 1), (1, 0), (0.9, 0.8), (0, 0.5)])
def test_advantages_follow_the_definition(gamma, lam):
    generator = torch.Generator().manual_seed(0)
    lengths = [1, *torch.randint(1, 9, (11,), generator=generator).tolist()]
    value, rewards = torch.randn(sum(lengths), generator=generator), torch.randn(4, 3, generator=generator)
    rollout = rollout_of(torch.zeros(3, sum(lengths)), lengths, rewards.tolist(), value=value)
    raw, whitened = naive_plan(value, lengths, rewards, gamma, lam)

    section = {"name": "ppo", "gamma": gamma, "lam": lam}
    plan = build_algorithm(section).plan(rollout)
    torch.testing.assert_close(plan.advantage, whitened)
    torch.testing.assert_close(plan.extra["value_target"], raw + value)
    explained = 1 - raw.var() / (raw + value).var()
    assert plan.metrics["critic/explained_variance"] == pytest.approx(explained.item(), rel=1e-4)
    plain = build_algorithm(section | {"centre": False, "divide_by_std": False}).plan(rollout)
    torch.testing.assert_close(plain.advantage, raw)


def naive_values(network, responses):
    """The value head on the last hidden state of the prefix before each token."""
    values = []
    for response in responses:
        hidden = network.model(torch.tensor([response.prompt + response.tokens])).last_hidden_state
        values.append(network.value_head(hidden)[0, len(response.prompt) - 1 : -1, 0])
    return torch.cat(values)


@pytest.mark.parametrize("filters", [[], [{"name": "clip_b", "mu": 0.3}], [{"name": "clip_v", "mu": 0.5, "cap": None}]])
def test_both_losses_and_their_gradients_match_a_naive_version(tiny_model, filters):
    method = {"name": "ppo", "lam": 0.9, "critic_lr": 3e-3, "value_clip": 0.05, "filters": filters}
    trainer = trainer_of(tiny_model, {"method": method, "optim.micro_batch_tokens": 40})
    trainer.collector.sampler.eos_ids = torch.arange(0, 64, 8)
    trainer.step(1)
    # The second step's updates have moved both networks away from its rollout, so both clips act.
    batch = trainer.step(2).batch
    rollout, responses, critic = batch.rollout, batch.responses, trainer.critic
    policy, network = plain_model(tiny_model), plain_model(tiny_model)
    network.value_head = torch.nn.Linear(32, 1)
    policy.load_state_dict(trainer.policy.model.state_dict())
    network.load_state_dict(critic.network.model.state_dict())
    raw, advantage = naive_plan(rollout.value, [len(each.tokens) for each in responses], rollout.rewards, 1, 0.9)

    ratio = (plain_scores(policy, responses)[0] - rollout.logp).exp()
    objective = torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)
    objective = torch.where(advantage < 0, objective.maximum(3 * advantage), objective)
    dropped = torch.zeros_like(advantage, dtype=torch.bool)
    for entry in filters:
        deviation = rollout.s_centred if entry["name"] == "clip_v" else rollout.s_star - rollout.s_star.mean()
        dropped = (advantage < 0) & (deviation < -entry["mu"] * deviation.std(correction=0))
        assert dropped.any()
    loss = -objective[~dropped].mean()
    loss.backward()
    ours = gradient_of(trainer, responses, rollout)
    assert ours.trace.clipped.any()
    assert ours.trace.loss.sum().item() == pytest.approx(loss.item(), abs=1e-5)
    assert distance(ours.gradient, flat_gradient(policy)) < 1e-4

    value, target = naive_values(network, responses), raw + rollout.value
    torch.testing.assert_close(critic.values(responses), value.detach())
    errors = (value - target) ** 2, (rollout.value + (value - rollout.value).clamp(-0.05, 0.05) - target) ** 2
    assert (errors[1] > errors[0] + 1e-4).any() and (errors[1] < errors[0] - 1e-4).any()
    loss = torch.maximum(*errors).mean() / 2
    loss.backward()
    assert critic.accumulate_gradient(batch, list(range(len(responses)))).item() == pytest.approx(loss.item(), rel=1e-4)
    assert distance(flat_gradient(critic.network.model), flat_gradient(network)) < 1e-4


@pytest.mark.parametrize("rank", [0, 2], ids=["full", "lora"])
def test_the_model_is_the_policy_alone_and_a_branch_keeps_the_critic(tiny_model, tmp_path, rank):
    def run(name, method, *overrides):
        return train(tiny_config(tiny_model, tmp_path / name, {"method": method, "lora.rank": rank}, *overrides)).folder

    ppo = {"name": "ppo", "critic_lr": 3e-3}
    parent = run("parent", ppo, "steps=2")
    _, report = transformers.AutoModelForCausalLM.from_pretrained(parent / "model", output_loading_info=True)
    assert not any(report.values())
    assert load_file(parent / "model/model.safetensors").keys() == load_file(f"{tiny_model}/model.safetensors").keys()

    without_critic = run("grpo", {"name": "grpo"}, f"init_from={parent}", "steps=1")
    first_values = [
        read_metrics(run(f"from_{source.name}", ppo, f"init_from={source}", "steps=1"))[0]["critic/value"]
        for source in (parent, without_critic)
    ]
    assert first_values[0] > 0.01 and first_values[1] == 0


def test_it_learns_a_lab(tmp_path):
    settings = {"out": str(tmp_path), "steps": 40, "eval.every": 0, "checkpoint.every": 0}
    rows = read_metrics(train(load_config("lab", "method.name=ppo", settings)).folder)
    first, last = (sum(row["reward"] for row in part) / 5 for part in (rows[:5], rows[-5:]))
    assert last > first + 0.1
    assert sum(row["critic/explained_variance"] for row in rows[-5:]) / 5 > 0.05
