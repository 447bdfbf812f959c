"""The theorems of arXiv 2602.03392, against finite differences in float64."""

import pytest
import torch
from torch.distributions import Categorical

from rft import centred_discriminator, discriminator, score_logits
from rft.instruments.ledger import regions

SIZE = 12
EYE = torch.eye(SIZE, dtype=torch.float64)
STEPS = (1e-3, 1e-4, 1e-5)


@pytest.fixture(params=range(5))
def logits(request):
    torch.manual_seed(request.param)
    return 2 * torch.randn(SIZE, dtype=torch.float64)


def entropy(logits):
    return Categorical(logits=logits).entropy()


def of_every_token(logits):
    scores = score_logits(logits.expand(SIZE, SIZE), torch.arange(SIZE))
    return discriminator(scores.logp, scores.entropy), centred_discriminator(*scores)


def assert_second_order(change, slope):
    errors = [(change(step) - step * slope).abs().max().item() for step in STEPS]
    assert errors[0] / errors[1] == pytest.approx(100, rel=0.1)
    assert errors[1] / errors[2] == pytest.approx(100, rel=0.1)


def test_theorem_3_2_raising_one_logit_moves_entropy_by_minus_s_star(logits):
    s_star, _ = of_every_token(logits)
    assert_second_order(lambda eps: entropy(logits + eps * EYE) - entropy(logits), -s_star)
    assert torch.equal(s_star.sign(), (logits.softmax(0) - (-entropy(logits)).exp()).sign())


def test_theorem_3_3_a_policy_gradient_step_moves_entropy_by_minus_s_centred(logits):
    _, s_centred = of_every_token(logits)
    assert_second_order(lambda alpha: entropy(logits + alpha * (EYE - logits.softmax(0))) - entropy(logits), -s_centred)


def test_corollary_3_4_s_centred_has_mean_zero_on_and_off_policy(logits):
    probs, sampler, (_, s_centred) = (
        logits.softmax(0),
        torch.rand(SIZE).double().softmax(0),
        of_every_token(logits),
    )
    assert abs(probs @ s_centred) < 1e-15
    assert abs(sampler @ (probs / sampler * s_centred)) < 1e-15
    assert_second_order(lambda alpha: probs @ (entropy(logits + alpha * (EYE - probs)) - entropy(logits)), 0)


def test_corollary_3_5_the_batch_mean_of_s_centred_vanishes_and_that_of_s_star_does_not():
    torch.manual_seed(0)
    logits = 2 * torch.randn(100_000, SIZE, dtype=torch.float64)
    scores = score_logits(logits, Categorical(logits=logits).sample())
    s_centred = centred_discriminator(*scores)
    standard_error = s_centred.std() / len(logits) ** 0.5
    assert abs(s_centred.mean()) < 3 * standard_error
    assert discriminator(scores.logp, scores.entropy).mean() > 100 * standard_error


@pytest.mark.parametrize("on_policy", [True, False])
def test_corollary_c_1_the_expected_change_is_minus_a_covariance(logits, on_policy):
    probs, advantage, (_, s_centred) = logits.softmax(0), torch.randn(SIZE).double(), of_every_token(logits)
    sampler = probs if on_policy else (logits + torch.randn(SIZE)).softmax(0)
    ratio = probs / sampler
    covariance = torch.cov(torch.stack([advantage, ratio * s_centred]), correction=0, aweights=sampler)[0, 1]
    direction = (ratio * advantage)[:, None] * (EYE - probs)
    assert_second_order(lambda eta: sampler @ (entropy(logits + eta * direction) - entropy(logits)), -covariance)


def test_corollary_c_2_a_batchs_mean_change_is_minus_its_covariance():
    torch.manual_seed(0)
    logits, advantage = 2 * torch.randn(500, SIZE, dtype=torch.float64), torch.randn(500, dtype=torch.float64)
    tokens, advantage = Categorical(logits=logits).sample(), advantage - advantage.mean()
    s_centred = centred_discriminator(*score_logits(logits, tokens))
    covariance = torch.cov(torch.stack([advantage, s_centred]), correction=0)[0, 1]
    direction = advantage[:, None] * (EYE[tokens] - logits.softmax(1))
    assert_second_order(lambda eta: (entropy(logits + eta * direction) - entropy(logits)).mean(), -covariance)


@pytest.mark.parametrize("advantage", [1.0, -1.0])
def test_e1_and_e4_lower_entropy_and_e2_and_e3_raise_it(logits, advantage):
    rises = entropy(logits + 1e-7 * advantage * EYE) > entropy(logits)
    masks = regions(torch.full((SIZE,), advantage), logits.log_softmax(0), entropy(logits))
    assert torch.equal(masks["e2"] | masks["e3"], rises)
    assert torch.equal(masks["e1"] | masks["e4"], ~rises)


def test_centring_can_flip_the_sign():
    s_star, s_centred = of_every_token(torch.tensor([0.45, 0.35] + [0.02] * 10, dtype=torch.float64).log())
    assert (s_star[1].item(), s_centred[1].item()) == pytest.approx((0.161, -0.030), abs=1e-3)
