"""The lab's rewards, and a user's own."""

import pytest

from rft.config import GraderSettings
from rft.errors import UserError
from rft.reward import Rewards, Verdict


def grade_with(tmp_path, expression, completions):
    (tmp_path / "mine.py").write_text(f"import numpy\ndef score(completion, answer): return {expression}\n")
    with Rewards({f"{tmp_path}/mine.py:score": 1.0}, GraderSettings()) as grader:
        return grader.grade_pairs(completions, ["ab"] * len(completions))


def test_a_lab_reward():
    with Rewards({"countdown": 1.0}, GraderSettings()) as grader:
        verdicts = grader.grade_pairs(["12 + 7 - 3", "12 + 7 + 3"], ["3 7 12 = 16"] * 2)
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
    with pytest.raises(UserError, match=rf"(?s)mine.py:score .*{cause}.*'text'"):
        grade_with(tmp_path, expression, ["text"])


def test_an_unknown_reward_is_refused_at_once():
    with pytest.raises(UserError, match=r"unknown reward maths\. Did you mean math"):
        Rewards({"maths": 1.0}, GraderSettings())
