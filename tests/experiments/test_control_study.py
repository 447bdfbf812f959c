"""The study of track."""

from pathlib import Path

import numpy as np
import pytest

from analysis.findings.effects import best_tried
from analysis.findings.experiment import Results
from experiments.control import addition
from experiments.control.arms import COLD, TASKS
from experiments.control.findings import arms_of, gain, with_same_rates
from experiments.control.searches import search
from rft import load_config
from rft.commands import demo


@pytest.fixture(scope="module")
def results():
    return Results(Path(__file__).parents[2] / "experiments/control/results")


def rate(arm):
    return arm.settings["optim.lr"]


@pytest.mark.parametrize("task", TASKS)
def test_each_arm_has_the_rate_that_its_search_chose_or_else_its_advantages(results, task):
    arms = with_same_rates(arms_of(results, task))
    for key, arm in arms.items():
        tried = search(results, task, key.removesuffix(COLD))
        if tried:
            assert min(map(rate, tried)) < rate(arm) == rate(best_tried(tried)) < max(map(rate, tried)), key
        else:
            share = 0.5 if key.endswith("_lower") else 1
            assert rate(arm) == share * rate(arms["maxrl" if "maxrl" in key else "grpo"]), key


def test_a_gain_is_the_difference_of_the_right_answers_at_each_arms_temperature(results):
    def right(name, temperature):
        found = [evaluation for run in results.runs[name] for evaluation in run.evaluations if evaluation.step]
        return np.mean([e.correct for e in found if ("temperature", temperature) in e.eval_set.sampling]) / 16

    arms = arms_of(results, "dim32")
    expected = right("dim32_track_maxrl", 1) - right("dim32_maxrl", 0.5)
    assert gain(arms["track_maxrl"], arms["maxrl_cold"], "avg@k").estimate.mean == pytest.approx(expected)


def test_the_default_rule_is_the_variant_that_tuning_chose(results):
    default = load_config("lab", "method.name=track", "method.advantage=maxrl").method
    variants = {name[-1]: results.arm(name) for name in results.runs if name.startswith("rule_order_")}
    assert best_tried(list(variants.values())) is variants["g"]
    assert all(variants["g"].settings[f"method.{key}"] == default[key] for key in ("brake", "cooling", "cool_power"))


def test_the_demo_is_three_arms_of_the_study(results):
    for key, settings in zip(("grpo", "maxrl", "both_maxrl"), demo.RUNS.values(), strict=True):
        config, arm = load_config(demo.PRESET, demo.TASK, settings), results.arm(f"dim32_{key}")
        assert config.method["name"] == arm.method
        assert (config.steps, config.optim.lr) == (arm.settings["steps"], arm.settings["optim.lr"])
        assert all(arm.settings[f"paths.{name}"] == value for name, value in config.paths)


@pytest.mark.parametrize(
    ("completion", "reward"),
    [(" 85", 1), (" 85.", 1), ("85\n2", 1), (" 850", 0), (" 85.5", 0), (" 8", 0), (" a 85", 0)],
)
def test_addition_is_right_only_if_it_starts_with_the_sum(completion, reward):
    assert addition.reward(completion, "85") == reward


def test_addition_holds_out_no_training_pair_in_either_order():
    pairs = [frozenset(pair) for split in addition.splits().values() for pair in split]
    assert len(set(pairs)) == len(pairs)
