"""A method that does nothing, or too much, says so and names the setting to change."""

import json
from types import SimpleNamespace

import pytest
from tiny import save_tiny_model, tiny_config, tiny_settings

from rft import UserError, train
from rft.methods import build_algorithm
from rft.monitors import Health


def warnings_of(model, out, settings):
    train(tiny_config(model, out, settings))
    return " ".join(json.loads(line)["message"] for line in (out / "warnings.jsonl").read_text().splitlines())


@pytest.mark.parametrize(
    "name",
    [
        "id",
        "did",
        "od",
        "dynamic_upper",
        "region_clip",
        "clip_higher",
        "clip_lower",
        "kl_cov",
        "sapo",
        "cispo",
        "gspo",
    ],
)
def test_a_method_that_needs_a_ratio_is_refused_with_one_update(name):
    with pytest.raises(UserError, match=r"would do nothing.*optim\.updates"):
        tiny_config("model", "out", {"method.name": name})


@pytest.mark.parametrize(
    ("settings", "phrases"),
    [
        ({"method": {"name": "clip_b", "mu": 50}}, ["clip_b did almost nothing", "method.mu"]),
        (
            {"method": {"name": "dr_grpo", "filters": [{"name": "clip_b", "mu": 50}]}},
            ["clip_b did almost nothing"],
        ),
        (
            {"method.name": "id", "optim": {"updates": 2, "lr": 1e-7}},
            ["id did almost nothing", "optim.updates"],
        ),
        ({"method": {"name": "entropic", "target": 0.1}}, ["at its limit", "above its target", "method.tau"]),
        (
            {"reward": tiny_settings("", "")["reward"].replace("odd_share", "constant")},
            ["every advantage was 0"],
        ),
        (
            {"data.max_prompt_tokens": 6, "data.eval": "countdown_dev", "eval.every": 0},
            ["also in the training set"],
        ),
    ],
)
def test_warnings(tiny_model, tmp_path, settings, phrases):
    messages = warnings_of(tiny_model, tmp_path, settings)
    assert all(phrase in messages for phrase in phrases), messages


def test_a_controller_that_is_closing_in_on_its_target_is_left_in_peace(caplog):
    def check(misses):
        row = {"step": 1, "entropy": 1, "tokens": 100, "touched_frac": 1, "control/saturated": 1}
        history, health = [row | {"control/miss": miss} for miss in misses], Health()
        algorithm = build_algorithm({"name": "entropic"})
        health.start(SimpleNamespace(algorithm=algorithm, config=SimpleNamespace(steps=100), history=history))
        health.on_log(None)
        return caplog.text

    assert check([0.7 - 0.03 * step for step in range(20)]) == ""
    assert "70% above its target" in check([0.7] * 20)


def test_an_oversized_bonus_is_a_runaway(tmp_path):
    model = save_tiny_model(tmp_path / "model", initializer_range=1.0)
    settings = {"method": {"name": "entropy_bonus", "coefficient": 10}, "optim.lr": 0.1, "steps": 12}
    assert "running away" in (messages := warnings_of(model, tmp_path / "run", settings))
    assert "method.coefficient" in messages


@pytest.mark.parametrize(
    "method", [{}, {"name": "clip_b", "mu": 0.2}, {"name": "steer", "target": 1, "relative": True}]
)
def test_a_healthy_run_has_none(tiny_model, tmp_path, method):
    reward = tiny_settings("", "")["reward"]
    assert warnings_of(tiny_model, tmp_path, {"method": method, "correct": reward}) == ""
