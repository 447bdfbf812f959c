import json
from types import SimpleNamespace

import pytest
from tiny import save_tiny_model

from rft.cli import main
from rft.data import Problem, load_problems
from rft.evaluation.evalset import EvalSet
from rft.evaluation.options import Options
from rft.evaluation.shots import worked_examples
from rft.policy import ChatTokenizer, Response
from rft.rollout.wrappers import StopAt

TRAIN = [
    {"question": "What is $1+1$?", "answer": "Both make 2.\n#### 2"},
    {"question": "Halve 48.", "answer": "48/2 = <<48/2=24>>24 each.\n#### 24"},
    {"question": "Double 4.", "answer": 8},
    {"question": "Square 3.", "answer": r"It is $\boxed{9}$."},
]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples.jsonl").write_text("".join(json.dumps(row) + "\n" for row in TRAIN))
    (tmp_path / "scored.csv").write_text("question,answer\n1 + 2,3\nWhat is 1 + 1?,2\n")


def test_examples_end_in_a_box_and_never_come_from_the_scored_set(files):
    options = Options(shots=3, shots_from="examples.jsonl", limit=1)
    assert worked_examples(EvalSet("scored", load_problems("scored.csv"), options, "model")) == [
        ("Halve 48.", "48/2 = 24 each.\nThe final answer is \\boxed{24}."),
        ("Double 4.", "The final answer is \\boxed{8}."),
        ("Square 3.", r"It is $\boxed{9}$."),
    ]


def test_examples_are_earlier_turns_or_labelled_text(tiny_model):
    tokenizer, arguments = ChatTokenizer(tiny_model, system="S"), (Problem("Q2", ""), "Box it.", [("Q1", "A1")])
    assert (
        tokenizer._render(*arguments)
        == "S\n\nProblem: Q1\n\nBox it.\nSolution: A1\n\nProblem: Q2\n\nBox it.\nSolution:"
    )
    tokenizer.chat = True
    tokenizer.hf.chat_template = "{% for m in messages %}{{ m.role }}={{ m.content }};{% endfor %}"
    assert tokenizer._render(*arguments) == "system=S;user=Q1\n\nBox it.;assistant=A1;user=Q2\n\nBox it.;"


def test_a_response_ends_where_the_stop_text_begins(tiny_model):
    tokenizer = ChatTokenizer(tiny_model)
    responses = [Response([1], tokenizer.hf(text)["input_ids"], truncated=True) for text in ("1 + 2 : 3 : 4", "1 2")]
    (cut,) = StopAt(" :", SimpleNamespace(sample=lambda *_: [responses]), tokenizer).sample([], None)
    assert tokenizer.decode(cut) == ["1 + 2", "1 2"]
    assert [response.truncated for response in cut] == [False, True]


def test_shots_reach_the_model_and_are_recorded(files, tmp_path, capsys):
    command = [
        "eval",
        save_tiny_model(tmp_path / "model"),
        "--data",
        "scored.csv",
        "--max-new-tokens",
        "4",
        "--out",
        ".",
    ]
    shots = ["--shots-from", "examples.jsonl", "--shots"]
    assert main([*command, "--label", "none"]) == main([*command, *shots, "2"]) == 0
    assert json.loads((tmp_path / "evals/custom/scored.json").read_text())["sampling"]["shots"] == 2
    assert (tmp_path / "evals/custom/scored.jsonl").read_text() != (tmp_path / "evals/none/scored.jsonl").read_text()
    for more, cause in [
        ([*shots, "1"], "examples: "),
        ([*shots, "4"], "examples.jsonl has 3 problems that are not in scored"),
        (["--shots", "1", "--shots-from", "scored.csv"], "has 0 problems"),
        (["--shots", "1", "--shots-from", "countdown"], "no replies to show"),
        (["--shots", "1"], "Name a set of examples with --shots-from"),
        (shots[:2], "needs --shots N"),
    ]:
        assert main([*command, *more]) == 2
        assert cause in capsys.readouterr().err
