"""Problems as token ids, and the order in which training meets them."""

import functools
import heapq
import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rft.config import Config
from rft.data import Problem, ProblemSet
from rft.errors import UserError
from rft.policy import ChatTokenizer
from rft.rollout import Request, request_seed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Prompt:
    problem: Problem
    request: Request


class PromptStream:
    """Endless shuffled epochs of each set, interleaved. Its whole state is `position`, which also seeds the samples."""

    def __init__(
        self, sets: Sequence[ProblemSet], config: Config, tokenizer: ChatTokenizer, instruction: str, limit: int
    ) -> None:
        self.names = [data.name for data in sets]
        self.sets = [_that_fit(data, tokenizer.encode(data.problems, instruction), limit, config) for data in sets]
        self.usable = [pair for pairs in self.sets for pair in pairs]
        self.longest = max(len(tokens) for _, tokens in self.usable)
        self.seed, self.position = config.seed, 0
        # A set's kth draw falls due at (k + 1/2) / its weight, so each stretch of the stream has the right mix.
        weights = config.data.weights or [len(pairs) for pairs in self.sets]
        self._coming = heapq.merge(*itertools.starmap(_draws, enumerate(weights)))
        self._drawn: list[tuple[float, int, int]] = []

    def draw(self, position: int) -> tuple[int, int]:
        """Which set this place in the stream is from, and how often that set was drawn from before."""
        self._drawn += itertools.islice(self._coming, max(position + 1 - len(self._drawn), 0))
        return self._drawn[position][1:]

    def take(self, count: int) -> list[Prompt]:
        taken = []
        for position in range(self.position, self.position + count):
            number, before = self.draw(position)
            pairs = self.sets[number]
            epoch, place = divmod(before, len(pairs))
            problem, tokens = pairs[_order(self.seed, epoch, number, len(pairs))[place]]
            taken.append(Prompt(problem, Request(tokens, request_seed(self.seed, position))))
        self.position += count
        return taken


def _that_fit(
    data: ProblemSet, prompts: list[list[int]], limit: int, config: Config
) -> list[tuple[Problem, list[int]]]:
    usable = [pair for pair in zip(data.problems, prompts, strict=True) if 0 < len(pair[1]) <= limit]
    too_long = len(prompts) - len(usable)
    count = f"{too_long} of the {len(prompts)} prompts of {data.name} are longer than {limit} tokens"
    remedy = "Raise data.max_prompt_tokens, or lower rollout.max_new_tokens if the model's context is full"
    if not usable:
        raise UserError(f"{count}. {remedy}")
    if too_long > config.data.max_too_long * len(prompts):
        raise UserError(f"{count}. {remedy}. To train on the other {len(usable)} alone, set data.max_too_long=1")
    if too_long:
        log.warning(f"{count} and are left out. {remedy}")
    return usable


def _draws(number: int, weight: float) -> Iterator[tuple[float, int, int]]:
    return (((before + 0.5) / weight, number, before) for before in itertools.count())


@functools.lru_cache(maxsize=64)
def _order(seed: int, epoch: int, number: int, size: int) -> np.ndarray:
    """NumPy pads a seed with zeros, so the first set of a mix comes in the order that it has alone."""
    return np.random.default_rng([seed, epoch, number]).permutation(size)
