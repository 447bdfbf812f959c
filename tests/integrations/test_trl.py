"""Our methods inside the real TRL."""

import re
from functools import partial
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import peft
import pytest
import torch
from in_trl import TEMPERATURE, odd_share, recorded_training, replayed, trained_on_a_rank, trl_trainer
from parts import distance, plain_model, plain_scores
from two_ranks import on_two_ranks

from rft import UserError
from rft.integrations.trl.scorer import Scorer
from rft.lab.arithmetic import verify_countdown
from rft.policy import resolve_model

ENTROPIC = {"name": "entropic", "target": 0.9, "relative": True, "tau": 0.05, "ki": 0.3}
CLIP_B = {"name": "clip_b", "mu": 0.3}
ACCUMULATING = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 8}
OWN = """
import rft

class Own(rft.GRPO):
    def loss(self, tokens):
        late = tokens.position / tokens.length + tokens.token % 2
        return super().loss(tokens).plus(late * (tokens.logp - tokens.ref_logp + tokens.ref_entropy * tokens.s_centred))
"""


def assert_same_training(model, out, method, passes=1, ours=None, **changes):
    """Two rollouts, each with `passes` updates."""
    trainer = trl_trainer(model, out, method, num_iterations=passes, max_steps=2 * passes, **changes)
    theirs = recorded_training(trainer)
    expected = replayed(model, theirs.rollouts, method, {"optim": {"updates": passes, "epochs": passes}}, ours or {})
    assert len(theirs.gradients) == 2 * passes
    for gradient, wanted in zip(theirs.gradients, expected.gradients, strict=True):
        assert distance(gradient, wanted) < 1e-3
    for logged, wanted in zip(theirs.logs[passes - 1 :: passes], expected.logs, strict=True):
        keys = [key for key in wanted if re.match("entropy|control/|clip/|filter/|dropped_frac", key)]
        assert {key: logged[key] for key in keys} == pytest.approx({key: wanted[key] for key in keys}, 1e-2, 1e-5)
    return theirs


@pytest.mark.parametrize("batching", [{}, ACCUMULATING], ids=["whole", "accumulated"])
@pytest.mark.parametrize(
    ("method", "passes"),
    [({"name": "grpo"}, 1), (CLIP_B, 1), ({"name": "id"}, 2), (ENTROPIC, 1)],
    ids=["grpo", "clip_b", "id", "entropic"],
)
def test_the_gradient_is_that_of_our_trainer(tiny_model, tmp_path, method, passes, batching):
    theirs = assert_same_training(tiny_model, tmp_path, method, passes, **batching)
    acts = {"clip_b": "filter/clip_b", "id": "clip_frac", "entropic": "control/alpha"}.get(method["name"], "entropy")
    assert theirs.logs[-1][acts] != 0


@pytest.mark.parametrize(
    ("method", "passes"),
    [
        ({"name": "gspo", "clip_low": 0.9, "clip_high": 3, "filters": [{"name": "clip_v", "mu": 0.5}]}, 2),
        ({"name": "kl_cov", "share": 0.2, "aggregation": "fixed_length"}, 2),
        ({"name": "track", "target": 1.1, "relative": True}, 1),
        ({"name": "track", "target": 0.9, "relative": True, "actuator": "discriminator"}, 1),
        ({"name": "track", "advantage": "maxrl", "cooling": 0.5}, 1),
        ({"advantage": "dapo", "objective": "sapo", "control": "repo_r", "zeta": 0.04}, 2),
    ],
    ids=["gspo with clip_v", "kl_cov", "track", "track by the discriminator", "track on maxrl", "three parts"],
)
def test_so_it_is_for_methods_that_need_more(tiny_model, tmp_path, method, passes):
    assert_same_training(tiny_model, tmp_path, method, passes, **ACCUMULATING)


def test_and_for_a_users_method_with_a_kl_term_and_truncated_responses_masked(tiny_model, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    changes = {"beta": 0.5, "use_bias_correction_kl": False, "mask_truncated_completions": True}
    ours = {"optim.kl": 0.5, "rollout.mask_truncated": True}
    theirs = assert_same_training(tiny_model, tmp_path, {"name": f"{tmp_path}/own.py:Own"}, 1, ours, **changes)
    assert theirs.logs[-1]["dropped_frac"] > 0 and theirs.logs[-1]["kl"] > 0


def test_the_documented_example_trains_with_trls_defaults(tiny_model, tmp_path, monkeypatch):
    """They include bf16 and gradient checkpointing."""
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    code = re.search(r"## Inside TRL.*?```python\n(.*?)```", page, re.DOTALL)[1]
    changes = {
        "HuggingFaceTB/SmolLM2-135M": tiny_model,
        "max_steps=200": "max_steps=3, use_cpu=True, logging_steps=1",
        "reward_funcs=right_sum": "reward_funcs=[right_sum, odd_share]",
    }
    for old, new in changes.items():
        code = code.replace(old, new)
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"odd_share": odd_share})
    first, *_, last = names["trainer"].state.log_history[:-1]
    assert first["control/floor"] > 0 and last["control/target"] > 0 and last["control/alpha"] > 0


def test_grpo_is_trls_own_when_a_rollout_is_split_over_updates(tiny_model, tmp_path):
    """TRL divides by an update's expected share of the rollout's tokens, so only the direction is the same."""
    settings = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "steps_per_generation": 4}
    trainers = [trl_trainer(tiny_model, tmp_path, "grpo", learning_rate=0, **settings) for _ in range(2)]
    trainers[1]._compute_loss = super(type(trainers[1]), trainers[1])._compute_loss
    records = []
    for trainer in trainers:
        torch.manual_seed(0)
        records.append(recorded_training(trainer).gradients)
    for ours, theirs in zip(*records, strict=True):
        assert distance(ours / ours.norm(), theirs / theirs.norm()) < 1e-3


def test_with_adapters_the_initial_model_is_the_base(tiny_model, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    adapters = peft.LoraConfig(r=2, target_modules="all-linear")
    trainer = trl_trainer(tiny_model, tmp_path, f"{tmp_path}/own.py:Own", peft_config=adapters, learning_rate=0.03)
    last = recorded_training(trainer).rollouts[-1]
    expected = plain_scores(plain_model(tiny_model), last, TEMPERATURE)[0].float()
    torch.testing.assert_close(trainer._rollout.ref_logp, expected, rtol=0, atol=1e-4)
    assert (trainer._rollout.logp - expected).abs().max() > 0.1


def test_it_resumes_with_the_controllers_state(tiny_model, tmp_path):
    def run(name, resume=None, method=ENTROPIC):
        saving = {"save_strategy": "steps", "save_steps": 1}
        trainer = trl_trainer(tiny_model, tmp_path / name, method, max_steps=6, num_iterations=2, **saving)
        trainer.train(resume_from_checkpoint=resume and str(tmp_path / "unbroken" / f"checkpoint-{resume}"))
        return [(row["entropy"], row["control/alpha"]) for row in trainer.state.log_history[:-1]]

    unbroken = run("unbroken")
    assert run("between rollouts", resume=4) == unbroken
    # TRL samples the interrupted rollout anew. Its error must enter the integral once.
    (first, _), (second, _), (third, alpha) = (within := run("within a rollout", resume=3))[0], *within[3:5]
    goal = 0.9 * first
    assert alpha == pytest.approx(third - goal + 0.3 * (first - goal + second - goal))
    assert run("by its name alone", resume=4, method="entropic") == unbroken
    with pytest.raises(UserError, match=r"ki=0\.3"):
        run("other", resume=4, method=ENTROPIC | {"ki": 0.1})


def test_evaluation_and_unscored_responses_leave_the_method_alone(tiny_model, tmp_path):
    def sometimes(completion_ids, **_):
        return [None, *odd_share(completion_ids)[1:]]

    trainer = trl_trainer(tiny_model, tmp_path, ENTROPIC, sometimes, max_steps=1)
    assert recorded_training(trainer).gradients[0].isfinite().all()
    assert torch.equal(trainer._selection.kept, trainer._rollout.response != 0)
    before = dict(trainer.algorithm.control.state)
    assert "eval_reward" in trainer.evaluate(trainer.train_dataset.select(range(2)))
    assert trainer.algorithm.control.state == before


@pytest.mark.parametrize(
    ("method", "changes", "named"),
    [
        ("ppo", {}, "ppo needs a critic"),
        ("dapo", {}, "dapo samples groups again"),
        ("grpo", {"top_p": 0.9}, "top_p=0.9"),
        ("grpo", {"top_k": 5}, "top_k=5"),
        ("grpo", {"min_p": 0.1}, "min_p=0.1"),
        ("grpo", {"repetition_penalty": 1.1}, "repetition_penalty=1.1"),
        ("grpo", {"generation_kwargs": {"typical_p": 0.5}}, "typical_p=0.5"),
        ("id", {}, "num_iterations"),
        ("grpo", {"loss_type": "sapo", "epsilon_high": 0.28}, "loss_type='sapo'.*\n.*epsilon_high=0.28.*clip_high"),
        ("grpo", {"steps_per_generation": 3, "gradient_accumulation_steps": 2}, "steps_per_generation"),
        ({"name": "entropic", "targt": 1}, {}, "targt"),
        (ENTROPIC | {"name": "entropi"}, {}, "entropic"),
        ("track", {"optim": "sgd"}, "optim=adamw_torch"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tiny_model, tmp_path, method, changes, named):
    with pytest.raises(UserError, match=named):
        trl_trainer(tiny_model, tmp_path, method, **changes).train()


def test_two_processes_take_the_gradient_of_one(tiny_model, tmp_path):
    methods = [ENTROPIC | {"filters": [{"name": "clip_v", "mu": 0.5}]}, {"name": "track", "target": 5}]
    batching = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4}
    jobs = {method["name"]: partial(trained_on_a_rank, tiny_model, tmp_path, method, batching) for method in methods}
    pair = on_two_ranks(jobs, tmp_path)
    for method in methods:
        first, second = pair(method["name"])
        assert first.rollouts[0][:8] != first.rollouts[0][8:]
        assert first.logs[-1]["control/alpha"] == second.logs[-1]["control/alpha"] != 0
        for gradient, wanted in zip(
            first.gradients, replayed(tiny_model, first.rollouts, method).gradients, strict=True
        ):
            assert distance(gradient, wanted) < 1e-3


def test_entropic_holds_its_target_on_a_lab(tmp_path):
    def countdown(completions, answer, **_):
        return list(map(verify_countdown, completions, answer))

    # The gains of sweeps/lab/countdown.yaml.
    method = {"name": "entropic", "target": 0.5, "tau": 0.5, "kp": 20, "ki": 1, "anti_windup": True}
    lab = {"eos": 0, "temperature": 1.0, "learning_rate": 5e-4, "max_steps": 100}
    batch = {"num_generations": 8, "per_device_train_batch_size": 128}
    trainer = trl_trainer(resolve_model("lab:countdown"), tmp_path, method, countdown, "countdown", **lab, **batch)
    logs = recorded_training(trainer).logs
    first, last = ({key: fmean(row[key] for row in part) for key in part[0]} for part in (logs[:10], logs[-20:]))
    assert first["entropy"] > 0.75 and last["entropy"] == pytest.approx(0.5, rel=0.05)
    assert last["control/alpha"] < -0.2, "it is holding entropy up"
    assert last["reward"] > first["reward"] + 0.1


def test_scoring_the_whole_vocabulary_keeps_one_copy_of_the_logits():
    logits, kept = torch.randn(500, 300, requires_grad=True), {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        Scorer(SimpleNamespace(temperature=0.7))._score_in_chunks(logits, torch.zeros(500, dtype=torch.long))
    assert logits.nbytes <= sum(kept.values()) < 1.1 * logits.nbytes
