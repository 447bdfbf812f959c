"""One rank's part in one job: its commands, one after another, in child processes that are watched.

The watcher outlives a crash or a kill and records its cause, and each command starts with an empty GPU.
"""

import contextlib
import multiprocessing
import os
import re
import runpy
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import filelock

from rft.signals import STOP_SIGNALS, catch_stop_signals
from rft.sweep.records import Command, Goal, Records
from rft.sweep.status import tail

Ending = Literal["finished", "stopped", "failed"]

POLL_S = 0.1
ON_EVERY_RANK = ("train", "eval")
STOPPED_CODES = {code for number in STOP_SIGNALS for code in (-number, 128 + number)}


class Task:
    def __init__(
        self,
        folder: Path,
        goal: Goal,
        start_method: str,
        environment: Callable[[int], dict[str, str]],
        rank: int = 0,
    ) -> None:
        """`environment` gives the variables of each command, by its position."""
        self.folder, self.goal, self.environment, self.rank = folder, goal, environment, rank
        self.records = Records(folder)
        self.context: Any = multiprocessing.get_context(start_method)
        training = [["rft", "train", str(self.records.config)]] if goal.steps else []
        self.commands = [command for command in training + goal.commands if rank == 0 or command[1] in ON_EVERY_RANK]
        self.stopping = False
        self.lock = filelock.FileLock(self.records.folder / ".lock")
        if rank == 0:
            self.lock.acquire()
        self._start(0)

    def poll(self) -> Ending | None:
        """Moves on to the next command when one has ended. None while there is work left."""
        code = self.process.exitcode
        if code is None:
            return None
        more = self.position + 1 < len(self.commands)
        if code == 0 and more and not self.stopping:
            self._start(self.position + 1)
            return None
        try:
            if code == 0 and not more:
                if self.rank == 0:
                    self.goal.mark_reached(self.folder)
                return "finished"
            # A named fault, such as a full disk, would come back after every requeue.
            if code in STOPPED_CODES or (self.stopping and code != 2):
                return "stopped"
            cause = cause_of_exit(code, self.records.log(self.rank), self.log_start)
            after_training = self.goal.steps and self.position
            self.records.fail(f"evaluation: {cause}" if after_training else cause, self.rank)
            return "failed"
        finally:
            self.lock.release()

    def stop(self) -> None:
        """Asks the command to save and end."""
        if not self.stopping:
            self.stopping = True
            self.process.terminate()

    def kill(self) -> None:
        self.stopping = True
        self.process.kill()

    def _start(self, position: int) -> None:
        log = self.records.log(self.rank)
        self.position, self.log_start = position, log.stat().st_size if log.exists() else 0
        arguments = (self.commands[position], log, self.environment(position))
        self.process = self.context.Process(target=_run_command, args=arguments)
        self.process.start()


def cause_of_exit(code: int, log: Path, start: int = 0) -> str:
    """Why a command failed, from its exit code and from what it wrote to `log` after byte `start`."""
    if code < 0:
        hint = ", as happens when memory runs out" if code == -signal.SIGKILL else ""
        return f"killed by signal {-code} ({signal.strsignal(-code)}){hint}"
    # The command's own message, or the line that ends a traceback, which torch prefixes with the rank.
    output = re.sub(r"(?m)^\[rank\d+\]: ", "", tail(log, start))
    pattern = r"^(?:[\w -]+: )?error: ((?s:.*))" if code == 2 else r"^Traceback .*\n(?: .*\n)+(.*)"
    found = re.findall(pattern, output, re.MULTILINE)
    return found[-1].strip() if found else f"exit status {code}"


@contextlib.contextmanager
def stop_signals(how: int) -> Iterator[None]:
    """Blocks or unblocks them. A child inherits the block, so a signal waits until it has its handlers."""
    previous = signal.pthread_sigmask(how, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def _run_command(command: Command, log: Path, environment: dict[str, str]) -> None:
    os.environ.update(environment)
    # A forked process is given its parent's path, and the grader's workers take theirs from this one.
    sys.path.insert(0, str(Path(__file__).parents[2]))
    with log.open("ab") as file:
        for descriptor in (1, 2):
            os.dup2(file.fileno(), descriptor)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    with contextlib.ExitStack() as stack:
        if command[1] == "train":
            stack.enter_context(catch_stop_signals())
        else:  # the others resume from wherever they are cut off
            for number in STOP_SIGNALS:
                signal.signal(number, signal.SIG_DFL)
        stack.enter_context(stop_signals(signal.SIG_UNBLOCK))
        sys.argv[:] = command
        runpy.run_module(command[0], run_name="__main__")


def _die_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGKILL)
