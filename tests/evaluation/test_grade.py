"""`rft grade`: another tool's responses, as verdicts and as an evaluation."""

import csv
import json
import random
import re
import statistics
from statistics import fmean
from unicodedata import normalize

import pytest

import analysis.cli
from rft.cli import main
from rft.evaluation.scores import scores

PROBLEMS = [
    {"problem": "Halve 1.", "answer": "0.5", "response": [r"\boxed{0.5}", r"\boxed{2}"], "correct": [False, False]},
    {
        "problem": 'Add "2, 2" à la main.',
        "answer": 4,
        "response": ["So:\n\\boxed{4}", "Answer: 4"],
        "correct": [True, True],
    },
]


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def stored(out, model):
    return json.loads((out / "evals" / model / "graded.json").read_text())


def test_each_completion_gets_a_line(tmp_path, capsys):
    rows = [
        {"completion": r"So \boxed{27}.", "answer": 27.0},
        {"completion": "Answer: 7", "answer": "So.\n#### 1,007", "prompt": [{"role": "tool"}], "scores": [3, 4]},
        {"completion": r"\boxed{2}", "answer": ["2"], "prompt": "Go on.<think>"},
    ]
    assert main(["grade", "--strict", write(tmp_path / "rows.jsonl", rows)]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line) for line in out.splitlines()] == [
        {"correct": True, "reward": 1.0, "status": "correct", "extracted": "27"},
        {"correct": False, "reward": 0.0, "status": "wrong", "extracted": "7"},
        {"correct": False, "reward": 0.0, "status": "no_answer", "extracted": None},
    ]
    assert "3 graded" in err


def test_lists_rows_and_a_spreadsheet_give_one_evaluation_and_its_disagreement(tmp_path, capsys):
    one_each = [
        row | {"response": row["response"][n], "correct": row["correct"][n]} for n in (0, 1) for row in PROBLEMS
    ]
    with (tmp_path / "sheet.csv").open("w", newline="") as file:
        table = csv.DictWriter(file, PROBLEMS[0])
        table.writeheader()
        table.writerows(PROBLEMS)
    for path in (write(tmp_path / "lists.jsonl", PROBLEMS), write(tmp_path / "rows.jsonl", one_each), file.name):
        assert main(["grade", path, "--out", str(tmp_path)]) == 0
        assert capsys.readouterr().out.splitlines()[-1].split()[2:] == ["1", "wrong", "correct", "0.5", "0.5"]
    lists, rows, sheet = (stored(tmp_path, name) | {"model": 0, "source": 0} for name in ("lists", "rows", "sheet"))
    assert lists == rows == sheet
    assert (lists["correct"], lists["samples"], lists["sampling"]) == ([1, 2], 2, {})


def test_problem_ids_go_by_the_text_alone(tmp_path):
    respaced = [row | {"problem": normalize("NFD", row["problem"]).replace(" ", "\r\n ")} for row in reversed(PROBLEMS)]
    for name, rows in [("a", PROBLEMS), ("b", respaced)]:
        assert main(["grade", write(tmp_path / f"{name}.jsonl", rows), "--out", str(tmp_path)]) == 0
    assert stored(tmp_path, "a")["problem_ids"] == stored(tmp_path, "b")["problem_ids"][::-1]
    assert stored(tmp_path, "a")["problem_ids"][0] == "11fda476c8ce"  # printf 'Halve1.' | sha256sum


def test_majority_and_distinct_answers_match_a_direct_count(tmp_path):
    rng = random.Random(0)
    spellings = {0: ["0.5", "0.50"], 1: ["1000", "1,000"], 2: ["3", "3.0"], None: [None]}
    values = [rng.choices(list(spellings), k=5) for _ in range(40)] + [[None] * 5]
    answers = [[rng.choice(spellings[value]) for value in own] for own in values]
    rows = [
        {"problem": f"Q{n}", "answer": "0.5", "responses": [f"\\boxed{{{text}}}" if text else "Hm." for text in own]}
        for n, own in enumerate(answers)
    ]
    assert main(["grade", write(tmp_path / "a.jsonl", rows), "--out", str(tmp_path)]) == 0

    votes = [[value for value in own if value is not None] for own in values]
    winners = [statistics.multimode(own) or [None] for own in votes]
    assert scores(stored(tmp_path, "a")) == pytest.approx(
        {
            "avg": fmean(own.count(0) / 5 for own in votes),
            "pass": fmean(0 in own for own in votes),
            "maj": fmean(own.count(0) / len(own) for own in winners),
            "distinct": fmean(len(set(own)) for own in votes),
        }
    )


def test_the_real_outputs_score_as_their_authors_found_and_pair(benchmark_files, tmp_path, capsys):
    for model in ("math500_grpo", "math500_rloo"):
        assert main(["grade", str(benchmark_files / f"outputs/{model}.jsonl.gz"), "--out", str(tmp_path)]) == 0
        assert 375 <= sum(stored(tmp_path, model)["correct"]) <= 383
    assert stored(tmp_path, "math500_grpo")["truncated"] == 46
    capsys.readouterr()
    assert analysis.cli.main(["tables", str(tmp_path)]) == 0
    assert re.search(r"math500_rloo.*[+-]\d\.\d \[-\d\.\d, \+\d\.\d\]", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        ([], [], "holds no completions"),
        ([{"text": "a", "answer": 1}], [], "line 1 has no completion"),
        ([{"problem": "Q", "output": "1"}], [], "line 1 has no answer"),
        ([{"completion": "a", "answer": 1}, {"completion": "a"}], [], "line 2 has no answer"),
        ([{"completion": None, "answer": 1}], [], "line 1: the completion is missing"),
        ([{"completion": "a", "answer": "0,5"}], [], "a decimal or a list?"),
        ([{"completion": "a", "answer": 1}], [], "line 1 has no problem to pair it by"),
        (PROBLEMS, ["--timeout", "0"], "timeout"),
        (PROBLEMS, ["--mark-column", "ok"], "line 1 has no mark"),
        ([PROBLEMS[0] | {"correct": [True]}], [], "line 1: it has 2 completions, but 1 values of correct"),
        ([*PROBLEMS, {"problem": "Q", "answer": 1, "response": "a"}], [], "2 responses, but that of line 3 has 1"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_stored(tmp_path, capsys, rows, options, cause):
    assert main(["grade", write(tmp_path / "rows.jsonl", rows), "--out", str(tmp_path / "out"), *options]) == 2
    out, err = capsys.readouterr()
    assert cause in err
    assert not out
    assert not (tmp_path / "out").exists()


def test_another_files_results_are_not_replaced(tmp_path, capsys):
    first, second = (write(tmp_path / name, PROBLEMS[1:]) for name in ("generation.jsonl", "generation.json"))
    assert main(["grade", first, "--out", str(tmp_path)]) == main(["grade", first, "--out", str(tmp_path)]) == 0
    assert main(["grade", second, "--out", str(tmp_path)]) == 2
    assert "holds another file's results for generation" in capsys.readouterr().err
