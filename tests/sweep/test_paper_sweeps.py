"""The files in sweeps/paper/, at each scale."""

import os
import subprocess
import sys

import pytest
from sweeping import ROOT

from rft.cli import main
from rft.evaluation.protocols import PROTOCOLS
from rft.settings import flatten
from rft.sweep.expand import Choices, load_sweep

PUBLISHED = {
    "entropy_dynamics": {"rollout.prompts": 64, "rollout.samples": 16, "rollout.temperature": 1, "optim.lr": 4e-7},
    "flexible_control": {"steps": 400, "rollout.prompts": 512, "rollout.samples": 8, "optim.weight_decay": 0.1},
    "entropic": {"steps": 2000, "rollout.prompts": 512, "rollout.max_new_tokens": 8192, "rollout.temperature": 0.6},
}
SHORT_CONTEXTS = {"Qwen/Qwen2.5-Math-7B": 4096, "microsoft/phi-4": 16384}


def file_of(paper):
    return ROOT / "sweeps" / "paper" / f"{paper}.yaml"


@pytest.mark.parametrize(("scale", "most_gb"), [("paper", 50), ("small", 12)])
@pytest.mark.parametrize("paper", PUBLISHED)
def test_the_dry_run_prices_every_job_and_has_no_gated_set(paper, scale, most_gb, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["sweep", str(file_of(paper)), "--dry-run", "--scale", scale]) == 0
    output = capsys.readouterr()
    *jobs, total = (line.split() for line in output.out.partition("\n\n")[0].splitlines()[1:])
    assert "warning" not in output.err and "for want of" not in output.out
    assert max(float(job[8]) for job in jobs if job[2] != "-") <= most_gb
    if scale == "small":
        assert {job[5] for job in jobs if job[2] != "-"} == {"1"}
        assert float(total[10].split("-")[1]) <= 24
    runs = load_sweep(file_of(paper), tmp_path, {}, Choices(scale)).runs
    assert not [run for run in runs if "phi" in run.config.model or "track" in run.folder.name]
    assert not [entry for run in runs for entry in run.evaluations if "gpqa" in entry.data]


@pytest.mark.parametrize("paper", PUBLISHED)
def test_the_settings_are_the_papers_and_suit_every_model(paper, tmp_path):
    runs = load_sweep(file_of(paper), tmp_path, {}, Choices(only=["*"])).runs
    assert PUBLISHED[paper].items() <= dict(flatten(runs[0].config.model_dump())).items()
    for run in runs:
        config = run.config
        assert config.grader.strict is not False
        lengths = [(PROTOCOLS[e.protocol].sampling | e.overrides)["max_new_tokens"] for e in run.evaluations]
        longest = config.data.max_prompt_tokens + max([config.rollout.max_new_tokens, *lengths])
        assert longest <= SHORT_CONTEXTS.get(config.model, longest)
        assert all(entry.folder_name.removesuffix("-best") == paper for entry in run.evaluations)


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("paper", PUBLISHED)
def test_track_can_be_chosen_beside_the_papers_methods(paper, scale, tmp_path):
    grpo, *_, track = load_sweep(file_of(paper), tmp_path, {}, Choices(scale, only=["grpo", "track"], seeds=[0])).runs
    assert (track.config.method["name"], track.config.method["advantage"]["name"]) == ("track", "maxrl")
    shared = {"model", "steps", "data", "rollout", "optim"}
    assert track.config.model_dump(include=shared) == grpo.config.model_dump(include=shared)
    assert track.evaluations == grpo.evaluations


def test_a_smoke_test_goes_from_the_raw_files_to_the_claims(benchmark_files, tmp_path):
    """In a process of its own, since jobs have the environment of a process's first sweep."""
    only = ["--only", "on_policy_grpo", "--only", "on_policy_entropic"]
    command = ["sweep", str(file_of("entropic")), "--scale", "smoke", "--local", *only, "--out", str(tmp_path)]
    environment = os.environ | {"RFT_DATA": str(benchmark_files)}
    result = subprocess.run([sys.executable, "-m", "rft", *command], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "its scores mean nothing" in result.stderr
    written = tmp_path / "analysis" / "paper"
    assert "mean nothing" in (written / "claims.md").read_text()
    assert (written / "table1.tex").exists() and list(written.glob("figure*.pdf"))
