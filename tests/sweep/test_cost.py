"""The dry run's figures, against published times and against real run folders."""

import json

import pytest
import transformers
from sweeping import ROOT, write_sweep
from tiny import read_metrics

import rft
from rft.cli import main
from rft.sweep.cost import GB, Rates, Shape, estimate, find_shape
from rft.sweep.expand import load_sweep
from rft.sweep.stages import plan

QWEN_7B = {"vocab_size": 152064, "hidden_size": 3584, "intermediate_size": 18944, "num_hidden_layers": 28}
QWEN_7B |= {"num_attention_heads": 28, "num_key_value_heads": 4}
# Hours and minutes on 8 H100s, for Qwen2.5-Math-7B and Qwen2.5-7B: arXiv 2602.09782, Table 2.
PUBLISHED_TIMES = {"grpo": ("17:24", "27:18"), "clip_higher": ("18:01", "29:47"), "clip_cov": ("18:41", "26:15")}
PUBLISHED_TIMES |= {"id": ("18:36", "27:55"), "did": ("17:44", "26:30"), "od": ("18:14", "27:49")}


def only_job(folder, model="a/model", **keys):
    (job,) = plan(load_sweep(write_sweep(folder, model, **keys), folder / "out", {}))
    return job


def test_each_time_in_flexible_controls_table_2_lies_in_our_range(tmp_path):
    sweep = load_sweep(ROOT / "sweeps/paper/flexible_control.yaml", tmp_path, {})
    jobs = {job.folder.name: job for job in plan(sweep)}
    for method, times in PUBLISHED_TIMES.items():
        for model, time in zip(("math_7b", "7b"), times, strict=True):
            job = jobs[f"{model}_{method}_seed0"]
            low, high = estimate(job, find_shape(job.model, sweep.file.shapes), Rates()).gpu_hours
            hours, minutes = map(int, time.split(":"))
            assert low < 8 * (hours + minutes / 60) < high <= 4.01 * low


@pytest.mark.parametrize("keep_optimizer", [True, False])
def test_tokens_and_disk_are_those_of_a_real_run(tmp_path, tiny_model, keep_optimizer):
    job = only_job(tmp_path, tiny_model, set={"checkpoint": {"every": 1, "keep_optimizer": keep_optimizer}})
    run = rft.train(job.config).folder
    parameters = transformers.AutoModelForCausalLM.from_pretrained(tiny_model).num_parameters()
    assert find_shape(tiny_model, {}).parameters == parameters
    cost = estimate(job, Shape(parameters=parameters, response_tokens=(6, 8)), Rates())
    assert cost.tokens[0] <= sum(row["tokens"] for row in read_metrics(run)) <= cost.tokens[1]
    stored = sum(path.stat().st_size for path in run.rglob("*") if path.suffix in (".safetensors", ".distcp"))
    # Each tensor has a header, which a tiny model does not dwarf.
    assert 1 <= stored / (cost.kept_disk_gb * GB) < 1.5


@pytest.mark.parametrize("settings", [{"method.name": "track"}, {"method.control": "track"}, {"optim.kl": 0.1}])
def test_memory_counts_the_copy_of_the_initial_model(tmp_path, settings):
    jobs = [only_job(tmp_path, set=each, slurm={"gpus": 8}) for each in (settings, {})]
    with_copy, without = (estimate(job, Shape(parameters=8e9), Rates()).memory_gb for job in jobs)
    assert with_copy - without == pytest.approx(4)


def test_a_dry_run_totals_what_it_can_says_what_it_cannot_and_takes_measured_rates(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rollout = {"prompts": 100, "samples": 10, "max_new_tokens": 1000}
    keys = {"grid": {"model": ["a/stated", "a/unknown"]}, "shapes": {"a/stated": QWEN_7B}, "seeds": [0, 1]}
    file = write_sweep(tmp_path, "a/model", set={"steps": 36, "rollout": rollout}, slurm={"gpus": 16}, **keys)
    rates = {"source": "measured on a card", "parameters": 7.6e9, "sampling": 1000, "training": 500}
    (tmp_path / "rft-check.json").write_text(json.dumps({"rates": rates}))
    assert main(["sweep", str(file), "--dry-run"]) == 0
    output = capsys.readouterr().out
    _, stated, _, unknown, _, total = (line.split() for line in output.splitlines()[:6])
    assert stated[1:8] == ["pending", "a/stated", "36", "2", "8", "240", "-"]
    # 3.6 to 14.4 million tokens, at 3 ms each.
    assert (stated[9:11], unknown[9:11], total[9:11]) == (["3.6-14", "3-12"], ["3.6-14", "-"], ["14-58", "6-24"])
    assert "measured on a card" in output and "for want of a size: a/unknown" in output
    assert not (tmp_path / "runs").exists()
