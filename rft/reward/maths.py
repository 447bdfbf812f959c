"""The maths reward: find the answer, and compare it with the gold as text or else in a worker."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

from rft.config import GraderSettings
from rft.data.golds import extract_gold
from rft.data.notation import MAX_ANSWER_CHARS, canonical, normalise, plainly_equal
from rft.reward.extract import extract_answer
from rft.reward.pool import Comparison, WorkerPool
from rft.reward.verdict import Status, Verdict


class MathsGrader:
    """Any thread may call it."""

    def __init__(self, settings: GraderSettings) -> None:
        self._pool = WorkerPool(settings.workers, settings.timeout, settings.memory_mb)
        self._collector = ThreadPoolExecutor(1, "verdicts")

    def submit(
        self, completions: Sequence[str], answers: Sequence[str], prompts: Sequence[str] | None = None
    ) -> Future[list[Verdict]]:
        """Returns at once. The rendered `prompts` tell whether a completion begins inside its thinking."""
        pairs = list(zip(completions, answers, strict=True))
        comparisons: dict[tuple[str, str], Future[Comparison]] = {}

        def judge(extracted: str | None, reference: str) -> Status | Future[Comparison]:
            if extracted is None:
                return "no_answer"
            pair = normalise(extract_gold(reference)), normalise(extracted)
            if (equal := plainly_equal(*pair)) is not None:
                return "correct" if equal else "wrong"
            if pair not in comparisons:
                comparisons[pair] = self._pool.submit(*pair)
            return comparisons[pair]

        def verdict(extracted: str | None, pending: Status | Future[Comparison]) -> Verdict:
            status = pending.result() if isinstance(pending, Future) else pending
            return Verdict(float(status == "correct"), status, extracted)

        found = [extract_answer(*texts) for texts in zip(completions, prompts or [""] * len(pairs), strict=True)]
        statuses = [judge(extracted, gold) for extracted, (_, gold) in zip(found, pairs, strict=True)]
        return self._collector.submit(list, map(verdict, found, statuses))

    def text_only(self, answers: Sequence[str]) -> list[int]:
        """The indices of golds that do not read as maths, and so match only their own spelling."""
        golds = [normalise(extract_gold(answer)) for answer in answers]
        checks = {
            gold: self._pool.submit(gold, None) if len(gold) <= MAX_ANSWER_CHARS else None
            for gold in dict.fromkeys(golds)
            if isinstance(canonical(gold), str)
        }
        unread = {gold for gold, check in checks.items() if check is None or check.result() != "correct"}
        return [index for index, gold in enumerate(golds) if gold in unread]

    def close(self) -> None:
        """Kills the workers. Gradings that are still under way raise CancelledError."""
        self._pool.close()
        self._collector.shutdown()
