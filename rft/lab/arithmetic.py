"""Countdown and Sums."""

import functools
import itertools
import random
from collections.abc import Callable

from rft.lab.task import Pair, Task

LARGEST_NUMBER = 48
WORDS = ["+", "-", "=", ",", ":", *map(str, range(LARGEST_NUMBER + 1))]

Numbers = tuple[int, ...]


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


def pose_countdown(numbers: Numbers) -> list[Pair]:
    targets = {value for _, value in _expressions(numbers)}
    return [
        (_words(*order, "=", target, ":"), _words(*order, "=", target))
        for target in sorted(targets)
        if target >= 0
        for order in sorted(set(itertools.permutations(numbers)))
    ]


@functools.lru_cache(maxsize=1024)
def verify_countdown(completion: str, answer: str) -> float:
    """For the answer `3 7 12 = 16`, accepts `12 + 7 - 3` and every other way to 16 with each number once."""
    *numbers, _, target = answer.split()
    words = completion.split()
    operands, signs = words[::2], ["+", *words[1::2]]
    if sorted(operands) != sorted(numbers) or len(signs) != len(operands) or not set(signs) <= {"+", "-"}:
        return 0.0
    return float(sum(int(sign + operand) for sign, operand in zip(signs, operands, strict=True)) == int(target))


def demonstrate_countdown(prompt: str, rng: random.Random) -> str:
    """Aims at the target only half of the time, and miscopies one number in eight."""
    *numbers, target = _numbers(prompt)
    expressions = _expressions(tuple(numbers))
    solutions = [text for text, value in expressions if value == target]
    words = (rng.choice(solutions) if rng.random() < 0.5 else rng.choice(expressions)[0]).split()
    words[::2] = [str(rng.randint(1, 12)) if rng.random() < 1 / 8 else number for number in words[::2]]
    return " ".join(words)


def _pose_sums(numbers: Numbers) -> list[Pair]:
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


def split_problems(
    size: int, pose: Callable[[Numbers], list[Pair]], split: str, held_out: int = 256, parts: int = 10
) -> list[Pair]:
    """Splits are made over multisets of `size` numbers, so no held-out problem is a training problem reordered."""
    rng = random.Random(0)
    multisets = list(itertools.combinations_with_replacement(range(1, 13), size))
    rng.shuffle(multisets)
    part = len(multisets) // parts
    chosen = {"test": multisets[:part], "dev": multisets[part : 2 * part], "train": multisets[2 * part :]}
    problems = [problem for numbers in chosen[split] for problem in pose(numbers)]
    rng.shuffle(problems)
    return problems if split == "train" else problems[:held_out]


COUNTDOWN = Task(
    "countdown-v1", WORDS, functools.partial(split_problems, 3, pose_countdown), demonstrate_countdown, 1200
)
SUMS = Task("sums-v1", WORDS, functools.partial(split_problems, 4, _pose_sums), _demonstrate_sums, 1000)
