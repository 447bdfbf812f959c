import csv
import json
from collections import Counter

import pytest
from tiny import tiny_config

from rft import UserError, train
from rft.cli import main
from rft.config import GraderSettings
from rft.data import find_overlap, load_problems
from rft.data.choices import GPQA_COLUMNS, MMLU_SUBJECTS
from rft.reward import Rewards


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def write_gpqa(path, numbers):
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["Explanation", *GPQA_COLUMNS])
        table.writerows(["", f"Which zorble is {n}?", " right\n", "one", "two", "three"] for n in numbers)
    return f"gpqa={path}"


def test_gpqa_options_are_shuffled_by_the_question_alone(tmp_path):
    problems = load_problems(write_gpqa(tmp_path / "a.csv", range(200))).problems
    assert problems == load_problems(write_gpqa(tmp_path / "b.csv", range(199, -1, -1))).problems[::-1]
    assert all(f"{problem.answer}. right" in problem.prompt.splitlines() for problem in problems)
    letters = Counter(problem.answer for problem in problems)
    assert all(30 < letters[letter] < 70 for letter in "ABCD")


def test_gpqa_questions_stay_out_of_files_and_logs(tiny_model, tmp_path, capsys):
    source, run = write_gpqa(tmp_path / "gpqa_diamond.csv", range(3)), tmp_path / "run"
    train(tiny_config(tiny_model, run, {"steps": 1, "data.eval": [source]}))
    assert main(["eval", str(run), "--data", source]) == main(["data", source]) == 0
    with pytest.raises(UserError, match="gpqa is for evaluation only"):
        train(tiny_config(tiny_model, tmp_path / "refused", {"data.train": source}))
    for label in ("default", "step-000001"):
        assert json.loads((run / "evals" / label / "gpqa.json").read_text())["no_answer"] == 24
    assert "zorble" not in "".join(capsys.readouterr())
    assert not [path for path in run.rglob("*") if path.is_file() and b"zorble" in path.read_bytes()]


def test_mmlu_redux_keeps_the_rows_marked_ok(tmp_path):
    kinds = ["ok", "wrong_groundtruth", "no_correct_answer", "multiple_correct_answers", "ok"]
    rows = [
        {
            "question": f"Q{n}",
            "choices": list("wxyz"),
            "answer": n % 4,
            "error_type": kind,
            "correct_answer": None,
        }
        for n, kind in enumerate(kinds, 2)
    ]
    source = "mmlu_redux=" + write(tmp_path / "rows.jsonl", rows)
    assert [(problem.prompt, problem.answer) for problem in load_problems(source).problems] == [
        (f"Q{n}\n\nA. w\nB. x\nC. y\nD. z", "C") for n in (2, 6)
    ]
    assert len(set(MMLU_SUBJECTS.split())) == 57
    for change, cause in [
        ({"answer": 4}, "line 1: `choices` must"),
        ({"error_type": None}, "no `error_type`"),
    ]:
        write(tmp_path / "rows.jsonl", [rows[0] | change])
        with pytest.raises(UserError, match=cause):
            load_problems(source)


@pytest.mark.parametrize(
    ("completion", "status"),
    [
        (r"\boxed{A}", "correct"),
        (r"\boxed{\textbf{(A)}}", "correct"),
        (r"\boxed{A. Vitamin B}", "correct"),
        ("Answer: **A**", "correct"),
        (r"Not \boxed{A}, but rather \boxed{B}", "wrong"),
        (r"\boxed{A} or \boxed{B}", "no_answer"),
        (r"\boxed{(A) or (B)}", "no_answer"),
        (r"\boxed{A proton}", "no_answer"),
        ("It may be A.", "no_answer"),
    ],
)
def test_a_choice_is_one_letter(completion, status):
    assert Rewards({"choice": 1.0}, GraderSettings()).grade_pairs([completion], ["A"])[0].status == status


def test_dapo500_and_dapo_train_share_no_problem(benchmark_files):
    file = benchmark_files / "dapo" / "dapo-math-17k.parquet"
    test, rest = (load_problems(f"{name}={file}") for name in ("dapo500", "dapo_train"))
    assert (len(test.problems), test.fingerprint) == (500, "a4ff30040700661a")
    assert len(rest.problems) == 16661
    assert not set(test.problems) & set(rest.problems)


def test_a_hold_out_ignores_row_order_and_takes_respelled_copies_along(tmp_path):
    rows = [{"problem": text.format(n), "answer": n} for n in range(40) for text in ("Find {}.", "Find ${}$.")]
    for name, ordered in [("a", rows), ("b", rows[::-1] * 2)]:
        source = write(tmp_path / f"{name}.jsonl", ordered)
        assert main(["select", source, "--hold-out", "5", "--out", str(tmp_path / name)]) == 0
    assert (tmp_path / "a/test.jsonl").read_text() == (tmp_path / "b/test.jsonl").read_text()
    rest, test = (load_problems(str(tmp_path / "a" / file)) for file in ("train.jsonl", "test.jsonl"))
    assert len(test.problems) == 5
    assert len(rest.problems) == 80 - 2 * len({problem.answer for problem in test.problems})
    assert not find_overlap(rest, test)


def test_sets_are_pooled_with_each_problem_once(tmp_path):
    rows = [{"problem": f"Find {n}.", "answer": n} for n in range(6)]
    sources = write(tmp_path / "a.jsonl", rows[:3]), write(tmp_path / "b.jsonl", rows[1:])
    assert main(["select", *sources, "--limit", "5", "--out", str(tmp_path)]) == 0
    assert [problem.answer for problem in load_problems(str(tmp_path / "train.jsonl")).problems] == list("01234")


def test_the_pass_rate_filter_reads_what_eval_wrote(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "pool.jsonl", [{"problem": f"{n} :", "answer": n} for n in range(40)])
    reward = __file__.replace("evaluation/test_sets.py", "support/rewards.py:starts_odd")
    flags = ["--samples", "4", "--max-new-tokens", "1", "--reward", reward, "--out", "."]
    assert main(["eval", tiny_model, "--data", "pool.jsonl", *flags]) == 0
    correct = json.loads((tmp_path / "evals/custom/pool.json").read_text())["correct"]
    assert {1, 2, 3} <= set(correct)

    rates = ["--pass-rates", "evals/custom/pool.json"]
    command = ["select", "pool.jsonl", *rates, "--hold-out", "4", "--between", "1/4", "3/4", "--out", "kept"]
    assert main(command) == main(command) == 0
    kept, test = ({int(p.answer) for p in load_problems(f"kept/{name}.jsonl").problems} for name in ("train", "test"))
    assert len(test) == 4
    assert kept == {n for n, count in enumerate(correct) if count == 2} - test

    for arguments, cause in [
        (["pool.jsonl", *rates], "already holds other problems"),
        (["kept/train.jsonl", *rates], "is not an evaluation of all"),
        (["pool.jsonl", *rates, "--between", "1", "0"], "no problem of pool has a pass rate"),
        (["pool.jsonl", *rates, "--between", "low", "1"], "two numbers or fractions"),
        (["pool.jsonl", "--pass-rates", "pool.jsonl"], "was not written by rft"),
        (["pool.jsonl", "--hold-out", "41"], "cannot hold 41 problems out of the 40"),
        (["pool.jsonl", "--hold-out", "40"], "leaves none"),
        (["pool.jsonl", "--limit", "0"], "--limit must be 1 or more"),
    ]:
        assert main(["select", *arguments, "--out", "kept"]) == 2
        assert cause in capsys.readouterr().err
