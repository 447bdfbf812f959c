"""How long ranks wait for each other in an update, simulated at the papers' settings with log-normal lengths.

python benchmarks/balance.py
"""

from pathlib import Path

import numpy as np

from rft import Config
from rft.policy import Response, micro_batches
from rft.policy.loading import MICRO_BATCH_TOKENS
from rft.policy.schedule import schedule
from rft.sweep.expand import load_sweep

NAMES = ("entropic", "entropy_dynamics", "flexible_control")
PAPERS = [Path(__file__).parents[1] / f"sweeps/paper/{name}.yaml" for name in NAMES]
MEDIAN_LENGTHS, RANKS = (800, 3000), (8, 16)
INFORMATIVE_SHARE = 0.7
# In a model of Qwen2.5-7B's shape, attention over this many keys takes as many operations as a token's weights do.
KEYS_PER_TOKEN = 35_000


def simulated_update(config: Config, median: int, rng: np.random.Generator) -> list[Response]:
    """The responses that need a pass. Lengths vary between prompts, and within a group."""
    rollout, responses = config.rollout, []
    for group in range(round(INFORMATIVE_SHARE * rollout.prompts * config.optim.epochs / config.optim.updates)):
        prompt = [group] * int(rng.integers(60, 300))
        lengths = median * rng.lognormal(rng.normal(0, 0.5), 0.5, rollout.samples)
        responses += [Response(prompt, [0] * min(int(length) + 1, rollout.max_new_tokens)) for length in lengths]
    return responses


def work(responses: list[Response]) -> float:
    """Of one pass, in tokens."""
    prompts = sum({response.prompt[0]: len(response.prompt) for response in responses}.values())
    return prompts + sum(len(response.tokens) + response.length**2 / 2 / KEYS_PER_TOKEN for response in responses)


def idle_share(paper: Path, median: int, ranks: int, padded: bool = False, updates: int = 10) -> float:
    """Sharded layers make each round of passes last as long as its largest."""
    config = load_sweep(paper, Path("unused"), {}).runs[0].config
    rng, budget = np.random.default_rng(0), MICRO_BATCH_TOKENS["cuda"]
    busy = elapsed = 0.0
    for _ in range(updates):
        responses = simulated_update(config, median, rng)
        rows = range(len(responses))
        batches = micro_batches(responses, rows, budget) if padded else schedule(responses, rows, budget, ranks, True)
        passes = [work([responses[row] for row in batch]) for batch in batches]
        busy += sum(passes)
        elapsed += ranks * sum(max(passes[start : start + ranks]) for start in range(0, len(passes), ranks))
    return 1 - busy / elapsed


if __name__ == "__main__":
    from measuring import print_table

    cases = [(paper, median, ranks) for paper in PAPERS for median in MEDIAN_LENGTHS for ranks in RANKS]
    shares = [[f"{idle_share(*case, padded):.1%}" for padded in (False, True)] for case in cases]
    print_table(
        ["paper", "median length", "ranks", "idle", "if split in order, by padded tokens"],
        [[paper.stem, *rest, *idle] for (paper, *rest), idle in zip(cases, shares, strict=True)],
    )
