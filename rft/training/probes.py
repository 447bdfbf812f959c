"""The responses on which attribution measures entropy.

On the responses that a step trains on, entropy seems to fall further than it does. So the probes are prompts of the
training set, answered afresh by the current weights. Prompts and random numbers are the same at every step and for
every seed, so a reading depends on the weights alone: changes add up over steps, and runs can be compared.
"""

from dataclasses import dataclass

import numpy as np

from rft.config import Config
from rft.policy import Policy, Response
from rft.rollout import Request, Sampler, Sampling, request_seed
from rft.rollout.prompts import PromptStream
from rft.training.forward_mode import check_forward_mode

SAMPLES = 2


@dataclass(frozen=True)
class ProbeReading:
    step: int
    """The steps that the weights had taken."""
    responses: list[Response]
    entropy: np.ndarray
    """[the responses' tokens]"""

    @property
    def prompts(self) -> int:
        return len(self.responses) // SAMPLES


class Probes:
    def __init__(self, config: Config, stream: PromptStream, sampler: Sampler, policy: Policy) -> None:
        self.sampler, self.policy = sampler, policy
        self.sampling = Sampling(SAMPLES, config.rollout.max_new_tokens, config.rollout.temperature)
        order = np.random.default_rng(request_seed(0)).permutation(len(stream.usable))
        chosen = enumerate(np.resize(order, config.ledger.probes), start=1)
        self.requests = [Request(stream.usable[index][1], request_seed(number)) for number, index in chosen]
        self._last: ProbeReading | None = None
        check_forward_mode(policy)

    def read(self, step: int) -> ProbeReading:
        """Under the current weights. One step's last reading serves as the next one's first."""
        if self._last is None or self._last.step != step:
            ranks = self.policy.ranks
            groups = self.sampler.sample(ranks.share(self.requests), self.sampling)
            responses = ranks.concatenate([response for group in groups for response in group])
            known = [response.scores[:, 1] for response in responses if response.scores is not None]
            exact = len(known) == len(responses) and not self.policy.bf16
            entropy = np.concatenate(known, dtype=np.float64) if exact else self.entropy(responses)
            self._last = ProbeReading(step, responses, entropy)
        return self._last

    def entropy(self, responses: list[Response]) -> np.ndarray:
        with self.policy.in_fp32():
            return self.policy.score(responses, self.sampling.temperature).entropy.double().numpy()
