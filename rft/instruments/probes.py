"""The responses on which the instruments measure entropy.

On the responses that a step trains on, entropy seems to fall further than it does. So the probes are prompts of the
training set, answered afresh by the current weights. Prompts and random numbers are the same at every step and for
every seed, so a reading depends on the weights alone: changes add up over steps, and runs can be compared.
"""

from dataclasses import dataclass

import numpy as np

from rft.policy import Response
from rft.rollout import Request, Sampling, request_seed
from rft.training.sensitivity import Sensitivity
from rft.training.trainer import Observer, Trainer

SAMPLES = 2


@dataclass(frozen=True)
class ProbeReading:
    step: int
    """The steps that the weights had taken."""
    responses: list[Response]
    entropy: np.ndarray
    """[the responses' tokens]"""


class Probes(Observer):
    def __init__(self, prompts: int) -> None:
        self.prompts = prompts
        self._last: ProbeReading | None = None

    def start(self, trainer: Trainer) -> None:
        super().start(trainer)
        self.policy, self.sampler = trainer.policy, trainer.collector.sampler
        settings, usable = trainer.config.rollout, trainer.stream.usable
        self.sampling = Sampling(SAMPLES, settings.max_new_tokens, settings.temperature)
        order = np.random.default_rng(request_seed(0)).permutation(len(usable))
        chosen = enumerate(np.resize(order, self.prompts), start=1)
        self.requests = [Request(usable[index][1], request_seed(number)) for number, index in chosen]
        # Sharded weights arrive in bf16, whose rounding is larger than a step's change of entropy.
        self.measures_changes = not (self.policy.bf16 and self.policy.ranks.size > 1)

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
        """In fp32, since bf16 would round a step's change away."""
        with self.policy.in_fp32():
            return self.policy.score(responses, self.sampling.temperature).entropy.double().numpy()

    def sensitivity(self, responses: list[Response]) -> Sensitivity:
        return Sensitivity(self.policy, self.trainer.optimizer, responses, self.sampling.temperature)
