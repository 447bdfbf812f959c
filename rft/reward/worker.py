"""The program of a grading process: a line of JSON in, a line of JSON out."""

import contextlib
import ctypes
import json
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable

_PR_SET_PDEATHSIG = 1


def serve(timeout: float, memory_mb: int) -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1)
    sys.stdout = sys.stderr
    logging.disable()
    sys.set_int_max_str_digits(0)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    with contextlib.suppress(ValueError):  # macOS refuses, and so does a system with a lower cap of its own
        resource.setrlimit(resource.RLIMIT_AS, (memory_mb << 20, memory_mb << 20))

    try:
        from rft.reward.equivalence.forms import equivalent, is_maths, value_key

        # This also builds the parser's tables, which must not count against the first deadline.
        if not equivalent(r"\frac{\sqrt{4}}{4} x", "x - x/2"):
            raise RuntimeError("math-verify cannot compare two simple expressions")
    except Exception as error:
        print(repr(error), file=replies)
        return
    print("ready", file=replies)

    def compare(golds: list[str], answer: str, strict: bool) -> str:
        return "correct" if any(equivalent(gold, answer, strict) for gold in golds) else "wrong"

    def read(gold: str) -> str:
        return "correct" if is_maths(gold) else "wrong"

    functions: dict[str, Callable[..., str]] = {"compare": compare, "read": read, "value_key": value_key}
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        # The timer counts CPU time, and its signal ends even a computation in C.
        signal.setitimer(signal.ITIMER_PROF, timeout)
        reply = functions[name](*arguments)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(reply), file=replies)


if __name__ == "__main__":
    serve(float(sys.argv[1]), int(sys.argv[2]))
