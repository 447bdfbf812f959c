"""`odd_share`, with a place in the second step at which a test can act on the run."""

import itertools
import os
import signal
import time
from pathlib import Path

from rewards import odd_share

import rft

RESPONSES_A_STEP = 16
calls = itertools.count()


def _reaches_the_hold():
    """True once in a run's life, on each rank. The process id is left beside the rank's log."""
    marker = Path("/proc/self/fd/1").readlink().with_suffix(".held")
    if next(calls) != RESPONSES_A_STEP // int(os.environ["WORLD_SIZE"]) or marker.exists():
        return None
    return marker


def _hold(marker, released=lambda: signal.getsignal(signal.SIGTERM).signal):
    marker.with_suffix(".source").write_text(rft.__file__)
    marker.with_suffix(".pid").write_text(str(os.getpid()))
    marker.with_suffix(".pid").rename(marker)
    while not released():
        time.sleep(0.05)


def held(completion, answer):
    if marker := _reaches_the_hold():
        _hold(marker)
    return odd_share(completion, answer)


def held_while_grading(completion, answer):
    from rft.config import GraderSettings
    from rft.reward import Rewards

    if marker := _reaches_the_hold():
        with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=120)) as grader:
            assert grader.grade_pairs([r"\boxed{\frac{2}{\sqrt{2}}}"], [r"\sqrt{2}"])[0].status == "correct"
            _hold(marker)
            assert grader.grade_pairs([r"\boxed{\frac{3}{\sqrt{3}}}"], [r"\sqrt{3}"])[0].status == "correct"
    return odd_share(completion, answer)


def stuck(completion, answer):
    if marker := _reaches_the_hold():
        _hold(marker, released=lambda: False)
    return odd_share(completion, answer)
