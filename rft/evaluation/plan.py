"""Turns what `rft eval` was asked into exams, before any model is loaded. It needs no torch."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rft.data import ProblemSet, load_problems
from rft.data.benchmarks import LAYOUTS
from rft.data.lab import LAB_SETS
from rft.errors import UserError, suggest
from rft.evaluation.exam import Exam
from rft.evaluation.options import SAMPLING, Options
from rft.evaluation.protocols import OTHER_SETS_SAMPLES, PROTOCOLS
from rft.evaluation.store import Store
from rft.evaluation.subject import Subject
from rft.settings import merge, validate


@dataclass(frozen=True)
class Plan:
    subject: Subject
    options: Options
    exams: list[Exam]
    folder: Path

    def stores(self, weights: str | None) -> list[Store]:
        return [Store(self.folder, exam, self.options, weights) for exam in self.exams]


def choose_label(protocol: str | None, overrides: Mapping[str, Any], label: str | None) -> str:
    """The folder under `evals/`. Refuses an unknown protocol, and a label that does not suit a folder."""
    if protocol is not None and protocol not in PROTOCOLS:
        raise UserError(f"unknown protocol {protocol}. {suggest(protocol, PROTOCOLS)}")
    if label is not None and not re.fullmatch(r"(?!step-)\w[\w.-]*", label):
        raise UserError(f"label {label}: use letters, digits and `_.-`, and leave `step-` to the trainer")
    return label or ("custom" if _changes_sampling(overrides) else protocol or "default")


def _changes_sampling(overrides: Mapping[str, Any]) -> bool:
    return any(key in overrides for key in ("samples", *SAMPLING))


def make_plan(
    subject: Subject,
    sources: Sequence[str],
    protocol: str | None,
    overrides: Mapping[str, Any],
    label: str | None,
) -> Plan:
    """Overrides win over the protocol, and the protocol over the subject's defaults."""
    label = choose_label(protocol, overrides, label)
    paper = PROTOCOLS.get(protocol or "")
    options = validate(Options, merge(subject.defaults, paper.sampling if paper else {}, overrides))

    def exam(data: ProblemSet) -> Exam:
        is_slice = options.limit is not None and options.limit < len(data.problems)
        layout, lab_task = LAYOUTS.get(data.name), LAB_SETS.get(data.name, (None,))[0]
        papers_samples = paper and "samples" not in overrides and paper.samples.get(data.name, OTHER_SETS_SAMPLES)
        return Exam(
            name=f"{data.name}_first{options.limit}" if is_slice else data.name,
            data=data,
            limit=options.limit,
            model=subject.name,
            step=subject.step,
            protocol=None if _changes_sampling(overrides) else protocol,
            samples=papers_samples or options.samples,
            sampling={key: getattr(options, key) for key in SAMPLING},
            seed=options.seed,
            reward=layout.reward if layout else options.reward or lab_task or "math",
            instruction=None if layout else options.instruction,
        )

    columns = options.prompt_column, options.answer_column
    named_here = "prompt_column" in overrides or "answer_column" in overrides
    or_usual = len(sources) > 1 or not named_here
    exams = [exam(load_problems(source, *columns, or_usual=or_usual, paths=options.paths)) for source in sources]
    names = [exam.name for exam in exams]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"--data: two sets are called {repeated[0]}. Name them apart, as NAME=FILE")
    return Plan(subject, options, exams, subject.out / "evals" / label)
