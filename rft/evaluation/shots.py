"""Worked examples to put before each problem, from which a small or a base model learns the form of an answer."""

import re

from rft.config import READING
from rft.data import Problem, ProblemSet, find_overlap, load_problems
from rft.data.golds import alternatives, boxed_answer
from rft.data.rows import cell, find_column
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet
from rft.registry import PROBLEMS

TRAINING_SPLITS = {"gsm8k": "gsm8k_train", "dapo500": "dapo_train"}
SOLUTION_COLUMNS = ("solution", "completion", "response", "answer")
_GSM8K_MARK_UP = re.compile(r"<<[^<>]*=[^<>]*>>|\n####[^\n]*\Z")


def worked_examples(evalset: EvalSet) -> list[tuple[str, str]]:
    """The question and the reply of the first problems of their source that are not in the evaluated set."""
    options, scored = evalset.options, evalset.data
    if not options.shots:
        if options.shots_from:
            raise UserError("--shots-from needs --shots N")
        return []
    source = options.shots_from or TRAINING_SPLITS.get(scored.name)
    if not source:
        raise UserError(f"--shots: {scored.name} has no training split. Name a set of examples with --shots-from")
    if evalset.reward == "code" or source in PROBLEMS:
        raise UserError(f"--shots: {source} holds what a reply is checked against, but no replies to show")
    data = load_problems(source, or_usual=True, keep_columns=True, **options.model_dump(include=READING))
    unseen = _outside(data, scored)[: options.shots]
    if len(unseen) < options.shots:
        raise UserError(f"--shots {options.shots}: {source} has {len(unseen)} problems that are not in {scored.name}")
    return [(problem.prompt, _reply(problem, evalset.reward in ("math", "choice"))) for problem in unseen]


def _outside(data: ProblemSet, scored: ProblemSet) -> list[Problem]:
    shared = {index for index, _ in find_overlap(data, scored)}
    return [problem for index, problem in enumerate(data.problems) if index not in shared]


def _reply(problem: Problem, in_a_box: bool) -> str:
    row, answer = problem.columns or {}, alternatives(problem.answer)[0]
    column = find_column(row, SOLUTION_COLUMNS)
    solution = column and cell(row, column)
    solution = solution.strip() if isinstance(solution, str) and solution.strip() != problem.answer else ""
    if not in_a_box or boxed_answer(solution):
        return solution or answer
    return f"{_GSM8K_MARK_UP.sub('', solution)}\nThe final answer is \\boxed{{{answer}}}.".lstrip()
