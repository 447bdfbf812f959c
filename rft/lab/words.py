"""Three tasks on words: one of constraints, one with a single right answer, and one with long answers."""

import functools
import itertools
import random
from collections.abc import Iterable

from rft.lab.task import Pair, Task

HELD_OUT = 128
LETTERS = list("abcdef")
WORDS = [consonant + vowel for consonant in "bdklmnst" for vowel in "aeiou"]


def _split(prompts: Iterable[Iterable[str]], split: str) -> list[Pair]:
    """The answer repeats the prompt, which is all that a verifier needs."""
    texts = [" ".join(words) for words in prompts]
    random.Random(0).shuffle(texts)
    chosen = {"test": texts[:HELD_OUT], "dev": texts[HELD_OUT : 2 * HELD_OUT], "train": texts[2 * HELD_OUT :]}
    return [(f"{text} :", text) for text in chosen[split]]


# Order: for `a c e b c d`, list all six letters with a before c, e before b, and c before d.


def verify_order(completion: str, answer: str) -> float:
    order, pairs = completion.split(), answer.split()
    if sorted(order) != LETTERS:
        return 0.0
    return float(all(order.index(a) < order.index(b) for a, b in zip(pairs[::2], pairs[1::2], strict=True)))


@functools.cache
def _order_problems(split: str) -> list[Pair]:
    """Each set of constraints once, so that no held-out problem is a training problem reordered."""
    rng, prompts = random.Random(0), []
    for pairs in itertools.combinations(itertools.permutations(LETTERS, 2), 3):
        # Three constraints contradict each other only in a cycle of two or of three.
        firsts, seconds = zip(*pairs, strict=True)
        if set(firsts) != set(seconds) and not any((b, a) in pairs for a, b in pairs):
            prompts.append([letter for pair in rng.sample(pairs, 3) for letter in pair])
    return _split(prompts, split)


def _demonstrate_order(prompt: str, rng: random.Random) -> str:
    """Heeds each constraint with a chance of a half."""
    pairs = prompt.split()[:-1]
    heeded = " ".join(f"{a} {b}" for a, b in zip(pairs[::2], pairs[1::2], strict=True) if rng.random() < 0.5)
    while True:
        order = " ".join(rng.sample(LETTERS, len(LETTERS)))
        if verify_order(order, heeded):
            return order


# Glossary: translate three words. For a third of the words, the warm start mostly shows a false friend.

SOURCE, TARGET = WORDS[:20], WORDS[20:]
TRANSLATIONS = dict(zip(SOURCE, TARGET, strict=True))
FALSE_FRIENDS = {word: TRANSLATIONS[SOURCE[place + 1]] for place, word in enumerate(SOURCE[:-1]) if place % 3 == 0}


def verify_glossary(completion: str, answer: str) -> float:
    return float(completion.split() == [TRANSLATIONS.get(word) for word in answer.split()])


@functools.cache
def _three_words(split: str) -> list[Pair]:
    rng = random.Random(0)
    return _split((rng.sample(words, 3) for words in itertools.combinations(SOURCE, 3)), split)


def _demonstrate_glossary(prompt: str, rng: random.Random) -> str:
    """One word in five is drawn at random, which is the only way that those words are ever right."""
    usual = [FALSE_FRIENDS.get(word, TRANSLATIONS[word]) for word in prompt.split()[:-1]]
    return " ".join(rng.choice(TARGET) if rng.random() < 0.2 else word for word in usual)


# Refrain: repeat three words ten times over. One slip spoils it, so entropy is nothing but noise here.

REPEATS, SLIPS = 10, 0.04


def verify_refrain(completion: str, answer: str) -> float:
    return float(completion.split() == REPEATS * answer.split())


def _demonstrate_refrain(prompt: str, rng: random.Random) -> str:
    return " ".join(rng.choice(SOURCE) if rng.random() < SLIPS else word for word in REPEATS * prompt.split()[:-1])


ORDER = Task("order-v1", [":", *LETTERS], _order_problems, _demonstrate_order, 600)
GLOSSARY = Task("glossary-v1", [":", *WORDS], _three_words, _demonstrate_glossary, 400)
REFRAIN = Task("refrain-v1", [":", *SOURCE], _three_words, _demonstrate_refrain, 250)
