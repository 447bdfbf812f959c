"""Two gloo ranks under torchrun do what one process does."""

import json
import shutil
import signal
from functools import partial

import distributed_jobs
import faults
import pytest
import torch
import transformers
from distributed_jobs import GivenRollout, damaged_and_resumed, given_steps, run
from tiny import read_metrics, save_tiny_model, tiny_config
from two_ranks import on_two_ranks

from rft import UserError, train
from rft.distributed import Ranks
from rft.methods import BUILT_IN
from rft.policy.schedule import schedule

ALONE = Ranks(torch.device("cpu"))
BUDGET = 96
# First update: a pass on each rank. Second: three on rank 0 and two on rank 1, as the last has no advantage.
UNEVEN = GivenRollout(
    lengths=[[1, 2, 3], [28, 25, 29], [50, 49, 52], [48, 51, 2]],
    rewards=[[1, 0, 0], [0, 1, 1], [0, 0, 1], [1, 0, 0.5]],
)
ONE_PASS = GivenRollout([[3, 1], [7, 20]], [[1, 0], [0, 1]])
NO_ADVANTAGE = GivenRollout([[3, 1], [7, 20]], [[1, 1], [0, 0]])
# Without these, a method would leave so small a rollout as it is.
OPTIONS = {
    "clip_b": {"mu": 0.05},
    "clip_v": {"mu": 0.5, "cap": None},
    "region_clip": {"region": "e2"},
    "entropic": {"target": 4.0, "tau": 0.02},
    "group_mask": {"probability": "low"},
    "steer": {"target": 4.0},
    "track": {"target": 4.0},
    "pass_at_k": {"k": 2},
    "pkpo": {"k": 2},
    "aec": {"target": 4.0},
    "clip_cov": {"share": 0.1, "low": 0.0},
    "kl_cov": {"share": 0.1},
    "dmmpt": {"tau": 0.02, "sigma": 10.0},
}
STEPS = {"did": 2, "steer": 2, "track": 2, "aec": 2}
CONTROLLER = {"name": "entropic", "target": 1.05, "relative": True, "tau": 0.02}
PPO = {"name": "ppo", "critic_lr": 3e-3, "lam": 0.9}
# name: (model, settings, method, rollout, steps)
UPDATES = {
    **{name: ("untied", {}, {"name": name} | OPTIONS.get(name, {}), UNEVEN, STEPS.get(name, 1)) for name in BUILT_IN},
    "ppo": ("untied", {"method": PPO}, PPO, UNEVEN, 2),
    "ppo, lora": ("tied", {"method": PPO, "lora": {"rank": 3}}, PPO, UNEVEN, 2),
    "the loss asks for ref_logp": ("untied", {}, {"name": f"{distributed_jobs.__file__}:Anchored"}, ONE_PASS, 2),
    "track's own rule": ("untied", {"steps": 4}, {"name": "track", "brake": None, "cool_power": None}, UNEVEN, 4),
    "controller": ("untied", {}, CONTROLLER, UNEVEN, 3),
    "one rank has no pass": ("untied", {}, {}, ONE_PASS, 1),
    "no rank has a pass": ("untied", {}, {}, NO_ADVANTAGE, 1),
    "tied, ledger, kl, recomputed": (
        "tied",
        {"ledger": {"every": 1, "probes": 3}, "optim": {"kl": 0.1}, "compute": {"activation_checkpointing": True}},
        {},
        UNEVEN,
        2,
    ),
    # Apart, since at an adapter's first gradient AdamW magnifies the rounding of two sources that cancel.
    "lora, kl": ("tied", {"lora": {"rank": 3}, "ledger": {"every": 1}, "optim": {"kl": 0.1}}, {}, UNEVEN, 2),
    "lora": ("tied", {"lora": {"rank": 3}, "ledger": {"every": 1, "probes": 1}}, {}, UNEVEN, 2),
    "own attention": ("tied", {"compute": {"share_prefixes": False}}, {}, UNEVEN, 1),
}
LORA_RUN = "lora.rank=3", "steps=2", "data.eval=[]", "optim.lr=1e-3", "compute.activation_checkpointing=true"
BF16_RUN = "compute.precision=bf16", "steps=2", "data.eval=[]"
FAULTY = {"method.name": f"{faults.__file__}:Faulty", "checkpoint.every": 1}
BF16 = ("tied", {"compute": {"precision": "bf16"}, "optim": {"updates": 1}}, {}, UNEVEN, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("ranks")


@pytest.fixture(scope="module")
def models(folder):
    """The tied one's vocabulary does not split evenly."""
    tied = save_tiny_model(folder / "tied", "qwen2", tie_word_embeddings=True, vocab_size=65)
    return {"untied": save_tiny_model(folder / "untied", num_hidden_layers=1), "tied": tied}


@pytest.fixture(scope="module")
def updates(folder, models):
    def job(model, settings, *rest):
        shared = {"optim": {"updates": 2, "micro_batch_tokens": BUDGET}}
        return partial(given_steps, tiny_config(models[model], folder, shared, settings), *rest)

    return {name: job(*case) for name, case in (UPDATES | {"bf16": BF16}).items()}


@pytest.fixture(scope="module")
def config(folder, models):
    def named(name, *overrides):
        settings = {
            "steps": 3,
            "reward": f"{distributed_jobs.__file__}:eventful_reward",
            "method": CONTROLLER,
            "data": {"eval": "countdown_dev"},
            "eval": {"limit": 3, "samples": 2},
        }
        return tiny_config(models["untied"], folder / name, settings, *overrides)

    return named


@pytest.fixture(scope="module")
def lone_prompt(models):
    return f"model={models['tied']}", "rollout.prompts=1"


@pytest.fixture(scope="module")
def pair(folder, models, updates, config, lone_prompt):
    def faulty(name):
        return tiny_config(models["untied"], folder / name, FAULTY)

    train(config("begun alone", "steps=1"))
    runs = {
        "unbroken": partial(run, config("unbroken")),
        "lone prompt": partial(run, config("lone prompt", *lone_prompt)),
        "lora run": partial(run, config("lora run", *LORA_RUN)),
        "bf16 run": partial(run, config("bf16 run", *BF16_RUN, "ledger.every=1")),
        "bf16 probes": partial(run, config("bf16 probes", *BF16_RUN, "ledger.probes=2")),
        "begun alone": partial(run, config("begun alone")),
        "signalled": partial(run, config("signalled", "eval.every=0"), mishap="signal this rank"),
        "failed": partial(run, config("failed"), mishap="fail"),
        "diverged": partial(run, faulty("diverged"), fault="advantages at 2"),
        "overflowed": partial(run, faulty("overflowed"), fault="weights at 2"),
        "damaged": partial(damaged_and_resumed, config("damaged", "checkpoint.every=1", "steps=2", "eval.every=3")),
        # Last, since it ends the launcher.
        "cancelled": partial(run, config("cancelled", "steps=1000", "eval.every=0"), mishap="signal the launcher"),
    }
    return on_two_ranks(updates | runs, folder)


@pytest.fixture(scope="module")
def alone(config):
    return train(config("alone")).folder


def assert_same_metrics(rows, expected):
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        # A run that starts with evaluation off has no scores of its first weights.
        wanted = {key: value for key, value in wanted.items() if key in row or not key.startswith("initial/")}
        assert row == pytest.approx(wanted, rel=1e-3, abs=1e-5)


def distance(tensor, expected):
    return ((tensor - expected).norm() / expected.norm().clamp(min=1e-30)).item()


def assert_same_run(folder, expected):
    assert_same_metrics(read_metrics(folder), read_metrics(expected))
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder / "model", output_loading_info=True)
    assert not any(report.values())
    wanted = transformers.AutoModelForCausalLM.from_pretrained(expected / "model")
    # An update moves a weight by about 3e-3.
    torch.testing.assert_close(model.state_dict(), wanted.state_dict(), rtol=0, atol=2e-4)


def test_the_uneven_rollout_splits_unevenly():
    responses = [response for group in UNEVEN.groups() for response in group.responses]
    assert [len(schedule(responses, rows, BUDGET, 2, True)) for rows in (range(6), range(6, 11))] == [2, 5]


@pytest.mark.parametrize("name", UPDATES)
def test_an_update_on_two_ranks_equals_one_process(pair, updates, name):
    (first, second), expected = pair(name), updates[name](ALONE)
    assert first["metrics"] == second["metrics"]
    assert first["state"] == second["state"]
    assert_same_metrics(first["metrics"], expected["metrics"])
    assert distance(first["gradients"], expected["gradients"]) < 1e-4
    assert distance(first["weights"], expected["weights"]) < 1e-5
    assert expected["gradients"].any() == (name != "no rank has a pass")


@pytest.mark.parametrize("name", sorted(BUILT_IN.keys() - {"grpo"}))
def test_the_method_acted_in_that_update(pair, name):
    assert pair(name)[0]["metrics"][-1]["touched_frac"] > 0


@pytest.mark.parametrize("name", ["tied, ledger, kl, recomputed", "lora"])
def test_tokens_have_the_same_shares_on_two_ranks(pair, updates, name):
    expected = updates[name](ALONE)["shares"].tokens
    assert max(distance(rank["shares"].tokens, expected) for rank in pair(name)) < 1e-3


def test_the_controller_acts_alike_on_both_ranks(pair):
    first, second = ([row["control/alpha"] for row in rank["metrics"]] for rank in pair("controller"))
    assert first == second
    assert len(set(first)) == 3


def test_each_rank_holds_half_of_the_weights(pair):
    assert [rank["local_weights"] for rank in pair("grpo")] == [len(pair("grpo")[0]["weights"]) / 2] * 2


def test_bf16_keeps_fp32_weights_and_nearly_the_same_gradient(pair, updates):
    sharded, expected = pair("bf16")[0], updates["bf16"](ALONE)
    assert sharded["weights"].dtype == sharded["gradients"].dtype == torch.float32
    assert distance(sharded["gradients"], expected["gradients"]) < 0.05


def test_a_bf16_run_samples_and_trains(pair, alone):
    rows = read_metrics(pair("bf16 run")[0].folder)
    assert rows[0]["entropy"] == pytest.approx(read_metrics(alone)[0]["entropy"], rel=0.05)
    assert all(row["grad_norm"] > 0 for row in rows)


def test_in_bf16_no_change_of_entropy_is_given_as_measured(pair):
    for row in read_metrics(pair("bf16 run")[0].folder):
        assert {"ledger/covariance", "ledger/predicted_param"} <= row.keys()
        assert not {"ledger/measured", "ledger/resampling"} & row.keys()
    assert all(isinstance(error, UserError) and "rounding hides" in str(error) for error in pair("bf16 probes"))


def test_a_whole_run_and_its_model_equal_one_process(pair, alone):
    assert_same_run(pair("unbroken")[0].folder, alone)


def test_a_lora_run_and_its_merged_model_equal_one_process(pair, config):
    assert_same_run(pair("lora run")[0].folder, train(config("lora run alone", *LORA_RUN)).folder)


def test_a_run_with_fewer_prompts_than_ranks(pair, config, lone_prompt):
    assert_same_run(pair("lone prompt")[0].folder, train(config("lone prompt alone", *lone_prompt)).folder)


def test_a_signal_to_one_rank_stops_both_at_the_same_step(pair):
    assert [(outcome.step, outcome.signal) for outcome in pair("signalled")] == [(1, signal.SIGUSR2)] * 2


@pytest.mark.parametrize(("name", "cause"), [("diverged", "advantages"), ("overflowed", "weights")])
def test_divergence_on_one_rank_fails_both(pair, folder, name, cause):
    assert [f"step 2: NaN or overflow in the {cause}" in str(error) for error in pair(name)] == [True, True]
    assert json.loads((folder / name / "run.json").read_text())["state"] == "failed"
    assert [path.name for path in (folder / name / "checkpoints").iterdir()] == ["step-000001"]


def test_both_ranks_fall_back_when_one_shard_is_damaged(pair, alone):
    resumed = pair("damaged")[0].folder
    assert "__1_0.distcp does not match" in (resumed / "warnings.jsonl").read_text()
    assert_same_run(resumed, alone)


def test_a_signal_to_torchrun_saves_both_at_the_same_step(pair):
    first, second = pair("cancelled")
    assert first == second
    assert first.signal == signal.SIGTERM
    assert (first.folder / "checkpoints" / f"step-{first.step:06d}" / "state.pt").exists()


def test_a_run_saved_on_two_ranks_continues_on_one(pair, folder, config, alone):
    shutil.copytree(pair("signalled")[0].folder, folder / "continued")
    continued = train(config("continued", "eval.every=20")).folder
    assert len(json.loads((continued / "run.json").read_text())["launches"]) == 2
    assert_same_run(continued, alone)


def test_a_run_saved_on_one_rank_continues_on_two(pair, alone):
    assert_same_metrics(read_metrics(pair("begun alone")[0].folder)[1:], read_metrics(alone)[1:])


def test_an_error_on_one_rank_ends_both_and_is_recorded(pair, folder):
    for error in pair("failed"):
        assert isinstance(error, UserError)
        assert "no luck on rank 1" in str(error)
    record = json.loads((folder / "failed" / "run.json").read_text())
    assert record["state"] == "failed"
    assert "ValueError" in record["error"] and "no luck" not in record["error"]
