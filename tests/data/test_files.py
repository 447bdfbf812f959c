"""Problem files as people save them give the same problems, or a message that names the cause."""

import csv
import gzip
import io
import json
import os
import random
import re
import subprocess
import sys

import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

from rft.cli import main
from rft.data import Problem, load_problems
from rft.errors import UserError

PROBLEMS = [Problem('Say "π", twice;\nthen stop.', "025"), Problem("二 + 2?", r"\frac{8}{2}")]
RECORDS = [{"question": problem.prompt, "answer": problem.answer} for problem in PROBLEMS]
COLUMNS = {key: [record[key] for record in RECORDS] for key in RECORDS[0]}
JSONL = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(delimiter=",", header=("question", "answer"), problems=PROBLEMS):
    text = io.StringIO()
    rows = [header, *((problem.prompt, problem.answer) for problem in problems)]
    csv.writer(text, delimiter=delimiter, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder / name)


def parquet(records):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), buffer)
    return buffer.getvalue()


LAYOUTS = {
    "plain.jsonl": JSONL,
    "blank_lines.jsonl": "\n" + JSONL.replace("}\n", "}\n \n"),
    "lines.json": JSONL,
    "no_suffix": JSONL,
    "pretty.jsonl": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "array.json": json.dumps(RECORDS, indent=2),
    "array.jsonl": json.dumps(RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "by_id.json": json.dumps(dict(enumerate(RECORDS))),
    "columns.json": json.dumps(COLUMNS),
    "pandas.json": json.dumps({key: dict(enumerate(cells)) for key, cells in COLUMNS.items()}),
    "commas.csv": table(),
    "semicolons.csv": table(";"),
    "excel_hint.csv": "sep=;\n" + table(";"),
    "tabs.tsv": table("\t"),
    "tabs.txt": table("\t"),
    "header_case.CSV": table(header=(" Problem ", "Final Answer")),
    "title.csv": "Question\nMy problems, week 3; draft\n\n" + table(),
    "blank_rows.csv": ",\n" + table() + "\n,\n , \n",
    "concatenated.jsonl": JSONL.replace("}\n{", "}\n\ufeff{"),
    "total.csv": table() + "\nTotal,12\n",
    "totals.tsv": table("\t") + "Grand total:\t1,200.50\nAverage\t=AVERAGE(B2:B3)\n",
    "subtotal.csv": table(problems=[PROBLEMS[0], Problem("Subtotal", "25"), PROBLEMS[1]]),
    "concatenated.csv": table() + table(),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_in_every_encoding_gives_the_same_set(tmp_path, name):
    reference = load_problems(write(tmp_path, "reference.parquet", parquet(RECORDS)))
    assert reference.problems == PROBLEMS
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        for newline in ("\n", "\r\n", "\r"):
            loaded = load_problems(write(tmp_path, name, LAYOUTS[name].replace("\n", newline).encode(encoding)))
            assert (loaded.problems, loaded.fingerprint) == (PROBLEMS, reference.fingerprint)


def test_gzip(tmp_path):
    loaded = load_problems(write(tmp_path, "mine.jsonl.gz", gzip.compress(JSONL.encode())))
    assert (loaded.name, loaded.problems) == ("mine", PROBLEMS)


def test_arrow_files_and_saved_folders(tmp_path, capsys):
    import datasets

    dataset = datasets.Dataset.from_list(RECORDS)
    dataset.save_to_disk(tmp_path / "shards", num_shards=2)
    datasets.DatasetDict(train=dataset).save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=dataset, test=dataset).save_to_disk(tmp_path / "two")
    pyarrow.feather.write_feather(pyarrow.Table.from_pylist(RECORDS), tmp_path / "a.feather")
    for source in ("shards", "one", "two/test", "one/train/data-00000-of-00001.arrow", "a.feather"):
        assert load_problems(str(tmp_path / source)).problems == PROBLEMS
    (tmp_path / "shards/data-00001-of-00002.arrow").unlink()
    for source, cause in [("two", "holds 2 splits. Name one"), ("shards", "data-00001-of-00002.arrow")]:
        assert main(["data", str(tmp_path / source)]) == 2
        assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "answers"),
    [
        ('question,answer,notes\na,5\nb,"1,609"', ["5", "1,609"]),
        ("question,answer,id\na,5,99\nb,1,100", ["5", "1"]),
        ("question,answer,id\na,5,101\nb,1,102", ["5", "1"]),
        ("id,question,answer\n1,a,5\n2,100 + 1?,101\n3,25*4,100", ["5", "101", "100"]),
        ("question,answer,notes\na,5\n25*4,100,easy", ["5", "100"]),
        ('question,answer,notes\na,5\nb,"1","609"', ["5", "1"]),
        ("question, answer, notes\na, 5, easy\nb, 7, hard", ["5", "7"]),
        ("question,answer\nSum,3\nTotal of 2 and 3,5\nSum 2 3,5", ["3", "5", "5"]),
        ("id,question,answer\n1,a,5\nTotal,,5", ["5"]),
    ],
)
def test_what_only_looks_like_a_split_number_or_a_total_is_read(tmp_path, text, answers):
    assert [problem.answer for problem in load_problems(write(tmp_path, "a.csv", text)).problems] == answers


def test_random_text_survives_a_table_and_a_dump(tmp_path, capsys):
    rng = random.Random(0)
    for delimiter in ",;\t|" * 5:
        texts = ["".join(rng.choices("ab1 ,;\t|\"'\\\n{[é\u2028", k=12)) for _ in range(10)]
        problems = [Problem(f"Q{text}?", str(rng.randrange(10**30))) for text in texts]
        assert main(["data", write(tmp_path, "in.csv", table(delimiter, problems=problems)), "--dump"]) == 0
        assert load_problems(write(tmp_path, "out.jsonl", capsys.readouterr().out)).problems == problems


@pytest.mark.parametrize(
    ("written", "gold"),
    [
        ('"025"', "025"),
        ("0", "0"),
        ("27.0", "27"),
        ("-1.50", "-1.50"),
        ("105263157894736842", "105263157894736842"),
        ("105263157894736842.0", "105263157894736842"),
        ("0.12345678901234567890123", "0.12345678901234567890123"),
        ('["$x+1$"]', "$x+1$"),
        ("[1, 2.0]", "1, 2"),
        ("[[1, 2], [3, 4]]", "(1, 2), (3, 4)"),
        ('"[1, 2]"', "[1, 2]"),
        ("\"['2']\"", "2"),
        ('"It is 2,125.\\n#### 2,125"', "2125"),
        ('{"tests": [1.5]}', '{"tests": [1.5]}'),
    ],
)
def test_golds_keep_their_digits(tmp_path, written, gold):
    path = write(tmp_path, "one.jsonl", f'{{"prompt": "?", "answer": {written}}}')
    assert load_problems(path).problems == [Problem("?", gold)]


def test_verl_layout_in_parquet_and_exported_to_csv(tmp_path):
    request = ' Let\'s think step by step and output the final answer after "####".'
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "1 + 1?" + request}]
    record = {"prompt": messages, "reward_model": {"ground_truth": "2", "style": "rule"}}
    exported = table(header=record, problems=[Problem(*map(str, record.values()))])
    for name, content in [("verl.parquet", parquet([record])), ("verl.csv", exported)]:
        assert load_problems(write(tmp_path, name, content)).problems == [Problem("1 + 1?", "2", "Be brief.")]


def test_the_answer_is_preferred_to_the_solution_and_columns_can_be_named(tmp_path):
    record = {"problem": "a", "solution": r"So \boxed{1}.", "answer": "2", "meta": {"Text": "b"}}
    path = write(tmp_path, "one.json", json.dumps(record))
    assert load_problems(path).problems == [Problem("a", "2")]
    assert load_problems(path, "meta.text", "Solution").problems == [Problem("b", "1")]
    assert load_problems(path, "absent", "solution", or_usual=True).problems == [Problem("a", "1")]


@pytest.mark.parametrize("gold", ["0,5", "1.234,5", "(12)", "02-Jan", "1.05263E+17", "#NAME?", "2,5", "1.609"])
def test_what_a_spreadsheet_may_have_changed_is_asked_about(tmp_path, gold):
    files = {"a.csv": "question;answer\nHalf?;GOLD"}
    if gold != "1.609":
        files |= {"b.csv": 'question,answer\nHalf?,"GOLD"', "c.jsonl": '\n{"question": "Half?", "answer": "GOLD"}'}
    for name, text in files.items():
        with pytest.raises(UserError, match=f"line 2: .*`{re.escape(gold)}`"):
            load_problems(write(tmp_path, name, text.replace("GOLD", gold)))
        assert load_problems(write(tmp_path, name, text.replace("GOLD", f"${gold}$"))).problems[0].answer == f"${gold}$"


def chat(*roles):
    return json.dumps({"prompt": [{"role": role, "content": "a"} for role in roles], "answer": 1})


MISTAKES = {
    "empty.jsonl": ("", "holds no problems"),
    "header_only.csv": ("question,answer\n", "holds no problems"),
    "no_answer.jsonl": (JSONL + '\n{"question": "a"}', "line 4 has no answer"),
    "nan.jsonl": ('{"question": "a", "answer": NaN}', "line 1 has no answer"),
    "no_answer.csv": (table() + "a,\n", "line 5 has no answer"),
    "no_prompt.json": ('[{"question": " ", "answer": 1}]', "row 1 has no prompt"),
    "unknown.csv": ("Title\nfrage;antwort\na;1", "its columns are frage, antwort"),
    "broken.jsonl": (JSONL + '{"question": "a\n' + JSONL, "line 3, column 14: invalid JSON"),
    "broken.json": ('[\n{"question": "a"},\n]', "invalid JSON"),
    "scalar.jsonl": (JSONL + "7", "line 3: expected an object"),
    "deep.json": ("[" * 100_000, "nesting too deep"),
    "unquoted.csv": ("question,answer\nAdd 1, 2,3", "line 2: 3 cells under a header of 2"),
    "split_sentence.csv": ("question,answer,notes\na,5,easy\nIf x is 2, what is 2x?,4", "line 3: is the comma"),
    "split.csv": ("question,answer,notes\na,5,easy\nb,1,609", "line 3: is 1,609 one number"),
    "split_short.csv": ("question,answer,a,b\nb,-1,000,000.5\na,5", "line 2: is 1,000,000 one number"),
    "split_level.csv": ("question,answer,level,notes\na,5,2\nb,$12,500,3", "line 3: is 12,500 one number"),
    "split_prompt.csv": ("question,answer,notes\na,500\nAdd 1,609 and 1,7", "line 3: is 1,609 one number"),
    "deep_cell.jsonl": ('{"question": "a", "answer": ' + "[" * 600 + "]" * 600 + "}", "deep"),
    "half.jsonl": (r'{"question": "a \ud83d", "answer": 1}', "half of a character"),
    "space.jsonl": (r'{"question": "a\ b", "answer": 1}', "backslash of LaTeX twice"),
    "cut.arrow": (b"\xff\xff\xff\xff\x10", "not a whole Arrow file"),
    "unclosed.csv": ('question,answer\n"a,1\nb,2', "line 2: a quote is unclosed"),
    "twice.csv": ("question,answer,Answer\na,1,2", "two columns named answer"),
    "latin.csv": (
        "question,answer\ncafé,1".encode("cp1252"),
        r"neither UTF-8 nor UTF-16, near b'question,answer\ncaf\xe9,1",
    ),
    "sheet.xlsx": (b"PK\x03\x04", "Save its table as CSV"),
    "cut.parquet": (parquet(RECORDS)[:-9], "not a whole Parquet file"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-9], "cannot read"),
    "rounded.parquet": (parquet([{"question": "a", "answer": 1e17}]), "row 1: 1e+17 is stored as a float"),
    "pointer.jsonl": ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    "dialogue.jsonl": (chat("user", "assistant", "user"), "line 1: a chat prompt is one user message"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named(tmp_path, capsys, name):
    content, cause = MISTAKES[name]
    assert main(["data", write(tmp_path, name, content)]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    assert name in err
    assert cause in err


def test_an_ascii_locale_spoils_no_name_argument_or_output(tmp_path):
    (tmp_path / "题.csv").write_text("问题,answer\n√4 是多少,2\n", encoding="utf-8")
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", "rft", "data", "题.csv", "--prompt-column", "问题"]
    assert "√4 是多少" in subprocess.check_output(command, cwd=tmp_path, env=os.environ | locale).decode()
