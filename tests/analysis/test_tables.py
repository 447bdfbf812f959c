import csv
import io
import os
import sys

import pytest
from synthetic_runs import SAMPLING, write_bare_run, write_eval, write_lines
from tiny import tiny_config

from analysis import cli
from analysis.arms import group_arms
from analysis.cli import main
from analysis.formats import FORMATS
from analysis.results import select
from analysis.runs import load_runs
from analysis.tables import our_tables
from rft import train

AVG, PASS = ("countdown_test", "avg@8"), ("countdown_test", "pass@8")
AWKWARD = "=a_b & 5% <i>|{x}\\"


def tables_of(folder, checkpoint="last"):
    return our_tables(select(group_arms(load_runs([folder])), checkpoint))


def values(table):
    return {row.labels["method"]: {c: cell.value for c, cell in row.cells.items()} for row in table.rows}


def evaluated(folder, by_step, method="grpo", seed=0, **settings):
    write_bare_run(folder, method, seed, **settings)
    for step, correct in by_step.items():
        write_eval(folder, correct, step)


def test_scores_and_differences_by_hand(tmp_path):
    evaluated(tmp_path / "g0", {0: [0, 0, 0, 2], 20: [0, 0, 4, 8]})
    evaluated(tmp_path / "g1", {0: [0, 0, 2, 4], 20: [0, 2, 2, 8]}, seed=1)
    evaluated(tmp_path / "s0", {0: [0, 0, 0, 2], 20: [2, 2, 4, 8]}, "steer")
    scores, differences = tables_of(tmp_path)
    assert values(scores) == {
        "Initial model": pytest.approx({AVG: 12.5, PASS: 37.5}),
        "GRPO": pytest.approx({AVG: 37.5, PASS: 62.5}),
        "steer": pytest.approx({AVG: 50, PASS: 100}),
    }
    assert [row.labels["seeds"] for row in scores.rows] == ["2", "2", "1"]
    assert [row.cells[AVG].interval_text.endswith("†") for row in scores.rows] == [False, False, True]
    assert values(differences) == {"steer": pytest.approx({AVG: 12.5, PASS: 37.5})}


@pytest.mark.parametrize(
    ("rule", "score", "words"), [("last", 50, "last"), ("best", 75, "optimistic"), (5, 25, "step 5")]
)
def test_the_checkpoint_rule_is_applied_and_stated(tmp_path, rule, score, words):
    evaluated(tmp_path / "run", {0: [8, 8], 5: [2, 2], 10: [6, 6], 20: [4, 4]})
    (scores,) = tables_of(tmp_path, rule)
    assert values(scores)["GRPO"][AVG] == pytest.approx(score)
    assert words in scores.notes[0]


def test_unfinished_runs_are_named_and_never_mixed_with_finished_ones(tmp_path, caplog):
    evaluated(tmp_path / "done", {10: [2, 2], 20: [4, 4]})
    evaluated(tmp_path / "crashed", {10: [0, 0]}, seed=1, state="failed")
    evaluated(tmp_path / "early", {10: [8, 8]}, "od", state="running")
    evaluated(tmp_path / "fresh", {}, "id", state="running")
    (scores,) = tables_of(tmp_path)
    assert {name: row[AVG] for name, row in values(scores).items()} == pytest.approx({"GRPO": 50, "OD": 100})
    notes = " ".join(scores.notes)
    assert "crashed (failed)" in notes and "fresh (running)" in notes and "OD is scored before the end" in notes
    assert "not compared: OD at step 10" in caplog.text


@pytest.mark.parametrize("change", [{"fingerprint": "other"}, {"sampling": SAMPLING | {"temperature": 0.5}}])
def test_different_sets_are_neither_pooled_nor_paired(tmp_path, change):
    evaluated(tmp_path / "g", {20: [4, 4]})
    write_eval(write_bare_run(tmp_path / "s", "steer"), [8, 8], 20, **change)
    (scores,) = tables_of(tmp_path)
    assert len(set(scores.columns)) == 4
    assert not scores.rows[0].cells.keys() & scores.rows[1].cells.keys()


def test_evaluations_of_a_plain_model_make_one_row(tmp_path):
    write_eval(tmp_path / "a", [0, 1], benchmark="aime24", samples=1, model="org/small")
    write_eval(tmp_path / "b", [1, 1], benchmark="gsm8k", samples=1, model="org/small")
    assert values(tables_of(tmp_path)[0]) == {"org/small": {("aime24", "avg@1"): 50, ("gsm8k", "avg@1"): 100}}


def test_names_stay_text_in_every_format(tmp_path):
    evaluated(tmp_path / "in" / "=run_1 & 5%", {20: [1, 2]})
    write_eval(tmp_path / "in" / "plain", [1, 2], model=AWKWARD)
    assert main(["tables", str(tmp_path / "in"), "--out", str(tmp_path)]) == 0
    latex = r"=a\_b \& 5\% \textless{}i\textgreater{}\textbar{}\{x\}\textbackslash{} & 1 &"
    assert latex in (tmp_path / "scores.tex").read_text()
    assert r"| =a_b \& 5% \<i\>\|{x}\\ |" in (tmp_path / "scores.md").read_text()
    lines = list(csv.DictReader(io.StringIO((tmp_path / "scores.csv").read_text())))
    assert (lines[0]["method"], float(lines[0]["value"])) == ("'" + AWKWARD, 18.75)
    assert lines[-1]["runs"] == "'=run_1 & 5%"


@pytest.mark.parametrize(
    ("summary", "mark", "has_score"),
    [
        ({"trained_on": 1}, "25% trained on", True),
        ({"fingerprint": "print-of-countdown"}, "100% trained on", True),
        ({"too_long": 1}, "25% too long", True),
        ({"too_long": 3}, "75% too long", False),
        ({"truncated": 24}, "75% cut off", True),
        ({"timeouts": 1}, "3% timed out", True),
        ({"timeouts": 4}, "12% timed out", False),
        ({"timeouts": 4, "reward": "code", "truncated": 16, "trained_on": 0}, "", True),
    ],
)
def test_a_doubtful_score_is_marked_or_withheld_in_its_cell_in_every_format(tmp_path, summary, mark, has_score):
    write_eval(write_bare_run(tmp_path / "grpo"), [0, 0, 0, 1], 20, **summary)
    write_eval(
        write_bare_run(tmp_path / "od", "od"),
        [0, 0, 0, 3],
        20,
        fingerprint=summary.get("fingerprint", "print-of-countdown_test"),
    )
    scores, differences = tables_of(tmp_path)
    cell = scores.rows[0].cells[AVG]
    assert (cell.mark, cell.text) == (mark, "3.1" if has_score else "no score")
    for table in (scores, differences):
        assert (table.rows[0].cells[AVG].value is not None) == has_score
        for extension, render in FORMATS.items():
            line = next(line for line in render(table).splitlines() if "GRPO" in line and "Difference" not in line)
            assert (mark.replace("%", r"\%") if extension == "tex" else mark) in line


def test_a_real_run_that_trains_on_its_held_out_set_is_marked(tiny_model, tmp_path):
    data = {"data.train": ["countdown", "countdown_dev"], "data.eval": ["countdown_dev"], "eval.limit": 4, "steps": 1}
    train(tiny_config(tiny_model, tmp_path, data, {"correct": "countdown"}))
    cells = tables_of(tmp_path)[0].rows[-1].cells.values()
    assert len(cells) == 4 and all("100% trained on" in cell.mark for cell in cells)


def test_an_older_runs_overlap_is_read_from_its_warning_and_spares_the_first_weights(tmp_path):
    evaluated(tmp_path / "run", {0: [1, 1], 20: [4, 4]})
    message = "1 of the 2 problems of countdown_test are also in the training set, which inflates its scores"
    write_lines(tmp_path / "run/warnings.jsonl", [{"step": 0, "message": message}])
    assert [row.cells[AVG].mark for row in tables_of(tmp_path)[0].rows] == ["", "50% trained on"]


def test_a_difference_names_the_seeds_that_either_side_lacks(tmp_path):
    for method in ("grpo", "od"):
        evaluated(tmp_path / f"{method}-done", {20: [4, 4]}, method)
        evaluated(tmp_path / f"{method}-lost", {10: [0, 0]}, method, seed=1, state="failed")
    _, differences = tables_of(tmp_path)
    assert differences.rows[0].labels["seeds"] == "1 of 2"
    assert all(f"{method}-lost (failed)" in " ".join(differences.notes) for method in ("grpo", "od"))
    assert next(csv.DictReader(io.StringIO(FORMATS["csv"](differences))))["missing"] == "od-lost; grpo-lost"


def test_the_base_model_has_one_row(tmp_path):
    evaluated(tmp_path / "run", {0: [1, 1], 20: [4, 4]})
    write_eval(tmp_path / "base", [1, 1])
    write_eval(tmp_path / "base", [8, 8], benchmark="other")
    rows = values(tables_of(tmp_path)[0])
    assert list(rows) == ["Initial model", "GRPO"]
    assert (rows["Initial model"][AVG], rows["Initial model"]["other", "avg@8"]) == pytest.approx((12.5, 100))


def test_the_files_are_written_though_the_reader_has_gone(tmp_path, monkeypatch):
    for method in ("grpo", "od"):
        evaluated(tmp_path / method, {20: [1, 2]}, method)
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w", buffering=1) as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert main(["tables", str(tmp_path), "--out", str(tmp_path / "t")]) == 0
    assert len(list((tmp_path / "t").iterdir())) == 6


def test_with_no_path_the_committed_results_are_rendered(tmp_path, monkeypatch):
    evaluated(tmp_path / "experiments/entropic/results/targets/run", {20: [1, 2]})
    monkeypatch.setattr(cli, "EXPERIMENTS", tmp_path / "experiments")
    assert main(["tables", "--out", str(tmp_path / "out")]) == 0
    assert "GRPO" in (tmp_path / "out/entropic/targets/scores.md").read_text()


def test_an_installed_package_asks_for_a_dir(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cli, "EXPERIMENTS", tmp_path / "absent")
    evaluated(tmp_path / "run", {20: [1, 2]})
    assert (main(["tables"]), main(["tables", str(tmp_path)])) == (2, 0)
    assert "give a PATH" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent", "no file or folder absent"),
        ("empty", "empty holds no run"),
        ("run --checkpoint 7", "no run was evaluated at step 7"),
        ("run --out run/run.json", "run.json"),
    ],
)
def test_a_mistake_gives_status_2_and_a_message(tmp_path, monkeypatch, capsys, arguments, message):
    evaluated(tmp_path / "run", {20: [1, 2]})
    (tmp_path / "empty").mkdir()
    monkeypatch.chdir(tmp_path)
    assert main(["tables", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
