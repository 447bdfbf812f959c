"""Track's default rule, on a made-up policy whose log entropy drifts and is pushed by alpha."""

import copy
import math

import numpy as np
import pandas as pd
import pytest
import torch
from parts import rollout_of
from tiny import read_metrics, tiny_config

from rft import Observer, train
from rft.methods import build_algorithm

RESPONSE = 0.5


def simulate(drift, accuracy, steps=200, reward=lambda right: right, algorithm=None, span=None, entropy=1.0, **options):
    """`drift` and `accuracy` are functions of the step. Returns the logged metrics, with entropy, by step."""
    algorithm, rows = algorithm or build_algorithm({"name": "track", **options}), {}
    for step in span or range(1, steps + 1):
        right = (torch.arange(40) < round(40 * accuracy(step))).double().view(10, 4)
        scores = torch.tensor([[-1.0], [entropy], [0.0]], dtype=torch.float64).expand(3, 40)
        known = {"step": step, "steps": steps, "entropy_response": lambda *_, H=entropy: -RESPONSE * H}
        metrics = algorithm.plan(rollout_of(scores, [1] * 40, reward(right).tolist(), **known)).metrics
        rows[step] = {key.removeprefix("control/"): value for key, value in metrics.items()} | {"entropy": entropy}
        entropy *= math.exp(drift(step) - RESPONSE * metrics["control/alpha"])
    return pd.DataFrame(rows).T


def learning(step):
    return min(0.1 + step / 150, 1)


def test_the_floor_is_the_peak_times_the_root_of_the_errors_left():
    run = simulate(lambda step: 0.01, learning).loc[:120]
    errors = (1 - pd.Series([round(40 * learning(step)) / 40 for step in run.index])).ewm(alpha=0.05, adjust=False)
    expected = run.entropy.ewm(alpha=0.1, adjust=False).mean() * np.sqrt(errors.mean() / errors.mean()[0]).to_numpy()
    assert run.floor.tolist() == pytest.approx(expected.tolist())


def test_it_lets_entropy_rise_and_raises_it_only_before_it_cools():
    rising, falling = (simulate(lambda step, drift=drift: drift, learning) for drift in (0.01, -0.03))
    assert not rising.alpha.loc[:120].any() and rising.waiting.loc[:120].all()
    assert (falling.alpha.loc[10:120] < 0).all() and (falling.alpha.loc[121:] >= 0).all()


def test_it_cancels_nine_tenths_of_a_fall_and_without_the_brake_holds_the_floor():
    braked, held = (simulate(lambda step: -0.03, lambda step: 0.1, brake=brake) for brake in (0.9, None))
    assert math.log(braked.entropy[120] / braked.entropy[70]) / 50 == pytest.approx(-0.003, rel=0.02)
    assert held.entropy[120] == pytest.approx(held.floor[120], rel=0.01) and held.floor[120] == 1


def mastering(step):
    return 0.1 if step == 1 else 1


@pytest.mark.parametrize(("accuracy", "end"), [(0.1, 1), (0.55, 0.25)])
def test_it_cools_only_as_far_as_the_errors_have_fallen(accuracy, end):
    run = simulate(lambda step: 0.0, lambda step: 0.1 if step == 1 else accuracy)
    assert run.entropy[200] == pytest.approx(end, rel=0.03)


def test_it_cools_to_a_tenth_of_the_peak_at_most():
    run = simulate(lambda step: 0.0, mastering)
    assert run.floor.last_valid_index() + 1 == run.target.first_valid_index() == 121
    assert run.entropy.loc[[160, 200]].tolist() == pytest.approx([0.1 ** (39 / 80), 0.1 ** (79 / 80)], rel=0.02)


@pytest.mark.parametrize("reward", [lambda right: 2 * right - 1, lambda right: 0.3 + 0.01 * right])
def test_the_scale_of_the_reward_does_not_matter(reward):
    plain, shaped = (simulate(lambda step: -0.02, learning, reward=each) for each in (lambda right: right, reward))
    pd.testing.assert_frame_equal(shaped, plain)


@pytest.mark.parametrize("accuracy", [0, 1])
def test_rewards_that_never_differ_keep_the_floor_at_the_peak(accuracy):
    assert (simulate(lambda step: 0.0, lambda step: accuracy).floor.dropna() == 1).all()


def test_an_extended_run_pauses_its_cooling_or_cools_on_without_a_jump():
    first = build_algorithm({"name": "track"})
    before = simulate(lambda step: 0.0, mastering, 100, algorithm=first, span=range(1, 81))
    entropy = before.target[80]
    for steps in (110, 400):
        after = simulate(
            lambda step: 0.0,
            mastering,
            steps,
            algorithm=copy.deepcopy(first),
            span=range(81, steps + 1),
            entropy=entropy,
        )
        assert after.target[steps] == pytest.approx(0.1, rel=0.1)
        if steps == 110:
            assert after.target[81] == pytest.approx(before.target[80], rel=0.06)
        else:
            assert after.floor.loc[:240].notna().all() and (after.alpha.loc[:240] <= 0).all()
            assert after.entropy[240] == pytest.approx(entropy, rel=0.1)


def test_without_a_floor_it_only_cools():
    run = simulate(lambda step: -0.005, mastering, floor_power=None)
    assert not run.alpha.loc[:120].any() and run.entropy[200] == pytest.approx(0.1, rel=0.05)


class Errors(Observer):
    def after_updates(self, step):
        state = self.trainer.algorithm.control.state
        return {"best": state["best"], "seen": state["reward"]}


def test_the_errors_are_of_every_sampled_response_that_was_scored(tiny_model, tmp_path):
    """The logged reward is their mean. Dropped groups all get -1 here, and the 0 of an unscored one would be best."""
    (tmp_path / "reward.py").write_text(
        "from zlib import crc32\n"
        "def reward(completions, answer, **_):\n"
        "    pairs = zip(completions, answer)\n"
        "    return [[None, -1, -1 - crc32(text.encode()) % 2][crc32(gold.encode()) % 3] for text, gold in pairs]\n"
    )
    settings = {"method.name": "track", "reward": f"{tmp_path}/reward.py:reward", "rollout.dynamic_rounds": 3}
    config = tiny_config(tiny_model, tmp_path / "run", settings, "steps=4")
    rows = pd.DataFrame(read_metrics(train(config, [Errors()]).folder))
    assert rows.seen.tolist() == pytest.approx(rows.reward.ewm(alpha=0.05, adjust=False).mean().tolist())
    assert rows.best.max() == -1


def test_a_step_without_a_score_leaves_the_floor_where_it_was():
    def reward(right):
        return right if right.any() else right * math.nan

    run = simulate(lambda step: 0.0, lambda step: 0 if step in (1, 50) else learning(step), reward=reward)
    assert run.floor[1] == 1 and run.floor[49] == run.floor[50] < 1


class Crash(Observer):
    def __init__(self, step):
        self.step = step

    def before_updates(self, batch):
        if batch.rollout.step == self.step:
            raise MemoryError


def test_a_real_run_resumes_exactly_in_either_phase(tiny_model, tmp_path):
    settings = {"method.name": "track", "method.advantage": "maxrl", "steps": 8, "optim.lr": 0.02}
    whole = read_metrics(train(tiny_config(tiny_model, tmp_path / "whole", settings)).folder)
    assert min(row["control/alpha"] for row in whole) < 0 < whole[-1]["control/target"]
    config = tiny_config(tiny_model, tmp_path / "broken", settings, "checkpoint.every=1")
    for step in (4, 8):
        with pytest.raises(MemoryError):
            train(config, [Crash(step)])
    resumed = read_metrics(train(config).folder)
    for key in ("entropy", "loss", "control/alpha", "control/floor", "control/target"):
        assert [row.get(key) for row in resumed] == [row.get(key) for row in whole]
