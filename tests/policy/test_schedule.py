import numpy as np
import pytest
from parts import random_responses

from benchmarks import balance
from rft.policy.schedule import schedule


@pytest.mark.parametrize("share_prefixes", [True, False])
@pytest.mark.parametrize("ranks", [1, 2, 5])
def test_each_response_is_in_one_pass_within_the_budget(ranks, share_prefixes):
    for seed in range(30):
        rng = np.random.default_rng(seed)
        responses = random_responses(rng.integers(1, 50, 24).tolist(), samples=4, seed=seed)
        rows = np.flatnonzero(rng.random(24) < seed / 29).tolist()
        batches = schedule(responses, rows, 48, ranks, share_prefixes)
        assert sorted(row for batch in batches for row in batch) == rows
        for batch in batches:
            whole = [responses[row].prompt + responses[row].tokens for row in batch]
            prefixes = {tuple(ids[:end]) for ids in whole for end in range(1, len(ids))}
            assert len(batch) == 1 or (len(prefixes) if share_prefixes else len(batch) * max(map(len, whole))) <= 48


@pytest.mark.parametrize("paper", balance.PAPERS, ids=lambda path: path.stem)
def test_ranks_idle_under_a_tenth_of_an_update(paper):
    for median in balance.MEDIAN_LENGTHS:
        assert balance.idle_share(paper, median, ranks=8, updates=2) < 0.1
