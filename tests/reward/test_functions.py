"""The lab's rewards, a user's own, and `rft grade`."""

import json

import pytest

from rft.cli import main
from rft.config import GraderSettings
from rft.errors import UserError
from rft.reward import Grader, Verdict


def grade_with(tmp_path, expression, completions):
    (tmp_path / "mine.py").write_text(f"import numpy\ndef score(completion, answer): return {expression}\n")
    with Grader(f"{tmp_path}/mine.py:score", GraderSettings()) as grader:
        return grader.grade(completions, ["ab"] * len(completions))


def test_a_lab_reward():
    with Grader("countdown", GraderSettings()) as grader:
        verdicts = grader.grade(["12 + 7 - 3", "12 + 7 + 3"], ["3 7 12 = 16"] * 2)
    assert verdicts == [Verdict(1.0, "correct", None), Verdict(0.0, "wrong", None)]


def test_a_function_may_give_partial_credit(tmp_path):
    verdicts = grade_with(tmp_path, "numpy.float32(len(completion) / len(answer))", ["a", "ab"])
    assert verdicts == [Verdict(0.5, "wrong", None), Verdict(1.0, "correct", None)]
    assert type(verdicts[0].reward) is float


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 / 0", "raised ZeroDivisionError"),
        ("None", "returned None"),
        ("'1'", "returned '1'"),
        ("[1.0]", r"returned \[1.0\]"),
        ("numpy.nan", "returned nan"),
        ("-numpy.inf", "returned -inf"),
    ],
)
def test_a_faulty_function_is_named(tmp_path, expression, cause):
    with pytest.raises(UserError, match=rf"mine.py:score {cause}.*'text'"):
        grade_with(tmp_path, expression, ["text"])


def test_an_unknown_reward_is_refused_at_once():
    with pytest.raises(UserError, match=r"unknown reward maths\. Did you mean math"):
        Grader("maths", GraderSettings())


def test_the_command_prints_a_verdict_a_row(tmp_path, capsys):
    rows = [
        {"completion": r"\boxed{27}", "answer": 27.0},
        {"completion": "Answer: 7", "answer": "So.\n#### 1,007"},
        {"completion": "", "answer": ["2"]},
    ]
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert main(["grade", str(tmp_path / "rows.jsonl")]) == 0
    out, err = capsys.readouterr()
    assert [json.loads(line) for line in out.splitlines()] == [
        {"correct": True, "reward": 1.0, "status": "correct", "extracted": "27"},
        {"correct": False, "reward": 0.0, "status": "wrong", "extracted": "7"},
        {"correct": False, "reward": 0.0, "status": "no_answer", "extracted": None},
    ]
    assert "3 graded" in err


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("", [], "holds no completions"),
        ('{"text": "a", "answer": 1}', [], "line 1 has no completion"),
        ('{"completion": "a", "answer": 1}\n{"completion": "a"}', [], "line 2 has no answer"),
        ('{"completion": null, "answer": 1}', [], "line 1: `completion` is missing"),
        ('{"completion": "a", "answer": 1}', ["--timeout", "0"], "timeout"),
    ],
)
def test_the_command_names_a_mistake(tmp_path, capsys, text, options, cause):
    (tmp_path / "rows.jsonl").write_text(text)
    assert main(["grade", str(tmp_path / "rows.jsonl"), *options]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert cause in err
