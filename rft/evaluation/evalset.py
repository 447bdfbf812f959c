"""One set of problems as a model is evaluated on it, and the two files that record that. It needs no torch."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from rft.data import Problem, ProblemSet
from rft.data.benchmarks import LAYOUTS
from rft.evaluation.options import SAMPLING, Options
from rft.evaluation.scores import Summary
from rft.files import write_jsonl, write_text
from rft.registry import PROBLEMS
from rft.reward import Rewards, Verdict

FORMAT = 1

Row = dict[str, Any]
"""A completion and its verdict: a line of `SET.jsonl`."""


@dataclass(frozen=True)
class EvalSet:
    name: str
    data: ProblemSet
    options: Options
    model: str
    step: int | None = None
    """None for a model that is not a run."""
    protocol: str | None = None
    examples: Sequence[tuple[str, str]] = ()
    """Questions with their replies, shown before each problem."""
    trained_on: int | None = None
    """How many of the problems are in the model's training sets, if those are known."""
    overlap_unknown: bool = False
    """The model is a run whose training sets cannot be read."""

    @property
    def problems(self) -> list[Problem]:
        return self.data.problems[: self.options.limit]

    @property
    def sampling(self) -> dict[str, Any]:
        return SAMPLING | self.options.model_dump(include=set(SAMPLING), exclude_none=True)

    @property
    def reward(self) -> str:
        """The one that decides right and wrong."""
        if self.data.name in LAYOUTS:
            return LAYOUTS[self.data.name].reward
        if self.options.all_rewards:
            return self.options.all_rewards[0]
        return PROBLEMS[self.data.name].reward if self.data.name in PROBLEMS else "math"

    @property
    def instruction(self) -> str | None:
        """None is the reward's usual one."""
        return None if self.data.name in LAYOUTS else self.options.instruction

    @property
    def extracts_answers(self) -> bool:
        """With any other reward, a response's whole text is its answer."""
        return self.reward in ("math", "choice")

    def open_reward(self) -> Rewards:
        return Rewards({self.reward: 1.0}, self.options.grader, limits=self.options.sandbox)

    def graded(self, rows: Sequence[Row], verdicts: Sequence[Verdict], reward: Rewards) -> list[Row]:
        """One problem's rows with their verdicts. Those that give the same answer have the same `class`."""
        # A program's gold is its tests, which run to megabytes.
        gold = None if self.reward == "code" else self.data.problems[rows[0]["problem"]].answer
        answers = [row["completion"] for row in rows]
        if self.extracts_answers:
            answers = [verdict.extracted for verdict in verdicts]
        classes = reward.answer_classes(answers, [verdict.status == "correct" for verdict in verdicts])
        return [
            row | {"answer": gold, **verdict.record(), "class": number}
            for row, verdict, number in zip(rows, verdicts, classes, strict=True)
        ]

    def summarise(self, rows: Sequence[Row]) -> Summary:
        """A problem without rows did not fit the model's context, and counts as wrong."""
        statuses = Counter(row["status"] for row in rows)
        correct = Counter(row["problem"] for row in rows if row["status"] == "correct")
        rewards = [row["reward"] for row in rows if row["reward"] is not None]
        is_shaped = not self.options.correct and not set(rewards) <= {0, 1}
        undecided = len(rows) - len(rewards) + statuses["timeout"] + (statuses["error"] if self.reward == "math" else 0)
        return {
            "format": FORMAT,
            "benchmark": self.name,
            "source": self.data.source,
            "fingerprint": self.data.fingerprint,
            "problems_in_source": len(self.data.problems),
            "model": self.model,
            "step": self.step,
            "protocol": self.protocol,
            "samples": self.options.samples,
            # Analysis pools only results with the same `sampling`.
            "sampling": self.sampling | ({"shots": len(self.examples)} if self.examples else {}),
            "reward": self.reward,
            "shaped_reward": self.reward if is_shaped else None,
            "mean_reward": fmean(rewards or [0.0]),
            "timeouts": undecided,
            "no_answer": statuses["no_answer"],
            "truncated": sum(row["truncated"] for row in rows),
            "too_long": len(self.problems) - len(rows) // self.options.samples,
            "trained_on": self.trained_on,
            "overlap_unknown": self.overlap_unknown,
            "correct": [correct[index] for index in range(len(self.problems))],
            "classes": self._class_sizes(rows),
            "problem_ids": _problem_ids(self.problems),
        }

    def _class_sizes(self, rows: Sequence[Row]) -> dict[str, Any]:
        """For each problem, largest first. A response with no answer is in no class."""
        sizes: dict[str, list[list[int]]] = {side: [[] for _ in self.problems] for side in ("right", "wrong")}
        members = Counter((row["problem"], row["status"] == "correct", row["class"]) for row in rows)
        for (problem, is_right, number), size in members.most_common():
            if number is not None:
                sizes["right" if is_right else "wrong"][problem].append(size)
        return {"of": "answers" if self.extracts_answers else "responses", **sizes}


def write_results(folder: Path, rows: Sequence[Row], summary: Summary) -> None:
    """The summary comes last, so it stands only beside all its completions."""
    write_jsonl(folder / f"{summary['benchmark']}.jsonl", rows)
    write_text(folder / f"{summary['benchmark']}.json", json.dumps(summary) + "\n")


def _problem_ids(problems: Sequence[Problem]) -> list[str]:
    """Digests of the texts, by which analysis pairs evaluations. Stored ones pair only while this stays the same."""
    ids = []
    seen: Counter[str] = Counter()
    for problem in problems:
        text = "".join(unicodedata.normalize("NFC", problem.prompt).split())
        padded = text + " " * seen[text]  # problems can differ in their system message or their columns alone
        seen[text] += 1
        ids.append(hashlib.sha256(padded.encode()).hexdigest()[:12])
    return ids
