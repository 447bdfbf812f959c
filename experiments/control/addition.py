"""A short-answer task that SmolLM2-135M can learn: continue `37 + 48 =` with the sum.

python -m experiments.control.addition OUT    # writes OUT/train.jsonl, dev.jsonl and test.jsonl
"""

import argparse
import itertools
import random
import re
from pathlib import Path

from rft.files import write_jsonl

HELD_OUT = 128


def reward(completion: str, answer: str) -> float:
    """The completion must start with the sum. What follows the number is free."""
    number = re.match(r"\s*(\d+(?:[.,]\d+)?)", completion)
    return float(number is not None and number[1] == answer)


def splits() -> dict[str, list[tuple[int, int]]]:
    """Two-digit terms with a two-digit sum. A pair occurs in one order only, so none is held out and trained on."""
    rng = random.Random(0)
    pairs = [(a, b) for a, b in itertools.combinations_with_replacement(range(10, 90), 2) if a + b < 100]
    pairs = [rng.choice([(a, b), (b, a)]) for a, b in rng.sample(pairs, len(pairs))]
    return {"test": pairs[:HELD_OUT], "dev": pairs[HELD_OUT : 2 * HELD_OUT], "train": pairs[2 * HELD_OUT :]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    for name, pairs in splits().items():
        write_jsonl(out / f"{name}.jsonl", ({"prompt": f"{a} + {b} =", "answer": str(a + b)} for a, b in pairs))


if __name__ == "__main__":
    main()
