"""What a paper asks of the tables: any baseline, any logged key, a step chosen on a dev set, and branches."""

import csv

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import amend_record, write_bare_run, write_eval, write_lines

from analysis.arms import group_arms
from analysis.cli import main
from analysis.results import select
from analysis.runs import UserError, load_runs
from analysis.stats import difference, difference_of_seeds
from analysis.tables import our_tables

AVG, ENTROPY = ("test", "avg@8"), ("logged", "entropy")


def write(folder, method="grpo", seed=0, test=None, dev=None, entropy=None, **settings):
    """`test` and `dev` give, by step, the right answers out of 8 that both of two problems get."""
    write_bare_run(folder, method, seed, **settings)
    for name, by_step in (("test", test), ("dev", dev)):
        for step, correct in (by_step or {}).items():
            write_eval(folder, [correct] * 2, step, name)
    if entropy:
        steps = range(1, settings.get("steps", 20) + 1)
        write_lines(folder / "metrics.jsonl", [{"step": step, "entropy": entropy(step)} for step in steps])
    return folder


def tables(folder, *checkpoint, **options):
    return our_tables(select(group_arms(load_runs([folder])), *checkpoint, **options))


def column(table, key):
    return {row.labels["method"]: row.cells[key].value for row in table.rows if key in row.cells}


@pytest.fixture
def sweep(tmp_path):
    write(tmp_path / "a_seed0", test={0: 1, 20: 2})
    write(tmp_path / "tuned_seed0", "clip_b", test={20: 4}, options={"mu": 2})
    write(tmp_path / "c_seed0", "clip_b", test={20: 5}, options={"mu": 3})
    write(tmp_path / "d_seed0", "od", test={20: 8})
    return tmp_path


@pytest.mark.parametrize("name", ["Clip_B (mu=2)", "Clip_B (mu=2)", "clip_b(mu=2)", "tuned", "tuned_seed0"])
def test_any_arm_is_a_baseline_by_its_label_or_its_runs_name(sweep, name):
    _, differences = tables(sweep, baseline=name)
    assert column(differences, AVG) == pytest.approx({"GRPO": -25, "Clip_B (mu=3)": 12.5, "OD": 50})
    assert differences.title == "Difference from Clip_B (points)"


def test_a_method_or_the_initial_model_is_a_baseline_too(sweep):
    assert column(tables(sweep, baseline="od")[1], AVG)["GRPO"] == pytest.approx(-75)
    assert column(tables(sweep, baseline="initial model")[1], AVG)["OD"] == pytest.approx(87.5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--baseline nothing", "There are: Initial model; GRPO; Clip_B (mu=2)"),
        ("--baseline clip_b", "fits several arms. Give one of: Clip_B (mu=2); Clip_B (mu=3)"),
        ("--metric entrpy", "no run logged entrpy. The nearest are: entropy"),
        ("--select-on dev", "no run was evaluated on dev. The sets are: test"),
        ("--select-on test", "none is left to report"),
        ("--select-on test --checkpoint best", "give one of them"),
    ],
)
def test_a_mistaken_option_gives_status_2_and_the_choices(sweep, capsys, arguments, message):
    write_lines(sweep / "a_seed0/metrics.jsonl", [{"step": 1, "entropy": 1.0}])
    assert main(["tables", str(sweep), *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_logged_key_is_a_column_with_students_interval(tmp_path):
    scales = {"grpo": [1, 2, 4], "od": [3, 5, 6]}
    for method, by_seed in scales.items():
        for seed, scale in enumerate(by_seed):
            write(tmp_path / f"in/{method}{seed}", method, seed, entropy=lambda step, s=scale: s * step * 1e-6)
    assert main(["tables", str(tmp_path / "in"), "--metric", "entropy", "--out", str(tmp_path)]) == 0
    grpo, od = (19.5e-6 * np.array(by_seed) for by_seed in scales.values())  # steps 19 and 20
    for name, values in (("scores", od), ("differences", od - grpo)):
        line = list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))[-1]
        expected = [values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()]
        assert [float(line[key]) for key in ("value", "low", "high")] == pytest.approx(expected, rel=1e-5)
        assert [line[key] for key in ("method", "metric", "seeds", "step")] == ["OD", "entropy", "3", "20"]


def test_a_logged_key_leaves_out_a_seed_that_fell_short_and_has_its_last_value_where_it_is_rare(tmp_path):
    rows = [{"step": step, "rare": 7.0 * step if step in (5, 10) else None} for step in range(1, 21)]
    write_lines(write(tmp_path / "whole") / "metrics.jsonl", rows)
    write_lines(write(tmp_path / "short", seed=1, state="failed") / "metrics.jsonl", rows[:7])
    (scores,) = tables(tmp_path, metrics=["rare"])
    cell = scores.rows[0].cells["logged", "rare"]
    assert (cell.text, cell.interval_text, scores.rows[0].labels["seeds"]) == ("70.0", "†", "1 of 2")
    assert "Left out: short (failed) has no rare at step 20." in scores.notes


def test_unpaired_seeds_get_welchs_interval():
    ours, theirs = np.random.default_rng(0).normal(size=4), np.random.default_rng(1).normal(0, 3, size=6)
    estimate = difference_of_seeds(ours, theirs, same_seeds=False)
    expected = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["dev", "data/dev.jsonl"])
def test_the_step_is_chosen_on_dev_and_reported_on_the_other_sets(tmp_path, name):
    test = {0: 0, 5: 1, 10: 2, 20: 8}
    write(tmp_path / "g0", dev={0: 8, 5: 7, 10: 5, 20: 1}, test=test, entropy=float)
    write(tmp_path / "g1", seed=1, dev={0: 8, 5: 1, 10: 5, 20: 6}, test=test, entropy=float)
    write(tmp_path / "o", "od", dev={5: 7, 10: 5, 20: 1}, test=test, entropy=float)
    write(tmp_path / "untested", "id", dev={5: 7, 20: 1}, test={20: 8})
    write(tmp_path / "no-dev", "did", test=test)
    scores, differences = tables(tmp_path, select_on=name, metrics=["entropy"])
    assert column(scores, AVG) == pytest.approx({"Initial model": 0, "GRPO": 25, "OD": 12.5})
    assert column(scores, ENTROPY) == {"GRPO": 10, "OD": 5}
    assert (column(differences, AVG), column(differences, ENTROPY)) == (pytest.approx({"OD": -12.5}), {"OD": -5})
    assert all(benchmark != "dev" for benchmark, _ in scores.columns)
    notes = " ".join(scores.notes)
    assert "has no evaluation of test at step 5" in notes and "DID has no score on" in notes


def test_a_methods_settings_are_chosen_on_dev_and_the_rest_are_listed_apart(tmp_path):
    for method, lr, dev, test in [
        ("grpo", 1, 2, 8),
        ("grpo", 2, 3, 4),
        ("od", 1, 6, 5),
        ("od", 2, 5, 7),
        ("od", 3, 8, 8),
    ]:
        write(tmp_path / f"{method}{lr}", method, dev={20: dev}, test={20: test}, optim={"lr": lr})
    # The best score of all is that of the one seed that survived.
    write(tmp_path / "lost", "od", seed=1, state="failed", optim={"lr": 3})
    scores, differences, tuning = tables(tmp_path, select_on="dev")
    assert column(scores, AVG) == pytest.approx({"GRPO (optim.lr=2)": 50, "OD (optim.lr=1)": 62.5})
    assert column(differences, AVG) == pytest.approx({"OD (optim.lr=1)": 12.5})
    assert [row.labels["reported"] for row in tuning.rows] == ["no", "yes", "yes", "no", "no"]
    assert column(tables(tmp_path, select_on="dev", baseline="grpo1")[1], AVG)["OD (optim.lr=1)"] == pytest.approx(
        -37.5
    )


def test_branches_are_one_arm_and_meet_the_baseline_at_their_own_step(tmp_path):
    for seed in range(3):
        parent = write(tmp_path / f"grpo_seed{seed}", seed=seed, test={10: 1, 15: 2 + seed, 20: 8}, entropy=float)
        start = str(parent / "checkpoints/step-000010")
        for method, steps in (("od", 5), ("id", 3)):
            scores = {0: 1, steps: 3 + seed}
            write(tmp_path / f"{method}{seed}", method, 0, scores, entropy=float, steps=steps, init_from=start)
    scores, differences = tables(tmp_path, metrics=["entropy"])
    label = "OD (init_from=GRPO at step 10, steps=5)"
    assert scores.rows[-1].labels == {"method": label, "seeds": "3", "step": "15"}
    assert column(differences, AVG) == pytest.approx({label: 12.5})
    assert column(differences, ENTROPY)[label] == 5 - 15
    assert differences.rows[-1].labels["against"] == "GRPO"
    assert any(note.startswith("Not compared: ID") for note in differences.notes)
    paired = difference(np.full((3, 2), 0.125), np.zeros((3, 2)), same_seeds=True)
    assert differences.rows[-1].cells[AVG].interval == pytest.approx((100 * paired.low, 100 * paired.high))
    assert column(tables(tmp_path, 15)[1], AVG) == pytest.approx({label: 12.5})


def test_intervals_from_two_seeds_are_flagged_on_either_side(tmp_path):
    for method, seeds in (("grpo", 2), ("od", 3)):
        for seed in range(seeds):
            write(tmp_path / f"{method}{seed}", method, seed, {20: seed})
    scores, differences = tables(tmp_path)
    assert [row.cells[AVG].interval_text[-1] for row in (*scores.rows, *differences.rows)] == ["‡", "]", "‡"]
    assert all("‡ Two seeds" in " ".join(table.notes) for table in (scores, differences))


def test_an_interval_is_never_wider_than_one_degree_of_freedom_makes_it():
    noise = np.tile([0.02, -0.02], 10)
    scores = 0.5 + np.array([noise + 0.006, -noise - 0.006])
    estimate = difference(scores, np.zeros_like(scores), same_seeds=True)
    assert 0 < estimate.high - estimate.mean <= stats.t.ppf(0.975, 1) * 0.006


@pytest.mark.parametrize("released", [False, True])
def test_a_shaped_reward_gives_no_score_and_no_difference(tmp_path, released):
    for method, reward in (("grpo", 1.0), ("od", 1.2)):
        run = write(tmp_path / method, method, reward="mine.py:f")
        if released:
            write_eval(run, [1, 2], 20, "test")
            write_lines(run / "evals/step-000020/test.jsonl", [{"reward": 0.0}, {"reward": reward}])
        else:
            write_eval(run, [1, 2], 20, "test", shaped_reward="mine.py:f" if reward != 1 else None)
            amend_record(run, non_default=[])
    scores, differences = tables(tmp_path)
    assert (column(scores, AVG), column(differences, AVG)) == ({"GRPO": 18.75, "OD": None}, {"OD": None})
    assert differences.rows[0].cells[AVG].mark == "shaped reward"
    assert "correct=" in " ".join(scores.notes)


@pytest.mark.parametrize(("correct", "mark"), [(None, "graded by plus against countdown"), ("countdown", "")])
def test_a_difference_between_two_verifiers_is_marked(tmp_path, correct, mark):
    write_eval(write(tmp_path / "grpo", "grpo", reward="countdown", correct=None), [1, 2], 20, "test")
    write_eval(write(tmp_path / "od", "od", reward="mine.py:plus", correct=correct), [1, 2], 20, "test")
    assert tables(tmp_path)[1].rows[0].cells[AVG].mark == mark


@pytest.mark.parametrize(
    ("changes", "arms"),
    [
        ({"correct": "a", "reward_weights": [1, 1], "lora": {"rank": 0, "alpha": 8}, "ledger": {"probes": 9}}, 1),
        ({"lora": {"rank": 0, "freeze_experts": True}}, 1),
        ({"correct": "b"}, 2),
        ({"reward": ["b", "a"]}, 2),
        ({"reward_weights": [1, 0.2]}, 2),
        ({"lora": {"rank": 4, "alpha": 32}}, 2),
    ],
)
def test_rewards_verifiers_and_adapters_set_arms_apart_only_where_they_act(tmp_path, changes, arms):
    plain = {"reward": ["a", "b"], "reward_weights": None, "correct": None, "lora": {"rank": 0, "alpha": 32}}
    write(tmp_path / "a", **plain)
    write(tmp_path / "b", seed=1, **plain | changes)
    assert len({arm.label for arm in group_arms(load_runs([tmp_path]))}) == arms


def test_from_python_a_mistake_is_a_user_error(sweep):
    with pytest.raises(UserError, match="no run logged entropy"):
        tables(sweep, metrics="entropy")


@pytest.mark.parametrize("checkpoint", ["best", 10])
def test_a_set_that_was_evaluated_at_another_step_has_a_cell_that_says_so(tmp_path, checkpoint):
    write(tmp_path / "a", dev={0: 1, 10: 6, 20: 3}, test={20: 4})
    (scores,) = tables(tmp_path, checkpoint)
    cell = scores.rows[-1].cells[AVG]
    assert (AVG in scores.columns, cell.value, cell.mark) == (True, None, "evaluated at step 20, not 10")
    assert "has no evaluation of test at step 10" in " ".join(scores.notes)
