"""Paths: find a way through a fixed random graph, which the model knows only from its warm start.

The prompt is `target start :`, and the response lists the nodes after the start. The warm start favours some edges,
so many ways are found only by exploring.
"""

import functools
import itertools
import random
import re

from rft.errors import UserError
from rft.lab.settings import PathsSettings
from rft.lab.task import Pair, Task

FEWEST_PROBLEMS = 128
LARGEST_TEST, LARGEST_DEV = 512, 256
ANSWER = re.compile(r"(\d+) to (\d+) in (\d+) on (\d+) x (\d+)")


@functools.cache
def graph(nodes: int, edges: int) -> list[list[int]]:
    """Each node's successors, the favourite first."""
    rng = random.Random(0)
    return [rng.sample([other for other in range(nodes) if other != node], edges) for node in range(nodes)]


@functools.cache
def distances(nodes: int, edges: int, target: int) -> dict[int, int]:
    """The fewest hops to `target`, from each node that can reach it."""
    found = {target: 0}
    for hops in itertools.count(1):
        reached = [
            n for n, out in enumerate(graph(nodes, edges)) if n not in found and not found.keys().isdisjoint(out)
        ]
        if not reached:
            break
        found |= dict.fromkeys(reached, hops)
    return found


@functools.lru_cache(maxsize=1024)
def verify_path(completion: str, answer: str) -> float:
    """The answer is `START to TARGET in HOPS on NODES x EDGES`, so it names its own graph."""
    if not (stated := ANSWER.fullmatch(answer)):
        raise UserError(f"reward: `{answer}` is not an answer of the lab task Paths. Use its sets, such as `paths`")
    start, target, hops, nodes, edges = map(int, stated.groups())
    words = completion.split()
    if not 0 < len(words) <= hops or not all(map(str.isdecimal, words)) or int(words[-1]) != target:
        return 0.0
    successors = graph(nodes, edges)
    return float(all(b in successors[a] for a, b in itertools.pairwise([start, *map(int, words)])))


def _problems(dials: PathsSettings, split: str) -> list[Pair]:
    """Splits are made over pairs of start and target."""
    problems = [
        (f"{target} {start} :", f"{start} to {target} in {dials.hops} on {dials.nodes} x {dials.edges}")
        for target in range(dials.nodes)
        for start, hops in sorted(distances(dials.nodes, dials.edges, target).items())
        if 2 <= hops <= dials.hops
    ]
    if len(problems) < FEWEST_PROBLEMS:
        raise UserError(f"paths: this graph has only {len(problems)} problems. Raise paths.nodes or paths.hops")
    random.Random(0).shuffle(problems)
    test, dev = min(LARGEST_TEST, len(problems) // 6), min(LARGEST_DEV, len(problems) // 12)
    return {"test": problems[:test], "dev": problems[test : test + dev], "train": problems[test + dev :]}[split]


def _demonstrate(dials: PathsSettings, prompt: str, rng: random.Random) -> str:
    """A shortest path, or else a walk by the prior until it meets the target or runs out of hops."""
    target, node = map(int, prompt.split()[:2])
    left, guided = distances(dials.nodes, dials.edges, target), rng.random() < dials.guided
    prior = [rank**-dials.skew for rank in range(1, dials.edges + 1)]
    path: list[int] = []
    while node != target and len(path) < dials.hops:
        successors = graph(dials.nodes, dials.edges)[node]
        if guided:
            node = rng.choice([successor for successor in successors if left.get(successor) == left[node] - 1])
        else:
            (node,) = rng.choices(successors, prior)
        path.append(node)
    return " ".join(map(str, path))


def paths_task(dials: PathsSettings) -> Task:
    return Task(
        "-".join(["paths-v1", *(f"{name}{value}" for name, value in dials)]),
        [":", *map(str, range(dials.nodes))],
        functools.partial(_problems, dials),
        functools.partial(_demonstrate, dials),
        dials.warm_start,
    )
