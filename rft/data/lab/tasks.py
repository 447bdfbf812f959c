"""Two generated tasks with exact verifiers. Words are separated by spaces, and each is one token."""

import functools
import itertools
import random
from collections.abc import Callable
from dataclasses import dataclass

LARGEST_NUMBER = 48
WORDS = ["+", "-", "=", ",", ":", *map(str, range(LARGEST_NUMBER + 1))]
SPLITS = ("train", "dev", "test")

Numbers = tuple[int, ...]


@dataclass(frozen=True)
class Task:
    size: int
    """How many numbers a problem has."""
    pose: Callable[[Numbers], list[tuple[str, str]]]
    """Every (prompt, answer) that these numbers give."""
    verify: Callable[[str, str], float]
    demonstrate: Callable[[str, random.Random], str]
    """An imperfect response to a prompt, for the warm start."""


def _words(*parts: object) -> str:
    return " ".join(map(str, parts))


def _numbers(prompt: str) -> list[int]:
    return [int(word) for word in prompt.split() if word.isdecimal()]


@functools.cache
def _expressions(numbers: Numbers) -> list[tuple[str, int]]:
    """Every expression that uses each of three numbers once, with its value."""
    return [
        (f"{a} {first} {b} {second} {c}", a + int(f"{first}{b}") + int(f"{second}{c}"))
        for a, b, c in itertools.permutations(numbers)
        for first, second in itertools.product("+-", repeat=2)
    ]


def _pose_countdown(numbers: Numbers) -> list[tuple[str, str]]:
    targets = {value for _, value in _expressions(numbers)}
    return [
        (_words(*order, "=", target, ":"), _words(*order, "=", target))
        for target in sorted(targets)
        if target >= 0
        for order in sorted(set(itertools.permutations(numbers)))
    ]


def verify_countdown(completion: str, answer: str) -> float:
    """For the answer `3 7 12 = 16`, accepts `12 + 7 - 3` and every other way to 16 with each number once."""
    *numbers, _, target = answer.split()
    words = completion.split()
    operands, signs = words[::2], ["+", *words[1::2]]
    if sorted(operands) != sorted(numbers) or len(signs) != len(operands) or not set(signs) <= {"+", "-"}:
        return 0.0
    return float(sum(int(sign + operand) for sign, operand in zip(signs, operands, strict=True)) == int(target))


def _demonstrate_countdown(prompt: str, rng: random.Random) -> str:
    """Aims at the target only half of the time, and miscopies one number in eight."""
    *numbers, target = _numbers(prompt)
    expressions = _expressions(tuple(numbers))
    solutions = [text for text, value in expressions if value == target]
    words = (rng.choice(solutions) if rng.random() < 0.5 else rng.choice(expressions)[0]).split()
    words[::2] = [str(rng.randint(1, 12)) if rng.random() < 1 / 8 else number for number in words[::2]]
    return " ".join(words)


def _pose_sums(numbers: Numbers) -> list[tuple[str, str]]:
    return [
        (_words(*order, ":"), _words(*order, "=", sum(numbers)))
        for order in sorted(set(itertools.permutations(numbers)))
    ]


def verify_sums(completion: str, answer: str) -> float:
    """For `3 7 1 4 = 15`, accepts `7 + 1 = 8 + 4 = 12 + 3 = 15`: any order, with every running total right."""
    words = completion.split()
    addends = words[:1] + words[2::4]
    return float(sorted(addends) == sorted(answer.split()[:-2]) and words == _running_totals(addends).split())


def _running_totals(addends: list[str], slip: Callable[[], int] = lambda: 0) -> str:
    total, working = int(addends[0]), addends[0]
    for addend in addends[1:]:
        total = min(max(total + int(addend) + slip(), 0), LARGEST_NUMBER)
        working += _words("", "+", addend, "=", total)
    return working


def _demonstrate_sums(prompt: str, rng: random.Random) -> str:
    """Adds in a random order, and is off by one in a fifth of its totals."""
    addends = rng.sample(prompt.split()[:-1], 4)
    return _running_totals(addends, slip=lambda: rng.choices((0, 1, -1), (8, 1, 1))[0])


TASKS = {
    "countdown": Task(3, _pose_countdown, verify_countdown, _demonstrate_countdown),
    "sums": Task(4, _pose_sums, verify_sums, _demonstrate_sums),
}
LAB_REWARDS = {name: task.verify for name, task in TASKS.items()}
LAB_SETS = {name if split == "train" else f"{name}_{split}": (name, split) for name in TASKS for split in SPLITS}


@functools.cache
def lab_problems(name: str) -> list[tuple[str, str]]:
    """The (prompt, answer) pairs of a set in `LAB_SETS`.

    Splits are made over multisets of numbers, so no held-out problem is a training problem reordered.
    """
    task_name, split = LAB_SETS[name]
    task, rng = TASKS[task_name], random.Random(0)
    multisets = list(itertools.combinations_with_replacement(range(1, 13), task.size))
    rng.shuffle(multisets)
    tenth = len(multisets) // 10
    chosen = {"test": multisets[:tenth], "dev": multisets[tenth : 2 * tenth], "train": multisets[2 * tenth :]}
    problems = [problem for numbers in chosen[split] for problem in task.pose(numbers)]
    rng.shuffle(problems)
    return problems if split == "train" else problems[:256]
