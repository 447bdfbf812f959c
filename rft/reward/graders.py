"""The graders of sets whose answers are not maths: a letter, or a program."""

import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from rft.config import GraderSettings
from rft.reward.code.programs import judge_program
from rft.reward.code.sandbox import Limits, Sandbox
from rft.reward.extract import extract_answer
from rft.reward.grader import Grader
from rft.reward.verdict import Grades, Verdict

_MARK_UP = re.compile(r"\\(?:text|math)[a-z]*|\\[][() ]|[${}*]")
# `B`, `(B)` and `B. its text`, but not the article of `A proton`.
_LETTER = re.compile(r"(?:(?i:option) )?\(?([A-D])(?:[).:].*)?", re.DOTALL)
_ANOTHER_LETTER = re.compile(r"(?:,|\bor|\band) *\(?[A-D](?:[).]|$)")


def judge_choice(completion: str, answer: str, prompt: str = "") -> Verdict:
    """The answer is found as in maths, and must name one option by its letter."""
    text = _MARK_UP.sub("", extract_answer(completion, prompt) or "").strip()
    if not (letter := _LETTER.fullmatch(text)) or _ANOTHER_LETTER.search(text):
        return Verdict(0.0, "no_answer", None)
    return Verdict(float(letter[1] == answer), "correct" if letter[1] == answer else "wrong", letter[1])


@dataclass(frozen=True)
class _ThreadedGrader:
    judge: Callable[[str, str, str], Verdict]
    workers: ThreadPoolExecutor
    waiter: ThreadPoolExecutor

    def submit(
        self, completions: Sequence[str], answers: Sequence[str], prompts: Sequence[str]
    ) -> Future[list[Verdict]]:
        verdicts = self.workers.map(self.judge, completions, answers, prompts)
        return self.waiter.submit(lambda: list(verdicts))


@contextmanager
def open_grader(reward: str, settings: GraderSettings, limits: Limits | None = None) -> Iterator[Grades]:
    """`reward` is `choice`, `code`, or anything that `Grader` takes."""
    if reward not in ("choice", "code"):
        with Grader(reward, settings) as grader:
            yield grader
        return
    sandbox = Sandbox(limits or Limits()) if reward == "code" else None

    def judge(completion: str, answer: str, prompt: str) -> Verdict:
        return judge_program(sandbox, completion, answer) if sandbox else judge_choice(completion, answer, prompt)

    with ThreadPoolExecutor(1) as waiter, ThreadPoolExecutor(settings.workers) as workers:
        try:
            yield _ThreadedGrader(judge, workers, waiter)
        finally:
            workers.shutdown(cancel_futures=True)
