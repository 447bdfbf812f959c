import itertools
import random
import re

import numpy as np
import pytest

from rft.lab import SPLITS, lab_task
from rft.lab.arithmetic import WORDS, verify_countdown, verify_sums
from rft.lab.paths import graph, verify_path
from rft.lab.settings import LabSettings, PathsSettings


@pytest.mark.parametrize(("task", "size"), [("countdown", 3), ("sums", 4), ("chatty", 3)])
def test_splits_share_no_set_of_numbers_and_the_vocabulary_covers_them(task, size):
    sets = [lab_task(task).problems(split) for split in SPLITS]
    numbers = [{tuple(sorted(prompt.split()[:size])) for prompt, _ in problems} for problems in sets]
    assert all(first and not first & second for first, second in itertools.combinations(numbers, 2))
    assert {word for problems in sets for prompt, _ in problems for word in prompt.split()} <= set(WORDS)


def test_the_countdown_verifier_agrees_with_python():
    rng, right = random.Random(0), 0
    for prompt, answer in lab_task("countdown").problems("test") * 10:
        text, (*numbers, _, target) = lab_task("countdown").demonstrate(prompt, rng), answer.split()
        expected = eval(text) == int(target) and sorted(re.findall(r"\d+", text)) == sorted(numbers)
        assert verify_countdown(text, answer) == expected
        right += expected
    assert 500 < right < 2000


@pytest.mark.parametrize(
    "text", ["", "16", "12 + 7", "12 + 7 - 3 +", "12 + 7 - 3 = 16", "- 3 + 12 + 7", "12 7 3", "+ + +"]
)
def test_countdown_rejects_other_forms(text):
    assert verify_countdown("12 + 7 - 3", "3 7 12 = 16") == 1
    assert verify_countdown(text, "3 7 12 = 16") == 0


@pytest.mark.parametrize(
    ("text", "reward"),
    [
        ("7 + 1 = 8 + 4 = 12 + 3 = 15", 1),
        ("3 + 4 = 7 + 7 = 14 + 1 = 15", 1),
        ("7 + 1 = 9 + 4 = 12 + 3 = 15", 0),
        ("7 + 2 = 9 + 3 = 12 + 3 = 15", 0),
        ("7 + 1 = 8 + 4 = 12 + 3 =", 0),
        ("7 - 1 = 8 + 4 = 12 + 3 = 15", 0),
        ("15", 0),
        ("", 0),
    ],
)
def test_sums_needs_every_total_right(text, reward):
    assert verify_sums(text, "3 7 1 4 = 15") == reward


@pytest.mark.parametrize("dials", [PathsSettings(), PathsSettings(nodes=24, edges=3, hops=4, skew=0, guided=1)])
def test_paths_poses_every_pair_within_reach_once_and_pays_for_walks_that_arrive(dials):
    adjacent = np.zeros((dials.nodes, dials.nodes), int)
    for node, successors in enumerate(graph(dials.nodes, dials.edges)):
        adjacent[node, successors] = 1
    near = np.eye(dials.nodes, dtype=int) + adjacent
    posed = np.argwhere((np.linalg.matrix_power(near, dials.hops) > 0) & (near == 0))
    task, rng = lab_task("paths", LabSettings(paths=dials)), random.Random(0)
    problems = [problem for split in SPLITS for problem in task.problems(split)]
    assert sorted(prompt for prompt, _ in problems) == sorted(f"{target} {start} :" for start, target in posed)

    rewards = []
    for prompt, answer in problems:
        target, start = map(int, prompt.split()[:2])
        walk = [start, *map(int, task.demonstrate(prompt, rng).split())]
        if rng.random() < 0.3:
            walk[rng.randrange(1, len(walk))] = rng.randrange(dials.nodes)
        rewards.append(verify_path(" ".join(map(str, walk[1:])), answer))
        assert rewards[-1] == (adjacent[walk[:-1], walk[1:]].all() and walk[-1] == target)
    assert 0.1 < np.mean(rewards) < 0.9


def test_a_path_is_nodes_alone_and_no_longer_than_allowed():
    successors = graph(16, 2)
    first, second = successors[0][0], successors[successors[0][0]][0]
    answer = f"0 to {second} in 2 on 16 x 2"
    assert verify_path(f"{first} {second}", answer) == 1
    assert verify_path(f"{first} {second}", answer.replace("in 2", "in 1")) == 0
    assert not any(path.read_text() for path in tmp_path.glob("*/warnings.jsonl"))
