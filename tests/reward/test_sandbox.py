import base64
import json
import os
import pickle
import socket
import tempfile
import zlib

import psutil
import pytest

from rft.cli import main
from rft.data import load_problems
from rft.errors import UserError
from rft.reward.code import sandbox as sandbox_module
from rft.reward.code.limits import Limits
from rft.reward.code.programs import extract_program, grade_program
from rft.reward.code.sandbox import Sandbox

ADD = "a, b = map(int, input().split())\nprint(a + b)\n"
STARTER = "class Solution:\n    def pair(self, nums: List[int], k: int) -> List[int]:\n        "


@pytest.fixture(scope="module")
def sandbox():
    try:
        return Sandbox(Limits(seconds=1, memory_mb=256, output_mb=1))
    except UserError as error:
        pytest.skip(str(error))


def cases(kind, *pairs):
    return json.dumps([{"input": given, "output": output, "testtype": kind} for given, output in pairs])


def packed(value):
    return base64.b64encode(zlib.compress(pickle.dumps(value))).decode()


def write_problem(folder, **changes):
    row = {
        "question_title": "Sum",
        "question_content": "Add two numbers.",
        "platform": "atcoder",
        "question_id": "abc000_a",
        "contest_id": "abc000",
        "contest_date": "2024-08-03T00:00:00",
        "starter_code": "",
        "difficulty": "easy",
        "public_test_cases": cases("stdin", ("1 2\n", "3\n")),
        "private_test_cases": packed(cases("stdin", ("40 2\n", "42\n"))),
        "metadata": "{}",
    }
    (folder / "test6.jsonl").write_text(json.dumps(row | changes) + "\n")
    return f"livecodebench={folder / 'test6.jsonl'}"


def status_of(sandbox, source, program):
    (problem,) = load_problems(source).problems
    return grade_program(sandbox, f"Here:\n```python\n{program}\n```", problem.answer).status


SCRIPTS = {
    "right": (ADD, "correct"),
    "as a decimal, then quits": ("print(' ', float(sum(map(int, input().split()))))\nquit()", "correct"),
    "in a thread": (
        "import threading\nif __name__ == '__main__':\n"
        "    threading.Thread(target=lambda: print(reduce(add, map(int, open(0).read().split())))).start()",
        "correct",
    ),
    "with numpy": ("import numpy\nprint(numpy.array(input().split(), int).sum())", "correct"),
    "through scratch": (
        "assert not __import__('os').listdir()\nopen('f', 'w').write('x')\n" + ADD,
        "correct",
    ),
    "passes only the public test": ("print(3)", "wrong"),
    "prints a line more": (ADD + "print(0)", "wrong"),
    "does not parse": ("print(", "error"),
    "loops": ("for _ in range(10**9): pass\n" + ADD, "timeout"),
    "takes too much memory": ("hoard = bytearray(300 << 20)\n" + ADD, "error"),
    "prints too much": (ADD + "print(' ' * (2 << 20))", "error"),
    "fills scratch": ("for n in range(8): open(str(n), 'w').write('x' * (1 << 18))\n" + ADD, "error"),
    "starts a process": ("import os\nos.fork() or os._exit(0)\n" + ADD, "error"),
}


@pytest.mark.parametrize(("program", "status"), SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_gets_its_verdict_and_leaves_nothing(sandbox, tmp_path, monkeypatch, program, status):
    source, children = write_problem(tmp_path), set(psutil.Process().children(recursive=True))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert status_of(sandbox, source, program) == status
    assert list(tmp_path.iterdir()) == [tmp_path / "test6.jsonl"]
    assert set(psutil.Process().children(recursive=True)) <= children


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("print('debugging'); return (nums[0], k)", "correct"),
        ("return [k, nums[0]]", "wrong"),
        ("1 / 0", "error"),
    ],
)
def test_a_function_is_called_with_each_tests_arguments(sandbox, tmp_path, body, status):
    source = write_problem(
        tmp_path,
        starter_code=STARTER,
        metadata='{"func_name": "pair"}',
        public_test_cases=cases("functional", ("[1, 2]\n1", "[1, 1]")),
        private_test_cases=cases("functional", ("[5, 6]\n7", "[5,7]")),
    )
    assert STARTER.rstrip() in load_problems(source).problems[0].prompt
    assert status_of(sandbox, source, STARTER + body) == status


def test_a_waiting_program_is_ended_by_the_clock(sandbox, monkeypatch):
    monkeypatch.setattr(sandbox_module, "CLOCK_FACTOR", 1)
    assert sandbox.run("import time; time.sleep(20)", "") == ("timeout", "")
    programs = [
        process for process in psutil.process_iter(["cmdline"]) if "/program.py" in (process.info["cmdline"] or [])
    ]
    assert not psutil.wait_procs(programs, timeout=10)[1]


def test_files_and_variables_outside_are_out_of_reach(sandbox, tmp_path, monkeypatch):
    kept = tmp_path / "kept"
    kept.write_text("as it was")
    monkeypatch.setenv("RFT_TEST_VARIABLE", "set")
    assert sandbox.run(f"open({str(kept)!r}, 'w').write('changed')", "") == ("error", "")
    assert kept.read_text() == "as it was"
    look = (
        f"import os, sys; print(os.path.exists({str(kept)!r}), 'RFT_TEST_VARIABLE' in os.environ, "
        "[path for path in ('/', '/usr', '/dev', sys.prefix, '/scratch') if os.access(path, os.W_OK)])"
    )
    assert sandbox.run(look, "") == ("ok", "False False ['/scratch']\n")


def test_there_is_no_network(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        program = f"import socket; print(socket.socket().connect_ex({address!r}) == 0)"
        assert sandbox.run(program, "") == ("ok", "False\n")
        with socket.create_connection(address) as outside, server.accept()[0] as first:
            assert first.getpeername() == outside.getsockname()


def test_private_tests_cannot_name_a_class(sandbox, tmp_path):
    class Makes:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(UserError, match=r"abc000_a.*mkdir, and may hold only text"):
        status_of(sandbox, write_problem(tmp_path, private_test_cases=packed(Makes())), ADD)
    assert not (tmp_path / "made").exists()


def test_a_problem_without_tests_is_refused(sandbox, tmp_path):
    with pytest.raises(UserError, match="at least one"):
        status_of(sandbox, write_problem(tmp_path, public_test_cases="[]", private_test_cases="[]"), ADD)


def test_the_last_closed_block_is_the_program():
    assert extract_program("```\nfirst\n```\nor\n```python\nsecond\n```\n```python\ncut off") == "second\n"
    assert extract_program("print(3)") is None


def eval_command(model, folder):
    flags = ["--samples", "2", "--max-new-tokens", "4", "--out", str(folder)]
    return ["eval", model, "--data", write_problem(folder), *flags]


def test_eval_runs_programs_and_saves_no_tests(sandbox, tiny_model, tmp_path, capsys):
    command, results = eval_command(tiny_model, tmp_path), tmp_path / "evals" / "custom"
    assert main(command) == 0
    assert "contests from 2024-08-03 to 2024-08-03" in capsys.readouterr().err
    first, second = map(json.loads, (results / "livecodebench.jsonl").read_text().splitlines())
    assert (first["status"], first["answer"]) == ("no_answer", None)

    first["completion"] = f"```python\n{ADD}```"
    (results / "livecodebench.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second)}\n")
    assert main([*command, "--regrade"]) == 0
    assert json.loads((results / "livecodebench.json").read_text())["correct"] == [1]


def test_without_a_sandbox_eval_refuses_before_it_samples(tiny_model, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(eval_command(tiny_model, tmp_path)) == 2
    assert "only in a sandbox" in capsys.readouterr().err
    assert not list((tmp_path / "evals").rglob("*.json*"))


def test_a_sandbox_that_cannot_start_python_is_refused(sandbox):
    with pytest.raises(UserError, match="cannot start Python here"):
        Sandbox(Limits(memory_mb=1))
