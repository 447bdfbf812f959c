"""The committed results, and all that is made from them."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from synthetic_runs import write_bare_run, write_eval, write_lines
from tiny import read_metrics, tiny_config, tiny_settings

from analysis.findings.effects import best_tried
from analysis.findings.experiment import Results, has_findings, load_findings
from analysis.findings.pages import pages
from analysis.archives import SUFFIX, read_archive, write_archive
from analysis.plots.style import paper_style, plotted_digest
from analysis.results import final_result
from analysis.runs import load_runs
from experiments import collect, probing
from experiments.entropy_dynamics import first_order
from experiments.flexible_control import schedule_effect, threshold_effect
from experiments.map.field import FOUR_UPDATES, ON_POLICY
from experiments.map.signs import excess_errors
from experiments.map.tasks import TASKS, load_task
from experiments.pretrained import addition
from rft import UserError, train
from rft.commands import demo
from rft.files import write_json
from rft.methods import build_algorithm
from rft.run.sameness import stored_config
from rft.sweep.expand import load_sweep

ROOT = Path(__file__).parents[2]
EXPERIMENTS = sorted(filter(has_findings, ROOT.glob("experiments/*")))
SWEEPS = [(path.parent.name, path) for path in sorted(ROOT.glob("sweeps/lab/*/*.yaml"))]
SWEEPS += [("headline", ROOT / "sweeps/lab/headline.yaml")]


@pytest.fixture(scope="module")
def found():
    return {experiment: load_findings(experiment) for experiment in EXPERIMENTS}


def test_no_table_is_stale(found):
    stale = [page for page, text in pages(found, ROOT / "README.md").items() if page.read_text("utf-8") != text]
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


def test_score_tables_have_the_seeds_that_the_rule_names(found):
    for experiment, findings in found.items():
        for table in findings.tables:
            if "tuning" not in table.name and "seeds" in table.rows[0].labels:
                expected = "3" if experiment.name == "pretrained" or table.name == "filter" else "5"
                assert {row.labels["seeds"] for row in table.rows} == {expected}, table.name


@pytest.mark.parametrize(("experiment", "sweep"), SWEEPS, ids=lambda part: getattr(part, "stem", part))
def test_the_results_are_those_of_the_sweep_file(experiment, sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    runs = load_sweep(sweep, tmp_path, {}).runs
    pack = ROOT / "experiments" / experiment / "results" / (sweep.stem + SUFFIX)
    configs = {run.name: run.config for run in read_archive(pack)}
    assert sorted(configs) == sorted(run.folder.name for run in runs)
    for run in runs:
        # As resuming reads it, with the settings and options that were added since.
        write_json(tmp_path / "config.yaml", configs[run.folder.name])
        stored = stored_config(tmp_path).model_dump(mode="json")
        stored["method"] = build_algorithm(stored["method"]).resolved()
        planned = run.config.model_dump(mode="json")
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
        assert (run.config.seed >= 100) == bool(re.search("tuning|gains|pilot|survey|preview", sweep.stem))


@pytest.mark.parametrize(
    ("experiment", "reported", "tries"),
    [
        *(("entropy_dynamics", name, f"tune_{name}") for name in ("clip_b", "clip_v")),
        *(("entropic", name, f"tune_{name}") for name in ("entropic", "aec", "clip_cov", "dmmpt")),
        ("flexible_control", "entropy_bonus", "tune_"),
        *(("steering", f"long_{name}", f"tune_long_{name}") for name in ("grpo", "steer", "entropic")),
        ("steering", "long_entropy_dynamics", "tune_long_clip"),
        ("steering", "long_flexible_control", "tune_long_schedule"),
        *(("steering", f"decay_{name}", f"tune_decay_{name}") for name in ("grpo", "steer")),
    ],
)
def test_the_reported_setting_is_the_one_that_tuning_chose(experiment, reported, tries):
    results = ROOT / "experiments" / experiment / "results"
    prefix = "decay_" if reported.startswith("decay_") else ""
    tried = Results(results / f"{prefix}tuning{SUFFIX}").arms(tries)
    best = max(tried, key=lambda arm: final_result(arm).scores(1).mean() + final_result(arm).scores(16).mean())
    run = Results(results / f"{prefix}scores{SUFFIX}").arm(reported)
    assert len(tried) == (6 if experiment == "steering" or reported == "entropic" else 3)
    for key in best.settings:
        assert not key.startswith(("method.", "optim.", "steps")) or run.settings[key] == best.settings[key], key


@pytest.mark.parametrize("method", ["grpo", "entropic", "track", "maxrl", "pkpo"])
def test_the_headline_and_the_demo_use_the_setting_that_tuning_chose(method):
    results = Results(ROOT / "experiments/headline/results")
    tried = [arm for arm in results.arms("tune_") if arm.settings["method.name"] == method]
    best = max(tried, key=lambda arm: final_result(arm).scores(1).mean() + final_result(arm).scores(16).mean())
    for key in ("optim.lr", "optim.decay"):
        assert results.arm(method).settings[key] == best.settings[key]
    rates = [arm.settings["optim.lr"] for arm in tried]
    assert min(rates) < best.settings["optim.lr"] < max(rates)
    if method in ("grpo", "track"):
        assert demo.RUNS[f"paths-{method}"]["optim.lr"] == best.settings["optim.lr"]


@pytest.mark.parametrize("name", TASKS)
def test_the_map_reports_each_contenders_best_rate_and_none_lies_at_an_edge(name):
    task = load_task(Results(ROOT / "experiments/map/results"), name)
    for method, reported in task.arms.items():
        tried = [arm for arm in task.tried if arm.method == method]
        best = max(tried, key=lambda arm: final_result(arm).scores(1).mean() + final_result(arm).scores(16).mean())
        rates = [arm.settings["optim.lr"] for arm in tried]
        assert min(rates) < reported.settings["optim.lr"] == best.settings["optim.lr"] < max(rates)
        assert best_tried(tried) is best


@pytest.mark.parametrize(
    ("experiment", "name"),
    [
        *(("map", f"field_{name}") for name in (*ON_POLICY, *(f"{method}_4" for method in FOUR_UPDATES))),
        ("pretrained", "smollm2_grpo"),
    ],
)
def test_the_field_and_the_pretrained_grpo_have_their_best_rate_and_none_lies_at_an_edge(experiment, name):
    folder = ROOT / "experiments" / experiment / "results"
    tuning, reported = ("field_tuning", "field") if experiment == "map" else ("tuning", "controllers")
    tried = Results(folder / (tuning + SUFFIX)).arms(f"tune_{name}_lr")
    rates, rate = [arm.settings["optim.lr"] for arm in tried], best_tried(tried).settings["optim.lr"]
    assert min(rates) < Results(folder / (reported + SUFFIX)).arm(name).settings["optim.lr"] == rate < max(rates)


def test_a_sign_is_judged_on_tasks_that_its_line_was_not_fitted_to():
    signs = np.array([0.0, 1, 2, 3])
    assert excess_errors(signs, 3 * signs) == pytest.approx([-6, -2, -2, -6])
    # The first three lie on a line that gives the last 3, and their mean is 1.
    assert excess_errors(signs, np.array([0.0, 1, 2, -1]))[3] == pytest.approx(4 - 2)


def test_results_are_small_name_a_clean_commit_and_hold_no_absolute_path():
    files = [path for path in ROOT.glob("experiments/*/results/**/*") if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 15e6
    for run in (run for path in files for run in read_archive(path)):
        assert not re.search(r"""["' =]/\w+/""", json.dumps([run.config, run.record, run.evaluations])), run.name
        assert re.fullmatch("[0-9a-f]{40}", run.record["commit"]), run.name


def test_a_packed_run_reads_as_the_run_did(tiny_model, tmp_path):
    config = tiny_config(
        tiny_model, tmp_path / "run", {"data.eval": ["countdown_test"], "eval": {"limit": 4, "every": 2}}
    )
    train(config)
    write_archive(pack := tmp_path / f"sweep{SUFFIX}", [collect.packed(tmp_path / "run")])
    run, copy = load_runs([tmp_path / "run", pack])
    assert (copy.name, copy.settings, copy.record) == ("run", run.settings | {"out": "run"}, run.record)
    assert copy.metrics.equals(run.metrics.map(lambda value: float(f"{value:.5g}")))
    assert [(e.step, list(e.correct)) for e in copy.evaluations] == [
        (e.step, list(e.correct)) for e in run.evaluations[::2]
    ]


def test_a_model_that_was_only_evaluated_is_packed_without_its_files_folder(tmp_path):
    write_eval(tmp_path / "model", [1, 0, 8], label="custom", source="gsm8k=/data/sets/test.jsonl")
    write_archive(pack := tmp_path / f"sweep{SUFFIX}", [collect.packed(tmp_path / "model")])
    (copy,) = load_runs([pack])
    assert (copy.method, [list(e.correct) for e in copy.evaluations]) == (None, [[1, 0, 8]])
    assert next(read_archive(pack)).evaluations[0]["source"] == "gsm8k=test.jsonl"


def test_a_thinned_pack_keeps_the_ends_and_the_evaluated_steps(tmp_path):
    run = write_bare_run(tmp_path / "run", steps=9)
    rows = [{"step": step, "entropy": step / 10, "loss": 1} for step in range(1, 10)]
    write_lines(run / "metrics.jsonl", [*rows[:2], rows[2] | {"eval/set/avg@8": 0.5}, *rows[3:]])
    write_archive(pack := tmp_path / f"sweep{SUFFIX}", [collect.packed(run, ["entropy", "eval/*"], every=4)])
    (copy,) = load_runs([pack])
    assert list(copy.metrics) == ["entropy", "eval/set/avg@8"]
    assert copy.series("entropy").to_dict() == {1: 0.1, 3: 0.3, 4: 0.4, 8: 0.8, 9: 0.9}


def test_one_sweep_is_packed_alone_and_unfinished_runs_replace_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    folders = collect.sources("entropic/gains", tmp_path / "runs")["gains"]
    for folder in folders:
        write_bare_run(folder)
    collect.collect("entropic/gains", tmp_path / "runs", tmp_path)
    (pack,) = (tmp_path / "entropic/results").iterdir()
    before = pack.read_bytes()
    assert len(load_runs([pack])) == len(folders)
    write_lines(folders[0] / "metrics.jsonl", [{"step": 1, "entropy": 1}])
    with pytest.raises(UserError, match="is missing"):
        collect.collect("entropic", tmp_path / "runs", tmp_path)
    assert pack.read_bytes() == before


def test_the_threshold_effect_probe_follows_grpo_and_its_branches_start_level(tiny_model, tmp_path):
    settings = {"steps": 2, "optim": {"lr": 1e-2, "updates": 4, "epochs": 4}}
    probing.record(
        threshold_effect.three_ways, tmp_path / "probe", None, tiny_settings(tiny_model, tmp_path / "probe"), settings
    )
    probed = read_metrics(tmp_path / "probe")
    for name in ("grpo", "dynamic_upper"):
        train(tiny_config(tiny_model, tmp_path / name, settings, {"method.name": name, "ledger.every": 1}))
    grpo, upper = (
        [row["ledger/measured"] for row in read_metrics(tmp_path / name)] for name in ("grpo", "dynamic_upper")
    )
    assert [row["ledger/measured"] for row in probed] == grpo
    assert probed[0]["upper/ledger/measured"] == upper[0] != grpo[0]


@pytest.mark.parametrize("method", ["grpo", "id"])
def test_the_schedule_effect_probe_follows_the_run_and_adds_nothing_to_grpo(tiny_model, tmp_path, method):
    settings = {"steps": 4, "method.name": method, "optim": {"lr": 1e-2, "updates": 4, "epochs": 4}}
    settings["ledger"] = {"every": 0, "probes": 4}
    probe = tmp_path / "probe"
    probing.record(schedule_effect.against_grpo, probe, None, tiny_settings(tiny_model, probe), settings)
    train(tiny_config(tiny_model, tmp_path / "run", settings))
    probed, plain = read_metrics(probe), read_metrics(tmp_path / "run")
    assert [row["entropy"] for row in probed] == [row["entropy"] for row in plain]
    for row, attributed in zip(probed, plain, strict=True):
        parts = row["change/grpo"], row["change/added"], row["change/prefixes"]
        assert sum(parts) == pytest.approx(attributed["ledger/probes/measured"], abs=1e-5)
        assert row["change/prefixes"] == pytest.approx(attributed["ledger/probes/prefixes"], abs=1e-5)
    assert any(row["change/added"] for row in probed) == (method == "id")


def test_the_first_order_probe_shrinks_its_errors_with_its_steps(tiny_model, tmp_path):
    settings = {"steps": len(first_order.RATES), "optim.lr": first_order.RATES[-1]}
    probing.record(
        first_order.against_step_size, tmp_path / "probe", None, tiny_settings(tiny_model, tmp_path / "probe"), settings
    )
    rows = read_metrics(tmp_path / "probe")
    for key in ("error/single_logit", "error/policy_gradient"):
        assert rows[1][key] / rows[0][key] == pytest.approx(10, rel=0.01)
    assert rows[2]["error/weights"] < 0.05


@pytest.mark.parametrize(
    ("completion", "reward"),
    [(" 85", 1), (" 85.", 1), ("85\n2", 1), (" 850", 0), (" 85.5", 0), (" 8", 0), (" a 85", 0)],
)
def test_addition_is_right_only_if_it_starts_with_the_sum(completion, reward):
    assert addition.reward(completion, "85") == reward


def test_addition_holds_out_no_training_pair_in_either_order():
    pairs = [frozenset(pair) for split in addition.splits().values() for pair in split]
    assert len(set(pairs)) == len(pairs)
