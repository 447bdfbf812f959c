"""The study of track."""

from pathlib import Path

import pytest

from analysis.findings.effects import best_tried
from analysis.findings.experiment import Results
from experiments.control import addition
from experiments.control.findings import TASKS, arms_of
from rft import load_config
from rft.commands import demo


@pytest.fixture(scope="module")
def results():
    return Results(Path(__file__).parents[2] / "experiments/control/results")


@pytest.mark.parametrize("task", TASKS)
def test_each_arm_has_the_rate_that_tuning_chose_for_it_or_for_its_advantage(results, task):
    arms = arms_of(results, task)
    for key, arm in arms.items():
        prefixes = f"tune_{task}_{key}_lr", f"tune_{task}_{key}_whole"
        if any(name.startswith(prefixes) for name in results.runs):
            chosen = best_tried(results.arms(prefixes))
        else:
            chosen = arms["maxrl" if "maxrl" in key or key.endswith("_again") else "grpo"]
        assert arm.settings["optim.lr"] == chosen.settings["optim.lr"], key


def test_the_default_rule_is_the_variant_that_tuning_chose(results):
    default = load_config("lab", "method.name=track", "method.advantage=maxrl").method
    variants = {name[-1]: results.arm(name) for name in results.runs if name.startswith("rule_order_")}
    assert best_tried(list(variants.values())) is variants["g"]
    assert all(variants["g"].settings[f"method.{key}"] == default[key] for key in ("brake", "cooling", "cool_power"))


def test_the_demo_is_two_arms_of_the_study(results):
    for key, settings in demo.RUNS.items():
        config, arm = load_config(demo.PRESET, demo.TASK, settings), results.arm(f"dim32_{key}")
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
