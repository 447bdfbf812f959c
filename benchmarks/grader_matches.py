"""Grades each gold against the other golds that it could be taken for, and prints the pairs that match.

python benchmarks/grader_matches.py math500/test.jsonl olympiadbench/test.jsonl ...

All pairs would take days. A gold meets up to 15 others for each of: the same digits, the same first number, the
same last number and the same value. It also meets two that are drawn at random.
"""

import argparse
import contextlib
import itertools
import random
import re
import sys
from collections import defaultdict
from collections.abc import Hashable, Iterator

from rft.config import GraderSettings
from rft.data import load_problems
from rft.reward import Rewards
from rft.reward.equivalence.values import value_of
from rft.reward.spelling import respell

NEIGHBOURS = 16


def likenesses(gold: str) -> Iterator[Hashable]:
    numbers = re.findall(r"\d+", gold)
    yield "digits", "".join(sorted("".join(numbers)))
    yield "first", *numbers[:1]
    yield "last", *numbers[-1:]
    with contextlib.suppress(TypeError, AttributeError, ValueError):
        if not re.search(r"\d{3}\}?\)?!|\^.*\^|\^\{?\d{4}", gold):  # these take long to work out
            yield "value", f"{float(value_of(respell(gold))):.4g}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    golds = sorted({problem.answer for file in parser.parse_args().files for problem in load_problems(file).problems})
    groups: dict[Hashable, list[str]] = defaultdict(list)
    for gold in golds:
        for likeness in likenesses(gold):
            groups[likeness].append(gold)
    rng = random.Random(0)
    pairs = {(gold, other) for gold in golds for other in rng.sample(golds, 2)}
    for group in groups.values():
        group.sort(key=len)
        for near in (group[start : start + NEIGHBOURS] for start in range(0, len(group), NEIGHBOURS)):
            pairs.update(itertools.permutations(near, 2))
    tried = sorted((gold, other) for gold, other in pairs if gold != other)
    with Rewards({"math": 1.0}, GraderSettings(workers=1, timeout=20)) as grader:
        verdicts = grader.grade_pairs([rf"\boxed{{{other}}}" for _, other in tried], [gold for gold, _ in tried])
    for (gold, other), verdict in zip(tried, verdicts, strict=True):
        if verdict.status != "wrong":
            print(verdict.status, ascii(gold)[1:-1], ascii(other)[1:-1], sep="\t")
    print(f"{len(golds):,} golds, {len(tried):,} pairs", file=sys.stderr)


if __name__ == "__main__":
    main()
