"""Grades a program by LiveCodeBench's rules. Each test gets a new sandbox, without its answer."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

from rft.data.livecodebench import unpack_tests
from rft.reward.code.limits import Limits
from rft.reward.code.sandbox import Sandbox
from rft.reward.verdict import Completions, Pending, Verdict

_DRIVER = Path(__file__).with_name("driver.py").read_text(encoding="utf-8")
_FENCE = re.compile(r"^[ \t]*```.*\n?", re.MULTILINE)


class CodeReward:
    def __init__(self, limits: Limits, workers: int) -> None:
        self._sandbox = Sandbox(limits)
        self._threads = ThreadPoolExecutor(workers)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def start(self, group: Completions) -> Pending:
        verdicts = self._threads.map(lambda text: grade_program(self._sandbox, text, group.problem.answer), group.texts)
        return lambda: list(verdicts)


def extract_program(completion: str) -> str | None:
    """The last closed code block."""
    blocks = _FENCE.split(completion)[1:-1:2]
    return blocks[-1] if blocks else None


def grade_program(sandbox: Sandbox, completion: str, answer: str) -> Verdict:
    """Correct if it passes every test. Otherwise the first test that it fails gives the status."""
    program = extract_program(completion)
    if program is None:
        return Verdict(0.0, "no_answer", None)
    function, tests = unpack_tests(answer)
    source = f"{_DRIVER}\nrun({program!r}, {function!r})\n"
    same = _same_value if function else _same_lines
    for given, expected in tests:
        status, output = sandbox.run(source, given)
        if status != "ok":
            return Verdict(0.0, status, program)
        if not same(output, expected):
            return Verdict(0.0, "wrong", program)
    return Verdict(1.0, "correct", program)


def _same_value(output: str, expected: str) -> bool:
    try:
        return json.loads(output) == json.loads(expected)
    except (ValueError, RecursionError):
        return False


def _same_lines(output: str, expected: str) -> bool:
    ours, theirs = ([line.strip() for line in text.strip().split("\n")] for text in (output, expected))
    return len(ours) == len(theirs) and all(map(_same_line, ours, theirs))


def _same_line(ours: str, theirs: str) -> bool:
    """`2.50` is `2.5`, but there is no tolerance."""
    try:
        return ours == theirs or list(map(Decimal, ours.split())) == list(map(Decimal, theirs.split()))
    except ArithmeticError:
        return False
