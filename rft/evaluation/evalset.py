"""One set of problems as a model is evaluated on it, and the two files that record that. It needs no torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rft.data import Problem, ProblemSet
from rft.data.benchmarks import LAYOUTS
from rft.evaluation.options import SAMPLING, Options
from rft.files import write_json, write_jsonl
from rft.registry import PROBLEMS
from rft.reward import Verdict

FORMAT = 1

Row = dict[str, Any]
"""A completion and its verdict."""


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

    @property
    def problems(self) -> list[Problem]:
        return self.data.problems[: self.options.limit]

    @property
    def sampling(self) -> dict[str, Any]:
        return {key: getattr(self.options, key) for key in SAMPLING}

    @property
    def reward(self) -> str:
        """The judge."""
        if self.data.name in LAYOUTS:
            return LAYOUTS[self.data.name].reward
        if self.options.all_rewards:
            return self.options.all_rewards[0]
        return PROBLEMS[self.data.name].reward if self.data.name in PROBLEMS else "math"

    @property
    def instruction(self) -> str | None:
        """None is the reward's usual one."""
        return None if self.data.name in LAYOUTS else self.options.instruction

    def graded(self, row: Row, verdict: Verdict) -> Row:
        # A program's answer is its tests, which run to megabytes.
        answer = None if self.reward == "code" else self.data.problems[row["problem"]].answer
        return row | {"answer": answer} | verdict.record()

    def summarise(self, rows: Sequence[Row]) -> dict[str, Any]:
        """A problem without rows did not fit the model's context, and counts as wrong."""
        correct = [0] * len(self.problems)
        for row in rows:
            correct[row["problem"]] += row["status"] == "correct"
        shaped = not self.options.correct and any(row["reward"] not in (0, 1, None) for row in rows)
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
            "correct": correct,
            "timeouts": sum(row["status"] == "timeout" for row in rows),
            "no_answer": sum(row["status"] == "no_answer" for row in rows),
            "truncated": sum(row["truncated"] for row in rows),
            "too_long": len(correct) - len(rows) // self.options.samples,
            "shaped_reward": self.reward if shaped else None,
        }

    def write(self, folder: Path, rows: Sequence[Row]) -> None:
        """The summary comes last, so it stands only beside all its completions."""
        write_jsonl(folder / f"{self.name}.jsonl", rows)
        write_json(folder / f"{self.name}.json", self.summarise(rows))


def average_and_pass(summary: dict[str, Any]) -> tuple[float, float]:
    """avg@k and pass@k, where k is the number of samples."""
    correct = summary["correct"]
    return sum(correct) / (summary["samples"] * len(correct)), sum(map(bool, correct)) / len(correct)
