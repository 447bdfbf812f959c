"""The program of a grading process: a JSON request a line in, a word a line out."""

import contextlib
import ctypes
import json
import logging
import os
import resource
import signal
import sys

_PR_SET_PDEATHSIG = 1
_GRACE_SECONDS = 1.0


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
        from rft.reward.equivalence import equivalent, is_maths

        # This also builds the parser's tables, which must not count against the first deadline.
        if not equivalent(r"\frac{\sqrt{4}}{4} x", "x - x/2"):
            raise RuntimeError("math-verify cannot compare two simple expressions")
    except Exception as error:
        print(repr(error), file=replies)
        return
    print("ready", file=replies)

    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for line in sys.stdin:
        golds, answer, strict = json.loads(line)
        # The parent enforces the deadline. Should it be gone, this alarm ends even a computation in C.
        signal.setitimer(signal.ITIMER_REAL, timeout + _GRACE_SECONDS)
        holds = any(is_maths(gold) if answer is None else equivalent(gold, answer, strict) for gold in golds)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print("correct" if holds else "wrong", file=replies)


if __name__ == "__main__":
    serve(float(sys.argv[1]), int(sys.argv[2]))
