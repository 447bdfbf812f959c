"""Countdown's reward, with a coin toss in place of some verdicts.

In a long response, the advantage says little about any one token. The lab's six tokens lack that noise, and these
rewards add it. The trainer seeds `random` at each step.
"""

import random

from rft.lab.arithmetic import verify_countdown


def half(completion: str, answer: str) -> float:
    return _tossed(completion, answer, 0.5)


def mostly(completion: str, answer: str) -> float:
    return _tossed(completion, answer, 0.8)


def wholly(completion: str, answer: str) -> float:
    return _tossed(completion, answer, 1.0)


def _tossed(completion: str, answer: str, share: float) -> float:
    return float(random.random() < 0.5) if random.random() < share else verify_countdown(completion, answer)
