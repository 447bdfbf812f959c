"""Samplers for evaluation, each of which wraps another."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rft.policy import ChatTokenizer, Response
from rft.rollout import Request, Sampler, Sampling


@dataclass(frozen=True)
class LongestFirst:
    """A wave is padded to its longest prompt, which in a benchmark can be ten times the mean."""

    sampler: Sampler

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        order = sorted(range(len(requests)), key=lambda index: -len(requests[index].prompt))
        groups = dict(zip(order, self.sampler.sample([requests[index] for index in order], sampling), strict=True))
        return (groups[index] for index in range(len(requests)))


@dataclass(frozen=True)
class StopAt:
    """Ends responses at `text`. One that is cut loses its scores, so this is not for training."""

    text: str
    sampler: Sampler
    tokenizer: ChatTokenizer

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        for responses in self.sampler.sample(requests, sampling):
            yield list(map(self._cut, responses))

    def _cut(self, response: Response) -> Response:
        def ended_after(count: int) -> Response:
            return Response(response.prompt, response.tokens[:count] + self.tokenizer.eos_ids[:1])

        def characters(count: int) -> int:
            return len(self.tokenizer.decode([ended_after(count)])[0])

        end = self.tokenizer.decode([response])[0].find(self.text)
        if end < 0:
            return response
        return ended_after(bisect.bisect_left(range(len(response.tokens)), end, key=characters))
