"""Expanding and checking a sweep file, and the dry run."""

import argparse
import json
from pathlib import Path

import pytest
import transformers
from sweeping import AWKWARD, ROOT, write_sweep

from rft import load_config
from rft.cli import main
from rft.commands import eval as eval_command
from rft.evaluation.options import Options
from rft.sweep.expand import load_sweep
from rft.sweep.memory import GB, Shape, estimate, find_shape
from rft.sweep.records import Records
from rft.sweep.resources import read_profile

QWEN_7B = {
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
}


def expand(folder, profile=None, **keys):
    sweep = load_sweep(write_sweep(folder, "some/model", **keys), folder / "study", profile or {})
    return {run.folder.name: run for run in sweep.runs}


def test_named_runs_times_grid_times_seeds(tmp_path):
    runs = expand(
        tmp_path,
        runs={"plain": None, "clip": {"method.name": "clip_b", "grid": {"method.mu": [1, 2.5]}, "steps": 9}},
        grid={"optim": {"lr": [1e-4]}},
        seeds=[0, 3],
    )
    labels = ["plain_lr-0.0001", "clip_mu-1_lr-0.0001", "clip_mu-2.5_lr-0.0001"]
    assert list(runs) == [f"{label}_seed{seed}" for label in labels for seed in (0, 3)]
    config = runs["clip_mu-2.5_lr-0.0001_seed3"].config
    assert (config.method["mu"], config.optim.lr, config.steps, config.seed) == (2.5, 1e-4, 9, 3)
    assert (Path(config.out).parent, config.wandb.group) == (tmp_path / "study", "study")


def test_editing_the_file_renames_no_run(tmp_path):
    before = expand(tmp_path, grid={"steps": [5], "method.name": ["grpo"]})
    after = expand(tmp_path, grid={"method.name": ["clip_b", "grpo"], "steps": [4, 5]}, seeds=[1, 0])
    assert list(before) == ["grpo_steps-5_seed0"]
    assert after["grpo_steps-5_seed0"].config == before["grpo_steps-5_seed0"].config


def test_any_text_gets_a_safe_name_and_reaches_the_run_unchanged(tmp_path):
    texts = [AWKWARD, "a b", "a/b", "../a", "1e3", "null", "[1]", "two\nlines", "x" * 300, ""]
    runs = expand(tmp_path, grid={"data.system": texts})
    for text, (name, run) in zip(texts, runs.items(), strict=True):
        assert name.replace("-", "_").replace(".", "_").isidentifier() and len(name) < 60
        Records(run.folder).prepare(run.config, run.goal)
        assert load_config(Records(run.folder).config) == run.config
        assert run.config.data.system == text


def test_an_evaluation_takes_any_setting_of_rft_eval_and_passes_only_those_given(tmp_path):
    settings = {"max_new_tokens": 9, "top_p": 0.5, "chat": False, "instruction": AWKWARD, "system": None}
    settings["vllm"] = {"engine": {"max_num_seqs": 4}}
    (run,) = expand(tmp_path, eval=[{"data": "aime24", "protocol": "entropic", **settings}]).values()
    eval_command.add_arguments(parser := argparse.ArgumentParser())
    args = parser.parse_intermixed_args(["model", *run.goal.evaluations[0]])
    assert (args.data, args.protocol, args.label) == (["aime24"], "entropic", None)
    assert Options(**eval_command.overrides_of(args)).model_dump(exclude_unset=True) == settings


def test_resources_layer_as_profile_then_sweep_then_run(tmp_path):
    profile = read_profile("example")
    runs = expand(tmp_path, profile, slurm={"gpus_per_node": 8, "timeout_min": 60}, runs={"a": {"slurm.nodes": 2}})
    resources = runs["a_seed0"].resources
    assert (resources.partition, resources.timeout_min, resources.ranks) == ("gpu", 60, 16)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"gird": {}}, "Did you mean grid?"),
        ({"grid": {"optim.lrr": [1]}}, "unknown setting optim.lrr"),
        ({"grid": {"optim.lr": [1e-4, -1]}}, "run lr--1: optim.lr"),
        ({"grid": {"steps": 3}}, "grid.steps must be a list"),
        ({"grid": {"steps": []}}, "grid.steps must be a list"),
        (
            {"grid": {f"key{n}": [*range(10)] for n in range(12)}},
            "1,000,000,000,000 runs, and a sweep may have 5,000",
        ),
        ({"seeds": [1, 1]}, "two runs would be named run_seed1"),
        ({"seeds": [1], "set": {"seed": 2}}, "seed: give a sweep's seeds once"),
        ({"set": {"out": "x"}}, "names each run's folder itself"),
        ({"base": "absent.yaml"}, "neither a file nor a preset"),
        ({"set": {"data.train": "absent.jsonl"}}, "there is no file absent.jsonl"),
        ({"set": {"reward": "absent.py:f"}}, "there is no file absent.py"),
        ({"set": {"model": "./absent"}}, "there is no folder ./absent"),
        ({"set": {"rollout.backend": "vllm", "vllm.tensor_parallel": 2}}, "must divide the run's 1 ranks"),
        ({"eval": [{"data": ["aime24"], "protocol": "entropik"}]}, "Did you mean entropic?"),
        ({"eval": [{"data": ["aime2024"]}]}, "Did you mean aime24?"),
        ({"eval": [{"data": ["aime24"], "max_tokens": 9}]}, "Did you mean max_new_tokens?"),
        ({"eval": [{"data": ["aime24"], "label": "step-1"}]}, "leave `step-` to the trainer"),
        ({"eval": [{"data": ["aime24"], "reward": "absent.py:f"}]}, "there is no file absent.py"),
        ({"eval": [{"data": ["aime24"], "vllm.tensor_parallel": 2}]}, "must divide the run's 1 ranks"),
        ({"eval": [{"data": ["aime24"], "samples": n} for n in (2, 4)]}, "written twice to evals/custom"),
        ({"slurm": {"timeout_min": 5, "warning_s": 300}}, "longer than warning_s"),
        ({"slurm": {"partition": "gpu\necho"}}, "slurm.partition"),
        ({"slurm": {"setup": ["module load cuda"]}}, "put it in a profile"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, keys, message):
    file = write_sweep(tmp_path, "some/model", **keys)
    assert main(["sweep", str(file), "--local", "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_dry_run_estimates_what_it_can_and_says_what_it_cannot(tmp_path, capsys):
    models = {"grid": {"model": ["a/stated", "a/unknown"]}, "shapes": {"a/stated": QWEN_7B}}
    file = write_sweep(tmp_path, "a/model", slurm={"nodes": 2, "gpus_per_node": 8}, **models)
    assert main(["sweep", str(file), "--dry-run", "--out", str(tmp_path / "out")]) == 0
    output = capsys.readouterr()
    _, stated, unknown = output.out.splitlines()
    assert stated.split()[1:8] == ["pending", "a/stated", "4", "2", "8", "240", "-"]
    assert "update" in stated and unknown.endswith("unknown")
    assert "no memory estimate for a/unknown" in output.err
    assert not (tmp_path / "out").exists()


def test_the_shape_counts_a_real_models_matrices(tiny_model):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    assert find_shape(tiny_model, {}).parameters == sum(p.numel() for p in model.parameters() if p.ndim == 2)


def test_a_mixture_of_experts_gets_no_estimate(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(QWEN_7B | {"num_experts": 64}))
    assert find_shape(str(tmp_path), {}) is None


def test_sixteen_bytes_a_parameter_are_shared_between_gpus():
    config, shape = load_config("lab"), Shape(**QWEN_7B)
    saved = estimate(config, shape, 4).update - estimate(config, shape, 8).update
    assert saved == pytest.approx(16 * 7.615e9 / 8 / GB, rel=1e-3)


@pytest.mark.parametrize("profile", sorted(ROOT.glob("slurm/*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("path", sorted(ROOT.glob("sweeps/example*.yaml")), ids=lambda path: path.stem)
def test_the_examples_load(path, profile, tmp_path):
    assert load_sweep(path, tmp_path, read_profile(str(profile))).runs


def test_the_estimate_leaves_vllm_its_share():
    def need(*overrides):
        return estimate(load_config("lab", "rollout.backend=vllm", *overrides), Shape(**QWEN_7B), 8)

    weights_and_moments, copy_in_bf16 = 3 + 12 * 7.615e9 / 8 / GB, 2 * 7.615e9 / GB
    assert need("vllm.memory_fraction=0.9").rollout == pytest.approx(10 * weights_and_moments, rel=0.01)
    assert need("vllm.memory_fraction=0.1").rollout == pytest.approx(10 * copy_in_bf16, rel=0.01)
    assert need("vllm.sleep=false").update == pytest.approx(2 * need().update)
