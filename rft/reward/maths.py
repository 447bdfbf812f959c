"""The maths reward: find the answer, and compare it with the gold as text or else in a worker."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Future
from decimal import Decimal
from functools import lru_cache

from rft.config import GraderSettings
from rft.data.golds import alternatives, extract_gold
from rft.data.notation import DECIMAL_PLACES, MAX_ANSWER_CHARS, canonical, normalise
from rft.reward.extract import extract_answers
from rft.reward.pool import WorkerPool
from rft.reward.verdict import Completions, Pending, Status, Verdict


class MathsReward:
    def __init__(self, settings: GraderSettings) -> None:
        self._strict = bool(settings.strict)
        self._pool = WorkerPool(settings)
        # A policy repeats its answers, within a group and from step to step.
        self._ask = lru_cache(maxsize=4096)(self._pool.submit)

    def close(self) -> None:
        """Kills the workers. Gradings that are still under way raise CancelledError."""
        self._pool.close()

    def start(self, group: Completions) -> Pending:
        golds = _golds(group.problem.answer)
        compared = [(self._compare(golds, answer), answer) for answer in extract_answers(group)]
        return lambda: [_verdict(*pair) for pair in compared]

    def _compare(self, golds: list[str], answer: str | None) -> Status | Future[str]:
        if answer is None:
            return "no_answer"
        plain = {gold: _plainly_equal(gold, answer) for gold in golds}
        if any(plain.values()):
            return "correct"
        undecided = tuple(gold for gold, equal in plain.items() if equal is None)
        return self._ask("compare", undecided, answer, self._strict) if undecided else "wrong"

    def value_keys(self, answers: set[str]) -> dict[str, Hashable]:
        """A key for each answer, which answers of the same value share."""
        keys: dict[str, Hashable] = {answer: canonical(normalise(answer)) for answer in answers}
        formulas = [answer for answer in answers if isinstance(keys[answer], str) and len(answer) <= MAX_ANSWER_CHARS]
        replies = [self._ask("value_key", answer) for answer in formulas]
        for answer, reply in zip(formulas, replies, strict=True):
            if reply.result() not in ("timeout", "error"):
                keys[answer] = canonical(reply.result())
        return keys

    def text_only(self, references: Sequence[str]) -> list[int]:
        """The indices of golds that do not read as maths, and so match only their own spelling."""

        def reads(gold: str) -> bool:
            if isinstance(canonical(normalise(gold)), Decimal):
                return True
            return len(gold) <= MAX_ANSWER_CHARS and self._ask("read", gold).result() == "correct"

        return [index for index, reference in enumerate(references) if not all(map(reads, _golds(reference)))]


def _verdict(status: Status | Future, answer: str | None) -> Verdict:
    decided = status.result() if isinstance(status, Future) else status
    return Verdict(float(decided == "correct"), decided, answer)


def _golds(reference: str) -> list[str]:
    return [extract_gold(gold) for gold in alternatives(reference.strip())]


@lru_cache(maxsize=1024)
def _plainly_equal(gold: str, answer: str) -> bool | None:
    """Settles equal text and plain numbers. None when it takes a worker to tell."""
    expected, given = canonical(normalise(gold)), canonical(normalise(answer))
    if expected == given:
        return given != ""
    if max(len(gold), len(answer)) > MAX_ANSWER_CHARS:
        return False
    if isinstance(expected, Decimal) and isinstance(given, Decimal):
        return None if abs(expected - given) <= 10**-DECIMAL_PLACES else False
    return None
