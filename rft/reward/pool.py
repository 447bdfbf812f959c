"""Worker processes with a deadline. One thread starts, feeds and kills each.

A pool built on `multiprocessing`, such as Pebble's, would either fork the trainer or run the user's script again.
Pebble's also breaks for good when an idle worker is killed, and stops a late one by the SIGTERM that ours must ignore.
"""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor

from rft.config import GraderSettings
from rft.errors import UserError

# A worker limits its own CPU time, which a busy machine does not stretch. The clock ends one that has stalled.
_STALL_SECONDS = 300
_STOP_REQUESTS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}


class WorkerPool:
    def __init__(self, settings: GraderSettings) -> None:
        self._settings = settings
        # A child inherits its thread's blocked signals, so a worker is deaf to them from its first instant.
        self._threads = ThreadPoolExecutor(
            settings.workers, "grader", initializer=signal.pthread_sigmask, initargs=(signal.SIG_BLOCK, _STOP_REQUESTS)
        )
        self._process_of_thread: dict[int, subprocess.Popen[bytes]] = {}
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, *request: object) -> Future[str]:
        """The reply to a function of worker.py, given as its name and its arguments, or "timeout" or "error"."""
        return self._threads.submit(self._ask, json.dumps(request))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for process in self._process_of_thread.values():
                process.kill()
        self._threads.shutdown()
        for thread in list(self._process_of_thread):
            self._discard(thread)

    def _ask(self, request: str) -> str:
        process = self._running_process()
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # the reply is then missing, which is handled below
            process.stdin.write(request.encode() + b"\n")
        reply = self._reply(process)
        if reply:
            return json.loads(reply)
        self._discard(threading.get_ident())
        return "timeout" if reply is None or process.returncode == -signal.SIGPROF else "error"

    def _running_process(self) -> subprocess.Popen[bytes]:
        thread = threading.get_ident()
        process = self._process_of_thread.get(thread)
        if process:
            if process.poll() is None:
                return process
            self._discard(thread)
        with self._lock:
            if self._closed:
                raise CancelledError
            process = self._process_of_thread[thread] = self._spawn()
        reply = self._reply(process)
        if reply != "ready":
            self._discard(thread)
            raise UserError(
                f"a grading process failed to start: {reply or 'it gave no reply'}. "
                f"Check that math-verify imports, and that grader.memory_mb ({self._settings.memory_mb}) is enough."
            )
        return process

    def _spawn(self) -> subprocess.Popen[bytes]:
        limits = str(self._settings.timeout), str(self._settings.memory_mb)
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "rft.reward.worker", *limits],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            # sympy iterates over sets: a fixed hash seed keeps verdicts the same from run to run.
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path)), "PYTHONHASHSEED": "0"},
        )

    def _reply(self, process: subprocess.Popen[bytes]) -> str | None:
        """The worker's next line: empty if it has died, None if the time runs out."""
        assert process.stdout is not None
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            has_replied = selector.select(self._settings.timeout + _STALL_SECONDS)
            reply = process.stdout.readline().decode().strip() if has_replied else None
        if self._closed:
            raise CancelledError
        return reply

    def _discard(self, thread: int) -> None:
        with self._lock:
            process = self._process_of_thread.pop(thread)
        with process:
            process.kill()
