"""The committed results, and all that is made from them."""

import json
import re
from functools import partial
from pathlib import Path

import pytest
from PIL import Image
from synthetic_runs import write_bare_run, write_eval, write_lines
from tiny import read_metrics, tiny_config, tiny_settings

from analysis.archives import SUFFIX, read_archive, write_archive
from analysis.findings.effects import best_tried
from analysis.findings.experiment import Results, has_findings, load_findings
from analysis.findings.pages import pages
from analysis.plots.style import paper_style, plotted_digest
from analysis.runs import load_runs
from experiments import collect, probing
from experiments.entropy_dynamics import first_order, shares
from rft import UserError, train
from rft.files import write_json
from rft.methods import build_algorithm
from rft.run.stored import stored_config
from rft.sweep.expand import load_sweep

ROOT = Path(__file__).parents[2]
EXPERIMENTS = sorted(filter(has_findings, ROOT.glob("experiments/*")))
SWEEPS = [(path.parent.name, path) for path in sorted(ROOT.glob("sweeps/lab/*/*.yaml"))]


@pytest.fixture(scope="module")
def found():
    return {experiment: load_findings(experiment) for experiment in EXPERIMENTS}


def test_no_table_is_stale(found):
    stale = [page for page, text in pages(found).items() if page.read_text("utf-8") != text]
    assert stale == [], "run `make tables`"


def test_the_figures_are_those_that_the_findings_draw_and_cite(found):
    drawn = {f"{experiment.name}/{name}" for experiment, findings in found.items() for name in findings.figures}
    cited = {
        f"{path.name}/{claim.figure}" for path, findings in found.items() for claim in findings.claims if claim.figure
    }
    committed = {path.relative_to(ROOT / "figures").as_posix() for path in ROOT.glob("figures/**/*.png")}
    assert committed == {f"{name}.png" for name in drawn}
    assert cited <= drawn


def test_no_figure_is_stale(found):
    """tests/analysis/test_plots.py checks the numbers that each kind of panel plots."""
    stale = []
    for experiment, findings in found.items():
        for name, draw in findings.figures.items():
            with paper_style(), Image.open(ROOT / "figures" / experiment.name / f"{name}.png") as committed:
                if committed.info.get("Plotted") != plotted_digest(draw()):
                    stale.append(f"{experiment.name}/{name}")
    assert stale == [], "run `make figures`"


@pytest.mark.parametrize(("experiment", "sweep"), SWEEPS, ids=lambda part: getattr(part, "stem", part))
def test_the_results_are_those_of_the_sweep_file(experiment, sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    runs = load_sweep(sweep, tmp_path, {}).runs
    archive = ROOT / "experiments" / experiment / "results" / (sweep.stem + SUFFIX)
    configs = {run.name: run.config for run in read_archive(archive)}
    assert sorted(configs) == sorted(run.folder.name for run in runs)
    for run in runs:
        # As resuming reads it, with the settings and options that were added since.
        write_json(tmp_path / "config.yaml", configs[run.folder.name])
        stored = stored_config(tmp_path).model_dump(mode="json")
        stored["method"] = build_algorithm(stored["method"]).resolved()
        planned = run.config.model_dump(mode="json")
        # Stored runs had no limit on the prompts that do not fit, and in these all do.
        stored["data"]["max_too_long"] = planned["data"]["max_too_long"]
        for key in (
            "model",
            "seed",
            "own_warm_start",
            "paths",
            "steps",
            "reward",
            "method",
            "data",
            "rollout",
            "optim",
        ):
            assert stored[key] == planned[key], f"{run.folder.name}: {key}"
        assert (run.config.seed >= 100) == bool(re.search("tuning|gains", sweep.stem))


@pytest.mark.parametrize(
    ("experiment", "reported", "tries"),
    [
        *(("entropy_dynamics", name, f"tune_{name}") for name in ("clip_b", "clip_v")),
        *(("entropic", name, f"tune_{name}") for name in ("entropic", "aec", "clip_cov", "dmmpt")),
        ("flexible_control", "noisy_entropy_bonus", "tune_"),
    ],
)
def test_the_reported_setting_is_the_one_that_tuning_chose(experiment, reported, tries):
    results = ROOT / "experiments" / experiment / "results"
    tried = Results(results / f"tuning{SUFFIX}").arms(tries)
    best = best_tried(tried)
    run = Results(results / f"scores{SUFFIX}").arm(reported)
    assert len(tried) == (6 if reported == "entropic" else 3)
    for key in best.settings:
        assert not key.startswith(("method.", "optim.", "steps")) or run.settings[key] == best.settings[key], key


def test_results_are_small_name_a_clean_commit_and_hold_no_absolute_path():
    files = [path for path in ROOT.glob("experiments/*/results/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 15e6
    for run in (run for path in files for run in read_archive(path)):
        assert not re.search(r"""["' =]/\w+/""", json.dumps([run.config, run.record, run.evaluations])), run.name
        assert re.fullmatch("[0-9a-f]{40}", run.record["commit"]), run.name


def test_an_archived_run_reads_as_the_run_did(tiny_model, tmp_path):
    config = tiny_config(
        tiny_model, tmp_path / "run", {"data.eval": ["countdown_test"], "eval": {"limit": 4, "every": 2}}
    )
    train(config)
    write_archive(archive := tmp_path / f"sweep{SUFFIX}", [collect.archived(tmp_path / "run")])
    run, copy = load_runs([tmp_path / "run", archive])
    assert (copy.name, copy.settings, copy.record) == ("run", run.settings | {"out": "run"}, run.record)
    assert copy.metrics.equals(run.metrics.map(lambda value: float(f"{value:.5g}")))
    assert [(e.step, list(e.correct)) for e in copy.evaluations] == [
        (e.step, list(e.correct)) for e in run.evaluations[::2]
    ]


def test_a_model_that_was_only_evaluated_is_archived_without_its_files_folder(tmp_path):
    write_eval(tmp_path / "model", [1, 0, 8], label="custom", source="gsm8k=/data/sets/test.jsonl")
    write_archive(archive := tmp_path / f"sweep{SUFFIX}", [collect.archived(tmp_path / "model")])
    (copy,) = load_runs([archive])
    assert (copy.method, [list(e.correct) for e in copy.evaluations]) == (None, [[1, 0, 8]])
    assert next(read_archive(archive)).evaluations[0]["source"] == "gsm8k=test.jsonl"


def test_a_thinned_archive_keeps_the_ends_and_the_evaluated_steps(tmp_path):
    run = write_bare_run(tmp_path / "run", steps=9)
    rows = [{"step": step, "entropy": step / 10, "loss": 1} for step in range(1, 10)]
    write_lines(run / "metrics.jsonl", [*rows[:2], rows[2] | {"eval/set/avg@8": 0.5}, *rows[3:]])
    write_archive(archive := tmp_path / f"sweep{SUFFIX}", [collect.archived(run, ["entropy", "eval/*"], every=4)])
    (copy,) = load_runs([archive])
    assert list(copy.metrics) == ["entropy", "eval/set/avg@8"]
    assert copy.series("entropy").to_dict() == {1: 0.1, 3: 0.3, 4: 0.4, 8: 0.8, 9: 0.9}


def test_one_sweep_is_archived_alone_and_unfinished_runs_replace_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    folders = collect.sources("entropic/gains", tmp_path / "runs")["gains"]
    for folder in folders:
        write_bare_run(folder)
    collect.collect("entropic/gains", tmp_path / "runs", tmp_path)
    (archive,) = (tmp_path / "entropic/results").iterdir()
    before = archive.read_bytes()
    assert len(load_runs([archive])) == len(folders)
    write_lines(folders[0] / "metrics.jsonl", [{"step": 1, "entropy": 1}])
    with pytest.raises(UserError, match="is missing"):
        collect.collect("entropic", tmp_path / "runs", tmp_path)
    assert archive.read_bytes() == before


def test_the_first_order_probe_shrinks_its_errors_with_its_steps(tiny_model, tmp_path):
    settings = {"steps": len(first_order.RATES), "optim.lr": first_order.RATES[-1]}
    probing.record(
        first_order.against_step_size, tmp_path / "probe", None, tiny_settings(tiny_model, tmp_path / "probe"), settings
    )
    rows = read_metrics(tmp_path / "probe")
    for key in ("error/single_logit", "error/policy_gradient"):
        assert rows[1][key] / rows[0][key] == pytest.approx(10, rel=0.01)
    assert rows[2]["error/weights"] < 0.05


def test_the_share_probes_follow_grpo_and_the_filter_drops_tokens(tiny_model, tmp_path):
    settings = {"steps": 2, "optim.lr": 1e-2, "ledger": {"every": 0, "probes": 2}}
    probes = {
        "redone": partial(shares.attributed, steps=2, redo_every=1),
        "plain": shares.trained,
        "filtered": partial(shares.filtered, mu=0.5),
    }
    for name, probe in probes.items():
        probing.record(probe, tmp_path / name, None, tiny_settings(tiny_model, tmp_path / name), settings)
    redone, plain, filtered = (read_metrics(tmp_path / name) for name in probes)
    assert [row["entropy"] for row in redone] == [row["entropy"] for row in plain]
    assert redone[1]["spearman/exact"] == pytest.approx(1)
    assert redone[1]["redone/exact"] > 0
    assert filtered[1]["dropped_frac"] > 0
