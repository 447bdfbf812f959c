"""Signals that ask a run to stop. They only set a flag; the loop saves at its next safe point."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR2, signal.SIGINT)


@dataclass
class StopRequest:
    signal: int = 0
    """The first stop signal that arrived, or 0."""
    interrupted: bool = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT:
            if self.interrupted:
                raise KeyboardInterrupt
            self.interrupted = True
            os.write(2, b"\nsaving after this step; press Ctrl-C again to quit at once\n")
        self.signal = self.signal or number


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
