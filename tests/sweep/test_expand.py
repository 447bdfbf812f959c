"""Expanding and checking a sweep file."""

import argparse
from pathlib import Path

import pytest
from sweeping import AWKWARD, ROOT, write_sweep

from rft import UserError, load_config
from rft.cli import main
from rft.commands import eval as eval_command
from rft.evaluation.options import Options
from rft.sweep.expand import Choices, load_sweep
from rft.sweep.records import Goal, Records
from rft.sweep.resources import read_profile, resources_for


def expand(folder, profile=None, choices=None, **keys):
    sweep = load_sweep(write_sweep(folder, "some/model", **keys), folder / "study", profile or {}, choices)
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
        Records(run.folder).prepare(run.config, Goal(4, []))
        assert load_config(Records(run.folder).config) == run.config
        assert run.config.data.system == text


def test_an_evaluation_takes_any_setting_of_rft_eval_and_passes_only_those_given(tmp_path):
    settings = {"max_new_tokens": 9, "top_p": 0.5, "chat": False, "instruction": AWKWARD, "system": None}
    settings["vllm"] = {"engine": {"max_num_seqs": 4}}
    (run,) = expand(tmp_path, eval=[{"data": "aime24", "protocol": "entropic", **settings}]).values()
    eval_command.add_arguments(parser := argparse.ArgumentParser())
    args = parser.parse_intermixed_args(["model", *run.evaluations[0].arguments()])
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
            "over 5,000 runs",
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
        ({"slurm": {"sbatch": {"gpus-per-task": 4}}}, "so that each gets a rank"),
        ({"slurm": {"gpus": 12}}, "must fill nodes of 8 GPUs"),
        ({"slurm": {"gpus": 8, "nodes": 2}}, "goes without `nodes`"),
        ({"eval": [{"data": ["aime24"], "checkpoint": "best"}]}, "is chosen on data.eval"),
        ({"prepare": {"a": {"data": "absent.jsonl"}}, "set": {"data.train": "a"}}, "there is no file absent.jsonl"),
        ({"prepare": {"a": {"data": "dapo", "pass_rate": ["1/0", 1]}}}, "prepare.a.pass_rate"),
        ({"prepare": {"a": {"data": "dapo", "pass_rate": [1, 0]}}}, "prepare.a.pass_rate"),
        ({"scales": {"small": {"sett": {}}}}, "sett"),
        ({"analysis": {"papr": "entropic"}}, "papr"),
        ({"only": ["absent"]}, "matches no run"),
        ({"slurm": {"setup": ["module load cuda"]}}, "put it in a profile"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(tmp_path, capsys, keys, message):
    file = write_sweep(tmp_path, "some/model", **keys)
    assert main(["sweep", str(file), "--local", "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


PARTS = {
    "7b": {"grid": {"method.name": ["grpo", "dr_grpo"]}},
    "math_7b": {"grid": {"method.name": ["grpo"]}},
    "phi4": {"grid": {"method.name": ["grpo"]}, "optional": True},
}


@pytest.mark.parametrize(
    ("patterns", "kept"),
    [
        ([], "7b_grpo 7b_dr_grpo math_7b_grpo"),
        (["7b"], "7b_grpo 7b_dr_grpo"),
        (["7b_grpo_seed0", "math*"], "7b_grpo math_7b_grpo"),
        (["dr_grpo"], "7b_dr_grpo"),
        (["*grpo*"], "7b_grpo 7b_dr_grpo math_7b_grpo"),
        (["phi4"], "phi4_grpo"),
        (["phi4_grpo"], "phi4_grpo"),
        (["*phi*"], "phi4_grpo"),
    ],
)
def test_only_keeps_the_runs_named_and_an_optional_part_must_be_named(tmp_path, patterns, kept):
    assert list(expand(tmp_path, choices=Choices(only=patterns), runs=PARTS)) == [f"{n}_seed0" for n in kept.split()]


def test_an_optional_evaluation_is_chosen_by_its_label(tmp_path):
    entries = [{"data": "aime24"}, {"data": "gpqa", "label": "gated", "optional": True}]
    for patterns, sets in {("7b",): [["aime24"]], ("7b", "gated"): [["aime24"], ["gpqa"]]}.items():
        runs = expand(tmp_path, choices=Choices(only=patterns), runs=PARTS, eval=entries)
        assert [[entry.data for entry in run.evaluations] for run in runs.values()] == [sets] * 2


def test_a_scale_goes_over_the_file_and_the_command_line_over_everything(tmp_path):
    keys = {
        "runs": {"1.5b": {"optim.kl": 0.1, "optim.warmup": 1}, "other": {}},
        "grid": {"optim.lr": [1e-4, 2e-4]},
        "seeds": [0],
        "scales": {"small": {"set": {"steps": 7}, "runs": {"1.5b": {"optim.warmup": 2}}, "only": ["1.5b"]}},
    }
    choices = Choices("small", set=["optim.lr=0.5", "optim.kl=0.3", "slurm.gpus=2"], seeds=[5, 6])
    runs = expand(tmp_path, choices=choices, **keys)
    assert list(runs) == ["1.5b_lr-0.5_seed5", "1.5b_lr-0.5_seed6"]
    run = runs["1.5b_lr-0.5_seed6"]
    optim = run.config.optim
    assert (run.config.steps, optim.lr, optim.kl, optim.warmup, run.resources.ranks) == (7, 0.5, 0.3, 2, 2)
    assert [run.config.steps for run in expand(tmp_path, **keys).values()] == [4] * 4
    with pytest.raises(UserError, match="Did you mean small"):
        expand(tmp_path, choices=Choices("smal"), **keys)


@pytest.mark.parametrize(
    ("profile", "section", "ranks", "options"),
    [
        ({}, {"gpus_per_node": "a100:4"}, (1, 4), {"gpus_per_node": "a100:4"}),
        ({}, {"gpus_per_node": 2, "nodes": 3}, (3, 6), {"gpus_per_node": "2"}),
        ({}, {"gpus": 16}, (2, 16), {"gpus_per_node": "8"}),
        ({"gpus_per_node": "a100:4"}, {"gpus": 16}, (4, 16), {"gpus_per_node": "a100:4"}),
        ({"gpus_per_node": "a100:4"}, {"gpus": 1}, (1, 1), {"gpus_per_node": "a100:1"}),
        ({"sbatch": {"gres": "gpu:4"}}, {}, (1, 4), {"gres": "gpu:4"}),
        ({"sbatch": {"gres": "gpu"}}, {}, (1, 1), {"gres": "gpu:1"}),
        ({"sbatch": {"gres": "tmp:9G,gpu:1g.5gb:4"}}, {"gpus": 2}, (1, 2), {"gres": "tmp:9G,gpu:1g.5gb:2"}),
        ({"sbatch": {"gres": "gpu:2080ti:4"}}, {"gpus_per_node": 2}, (1, 2), {"gres": "gpu:2080ti:2"}),
        ({"sbatch": {"gres": "tmp:9G"}}, {}, (1, 1), {"gres": "tmp:9G"}),
    ],
)
def test_each_gpu_gets_a_rank_however_the_site_asks_for_it(profile, section, ranks, options):
    resources = resources_for(profile, section)
    assert (resources.node_count, resources.ranks) == ranks
    assert resources.sbatch_options() == {"cpus_per_task": 2, **options}


@pytest.mark.parametrize("keys", [{"runs": dict.fromkeys(range(5001))}, {"grid": {"steps": [*range(5001)]}}])
def test_a_file_past_the_limit_is_refused_before_the_slow_reader_sees_it(tmp_path, monkeypatch, keys):
    monkeypatch.setattr("rft.sweep.file.read_yaml", None)
    with pytest.raises(UserError, match="over 5,000 runs"):
        expand(tmp_path, **keys)


@pytest.mark.parametrize("profile", sorted(ROOT.glob("slurm/*.yaml")), ids=lambda path: path.stem)
@pytest.mark.parametrize("path", sorted(ROOT.glob("sweeps/example*.yaml")), ids=lambda path: path.stem)
def test_the_examples_load(path, profile, tmp_path):
    assert load_sweep(path, tmp_path, read_profile(str(profile))).runs
