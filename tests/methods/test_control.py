"""Schedules, targets and controllers, on made-up entropies."""

import math

import numpy as np
import pytest
import torch
from parts import rollout_of

from rft import UserError
from rft.methods import build_algorithm
from rft.methods.adaptive import Reading, adaptive


def planned(method, step, steps=101, entropy=1.0, p=0.2):
    scores = torch.tensor([[math.log(p)] * 2, [entropy] * 2, [0.0] * 2], dtype=torch.float64)
    return method.plan(rollout_of(scores, [1, 1], [[1, 0]], step=step, steps=steps)).metrics


def method_of(name, **options):
    return build_algorithm({"name": name, **options})


def series(method, key, entropies):
    return [planned(method, step, len(entropies), entropy)[key] for step, entropy in enumerate(entropies, 1)]


# At p = 0.2 the dynamic upper threshold is 0.45, and the lower one 0.274.
@pytest.mark.parametrize(
    ("name", "options", "step", "lower", "upper"),
    [
        ("id", {}, 1, 0.2, 0.45),
        ("id", {}, 26, 0.2, 0.325),
        ("id", {}, 51, 0.2, 0.2),
        ("id", {}, 52, 0.27252, 0.2),
        ("id", {}, 101, 0.2, 0.2),
        ("id", {"phase_two": "prose"}, 52, 0.20148, 0.2),
        ("id", {"phase_two": "prose"}, 101, 0.274, 0.2),
        ("id", {"phase_ratio": 0.3}, 16, 0.2, 0.325),
        ("id", {"phase_ratio": 0.3}, 66, 0.237, 0.2),
        ("did", {}, 1, 0.2, 0.2),
        ("did", {}, 51, 0.2, 0.45),
        ("did", {}, 52, 0.27252, 0.45),
        ("did", {}, 101, 0.2, 0.45),
        ("did", {"phase_two": "prose"}, 101, 0.274, 0.45),
    ],
)
def test_scheduled_thresholds(name, options, step, lower, upper):
    assert planned(method_of(name, **options), step) == pytest.approx({"clip/lower": lower, "clip/upper": upper})


def test_od_boosts_from_the_floor_to_a_falling_ceiling():
    # The floor is 0.2, and the ceilings are 1.0, 0.9, ..., 0.2.
    entropies = [1.0, 0.3, 0.2, 0.5, 0.59, 0.51, 0.3, 0.1, 0.21]
    boosts = [0, 0, 1, 1, 1, 0, 0, 1, 0]
    assert series(method_of("od"), "control/boost", entropies) == boosts
    assert series(method_of("od"), "clip/upper", entropies) == pytest.approx([0.45 if b else 0.2 for b in boosts])
    assert series(method_of("od"), "clip/lower", entropies) == pytest.approx([0.2 if b else 0.274 for b in boosts])


@pytest.mark.parametrize(
    ("options", "alphas"),
    [
        ({"ki": 0}, [0.4, 1, 1, -0.4]),
        ({"ki": 0.25}, [0.4, 1, 1, 0.7]),
        ({"ki": 0.25, "anti_windup": True}, [0.4, 1, 1, -0.3]),
        ({"ki": 0.25, "start": 3}, [0, 0, 1, 0.1]),
    ],
)
def test_entropic_integrates_past_errors_only(options, alphas):
    method = method_of("entropic", target=1.0, **options)
    assert series(method, "control/alpha", [1.4, 3.0, 3.0, 0.6]) == pytest.approx(alphas)


@pytest.mark.parametrize(("integrate", "errors_summed"), [("rollout", 2), ("update", 8)])
def test_entropic_can_integrate_at_every_update(integrate, errors_summed):
    method = method_of("entropic", target=1.0, integrate=integrate)
    rollout = rollout_of(torch.tensor([[-1.0] * 2, [1.25] * 2, [0.0] * 2]), [1, 1], [[1, 0]], updates=4)
    alphas = [method.plan(rollout).metrics["control/alpha"] for _ in range(3)]
    assert alphas[-1] == pytest.approx(0.25 + 0.01 * errors_summed * 0.25)


def test_aec_walks_within_its_bounds_and_acts_a_step_later():
    method = method_of("aec", target=1.0, delta=0.1, limit=0.25)
    entropies = [2, 0.5, 0.5, 0.5, 0.5, 2, 0.5, 0.5]
    assert series(method, "control/alpha", entropies) == pytest.approx([0, 0, -0.1, -0.2, -0.25, -0.25, 0, -0.25])


def test_a_target_joins_its_points_and_holds_beyond_them():
    method = method_of("entropic", target=[[0.25, 1], [0.75, 3]])
    assert series(method, "control/target", [1.0] * 5) == [1, 1, 2, 3, 3]


@pytest.mark.parametrize("target", [0, -1, "high", [], [[0.5, 1], [0.2, 1]], [[0, 1], [2, 1]], [[0, 0]], [1, 2]])
def test_a_bad_target_is_refused(target):
    with pytest.raises(UserError, match=r"^method\.target: "):
        method_of("steer", target=target)


@pytest.mark.parametrize(("options", "goal"), [({"target": 0.5}, 0.5), ({"target": 0.5, "relative": True}, 0.5 * 2)])
def test_a_target_is_in_nats_unless_it_is_relative(options, goal):
    rollout = rollout_of(torch.ones(3, 2), [1, 1], [[1, 0]], step=31, steps=101, initial_entropy=2.0)
    assert method_of("track", **options).control.goal(rollout) == pytest.approx(goal)


def test_repo_r_doubles_and_halves_within_its_bounds_and_turns_at_the_smallest():
    method = method_of("repo_r", target=1.0, zeta=0.02, zeta_min=0.01)
    zetas = [0.04, 0.05, 0.025, 0.0125, -0.01, -0.02, -0.01, 0.01]
    assert series(method, "control/alpha", [0.5, 0.5, 2, 2, 2, 2, 0.5, 0.5]) == pytest.approx([-z for z in zetas])
    with pytest.raises(UserError, match="zeta_max"):
        method_of("repo_r", zeta=1)


def test_entrocrafts_band_falls_from_its_authors_first_bounds_to_their_last():
    for step, (low, high) in {1: (0.6, 0.7), 51: (0.5, 0.6), 101: (0.4, 0.5)}.items():
        entropies = (low - 0.01, low + 0.01, high - 0.01, high + 0.01)
        assert [planned(method_of("entrocraft"), step, entropy=H)["control/alpha"] for H in entropies] == [-1, 0, 0, 1]


def follow(goals, response, momentum, drift=-0.01, misjudged=1.0, noise=0.04):
    """The relative error at each step, on a plant whose log entropy drifts and is pushed through momentum."""
    rng, state, level, velocity, errors = np.random.default_rng(0), {}, 0.0, 0.0, []
    for goal, next_goal in zip(goals, [*goals[1:], goals[-1]], strict=True):
        entropy = math.exp(level + noise * rng.normal())
        reading = Reading(entropy, max(noise, 0.01), misjudged * response * entropy, momentum)
        alpha = adaptive(state, reading, goal, next_goal)
        assert -1 <= alpha <= 1
        errors.append(math.exp(level) / goal - 1)
        velocity = momentum * velocity + (1 - momentum) * (drift - response * alpha)
        level += velocity
    return np.array(errors)


@pytest.mark.parametrize("response", [0.1, 1, 100])
@pytest.mark.parametrize("momentum", [0, 0.9])
@pytest.mark.parametrize("misjudged", [0.6, 1, 2])
def test_the_adaptive_controller_follows_a_curve_at_any_response(response, momentum, misjudged):
    goals = np.interp(range(200), [0, 80, 199], [1, 1.5, 0.4]).tolist()
    assert np.abs(follow(goals, response, momentum, misjudged=misjudged)[40:]).mean() < 0.05


def test_batches_that_show_no_response_leave_the_gain_alone():
    state = {}
    assert adaptive(state, Reading(1.0, 0.01, 0.0, 0.9), 0.5, 0.5) == 0
    responses = []
    for response in (0.4, 0.0, -3.0, None, 1e-9, 1e9):
        adaptive(state, Reading(1.0, 0.01, response, 0.9), 0.5, 0.5)
        responses.append(state["response"])
    assert responses == pytest.approx([0.4, 0.4, 0.4, 0.4, 0.2, 0.4])


def test_it_has_no_lag_on_a_slope():
    goals = np.exp(-0.02 * np.arange(150)).tolist()
    assert np.abs(follow(goals, 0.5, 0.9, noise=0)[100:-1]).max() < 1e-3


def test_it_does_not_wind_up_at_its_limit():
    errors = follow([math.exp(2)] * 250, response=0.03, momentum=0.9, noise=0)
    assert errors[60] < -0.5
    assert errors.max() < 0.05
    assert abs(errors[-1]) < 0.01
