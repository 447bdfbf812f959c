"""Every method's gradient, against its formulas written out on full logits."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from parts import distance, flat_gradient, gradient_of, plain_model, plain_scores, rollout_of, trainer_of
from tiny import save_tiny_model

from rft.methods import BUILT_IN, build_algorithm
from rft.rollout import Request, Sampling
from rft.scoring import TokenScores
from rft.training.update import Batch

REWARDS = [[1, 0, 0, 1], [0, 0, 0, 0], [0, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 0], [1, 0, 0, 0]] * 2
BUDGET, TEMPERATURE, RESPONSE = 12, 0.6, 0.5


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """A rollout, and a policy that has since moved far enough for every kind of clip to act."""
    folder = save_tiny_model(tmp_path_factory.mktemp("model"), initializer_range=0.35)
    trainer = trainer_of(folder, {"rollout.temperature": TEMPERATURE, "rollout.max_new_tokens": BUDGET})
    trainer.collector.sampler.eos_ids = torch.arange(0, 64, 16)
    requests = [Request([3 + index, 7, 9][: 1 + index % 3], index) for index in range(len(REWARDS))]
    groups = trainer.collector.sampler.sample(requests, Sampling(4, BUDGET, TEMPERATURE))
    responses = [response for group in groups for response in group]
    model = plain_model(folder)
    old = plain_scores(model, responses, TEMPERATURE).detach()
    torch.manual_seed(1)
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.011 * torch.randn_like(weight)
    trainer.policy.model.load_state_dict(model.state_dict())

    lengths = torch.tensor([len(response.tokens) for response in responses])
    rewards = torch.tensor(REWARDS, dtype=torch.float64)
    centred = rewards - rewards.mean(1, keepdim=True)
    logp, entropy, _ = plain_scores(model, responses, TEMPERATURE)
    old_p = old[0].exp()
    terms = SimpleNamespace(
        logp=logp,
        H=entropy,
        p=logp.exp().detach(),
        r=(logp - old[0]).exp(),
        A=(centred / (rewards.std(1, keepdim=True) + 1e-6)).flatten().repeat_interleave(lengths),
        centred=centred.flatten().repeat_interleave(lengths),
        R=rewards.flatten().repeat_interleave(lengths),
        old_logp=old[0],
        old_p=old_p,
        old_H=old[1],
        S=old_p * (old[1] + old[0]),
        S_c=old_p * (old[1] + old[0]) - old[2],
        live_S_c=(logp.exp() * (entropy + logp) - plain_scores(model, responses, TEMPERATURE)[2]).detach(),
        split=lambda values: values.split(lengths.tolist()),
        lengths=lengths,
    )
    # A quarter of the way through a run that started with ten times the entropy.
    context = {"step": 3, "steps": 9, "max_new_tokens": BUDGET, "initial_entropy": 10 * old[1].mean().item()}
    context["score_initial"] = lambda: TokenScores(*old.float())
    rollout = rollout_of(old.float(), lengths.tolist(), REWARDS, entropy_response=lambda *_: -RESPONSE, **context)
    return SimpleNamespace(trainer=trainer, model=model, responses=responses, rollout=rollout, terms=terms)


def ours(scene, options, micro_batch_tokens=1000):
    """At the third planned step, so that controllers have a past."""
    algorithm = scene.trainer.updater.algorithm = build_algorithm(options)
    scene.trainer.policy.micro_batch_tokens = micro_batch_tokens
    for _ in range(2):
        algorithm.plan(scene.rollout)
    return gradient_of(scene.trainer, scene.responses, scene.rollout)


def ppo(t, low=0.2, high=0.2, dual=3.0, r=None, A=None):
    r, A = t.r if r is None else r, t.A if A is None else A
    bounded = torch.minimum(torch.maximum(r, torch.as_tensor(1 - low)), torch.as_tensor(1 + high))
    objective = torch.minimum(r * A, bounded * A)
    return -(torch.where(A < 0, torch.maximum(objective, dual * A), objective) if dual else objective)


def upper(t):
    return -0.25 * t.p + 0.5


def lower(t):
    return -0.13 * t.p + 0.3


def sigma(values):
    return (values - values.mean()).square().mean().sqrt()


def largest(values, count, among=True):
    return (values >= values[torch.ones_like(values).bool() & among].sort().values[-count]) & among


def clip_b(t, mu):
    return (t.A < 0) & (t.S - t.S.mean() < -mu * sigma(t.S))


def clip_v_capped(t):
    outliers = t.S_c < -0.5 * sigma(t.S_c)
    capped = largest(-t.S_c, int(0.03 * len(t.A)), outliers & (t.A < 0))
    return ppo(t)[~(capped | (outliers & (t.A == 0)))].mean()


def cov(t, logp):
    return (t.A - t.A.mean()) * (logp - logp.mean()).detach()


def candidates(t, logp):
    return (cov(t, logp) > 1) & (cov(t, logp) < 5)


def kl_cov(t, logp):
    return (-t.r * t.A + t.r.log().abs() * largest(cov(t, logp), int(0.05 * len(t.A)))).mean()


def clip_cov_among_unclipped(t):
    unclipped = ppo(t, 0.2, 0.2, None) == -t.r * t.A
    assert (candidates(t, t.logp) & ~unclipped).any()
    return ppo(t, 0.2, 0.2, None)[~(candidates(t, t.logp) & unclipped)].mean()


def gspo(t, eps_low, eps_high):
    ratios = torch.stack([log_r.mean().exp() for log_r in t.split(t.r.log())])
    return ppo(t, eps_low, eps_high, None, ratios, torch.stack([A[0] for A in t.split(t.A)])).mean()


def gspo_with_clip_b(t):
    ratio = torch.cat([log_r.mean().exp().detach().expand(len(log_r)) for log_r in t.split(t.r.log())])
    losses = t.split(ppo(t, 0.1, 0.1, None, ratio * t.r / t.r.detach()))
    kept = [loss[~drop] for loss, drop in zip(losses, t.split(clip_b(t, 0.5)), strict=True)]
    return torch.stack([loss.mean() for loss in kept if len(loss)]).mean()


def pi_alpha(t, target, kp=1.0, ki=0.01):
    return (kp + 2 * ki) * (t.old_H.mean() - target)


def entropic_code(t):
    term = (t.r * t.A.abs())[t.p > 0.5].sum() / (t.old_p > 0.5).sum()
    return ppo(t).mean() - pi_alpha(t, 1.5) * term


def dmmpt(t):
    calm = torch.cat([(H.mean() < 1.2).expand(len(H)) for H in t.split(t.old_H)])
    return (ppo(t) * ~((t.R == 1) & calm & (t.old_p >= 0.6))).mean()


def sapo(t):
    temperature = torch.where(t.A > 0, 1.0, 1.05)
    losses = t.split(-4 / temperature * torch.sigmoid(temperature * (t.r - 1)) * t.A)
    return torch.stack([loss.mean() for loss in losses]).mean()


def steer_below_a_ceiling(t):
    calm = torch.cat([(H.mean() < 1.01 * 1.05 * t.old_H.mean()).expand(len(H)) for H in t.split(t.H)])
    assert t.alpha < 0 < calm.sum() < len(calm)
    return (ppo(t) + t.alpha * t.H * calm).mean()


def track_below_the_initial_entropy(t):
    lost = t.old_H > t.H
    assert t.alpha < 0 < lost.sum() < len(lost)
    return (ppo(t) + t.alpha * t.H.where(lost, t.old_H)).mean()


def by_count(t, right, wrong):
    """Advantages for groups of four, from tables by the number of right answers."""
    rows = [[(right if reward else wrong)[sum(group)] for reward in group] for group in REWARDS]
    return torch.tensor(rows, dtype=torch.float64).flatten().repeat_interleave(t.lengths)


def ce_gppo(t):
    kept = torch.where((t.A < 0) & (t.r < 0.8), 0.75 * 0.8, 0) + torch.where((t.A > 0) & (t.r > 1.2), 1.2, 0)
    return torch.where(kept > 0, -kept * t.A * t.r / t.r.detach(), ppo(t, dual=1.3)).mean()


def dppo(t):
    inside = torch.where(t.A > 0, t.p - t.old_p <= 0.05, t.p - t.old_p >= -0.05)
    return (-t.r.clamp(max=1.3).detach() * t.A * t.logp * inside).mean()


def steer_reweight(t):
    change = (t.A * t.r * (1 - t.p) * (t.logp + t.H)).abs().detach()
    largest_change = (t.A * (1 - t.old_p) * (t.old_logp + t.old_H)).abs().max()
    return (ppo(t, 0.2, 0.28, 10) * (0.8 ** (change / largest_change)).clamp(min=0.8)).mean()


def maxrl(t):
    return by_count(t, [0, 3, 1, 1 / 3, 0], [0, -1, -1, -1, 0])


def dapo(t):
    """With the paper's rewards of -1 and 1, and the last 3 of 12 tokens penalised."""
    penalty = torch.tensor([min((BUDGET - 3 - length) / 3, 0) for length in t.lengths.tolist()]).view(-1, 4)
    assert len(penalty.unique()) > 2
    rewards = 2 * torch.tensor(REWARDS).double() - 1 + penalty
    advantage = (rewards - rewards.mean(1, keepdim=True)) / (rewards.std(1, keepdim=True) + 1e-6)
    return ppo(t, 0.2, 0.28, 10, A=advantage.flatten().repeat_interleave(t.lengths)).mean()


def repo_r(t, zeta):
    logp = t.logp.detach()
    raised, lowered = (t.A * (1 - zeta * logp)).clamp(min=0), (t.A * (1 + zeta * logp)).clamp(max=0)
    return ppo(t, A=torch.where(t.A > 0, raised, lowered)).mean()


def widened(inside, otherwise):
    return torch.where(inside, 0.6, otherwise)


FORMULAS = [
    ("grpo", {}, lambda t: ppo(t).mean()),
    ("grpo", {"dual_clip": 1.1}, lambda t: ppo(t, dual=1.1).mean()),
    (
        "grpo",
        {"aggregation": "sequence_mean"},
        lambda t: torch.stack([x.mean() for x in t.split(ppo(t))]).mean(),
    ),
    ("clip_b", {"mu": 1}, lambda t: ppo(t)[~clip_b(t, 1)].mean()),
    ("clip_b", {"mu": 1, "renormalise": False}, lambda t: (ppo(t) * ~clip_b(t, 1)).mean()),
    (
        "clip_b",
        {"mu": 1, "mu_plus": 1, "samples": "all"},
        lambda t: ppo(t)[(t.S - t.S.mean()).abs() <= sigma(t.S)].mean(),
    ),
    ("clip_v", {"mu": 1, "cap": None}, lambda t: ppo(t)[~((t.A <= 0) & (t.S_c < -sigma(t.S_c)))].mean()),
    ("clip_v", {"mu": 0.5, "cap": 0.03}, clip_v_capped),
    ("sign_mask", {}, lambda t: ppo(t)[(t.A > 0) & (t.S > 0)].mean()),
    ("sign_mask", {"other_samples": "keep"}, lambda t: ppo(t)[(t.A <= 0) | (t.S > 0)].mean()),
    (
        "sign_mask",
        {"action": "mask", "samples": "negative", "sign": "negative"},
        lambda t: ppo(t)[~((t.A < 0) & (t.S < 0))].mean(),
    ),
    ("group_mask", {"tau": 0.5}, lambda t: ppo(t)[~((t.A > 0) & (t.old_p > 0.5))].mean()),
    ("region_clip", {"width": 0.6, "others": "freeze"}, lambda t: ppo(t, 0, widened(t.p > 0.7, 0)).mean()),
    ("region_clip", {"width": 0.6, "region": "e2"}, lambda t: ppo(t, 0.2, widened(t.p < 0.3, 0.2)).mean()),
    (
        "region_clip",
        {"width": 0.6, "region": "e3", "others": "freeze"},
        lambda t: ppo(t, widened(t.p > 0.7, 0), 0).mean(),
    ),
    ("region_clip", {"width": 0.6, "region": "e4"}, lambda t: ppo(t, widened(t.p < 0.3, 0.2), 0.2).mean()),
    ("dynamic_upper", {}, lambda t: ppo(t, 0.2, upper(t)).mean()),
    ("dynamic_lower", {}, lambda t: ppo(t, lower(t), 0.2).mean()),
    ("id", {}, lambda t: ppo(t, 0.2, 0.5 * upper(t) + 0.5 * 0.2).mean()),
    ("did", {"phase_ratio": 0.125}, lambda t: ppo(t, 6 / 7 * lower(t) + 0.2 / 7, upper(t)).mean()),
    ("od", {}, lambda t: ppo(t, 0.2, upper(t)).mean()),
    ("od", {"floor": 0.01}, lambda t: ppo(t, lower(t), 0.2).mean()),
    ("entropic", {"target": 1.5, "tau": 0.5}, entropic_code),
    (
        "entropic",
        {"target": 1.5, "tau": 0.5, "normalisation": "paper", "ki": 0},
        lambda t: (ppo(t) - pi_alpha(t, 1.5, ki=0) * t.r * t.A.abs() * (t.p > 0.5)).mean(),
    ),
    (
        "entropic",
        {"target": 1.5, "tau": 0, "clip_low": 9, "clip_high": 9, "dual_clip": None},
        lambda t: (-t.r * t.A * (1 + pi_alpha(t, 1.5) * t.A.sign())).mean(),
    ),
    ("track", {"target": 0.5, "relative": True}, track_below_the_initial_entropy),
    ("track", {"target": 0.01}, lambda t: (ppo(t) + t.alpha * t.H).mean()),
    ("steer", {"target": 0.01}, lambda t: (ppo(t) + t.alpha * t.H).mean()),
    ("steer", {"target": 9, "ceiling": None}, lambda t: (ppo(t) + t.alpha * t.H).mean()),
    ("steer", {"target": 0.105, "relative": True, "ceiling": 1.01}, steer_below_a_ceiling),
    (
        "steer",
        {"target": 0.01, "actuator": "reweight"},
        lambda t: (ppo(t) * (1 + t.alpha * t.A.sign() * (t.p > 0.5))).mean(),
    ),
    (
        "steer",
        {"target": 0.01, "actuator": "discriminator"},
        lambda t: (ppo(t) * (1 + t.alpha * (t.A * t.live_S_c).sign())).mean(),
    ),
    ("clip_higher", {}, lambda t: ppo(t, 0.2, 0.28).mean()),
    ("clip_lower", {}, lambda t: ppo(t, 0.28, 0.2).mean()),
    ("entropy_bonus", {"coefficient": 0.1}, lambda t: (ppo(t) - 0.1 * t.H).mean()),
    ("aec", {"target": 9, "delta": 0.05, "limit": 1}, lambda t: (ppo(t) - 0.1 * t.H).mean()),
    ("nsr", {}, lambda t: ppo(t, A=t.R - 1).mean()),
    ("psr", {}, lambda t: ppo(t, A=t.R).mean()),
    ("w_reinforce", {}, lambda t: ppo(t, A=0.1 * t.R - (1 - t.R)).mean()),
    ("clip_cov", {"share": 1}, lambda t: (ppo(t, 1, 1, None) * ~candidates(t, t.logp)).mean()),
    ("clip_cov", {"share": 1, "clip_low": 0.2, "clip_high": 0.2, "renormalise": True}, clip_cov_among_unclipped),
    ("clip_cov", {"share": 1, "select": "rollout"}, lambda t: (ppo(t, 1, 1, None) * ~candidates(t, t.old_logp)).mean()),
    ("kl_cov", {"share": 0.05}, lambda t: kl_cov(t, t.logp)),
    ("kl_cov", {"share": 0.05, "select": "rollout"}, lambda t: kl_cov(t, t.old_logp)),
    ("dmmpt", {"tau": 0.6, "sigma": 1.2}, dmmpt),
    ("top_entropy", {}, lambda t: ppo(t, 0.2, 0.28)[t.old_H >= t.old_H.quantile(0.8)].mean()),
    ("gspo", {}, lambda t: gspo(t, 3e-4, 4e-4)),
    (
        "gspo",
        {"clip_low": 0.1, "clip_high": 0.1, "filters": [{"name": "clip_b", "mu": 0.5}]},
        gspo_with_clip_b,
    ),
    ("sapo", {}, sapo),
    ("cispo", {}, lambda t: (-t.r.clamp(0, 1.28).detach() * t.A * t.logp).mean()),
    ("dr_grpo", {}, lambda t: ppo(t, A=t.centred).sum() / (len(t.lengths) * BUDGET)),
    ("maxrl", {}, lambda t: ppo(t, A=maxrl(t)).mean()),
    (
        "pass_at_k",
        {"k": 2},
        lambda t: ppo(t, A=by_count(t, [0, 1, 5**-0.5, 0, 0], [0, -1 / 3, -(5**-0.5), 0, 0])).mean(),
    ),
    (
        "pkpo",
        {"k": 2},
        lambda t: ppo(t, A=by_count(t, [0, 1, 4 / 9, 1 / 9, 0], [0, -1 / 3, -4 / 9, -1 / 3, 0])).mean(),
    ),
    ("qae", {}, lambda t: ppo(t, A=by_count(t, [0, 2, 3**0.5, 0, 0], [0, 0, 0, -2, 0])).mean()),
    ("ce_gppo", {"dual_clip": 1.3}, ce_gppo),
    ("dppo", {"delta": 0.05, "cap": 1.3}, dppo),
    ("steer_reweight", {}, steer_reweight),
    ("rloo", {}, lambda t: ppo(t, A=by_count(t, [0, 1, 2 / 3, 1 / 3, 0], [0, -1 / 3, -2 / 3, -1, 0])).mean()),
    ("dapo", {"overlong_share": 0.25}, dapo),
    ("repo_r", {"zeta": 0.1, "zeta_max": 0.5}, lambda t: repo_r(t, 0.5)),
    ("repo_r", {"zeta": -0.01, "zeta_max": 0.5, "target": 0.01}, lambda t: repo_r(t, -0.08)),
    ("entrocraft", {}, lambda t: ppo(t, A=t.R).mean()),
    ("entrocraft", {"target": 9}, lambda t: ppo(t, A=t.R - 1).mean()),
    ("track", {"target": 0.01, "advantage": "maxrl"}, lambda t: (ppo(t, A=maxrl(t)) + t.alpha * t.H).mean()),
    (
        "clip_b",
        {"mu": 1, "objective": "clip_higher", "control": "entropy_bonus", "coefficient": 0.1},
        lambda t: (ppo(t, 0.2, 0.28) - 0.1 * t.H)[~clip_b(t, 1)].mean(),
    ),
]

FLAT = {"upper_slope": 0, "upper_intercept": 0.2, "lower_slope": 0, "lower_intercept": 0.2}
NEUTRAL = {
    "clip_b": {"mu": 1e6},
    "clip_v": {"mu": 1e6},
    "group_mask": {"tau": 1},
    "region_clip": {"width": 0.2, "region": "e2"},
    **dict.fromkeys(["dynamic_upper", "dynamic_lower", "id", "did", "od"], FLAT),
    "entropic": {"kp": 0, "ki": 0},
    "track": {"start": 9},
    "steer": {"target": 0.01, "start": 9},
    "repo_r": {"start": 9},
    "entrocraft": {"band": 99},
    "clip_higher": {"clip_high": 0.2},
    "clip_lower": {"clip_low": 0.2},
    "entropy_bonus": {"coefficient": 0},
    "aec": {"target": 9, "delta": 0},
    "clip_cov": {"share": 0, "clip_low": 0.2, "clip_high": 0.2, "dual_clip": 3},
    "dmmpt": {"sigma": 0},
    "top_entropy": {"quantile": 0, "clip_high": 0.2},
    "dr_grpo": {"aggregation": "token_mean", "divide_by_std": True},
    "ce_gppo": {"beta_low": 0, "beta_high": 0},
    "steer_reweight": {"min_weight": 1, "clip_high": 0.2, "dual_clip": 3},
}


def test_every_method_has_a_formula():
    assert {name for name, _, _ in FORMULAS} == BUILT_IN.keys() - {"ppo"}  # which has test_ppo.py


@pytest.mark.parametrize(("name", "options", "formula"), FORMULAS, ids=[case[0] for case in FORMULAS])
def test_the_gradient_follows_the_formula_at_any_micro_batch_size(scene, name, options, formula):
    options = {"name": name, **options}
    result, plain = ours(scene, options), ours(scene, {})
    scene.terms.alpha = result.selection.plan.metrics.get("control/alpha")
    loss = formula(scene.terms)
    loss.backward(retain_graph=True)

    assert distance(result.gradient, flat_gradient(scene.model)) < 1e-4
    if "actuator" not in options:
        assert result.trace.loss.sum().item() == pytest.approx(loss.item(), abs=1e-4)
    for micro_batch_tokens in (1, 70):
        assert distance(ours(scene, options, micro_batch_tokens).gradient, result.gradient) < 1e-4
    if options != {"name": "grpo"}:
        assert distance(result.gradient, plain.gradient) > 2e-3


@pytest.mark.parametrize("name", NEUTRAL)
def test_the_neutral_setting_is_grpo_and_counts_as_touching_nothing(scene, name):
    result = ours(scene, {"name": name, **NEUTRAL[name]})
    assert distance(result.gradient, ours(scene, {}).gradient) < 1e-5
    assert not result.trace.touched.any()


@pytest.mark.parametrize(
    "options",
    [
        *({"name": name} for name in ("cispo", "kl_cov", "dppo", "ce_gppo")),
        *({"name": name, "aggregation": "token_mean"} for name in ("gspo", "sapo")),
    ],
)
def test_other_objectives_are_grpo_at_ratio_one(scene, options):
    gradients = []
    for section in (options, {}):
        scene.trainer.updater.algorithm = build_algorithm(section)
        gradients.append(gradient_of(scene.trainer, scene.responses, scene.rollout, on_policy=True).gradient)
    assert distance(*gradients) < 1e-5


def test_clip_cov_draws_its_share_from_the_candidates_whatever_the_micro_batch(scene):
    dropped = [~ours(scene, {"name": "clip_cov", "share": 0.03}, size).selection.kept for size in (1, 1000)]
    allowed = candidates(scene.terms, scene.terms.logp)
    assert torch.equal(*dropped)
    assert dropped[0].sum() == int(0.03 * len(allowed)) < allowed.sum()
    assert allowed[dropped[0]].all()


def test_each_update_picks_its_own_share(scene):
    t, updater = scene.terms, scene.trainer.updater
    updater.algorithm = build_algorithm({"name": "kl_cov", "share": 0.1})
    selection = updater.algorithm.select(scene.rollout, torch.ones(len(t.A), dtype=torch.bool))
    batch, start = Batch(scene.responses, scene.rollout, selection), t.lengths[:24].sum()
    updater.accumulate_gradient(batch, np.arange(24, 48), on_policy=False)
    scene.trainer.policy.zero_grad()
    own = cov(SimpleNamespace(A=t.A[start:]), t.logp[start:])
    assert torch.equal(selection.plan.extra["penalised"][start:], largest(own, int(0.1 * len(own))))


def test_clipped_tokens_are_counted(scene):
    t = scene.terms
    expected = ((t.A > 0) & (t.r > 1.2)) | ((t.A < 0) & ((t.r < 0.8) | (t.r > 3)))
    assert expected.any()
    assert torch.equal(ours(scene, {}).trace.clipped.bool(), expected)
