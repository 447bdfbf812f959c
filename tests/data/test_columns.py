"""A row gives its whole problem, however it is laid out."""

import csv
import json

import pytest

from rft.cli import main
from rft.data import Problem, load_problems
from rft.data.golds import alternatives
from rft.errors import UserError


@pytest.fixture(params=["jsonl", "csv"])
def load(request, tmp_path):
    def load(*records, **options):
        with (path := tmp_path / f"set.{request.param}").open("w", encoding="utf-8", newline="") as file:
            if request.param == "jsonl":
                file.writelines(json.dumps(record) + "\n" for record in records)
            else:
                writer = csv.DictWriter(file, dict.fromkeys(key for record in records for key in record))
                writer.writeheader()
                writer.writerows(records)
        return load_problems(str(path), **options).problems

    return load


LETTERED = "Which?\n\nA. cat\nB. dog"
BODY = "Tom has 3 apples and buys 2 more."


@pytest.mark.parametrize(
    ("record", "prompt"),
    [
        ({"Question": "How many?", "Body": BODY}, f"{BODY}\n\nHow many?"),
        ({"problem": BODY, "question": "How many apples has Tom?"}, f"{BODY}\n\nHow many apples has Tom?"),
        ({"context": ["One.", "Two."], "question": "So?"}, "One.\nTwo.\n\nSo?"),
        ({"input": "5", "instruction": "Add 5 to the number."}, "Add 5 to the number.\n\n5"),
        ({"instruction": "Add 2 and 3.", "input": ""}, "Add 2 and 3."),
        ({"question": "Which?", "options": ["cat", "dog"]}, LETTERED),
        ({"question": "Which?", "options": ["A. cat", "B. dog"]}, LETTERED),
        ({"question": "Which?", "choices": {"A": "cat", "B": "dog"}}, LETTERED),
        ({"question": "Which?", "choices": {"text": ["cat", "dog"], "label": ["A", "B"]}}, LETTERED),
        ({"question": "Which?", "choices": [{"label": "A", "text": "cat"}, {"label": "B", "text": "dog"}]}, LETTERED),
        ({"question": "Which?", "Option B": "dog", "Option A": "cat"}, LETTERED),
        ({"question": "Which?", "A": "cat", "B": "dog", "C": ""}, LETTERED),
        ({"question": "Which?", "options": "a ) 1 , b ) 2"}, "Which?\n\na ) 1 , b ) 2"),
        ({"question": "Which?", "options": [4, 5], "answer": 5}, "Which?\n\n- 4\n- 5"),
        ({"question": "Which? (A) cat (B) dog", "options": ["cat", "dog"]}, "Which? (A) cat (B) dog"),
        ({"prompt": f"{BODY} How many?", "body": BODY, "question": f"{BODY}  How many?"}, f"{BODY} How many?"),
        ({"question": "2 + 3?", "a": 2, "b": 3, "answer": 5}, "2 + 3?"),
        ({"question": "So?", "context": None, "options": []}, "So?"),
    ],
)
def test_the_parts_are_joined_once_each(load, record, prompt):
    assert load({"answer": "B"} | record)[0].prompt == prompt


def test_columns_that_begin_late(load):
    rows = [{"instruction": "a"}, {"instruction": "b", "input": "c", "System": "s"}, {"instruction": "d"}]
    assert load(*(row | {"output": 1} for row in rows)) == [
        Problem("a", "1"),
        Problem("b\n\nc", "1", "s"),
        Problem("d", "1"),
    ]


def test_the_columns_that_are_read_are_reported_and_can_be_named(load, caplog):
    row = {"setup": BODY, "body": "b", "question": "How many?", "answer": 5}
    assert load(row, prompt_column="setup+question")[0].prompt == f"{BODY}\n\nHow many?"
    assert load(row, prompt_column="question")[0].prompt == "How many?"
    load(row)
    assert "of setup, body, question, answer, the prompt is body+question and the gold answer" in caplog.text


@pytest.mark.parametrize(
    ("record", "gold"),
    [
        ({"label": "easy", "correct_answer": "4"}, "4"),
        ({"answer": None, "label": "4"}, "4"),
        ({"A": "cat", "B": "dog", "correct": "B"}, "B"),
        ({"solution": r"So \boxed{4}.", "correct": True}, "4"),
        ({"solution": r"So \boxed{4.0}.", "expected_answer": "4", "label": "easy"}, "4"),
        ({"answer": "04", "gold": 4}, "04"),
        ({"answer": "It is four, since", "final_answer": "4"}, "4"),
    ],
)
def test_the_gold_is_in_the_column_whose_name_leaves_least_doubt(load, record, gold):
    assert load({"question": "q"} | record)[0].answer == gold


@pytest.mark.parametrize("names", [("answer", "correct_answer"), ("solution", "label"), ("label", "correct")])
def test_of_two_columns_that_could_be_the_gold_the_user_chooses(load, names):
    rows = [{"question": "p", names[0]: "4", names[1]: "4"}, {"question": "q", names[0]: "5", names[1]: "6"}]
    with pytest.raises(UserError, match=f"is the gold `{names[0]}` .'5'. or `{names[1]}` .'6'.*--answer-column"):
        load(*rows)
    assert load(*rows, answer_column=names[1])[1].answer == "6"


def test_marks_are_no_golds(load):
    with pytest.raises(UserError, match="has no answer: its columns"):
        load({"question": "q", "correct": True})


def test_an_index_for_an_answer_is_refused(load):
    with pytest.raises(UserError, match="from 0 or from 1"):
        load({"question": "Which?", "choices": ["cat", "dog"], "answer": 1})


def test_chats_with_from_and_value(load):
    turns = [{"from": "system", "value": "s"}, {"from": "human", "value": "q"}]
    replied = [*turns, {"from": "gpt", "value": r"So \boxed{2}."}]
    assert load({"prompt": turns, "answer": 2}) == load({"conversations": replied}) == [Problem("q", "2", "s")]
    (problem,) = load({"conversations": replied, "answer": 3}, keep_columns=True)
    assert problem.answer == "3"
    assert problem.columns["prompt"] == [{"role": "system", "content": "s"}, {"role": "user", "content": "q"}]
    with pytest.raises(UserError, match="ends with the user's message"):
        load({"prompt": replied, "answer": 2})
    with pytest.raises(UserError, match="has no answer: its columns"):
        load({"prompt": turns})


@pytest.mark.parametrize(
    ("record", "options"),
    [
        ({"answer": ["1/2", r"\boxed{half}"]}, {"any_of": True}),
        ({"answer": {"any_of": ["1/2", "half", "half", ""]}}, {}),
        ({"answer": "1/2", "aliases": ["half"]}, {}),
        ({"accepted_answers": ["1/2", "half"]}, {}),
    ],
)
def test_any_of(load, record, options):
    assert alternatives(load({"question": "q"} | record, **options)[0].answer) == ["1/2", "half"]


def test_spellings_of_one_number_are_alternatives(load):
    assert alternatives(load({"question": "q", "answer": ["1,000", "1000"]})[0].answer) == ["1,000", "1000"]


def test_a_list_of_formulas_is_the_parts_of_one_answer_and_one_of_words_is_asked_about(load):
    assert load({"question": "q", "answers": ["2", r"\sqrt{3}"]})[0].answer == r"2, \sqrt{3}"
    with pytest.raises(UserError, match=r"is any one of \['NYC', 'New York'\] right.*--any-of"):
        load({"question": "q", "answers": ["NYC", "New York"]})


def test_blank_rows_are_skipped_on_request(load, caplog):
    rows = [{"question": "a"}, {"question": "b", "answer": 0}, {"question": "c", "answer": " "}, {"answer": 1}]
    with pytest.raises(UserError, match=r"has no answer.*data\.skip_blank=true"):
        load(*rows)
    assert load(*rows, skip_blank=True) == [Problem("b", "0")]
    assert "left out 3 rows" in caplog.text


def test_the_command_takes_the_same_options(tmp_path, capsys):
    (path := tmp_path / "a.json").write_text(json.dumps([{"problem": "a", "answer": [1, 2]}, {"problem": "b"}]))
    assert main(["data", str(path), "--dump", "--skip-blank", "--any-of"]) == 0
    (dump := tmp_path / "dump.jsonl").write_text(capsys.readouterr().out)
    assert [alternatives(problem.answer) for problem in load_problems(str(dump)).problems] == [["1", "2"]]
