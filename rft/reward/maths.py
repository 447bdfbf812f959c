"""The maths reward: find the answer, and compare it with the gold as text or else in a worker."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from decimal import Decimal
from functools import lru_cache

from rft.config import GraderSettings
from rft.data.golds import alternatives, extract_gold
from rft.data.notation import DECIMAL_PLACES, MAX_ANSWER_CHARS, canonical, normalise
from rft.reward.extract import extract_answer
from rft.reward.pool import Comparison, WorkerPool
from rft.reward.verdict import Status, Verdict


class MathsGrader:
    """Any thread may call it."""

    def __init__(self, settings: GraderSettings) -> None:
        self._pool = WorkerPool(settings)
        self._collector = ThreadPoolExecutor(1, "verdicts")

    def submit(
        self, completions: Sequence[str], answers: Sequence[str], prompts: Sequence[str] | None = None
    ) -> Future[list[Verdict]]:
        """Returns at once. The rendered `prompts` tell whether a completion begins inside its thinking."""
        pairs = list(zip(completions, answers, strict=True))
        comparisons: dict[tuple[tuple[str, ...], str], Future[Comparison]] = {}

        def judge(extracted: str | None, reference: str) -> Status | Future[Comparison]:
            if extracted is None:
                return "no_answer"
            plain = {gold: _plainly_equal(gold, extracted) for gold in _golds(reference)}
            if any(plain.values()):
                return "correct"
            if not (undecided := tuple(gold for gold, equal in plain.items() if equal is None)):
                return "wrong"
            if (undecided, extracted) not in comparisons:
                comparisons[undecided, extracted] = self._pool.submit(undecided, extracted)
            return comparisons[undecided, extracted]

        def verdict(extracted: str | None, pending: Status | Future[Comparison]) -> Verdict:
            status = pending.result() if isinstance(pending, Future) else pending
            return Verdict(float(status == "correct"), status, extracted)

        found = [extract_answer(*texts) for texts in zip(completions, prompts or [""] * len(pairs), strict=True)]
        statuses = [judge(extracted, gold) for extracted, (_, gold) in zip(found, pairs, strict=True)]
        return self._collector.submit(list, map(verdict, found, statuses))

    def text_only(self, answers: Sequence[str]) -> list[int]:
        """The indices of golds that do not read as maths, and so match only their own spelling."""
        golds = [_golds(answer) for answer in answers]
        checks = {
            gold: self._pool.submit([gold], None) if len(gold) <= MAX_ANSWER_CHARS else None
            for gold in set().union(*golds)
            if isinstance(canonical(normalise(gold)), str)
        }
        unread = {gold for gold, check in checks.items() if check is None or check.result() != "correct"}
        return [index for index, accepted in enumerate(golds) if unread.intersection(accepted)]

    def close(self) -> None:
        """Kills the workers. Gradings that are still under way raise CancelledError."""
        self._pool.close()
        self._collector.shutdown()


@lru_cache(maxsize=1024)
def _golds(reference: str) -> tuple[str, ...]:
    return tuple(extract_gold(gold) for gold in alternatives(reference.strip()))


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
