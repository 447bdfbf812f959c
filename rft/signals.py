"""Signals that ask a run to stop. They only set a flag; the loop saves at its next safe point."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from rft.errors import UserError

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT)
# Slurm kills a job 30 s after its SIGTERM by default, and saving needs most of that.
PATIENCE_S = 5.0


class Abandoned(UserError):
    """Work that had not ended `PATIENCE_S` after a stop signal."""


@dataclass
class StopRequest:
    signal: int = 0
    """The first stop signal that arrived, or 0."""
    interrupted: bool = False
    on_arrival: Callable[[], None] | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True
            os.write(2, b"\nsaving after this step; press Ctrl-C again to quit at once\n")
        if not self.signal:
            self.signal = number
            if self.on_arrival:
                self.on_arrival()


@contextmanager
def catch_stop_signals() -> Iterator[StopRequest]:
    """Nested uses share one request, so a command can start listening before its slow imports."""
    current = signal.getsignal(signal.SIGTERM)
    request = current if isinstance(current, StopRequest) else StopRequest()
    if request is current or threading.current_thread() is not threading.main_thread():
        yield request
        return
    previous = {number: signal.signal(number, request) for number in STOP_SIGNALS}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def abandoned_on_stop() -> Iterator[None]:
    """For a user's code, which may hang. Raises Abandoned if the block outlasts a stop signal by `PATIENCE_S`."""
    request = signal.getsignal(signal.SIGTERM)
    if not isinstance(request, StopRequest) or threading.current_thread() is not threading.main_thread():
        yield
        return
    overdue, previous = False, []

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal overdue
        overdue = True
        raise KeyboardInterrupt

    def start_clock() -> None:
        # A timer thread would wait for the GIL. The alarm repeats, for code that catches everything and retries.
        previous.append(signal.signal(signal.SIGALRM, interrupt))
        signal.setitimer(signal.ITIMER_REAL, PATIENCE_S, PATIENCE_S / 10)

    request.on_arrival = start_clock
    try:
        if request.signal:
            start_clock()
        yield
    finally:
        request.on_arrival = None
        if previous:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, previous[0])
        # Even if the block returned: it may have caught the interruption and made up a result.
        if overdue:
            raise Abandoned(f"the reward had not returned {PATIENCE_S:g} s after the stop signal") from None
