"""A problem, and a set of distinct ones."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from rft.data.golds import gold_key
from rft.errors import UserError
from rft.latex import protect_escapes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Problem:
    prompt: str
    """The bare question, without a request for a format."""
    answer: str
    """Empty only if the set was loaded for a reward that needs none."""
    system: str | None = None
    columns: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    """Its row, if that was asked for. `prompt` holds messages if the row held a chat, and otherwise text."""


@dataclass(frozen=True)
class ProblemSet:
    name: str
    """Short, and safe in a file name or a metric's key."""
    source: str
    problems: list[Problem]
    """Distinct, in the order of their first rows."""
    rows: int
    fingerprint: str
    """Of the problems and their order, whatever the format that held them."""
    places: list[str] = field(default_factory=list)
    """Where each problem first appears, such as `line 3`."""
    conflicts: list[str] = field(default_factory=list)
    """Where each prompt first appears that was dropped for having different answers."""
    has_named: Mapping[str, bool] = field(default_factory=dict, compare=False)
    """Whether its file has each column that the user named."""


def collect(name: str, source: str, rows: Iterable[tuple[str, Problem]]) -> ProblemSet:
    """Keeps the first of each repeated prompt, and drops a prompt whose answers disagree.

    Without an answer it is the columns that a reward goes by, so there they tell problems apart.
    """
    first: dict[tuple[str | None, ...], tuple[str, Problem]] = {}
    disputed = set()
    varying: set[str] = set()
    count = 0
    for place, problem in rows:
        count += 1
        key = problem.prompt, problem.system, None if problem.answer else _target(problem)
        _, earlier = first.setdefault(key, (place, problem))
        if earlier.answer != problem.answer and answer_key(earlier) != answer_key(problem):
            disputed.add(key)
        elif problem.columns and earlier.columns and problem.columns != earlier.columns:
            ours, theirs = problem.columns, earlier.columns
            varying.update(name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name))

    if varying:
        logger.warning(f"{source}: repeats of a prompt differ in {', '.join(sorted(varying))}. Rewards get the first")
    conflicts = [place for key, (place, _) in first.items() if key in disputed]
    kept = [entry for key, entry in first.items() if key not in disputed]
    if conflicts:
        logger.warning(
            f"{source}: dropped {len(conflicts)} of {len(first)} prompts for having conflicting answers "
            f"(first seen at {', '.join(conflicts[:10])}{', ...' if len(conflicts) > 10 else ''})"
        )
    if not kept:
        raise UserError(f"{source} holds no problems")
    problems = [problem for _, problem in kept]
    places = [place for place, _ in kept]
    return ProblemSet(name, source, problems, count, _fingerprint(problems), places, conflicts)


def subset(data: ProblemSet, indices: Sequence[int]) -> ProblemSet:
    problems, places = [data.problems[i] for i in indices], [data.places[i] for i in indices]
    fingerprint = _fingerprint(problems)
    return replace(data, problems=problems, rows=len(problems), fingerprint=fingerprint, places=places, conflicts=[])


def json_line(problem: Problem) -> str:
    """A line that is read back as the same problem."""
    return protect_escapes(json.dumps({key: value for key, value in vars(problem).items() if value is not None}))


def answer_key(problem: Problem) -> Decimal | str:
    return gold_key(problem.answer)


def _target(problem: Problem) -> str:
    """What a response is graded against."""
    return problem.answer or json.dumps(problem.columns, sort_keys=True, default=str)


def _fingerprint(problems: list[Problem]) -> str:
    content, digest = [(p.prompt, _target(p), p.system) for p in problems], hashlib.sha256()
    for piece in json.JSONEncoder().iterencode(content):  # a set with its tests can fill gigabytes
        digest.update(piece.encode())
    return digest.hexdigest()[:16]
