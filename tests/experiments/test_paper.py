"""`python -m analysis paper`, on invented runs whose scores are known."""

import csv
import fnmatch
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import write_bare_run, write_eval, write_lines

from analysis.cli import main
from analysis.findings.claims import PERCENT, POINTS, Effect, Noise, above
from analysis.findings.effects import as_one_set
from analysis.paper import NAMES, load_paper
from analysis.paper.description import Scores, Times
from analysis.paper.figures import with_reflection
from analysis.paper.lookup import Arms, arms_of
from analysis.paper.printed import Published
from analysis.paper.reproduction import reproduce
from analysis.runs import load_runs
from analysis.stats import difference, mean_of_seeds
from rft.sweep.expand import Choices, load_sweep

SETS = {"math500": 40, "amc": 20, "aime24": 10, "aime25": 10, "olympiadbench": 30, "omni_math": 30}
MODEL = "Qwen/Qwen3-8B-Base"


def write_scores(folder, right, step, label, **changes):
    """Every problem of a set has `right` of 8, but for the first, which has none. So small sets score lower."""
    for name, problems in SETS.items():
        write_eval(folder, [0] + [right] * (problems - 1), step, name, label=label, model=MODEL, **changes)


def score(right, sets=SETS):
    return np.mean([100 * right / 8 * (1 - 1 / SETS[name]) for name in sets])


def write_trained(folder, method, seed, last, best=None, **changes):
    run = write_bare_run(folder.with_name(f"{folder.name}_seed{seed}"), method, seed, model=MODEL, **changes)
    write_eval(run, [7] * 10, 20, "aime24", samples=16, model=MODEL)
    if changes.get("state") != "failed":
        write_scores(run, last, 20, "entropic")
    if best:
        write_scores(run, best, 10 + 2 * seed, "entropic-best")
    return run


def cells(path, metric="avg"):
    lines = csv.DictReader(path.read_text().splitlines())
    return {(x["Model"], x["Method"], x["benchmark"]): x for x in lines if x["metric"].startswith(metric)}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    sweep = tmp_path_factory.mktemp("sweep")
    write_scores(sweep / "untrained", 1, None, "entropic")
    for seed in range(3):
        write_trained(sweep / "on_policy_grpo", "grpo", seed, last=2, best=3)
        write_trained(sweep / "on_policy_entropic", "entropic", seed, last=4, best=5)
        write_trained(sweep / "off_policy_grpo", "grpo", seed, last=2, best=7)
        write_trained(sweep / "mine_50%_&co", "track", seed, last=3, best=4)
        write_trained(sweep / "nemotron_entropic", "entropic", seed + 1, last=6)
    write_trained(sweep / "on_policy_nsr", "nsr", 0, last=1, best=2)
    write_trained(sweep / "on_policy_nsr", "nsr", 1, last=8, state="failed")
    assert main(["paper", "entropic", str(sweep)]) == 0
    return sweep / "analysis/paper"


def test_table_1_has_the_best_checkpoints_and_table_2_the_last(made):
    first, second, ours = cells(made / "table1.csv"), cells(made / "table2.csv"), "Qwen3-8B-Base (ours)"
    for method, right in (("Untrained", 1), ("GRPO", 3), ("EntroPIC", 5), ("NSR", 2), ("mine_50%_&co", 4)):
        assert float(first[ours, method, "AIME24"]["value"]) == pytest.approx(score(right, ["aime24"]), abs=1e-3)
        assert float(first[ours, method, "Overall"]["value"]) == pytest.approx(score(right), abs=1e-3)
    assert float(second[ours, "GRPO", "Overall"]["value"]) == pytest.approx(score(2), abs=1e-3)
    assert first["Qwen3-8B-Base (published)", "EntroPIC", "AIME24"]["printed"] == "42.3"
    assert "GRPO 10, 12, 14" in (made / "table1.md").read_text()


def test_each_models_best_is_bold_and_a_failed_seed_shows(made):
    rows = [line for line in (made / "table1.md").read_text().splitlines() if line.startswith("| Qwen")]
    ours = {row.split("|")[2].strip(): row for row in rows if "(ours)" in row}
    assert f"**{score(5):.1f}**" in ours["EntroPIC"]
    assert "**" not in ours["GRPO"]
    assert "1 of 2" in ours["NSR"]
    assert "**58.7**" in rows[-1]
    assert "on_policy_nsr_seed1 (failed)" in (made / "claims.md").read_text()


def test_claims_have_both_gains_and_say_what_is_lacking(made):
    lines = (made / "claims.md").read_text().splitlines()

    def line(start):
        return next(line for line in lines if line.startswith(f"| {start}"))

    beats = line("EntroPIC beats GRPO on avg@k")
    assert f"{score(5) - score(3):+.1f} points" in beats
    assert "published +3.5" in beats
    assert "**reproduced**" in beats
    assert "needs on_policy_aec | **inconclusive**" in line("It beats NSR and AEC")
    assert f"{score(6) - score(1):+.1f} points" in line("It improves a model")
    assert "only more problems" in line("It beats GRPO on pass@k")
    assert "**reproduced**" in line("Not in the paper: mine")
    assert "`rft sweep sweeps/paper/entropic.yaml --only plug_and_play`" in line("Figure 7")
    by_set = next(line for line in lines if "(published)" in line and "EntroPIC over GRPO, avg@k" in line)
    assert {"+8.0", "+3.6"} <= {cell.strip() for cell in by_set.split("|")}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_tables_compile(made, tmp_path):
    inputs = "".join(rf"\input{{{path}}}" for path in sorted(made.glob("*.tex")))
    source = rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source)
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1000:]
    assert "Overfull" not in done.stdout


def test_a_withheld_score_gives_no_verdict(tmp_path):
    for seed in range(3):
        write_trained(tmp_path / "on_policy_grpo", "grpo", seed, last=2)
        write_scores(
            write_trained(tmp_path / "on_policy_entropic", "entropic", seed, 5), 5, 20, "entropic", timeouts=60
        )
    claim = reproduce(load_paper("entropic"), load_runs([tmp_path])).claims[0]
    assert claim.verdict == "inconclusive"
    assert "timed out" in claim.tests[0].effect.doubts[0]


def test_runs_of_one_name_with_other_settings_are_refused(tmp_path, capsys):
    write_bare_run(tmp_path / "a/7b_grpo_seed0")
    write_bare_run(tmp_path / "b/7b_grpo_seed1", steps=30)
    assert main(["paper", "entropy_dynamics", str(tmp_path)]) == 2
    assert "7b_grpo differ in more than their seed" in capsys.readouterr().err


def test_reflection_words_are_counted_in_evaluations_or_else_in_samples(tmp_path):
    run = write_bare_run(tmp_path / "on_policy_grpo_seed0")
    write_lines(run / "samples/step-000010.jsonl", [{"completion": "Wait, wait. However"}, {"completion": "awaits"}])

    def counts():
        (arm,) = Arms(load_paper("entropic"), load_runs([run])).by_name.values()
        return with_reflection(arm).runs[0].series("reflection").to_dict()

    assert counts() == {10: 1.5}
    write_lines(run / "evals/step-000020/aime24.jsonl", [{"completion": "Let me verify"}])
    assert counts() == {20: 1}


@pytest.mark.parametrize("name", NAMES)
def test_a_smoke_run_with_nothing_learnt_gives_every_item_and_says_that_it_means_nothing(name, tmp_path):
    paper = load_paper(name)
    names = {arm.rpartition("|")[2].replace("[!5]*", "3").replace("*", "1") for x in paper.items for arm in arms_of(x)}
    keys = "reward grad_norm clip_frac dropped_frac clip/upper clip/lower control/alpha control/miss ledger/measured"
    zeros = dict.fromkeys([*keys.split(), "ledger/s_star", "ledger/s_centred", "ledger/covariance"], 0.0)
    for arm in names:
        run = write_bare_run(tmp_path / f"{arm}_seed0", steps=2, options={"mu": 1, "phase_ratio": 0.5})
        row = zeros | {"entropy": 1.0, "control/target": 0.1, "time/step": 1.0}
        write_lines(run / "metrics.jsonl", [row | {"step": step} for step in (1, 2)])
        write_lines(run / "samples/step-000002.jsonl", [{"completion": ""}])
        for step in (0, 2):
            write_eval(run, [0, 0], step, "aime24")
    made = reproduce(paper, load_runs([tmp_path]), smoke=True)
    assert made.figures.keys() | made.tables.keys() == {item.name for item in paper.items}
    assert all(claim.tests and not claim.lacks for claim in made.claims)
    assert all("mean nothing" in table.title for parts in made.tables.values() for table in parts)
    assert "mean nothing" in next(iter(made.figures.values()))().get_suptitle()
    assert "mean nothing" in made.page()
    assert "nan" not in made.page().split()


@pytest.mark.parametrize("name", NAMES)
def test_published_cells_are_numbers_and_overall_is_their_mean(name):
    paper = load_paper(name)
    for item in (item for item in paper.items if isinstance(item, Scores) and not isinstance(item, Times)):
        published = Published.read(paper, item)
        assert published.cells.keys() <= item.rows.keys()
        for methods in published.cells.values():
            for method, row in methods.items():
                mean = np.mean([float(row[name, "avg"]) for name in published.sets])
                # The table's note names this one misprint.
                misprint = (item.name, method) == ("table3", "EntroPIC")
                assert (abs(float(row.get(("overall", "avg"), mean)) - mean) < 0.11) != misprint


def test_the_mean_of_sets_weighs_them_equally_and_its_interval_covers_the_truth():
    rng, sizes, gains, hits = np.random.default_rng(0), (30, 30, 500), (0.2, -0.1, 0.05), []
    for _ in range(400):
        by_seed = rng.normal(0, 0.02, (3, 1))
        sets = [
            gain + by_seed + rng.normal(0, 0.2, size) + rng.normal(0, 0.1, (3, size))
            for gain, size in zip(gains, sizes, strict=True)
        ]
        estimate = difference(as_one_set(sets), np.zeros((3, sum(sizes))), same_seeds=True)
        assert estimate.mean == pytest.approx(np.mean([scores.mean() for scores in sets]))
        hits.append(estimate.low < np.mean(gains) < estimate.high)
    assert 0.92 < np.mean(hits) < 0.98


@pytest.mark.parametrize(("mean", "verdict"), [(0.1, "reproduced"), (-0.03, "not reproduced")])
def test_the_seeds_that_would_settle_a_test_are_the_fewest_that_do(mean, verdict):
    def with_seeds(seeds):
        values = mean + 0.2 * stats.zscore(np.arange(seeds), ddof=1)
        return above("", Effect(mean_of_seeds(values), PERCENT, Noise(seeds, 0.2)))

    needed = with_seeds(3).seeds_to_settle
    assert (with_seeds(needed - 1).verdict, with_seeds(needed).verdict) == ("inconclusive", verdict)


def test_no_number_of_seeds_settles_what_the_problems_leave_open():
    estimate = mean_of_seeds([-0.01, 0.02, 0.05])
    assert above("", Effect(estimate, POINTS, Noise(3, 0.03, floor=0.025))).seeds_to_settle == np.inf


@pytest.mark.parametrize("name", NAMES)
def test_the_commands_for_the_missing_items_train_every_arm_that_they_lack(name, tmp_path):
    paper = load_paper(name)
    chosen = re.findall(r"--only ([\w-]+)", reproduce(paper, []).page())
    file = Path(__file__).parents[2] / "sweeps/paper" / f"{name}.yaml"
    trained = [run.folder.name for run in load_sweep(file, tmp_path, {}, Choices(only=chosen)).runs]
    wanted = {arm.rpartition("|")[2] for item in paper.items for arm in arms_of(item)}
    assert [arm for arm in wanted if not fnmatch.filter(trained, f"{arm}_seed*")] == []
