"""maj@k and distinct@k, and the pairing of answers that other tools sampled."""

from collections import Counter
from itertools import combinations
from statistics import fmean

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import write_bare_run, write_eval

from analysis.arms import group_arms
from analysis.plots.rendering import render_figures
from analysis.results import final_result, select
from analysis.runs import load_runs
from analysis.tables import our_tables

AVG = ("graded", "avg@1")


def tables(*folders):
    return our_tables(select(group_arms(load_runs(folders))))


def graded(folder, marks, model="generation", **changes):
    """`marks` has the right answers to each problem, by its id."""
    changes = {"samples": 1, "benchmark": "graded", "sampling": {}, "fingerprint": str(folder)} | changes
    write_eval(folder, marks.values(), model=model, problem_ids=list(marks), **changes)
    return folder


@pytest.mark.parametrize("of", ["answers", "responses"])
def test_maj_and_distinct_agree_with_counting_every_draw(tmp_path, of):
    # Answers 0 and 1 are right, and 4 is no answer.
    problems = np.random.default_rng(0).integers(0, 5, (30, 6)).tolist()
    votes = [Counter(answer for answer in answers if answer < 4) for answers in problems]
    right, wrong = ([[own[a] for a in kind if own[a]] for own in votes] for kind in ((0, 1), (2, 3)))
    write_eval(tmp_path, map(sum, right), samples=6, classes={"of": of, "right": right, "wrong": wrong})
    selection = select(group_arms(load_runs([tmp_path])))
    result, counted = final_result(selection.arms[0]), {0, 1, 2, 3} if of == "answers" else {0, 1}
    for k in (1, 3, 6):
        expected = fmean(len(counted & set(draw)) for answers in problems for draw in combinations(answers, k))
        assert result.mean_of("distinct", k).mean == pytest.approx(expected)
    majority = fmean(fmean(a < 2 for a in own if own[a] == max(own.values())) for own in votes)
    cells = our_tables(selection)[0].rows[0].cells
    assert [cells["countdown_test", name].value for name in ("maj@6", "distinct@6")] == pytest.approx(
        [100 * majority, expected]
    )
    if of == "answers":
        assert "distinct_at_k" in [drawing.name for drawing in render_figures(selection, [], workers=1)]


def test_two_graded_files_are_paired_by_their_problems_and_the_first_is_the_baseline(tmp_path):
    rng = np.random.default_rng(0)
    first, second = ({f"p{n}": int(rng.random() < 0.6) for n in order} for order in (range(50), rng.permutation(50)))
    scores, differences = tables(graded(tmp_path / "z", first), graded(tmp_path / "a", second))
    assert scores.columns == [AVG] and len(scores.rows) == 2
    (row,) = differences.rows
    assert row.labels["against"].endswith("z/generation")
    paired = stats.ttest_rel([second[problem] for problem in first], list(first.values())).confidence_interval()
    assert row.cells[AVG].interval == pytest.approx((100 * paired.low, 100 * paired.high))


def test_files_that_share_only_some_problems_are_compared_on_those_and_say_so(tmp_path):
    folders = [graded(tmp_path / "a", {"p": 0, "q": 1, "r": 0}), graded(tmp_path / "b", {"s": 0, "r": 1, "q": 1}, "b")]
    (cell,) = tables(*folders)[1].rows[0].cells.values()
    assert (cell.value, cell.mark) == (50, "on 2 shared problems")
    assert len(tables(folders[0], graded(tmp_path / "c", {"x": 1, "y": 1, "z": 1}, "c"))) == 1


def test_another_tools_answers_join_our_column(tmp_path):
    write_eval(write_bare_run(tmp_path / "run"), [1, 0], 20, "math500", samples=1, problem_ids=["p", "q"])
    graded(tmp_path / "theirs", {"q": 1, "p": 0})
    selection = select(group_arms(load_runs([tmp_path])), baseline="generation")
    scores, differences = our_tables(selection)
    assert scores.columns == differences.columns == [("math500", "avg@1")]
    assert final_result(selection.arms[0]).correct.tolist() == [[0, 1]]
    assert "Another tool sampled generation" in " ".join(scores.notes)
