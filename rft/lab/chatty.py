"""Chatty Countdown: the answer, then talk that the reward ignores.

As in real reasoning, most tokens are near-certain or harmless, and those are what the clip thresholds act on.
"""

import functools
import itertools
import random

from rft.lab.arithmetic import WORDS, demonstrate_countdown, pose_countdown, split_problems, verify_countdown
from rft.lab.task import Task

ANSWER_LENGTH, TALK_LENGTH = 5, 16
TALK = [consonant + vowel for consonant in "bdklmnst" for vowel in "aeiou"]
SUCCESSORS, ZIPF_EXPONENTS = 8, (1.5, 2.5, 4, 6)


@functools.cache
def _chain() -> dict[str, tuple[list[str], list[float]]]:
    """For each word, and for "" at the start: the words that may follow, and their cumulative weights."""
    rng, chain = random.Random(0), {}
    for word in ["", *TALK]:
        exponent = rng.choice(ZIPF_EXPONENTS)
        weights = itertools.accumulate(rank**-exponent for rank in range(1, SUCCESSORS + 1))
        chain[word] = rng.sample(TALK, SUCCESSORS), list(weights)
    return chain


def verify_chatty(completion: str, answer: str) -> float:
    return verify_countdown(" ".join(completion.split()[:ANSWER_LENGTH]), answer)


def _demonstrate(prompt: str, rng: random.Random) -> str:
    talk = [""]
    for _ in range(TALK_LENGTH):
        successors, weights = _chain()[talk[-1]]
        talk += rng.choices(successors, cum_weights=weights)
    return demonstrate_countdown(prompt, rng) + " ".join(talk)


_problems = functools.partial(split_problems, 3, pose_countdown, held_out=512, parts=6)
CHATTY = Task("chatty-v1", WORDS + TALK, _problems, _demonstrate, 1500)
