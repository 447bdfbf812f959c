"""The baselines' advantages, against what they are meant to estimate."""

import itertools
import math

import pytest
import torch
from parts import rollout_of

from rft.errors import UserError
from rft.methods import build_algorithm

SAMPLES = 6
OUTCOMES = list(itertools.product([0, 1], repeat=SAMPLES))


def rollout_with(rewards, **fields):
    responses = len(rewards) * len(rewards[0])
    return rollout_of(torch.zeros(3, responses), [1] * responses, rewards, **fields)


def advantages(rewards, correct=None, **section):
    return build_algorithm(section).advantage.advantages(rollout_with(rewards, correct=correct))


def expected_gradient(p, **section):
    """By the success rate p of a policy that only tosses that coin, over every possible group."""
    right = torch.tensor(OUTCOMES, dtype=torch.float64)
    chance, score = (right * p + (1 - right) * (1 - p)).prod(1), right / p - (1 - right) / (1 - p)
    return (chance * (advantages(OUTCOMES, **section) * score).mean(1)).sum().item()


@pytest.mark.parametrize("k", range(1, SAMPLES))
def test_pass_at_k_is_the_mean_over_every_set_that_holds_the_answer(k):
    sets = list(itertools.combinations(range(SAMPLES), k))
    holds = torch.tensor([[answer in chosen for chosen in sets] for answer in range(SAMPLES)]).double()
    passes = (torch.tensor(OUTCOMES).double() @ holds).clamp(max=1)
    of_sets = (passes - passes.mean(1, keepdim=True)) / (passes.std(1, correction=0, keepdim=True) + 1e-6)
    torch.testing.assert_close(advantages(OUTCOMES, name="pass_at_k", k=k), of_sets @ holds.T / holds.sum(1))


@pytest.mark.parametrize("k", range(1, SAMPLES + 1))
@pytest.mark.parametrize("p", [0.1, 0.7])
def test_pkpo_follows_pass_at_k_and_its_baseline_mixes_in_one_answer_fewer(k, p):
    assert expected_gradient(p, name="pkpo", k=k, baseline=False) == pytest.approx((1 - p) ** (k - 1))
    mixed = ((SAMPLES - k) * (1 - p) ** (k - 1) + (k - 1) * (1 - p) ** (k - 2)) / (SAMPLES - 1)
    assert expected_gradient(p, name="pkpo", k=k) == pytest.approx(mixed)


@pytest.mark.parametrize("p", [0.1, 0.7])
def test_maxrl_follows_the_series_of_log_p_as_far_as_its_samples_reach(p):
    series = sum((1 - p) ** power for power in range(SAMPLES - 1))
    assert expected_gradient(p, name="maxrl") == pytest.approx(series, rel=1e-4)


def test_maxrl_favours_the_better_answer_when_rewards_are_signed():
    expected = torch.tensor([[1.0, -1.0], [0.5, -0.5]]).double()
    torch.testing.assert_close(advantages([[1, -1], [-1, -3]], name="maxrl"), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize("samples", [5, 8, 10, 16])
def test_qae_trains_on_the_successes_of_hard_problems_and_the_failures_of_easy_ones(samples):
    for right in range(1, samples):
        signs = advantages([[1] * right + [0] * (samples - right)], name="qae").sign()[0].tolist()
        hard = right <= math.floor(0.6 * samples + 1e-9)
        assert signs == [int(hard)] * right + [int(hard) - 1] * (samples - right)


@pytest.mark.parametrize("name", ["nsr", "psr", "w_reinforce", "pass_at_k", "pkpo", "dmmpt"])
def test_right_and_wrong_come_from_the_judge_whatever_the_reward(name):
    plain = [[1, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0]]
    shaped = rollout_with([[0.7, 1.1, 0, 0, 0, 0], [1.2, 0.9, 0.9, 0, 0, 0]], correct=torch.tensor(plain).bool())
    everything = torch.ones(12, dtype=torch.bool)
    judged, expected = (build_algorithm({"name": name}).select(r, everything) for r in (shaped, rollout_with(plain)))
    assert torch.equal(judged.kept, expected.kept)
    assert name == "dmmpt" or torch.equal(judged.plan.advantage, expected.plan.advantage)


@pytest.mark.parametrize(("name", "k"), [("pass_at_k", 4), ("pkpo", 5)])
def test_a_set_too_large_for_the_group_is_refused(name, k):
    with pytest.raises(UserError, match=f"method.k is {k}, .* rollout.samples, which is 4"):
        advantages([[1, 0, 0, 0]], name=name, k=k)
