"""Sampling in order of length. A benchmark's longest prompt can be ten times its mean, and a wave is padded to it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rft.policy import Response
from rft.rollout.base import Request, Sampler, Sampling


@dataclass(frozen=True)
class LongestFirst:
    """Gives the groups back in the order of the requests."""

    sampler: Sampler

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        order = sorted(range(len(requests)), key=lambda index: -len(requests[index].prompt))
        groups = dict(zip(order, self.sampler.sample([requests[index] for index in order], sampling), strict=True))
        return (groups[index] for index in range(len(requests)))
