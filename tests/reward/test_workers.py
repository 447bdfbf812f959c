"""The grader's processes: deadlines, memory, signals, and that none is left behind."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import CancelledError, ThreadPoolExecutor

import psutil
import pytest

from rft.config import GraderSettings
from rft.data import Problem
from rft.errors import UserError
from rft.reward import Completions, Rewards

HALF, GOLD = r"\boxed{0.5}", r"\frac{1}{2}"
ENDLESS = r"\boxed{1E999999999}"


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if is_running(child) and "rft.reward.worker" in child.cmdline()]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def start(grader, completion, gold):
    return grader.start(Completions(Problem("Q", gold), [completion])).pending["math"]


def statuses(verdicts):
    return [verdict.status for verdict in verdicts]


def test_plain_numbers_start_no_process():
    with Rewards({"math": 1.0}, GraderSettings()) as grader:
        verdicts = grader.grade_pairs([r"\boxed{33}", "Answer: 3", "33"], ["033"] * 3)
        assert statuses(verdicts) == ["correct", "wrong", "no_answer"]
        assert workers() == []


def test_an_endless_answer_ends_its_worker_and_no_other_verdict():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=0.5)) as grader:
        assert statuses(grader.grade_pairs([HALF], [GOLD])) == ["correct"], "start-up is outside the deadline"
        (worker,) = workers()
        verdicts = grader.grade_pairs([ENDLESS] * 8 + [r"\boxed{34}"], ["34"] * 9)
        assert statuses(verdicts) == ["timeout"] * 8 + ["correct"]
        assert not psutil.pid_exists(worker.pid)
        assert workers() == [], "the repeats started no other"
        assert statuses(grader.grade_pairs([r"\boxed{2/4}"], [GOLD])) == ["correct"]
    assert workers() == []


def test_a_worker_that_gets_no_cpu_does_not_time_out():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=0.5)) as grader:
        grader.grade_pairs([HALF], [GOLD])
        (worker,) = workers()
        worker.suspend()
        graded = start(grader, r"\boxed{2/4}", GOLD)
        time.sleep(0.7)
        worker.resume()
        assert statuses(graded()) == ["correct"]


def test_stop_signals_change_no_verdict_and_closing_ends_a_stuck_worker():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=600, memory_mb=1024)) as grader:
        graded = ThreadPoolExecutor(1).submit(start(grader, HALF, GOLD))
        (worker,) = wait_for(workers)
        while not graded.done():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
                worker.send_signal(number)
            time.sleep(0.02)
        assert statuses(graded.result()) == ["correct"]
        if sys.platform == "linux":
            assert worker.rlimit(psutil.RLIMIT_AS) == (2**30, 2**30)

        stuck = start(grader, ENDLESS, "34")
        time.sleep(0.2)
    assert not psutil.pid_exists(worker.pid)
    with pytest.raises(CancelledError):
        stuck()


def test_a_worker_that_dies_gives_an_error_and_not_a_wrong_answer():
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=600)) as grader:
        grader.grade_pairs([HALF], [GOLD])
        (worker,) = workers()
        graded = start(grader, ENDLESS, "34")
        wait_until_busy(worker)
        worker.kill()
        assert statuses(graded()) == ["error"]


def wait_until_busy(worker):
    idle = worker.cpu_times().user
    wait_for(lambda: worker.cpu_times().user > idle + 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, the worker lives until its deadline")
def test_a_stuck_worker_dies_with_a_killed_parent(tmp_path):
    script = tmp_path / "no_main_guard.py"
    script.write_text(
        "import sys\n"
        "from rft.config import GraderSettings\n"
        "from rft.reward import Rewards\n"
        "grader = Rewards({'math': 1.0}, GraderSettings(workers=1, timeout=30))\n"
        f"grader.grade_pairs([{HALF!r}], [{GOLD!r}])\n"
        "print(sorted({'torch', 'sympy', 'pandas'} & set(sys.modules)), flush=True)\n"
        f"grader.grade_pairs([{ENDLESS!r}], ['34'])\n"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=environment) as parent:
        try:
            assert parent.stdout.readline() == b"[]\n"
            (worker,) = workers(parent.pid)
            wait_until_busy(worker)
        finally:
            parent.kill()
    wait_for(lambda: not is_running(worker), seconds=5)


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is enforced on Linux")
def test_too_low_a_memory_cap_is_named():
    with Rewards({"math": 1.0}, GraderSettings(memory_mb=8)) as grader, pytest.raises(UserError, match="memory_mb"):
        grader.grade_pairs([HALF], [GOLD])
