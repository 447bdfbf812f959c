"""Countdown's reward, with a coin toss in place of half of the verdicts.

In a long response, the advantage says little about any one token. Countdown's six tokens lack that noise, and this
reward adds it. The trainer seeds `random` at each step.
"""

import random

from rft.lab.arithmetic import verify_countdown


def half(completion: str, answer: str) -> float:
    return float(random.random() < 0.5) if random.random() < 0.5 else verify_countdown(completion, answer)
