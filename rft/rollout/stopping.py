"""Ends responses at a piece of text, whichever sampler made them."""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rft.policy import Response, TextCodec
from rft.rollout import Request, Sampler, Sampling


@dataclass(frozen=True)
class StopAt:
    """For evaluation only: a response that is cut loses its scores."""

    text: str
    sampler: Sampler
    codec: TextCodec

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        for responses in self.sampler.sample(requests, sampling):
            yield list(map(self._cut, responses))

    def _cut(self, response: Response) -> Response:
        def ended_after(count: int) -> Response:
            return Response(response.prompt, response.tokens[:count] + self.codec.eos_ids[:1])

        def characters(count: int) -> int:
            return len(self.codec.decode([ended_after(count)])[0])

        if (end := self.codec.decode([response])[0].find(self.text)) < 0:
            return response
        return ended_after(bisect.bisect_left(range(len(response.tokens)), end, key=characters))
