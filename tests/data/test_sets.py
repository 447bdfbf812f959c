"""Names, repeats, the Hub, overlap, and the real benchmark files."""

import functools
import json
import subprocess
import sys

import pytest

from rft.cli import main
from rft.data import Problem, find_overlap, load_problems, require_named_columns
from rft.data.hub import HUB_SETS, HubSet
from rft.data.problems import collect
from rft.errors import UserError
from rft.registry import PROBLEMS, REWARDS


def write(path, *pairs):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps({"problem": p, "answer": a}) + "\n" for p, a in pairs))
    return str(path)


def test_repeats_are_merged_and_conflicts_dropped(tmp_path, caplog):
    rows = [("a", "025"), ("b", "1"), ("a ", "25.0"), ("b", "2"), ("c", "3"), ("b", "1")]
    loaded = load_problems(write(tmp_path / "set.jsonl", *rows))
    assert loaded.problems == [Problem("a", "025"), Problem("c", "3")]
    assert (loaded.rows, loaded.places, loaded.conflicts) == (6, ["line 1", "line 5"], ["line 2"])
    assert "dropped 1 of 3 prompts" in caplog.text


def test_rows_are_kept_on_request_and_change_no_identity(tmp_path, caplog):
    chat = [{"role": "user", "content": "b"}]
    rows = [{"problem": "a", "answer": "#### 1", "tol": [0.5]}, {"problem": chat, "answer": 2}]
    (path := tmp_path / "set.json").write_text(json.dumps([*rows, {**rows[0], "tol": [0.1]}]))
    bare, kept = load_problems(str(path)), load_problems(str(path), keep_columns=True)
    assert (kept, set(kept.problems)) == (bare, set(bare.problems))
    assert [problem.columns for problem in bare.problems] == [None, None]
    assert [problem.columns for problem in kept.problems] == [{**rows[0], "prompt": "a"}, {**rows[1], "prompt": chat}]
    assert type(kept.problems[0].columns["tol"][0]) is float
    assert "repeats of a prompt differ in tol" in caplog.text


def test_without_answers_the_columns_tell_problems_apart(tmp_path):
    def load(*lengths, **options):
        (path := tmp_path / "set.json").write_text(json.dumps([{"prompt": "Write.", "words": n} for n in lengths]))
        return load_problems(str(path), keep_columns=True, **options)

    loaded = load(5, 9, 5, needs_answer=False)
    assert [(problem.answer, problem.columns["words"]) for problem in loaded.problems] == [("", 5), ("", 9)]
    assert loaded.fingerprint != load(5, 8, needs_answer=False).fingerprint
    with pytest.raises(UserError, match="has no answer"):
        load(5)


def test_the_fingerprint_follows_content_and_order(tmp_path):
    contents = [[("a", "1"), ("b", "2")], [("b", "2"), ("a", "1")], [("a", "1"), ("b", "3")]]
    assert len({load_problems(write(tmp_path / "set.jsonl", *rows)).fingerprint for rows in contents}) == 3


@pytest.mark.parametrize(
    ("prefix", "file", "name"),
    [
        ("", "aime24/test.jsonl", "aime24_test"),
        ("", "aime24/train.jsonl", "aime24_train"),
        ("", "lr=1/my set (v1.2).jsonl", "my_set_v1_2"),
        ("aime24=", "copy/test.jsonl", "aime24"),
    ],
)
def test_names(tmp_path, monkeypatch, prefix, file, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / file, ("a", "1"))
    assert load_problems(prefix + file).name == name


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["aime2024"], "Did you mean aime24?"),
        (["absent.jsonl"], "there is no file absent.jsonl"),
        (["aime24=absent"], "there is no file absent"),
        (["."], "is a folder. Name one file in it: set.jsonl"),
        (["set.jsonl", "--answer-column", "anwser"], "its columns are problem, answer, and none is anwser"),
    ],
)
def test_a_wrong_source_is_named(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "set.jsonl", ("a", "1"))
    assert main(["data", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_toy_sets_load_and_are_graded_without_heavy_imports():
    script = (
        "import sys, rft.data, rft.reward\n"
        f"assert all(rft.data.load_problems(name).problems for name in {list(PROBLEMS)})\n"
        "rft.reward.Rewards({'sums': 1.0}, rft.config.GraderSettings()).grade_pairs(['1'], ['1 + 1 = 2'])\n"
        "heavy = {'torch', 'datasets', 'pyarrow', 'pandas', 'sympy', 'rft.reward.pool', 'rft.reward.code.sandbox'}\n"
        "print(heavy & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_registered_set_loads_through_datasets(tmp_path, monkeypatch, caplog):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    write(tmp_path / "repo" / "test.jsonl", ("a", ["025"]), ("b", []), ("c", ["x", "y"]))
    local = HubSet(str(tmp_path / "repo"), "default", "test", "problem", "answer")
    monkeypatch.setitem(HUB_SETS, "local", local)
    assert load_problems("local").problems == [Problem("a", "025"), Problem("c", "x, y")]
    assert "left out 1 rows with no prompt or no answer (row 2)" in caplog.text

    with pytest.raises(UserError, match="aime24=FILE"):
        load_problems("aime24")


@pytest.mark.parametrize(
    ("name", "wanted", "others"),
    [
        ("aime24", ["data/train-00000-of-00001.jsonl"], [".cache/huggingface/train.json", "dataset_infos.json"]),
        ("aime24", ["test.jsonl"], ["another_copy.jsonl"]),
        ("gsm8k", ["main/test-00000-of-00001.jsonl"], ["main/train-00000-of-00001.jsonl", "socratic/test.jsonl"]),
        ("gsm8k_train", ["main/train-0-of-2.jsonl", "main/train-1-of-2.jsonl"], ["main/test.jsonl"]),
        ("olympiadbench", ["All/OE_TO_maths_en_COMP/OE_TO_maths_en_COMP.jsonl"], ["All/OE_TO_maths_zh_COMP/a.jsonl"]),
        ("unregistered", ["a.jsonl"], ["README.md"]),
        ("gsm8k", [], ["train.jsonl"]),
        ("amc23", [], ["a.jsonl", "b.jsonl"]),
        ("dapo", [], ["train-00000-of-00002.jsonl"]),
    ],
)
def test_a_local_copy_is_found_among_the_files_of_a_download(tmp_path, monkeypatch, name, wanted, others):
    monkeypatch.setenv("RFT_DATA", str(tmp_path))
    for file in wanted + others:
        write(tmp_path / name.removesuffix("_train") / file, (file, "1"))
    if wanted:
        assert [problem.prompt for problem in load_problems(name).problems] == wanted
    else:
        with pytest.raises(UserError, match="should hold one whole table"):
            load_problems(name)


def test_a_local_copy_may_be_a_saved_folder(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setenv("RFT_DATA", str(tmp_path))
    splits = {split: datasets.Dataset.from_list([{"question": split, "answer": "1"}]) for split in ("train", "test")}
    datasets.DatasetDict(splits).save_to_disk(tmp_path / "gsm8k")
    assert [load_problems(name).problems[0].prompt for name in ("gsm8k_train", "gsm8k")] == ["train", "test"]


def test_open_reasoner_zeros_rows_are_lists(tmp_path):
    row = [{"from": "human", "value": "1 + 1?"}, {"from": "assistant", "ground_truth": {"value": "2"}}]
    (path := tmp_path / "orz_math_57k_collected.json").write_text(json.dumps([row, row]))
    assert load_problems(f"orz={path}").problems == [Problem("1 + 1?", "2")]


def test_a_named_column_must_be_in_one_of_the_files(tmp_path):
    usual = write(tmp_path / "usual.jsonl", ("a", "1"))
    (other := tmp_path / "other.jsonl").write_text('{"problem": "b", "answer": 1, "result": 2}')

    def load(column):
        sets = [load_problems(source, None, column, or_usual=True) for source in (usual, str(other), "sums")]
        require_named_columns(sets)
        return [data.problems[0].answer for data in sets[:2]]

    assert load("result") == ["1", "2"]
    with pytest.raises(UserError, match=r"no column reslut in .*usual\.jsonl or .*other\.jsonl"):
        load("reslut")


@pytest.mark.parametrize(
    ("a", "b", "is_same"),
    [
        ((r"Find $\dfrac{1}{2}\left(x\right)$.", "1"), (r"find \( \frac{1}{2} (x) \).", "2"), True),
        (("If x = 2, find: x.", "2"), ("If $x=2$ find x", "02"), True),
        (("Find x - 1.", "1"), ("Find x + 1.", "1"), False),
        (("Find 5!", "120"), ("Find 5.", "5"), False),
        (("Find 1.5 x", "0"), ("Find 15 x", "0"), False),
        (("Add 1 12", "13"), ("Add 11 2", "13"), False),
        ((r"Is $\frac{1}{23}$ whole?", "no"), (r"Is $\frac{12}{3}$ whole?", "no"), False),
        (("求甲", "1"), ("求乙", "1"), False),
    ],
)
def test_overlap_ignores_typesetting_only(a, b, is_same):
    ours = collect("a", "a", [("", Problem("other", "0")), ("", Problem(*a))])
    theirs = collect("b", "b", [("", Problem(*b))])
    assert find_overlap(ours, theirs) == [(1, 0)] * is_same
    assert find_overlap(theirs, ours) == [(0, 1)] * is_same


@pytest.mark.parametrize("task", list(REWARDS))
def test_lab_splits_do_not_overlap(task):
    assert find_overlap(load_problems(task), load_problems(f"{task}_test")) == []


def test_the_command_summarises_and_compares(tmp_path, capsys):
    ours = write(tmp_path / "ours.jsonl", ("a", "1"), ("a", "1"), ("Find $x$.", "x"))
    theirs = write(tmp_path / "theirs.jsonl", ("find x.", "x"))
    assert main(["data", ours, "--against", theirs]) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "rows 3 problems 2 repeated rows 1" in out
    assert "1 of 1 problems of theirs" in out
    assert "ours line 3 = theirs line 1" in out


@pytest.fixture(scope="module")
def real(benchmark_files):
    return functools.cache(lambda file: load_problems(str(benchmark_files / file)))


def test_dapo(real):
    dapo = real("dapo/dapo-math-17k.parquet")
    assert (dapo.rows, len(dapo.problems), len(dapo.conflicts)) == (17917, 17243, 12)
    assert {f"row {n}" for n in (36, 283, 2041, 3471, 4851, 7695, 11660)} <= set(dapo.conflicts)
    assert not any('"Answer:"' in problem.prompt or "$Answer" in problem.prompt for problem in dapo.problems)
    assert "105263157894736848" in {problem.answer for problem in dapo.problems}


def test_dapo_holds_benchmark_problems(real):
    dapo = real("dapo/dapo-math-17k.parquet")
    assert {j for _, j in find_overlap(dapo, real("amc23/test.jsonl"))} == {3, 5, 8, 13, 14, 17, 27, 28}
    in_math500 = {j for _, j in find_overlap(dapo, real("math500/test.jsonl"))}
    assert in_math500 >= {80, 276, 285, 292, 412}
    assert 46 not in in_math500, "it differs from a DAPO problem by one sign"


@pytest.mark.parametrize(
    ("file", "rows", "problems", "a_gold"),
    [
        ("aime24/test.jsonl", 30, 30, "025"),
        ("aime24/dapo_aime-2024.parquet", 960, 30, "25"),
        ("aime25/test.jsonl", 30, 30, "149"),
        ("amc23/test.jsonl", 40, 40, "27"),
        ("gsm8k/test.jsonl", 1319, 1319, "2125"),
        ("math500/test.jsonl", 500, 500, r"3\sqrt{13}"),
        ("olympiadbench/test.jsonl", 675, 675, "2"),
    ],
)
def test_benchmarks(real, file, rows, problems, a_gold):
    loaded = real(file)
    assert (loaded.rows, len(loaded.problems)) == (rows, problems)
    assert a_gold in {problem.answer for problem in loaded.problems}
