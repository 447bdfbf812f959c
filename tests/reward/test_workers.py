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
from rft.errors import UserError
from rft.reward import Grader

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


def statuses(verdicts):
    return [verdict.status for verdict in verdicts]


def test_plain_numbers_start_no_process():
    with Grader("math", GraderSettings()) as grader:
        verdicts = grader.grade([r"\boxed{33}", "Answer: 3", "33"], ["033"] * 3)
        assert statuses(verdicts) == ["correct", "wrong", "no_answer"]
        assert workers() == []


def test_an_endless_answer_costs_one_deadline_however_often_it_repeats():
    with Grader("math", GraderSettings(workers=1, timeout=1)) as grader:
        assert statuses(grader.grade([HALF], [GOLD])) == ["correct"], "start-up is outside the deadline"
        (worker,) = workers()
        start = time.monotonic()
        verdicts = grader.grade([ENDLESS] * 8 + [r"\boxed{34}"], ["34"] * 9)
        assert 1 <= time.monotonic() - start < 2
        assert statuses(verdicts) == ["timeout"] * 8 + ["correct"]
        assert not psutil.pid_exists(worker.pid)
        assert statuses(grader.grade([HALF], [GOLD])) == ["correct"]
    assert workers() == []


def test_explosive_answers_earn_nothing_and_stop_nothing():
    explosive = ["9^{9^{9^9}}", "(10^{9})!", r"\binom{10^{9}}{10^{8}}"]
    with Grader("math", GraderSettings(workers=1, timeout=0.3)) as grader:
        verdicts = grader.grade([rf"\boxed{{{answer}}}" for answer in explosive], ["34"] * 3)
    assert statuses(verdicts) == ["timeout"] * 3
    assert workers() == []


def test_stop_signals_change_no_verdict_and_closing_ends_a_stuck_worker():
    with Grader("math", GraderSettings(workers=1, timeout=600, memory_mb=1024)) as grader:
        graded = grader.submit([HALF], [GOLD])
        assert not graded.done()
        (worker,) = wait_for(workers)
        while not graded.done():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
                worker.send_signal(number)
            time.sleep(0.02)
        assert statuses(graded.result()) == ["correct"]
        if sys.platform == "linux":
            assert worker.rlimit(psutil.RLIMIT_AS) == (2**30, 2**30)

        with ThreadPoolExecutor(4) as threads:
            batches = threads.map(lambda n: grader.grade([rf"\boxed{{{n}/2}}"], [GOLD])[0], range(8))
            assert [verdict.reward for verdict in batches] == [n == 1 for n in range(8)]
        assert workers() == [worker]
        stuck = grader.submit([ENDLESS, r"\boxed{9^{9^{9^9}}}"], ["34", "34"])
        time.sleep(0.2)
    assert not psutil.pid_exists(worker.pid)
    with pytest.raises(CancelledError):
        stuck.result()


def test_a_worker_that_dies_gives_an_error_and_not_a_wrong_answer():
    with Grader("math", GraderSettings(workers=1, timeout=600)) as grader:
        grader.grade([HALF], [GOLD])
        (worker,) = workers()
        graded = grader.submit([ENDLESS], ["34"])
        wait_until_busy(worker)
        worker.kill()
        assert statuses(graded.result()) == ["error"]


def wait_until_busy(worker):
    idle = worker.cpu_times().user
    wait_for(lambda: worker.cpu_times().user > idle + 0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, the worker lives until its deadline")
def test_a_stuck_worker_dies_with_a_killed_parent(tmp_path):
    script = tmp_path / "no_main_guard.py"
    script.write_text(
        "import sys\n"
        "from rft.config import GraderSettings\n"
        "from rft.reward import Grader\n"
        "grader = Grader('math', GraderSettings(workers=1, timeout=30))\n"
        f"grader.grade([{HALF!r}], [{GOLD!r}])\n"
        "print(sorted({'torch', 'sympy', 'pandas'} & set(sys.modules)), flush=True)\n"
        f"grader.grade([{ENDLESS!r}], ['34'])\n"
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
    with Grader("math", GraderSettings(memory_mb=8)) as grader, pytest.raises(UserError, match="memory_mb"):
        grader.grade([HALF], [GOLD])
