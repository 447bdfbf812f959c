"""Problems as token ids, and the order in which training meets them."""

import functools
import logging
from dataclasses import dataclass

import numpy as np

from rft.data import Problem, ProblemSet
from rft.errors import UserError
from rft.policy import TextCodec
from rft.rollout import Request, request_seed

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Posed:
    problem: Problem
    request: Request


class PromptStream:
    """Endless shuffled epochs. Its whole state is `position`, which also seeds each prompt's samples."""

    def __init__(self, data: ProblemSet, codec: TextCodec, instruction: str, limit: int, seed: int) -> None:
        prompts = codec.encode(data.problems, instruction)
        self.usable = [pair for pair in zip(data.problems, prompts, strict=True) if 0 < len(pair[1]) <= limit]
        remedy = "Raise data.max_prompt_tokens, or lower rollout.max_new_tokens if the model's context is full"
        if not self.usable:
            raise UserError(f"every prompt of {data.name} is longer than {limit} tokens. {remedy}")
        if too_long := len(prompts) - len(self.usable):
            log.warning(
                f"{too_long} of the {len(prompts)} prompts of {data.name} are longer than {limit} tokens "
                f"and are left out. {remedy}"
            )
        self.longest = max(len(prompt) for _, prompt in self.usable)
        self.seed, self.position = seed, 0

    def take(self, count: int) -> list[Posed]:
        taken = []
        for position in range(self.position, self.position + count):
            epoch, place = divmod(position, len(self.usable))
            problem, prompt = self.usable[_order(self.seed, epoch, len(self.usable))[place]]
            taken.append(Posed(problem, Request(prompt, request_seed(self.seed, position))))
        self.position += count
        return taken


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, size: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(size)
