"""`rft data`: summarises, dumps or compares sets of problems."""

import argparse
import statistics
from contextlib import closing
from decimal import Decimal
from typing import Any

from rft.config import GraderSettings
from rft.data import ProblemSet, find_overlap, load_problems, require_named_columns
from rft.data.benchmarks import LAYOUTS
from rft.data.load import REGISTERED, origin
from rft.data.problems import answer_key, json_line
from rft.reward.maths import MathsReward


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names = ", ".join(REGISTERED)
    parser.add_argument("source", metavar="NAME_OR_FILE", help=f"a file, NAME=FILE, or one of {names}")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--dump", action="store_true", help="print the problems as JSON lines")
    output.add_argument(
        "--against", metavar="OTHER", nargs="+", action="extend", help="list the problems shared with OTHER"
    )
    output.add_argument("--check", action="store_true", help="list the golds that do not read as maths")
    add_reading_arguments(parser)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--prompt-column", metavar="NAME", help="or NAME+NAME to join; by default found by its usual names")
    add("--answer-column", metavar="NAME", help="by default found by its usual names")
    add("--skip-blank", action="store_true", help="leave out rows with no answer or no prompt")
    add("--any-of", action="store_true", help="a list of golds holds alternatives, not the parts of one answer")


def load(source: str, args: argparse.Namespace, **options: Any) -> ProblemSet:
    columns = args.prompt_column, args.answer_column
    return load_problems(source, *columns, skip_blank=args.skip_blank, any_of=args.any_of, **options)


def run(args: argparse.Namespace) -> None:
    problem_set = load(args.source, args)
    if args.dump:
        for problem in problem_set.problems:
            print(json_line(problem))
        return
    others = [load(other, args, or_usual=True) for other in args.against or []]
    require_named_columns([problem_set, *others])
    _print_summary(problem_set)
    for other in others:
        _print_overlap(problem_set, other)
    if args.check:
        _print_text_only_golds(problem_set)


def _print_summary(problem_set: ProblemSet) -> None:
    problems, conflicts = problem_set.problems, len(problem_set.conflicts)
    lengths = [len(problem.prompt) for problem in problems]
    numbers = sum(isinstance(answer_key(problem), Decimal) for problem in problems)
    private = problem_set.name in LAYOUTS and LAYOUTS[problem_set.name].private
    summary = {
        "name": problem_set.name,
        "source": origin(problem_set.source),
        "rows": problem_set.rows,
        "problems": len(problems),
        "repeated rows": problem_set.rows - len(problems) - conflicts,
        "conflicts": f"{conflicts} prompts dropped" if conflicts else 0,
        "prompt length": f"median {statistics.median_low(lengths)}, longest {max(lengths)} characters",
        "answers": f"{numbers} plain numbers, {len(problems) - numbers} others",
        "fingerprint": problem_set.fingerprint,
        "first prompt": "(not shown, as its makers ask)" if private else _excerpt(problems[0].prompt),
        "first answer": _excerpt(problems[0].answer),
    }
    for label, value in summary.items():
        print(f"{label:15}{value}")


def _print_overlap(ours: ProblemSet, other: ProblemSet) -> None:
    pairs = find_overlap(ours, other)
    print(
        f"\noverlap: {len({j for _, j in pairs})} of {len(other.problems)} problems of {other.name} "
        f"match {len({i for i, _ in pairs})} of {len(ours.problems)} problems of {ours.name}"
    )
    for i, j in pairs:
        prompt = _excerpt(ours.problems[i].prompt)
        print(f"  {ours.name} {ours.places[i]} = {other.name} {other.places[j]}: {prompt}")


def _print_text_only_golds(problem_set: ProblemSet) -> None:
    with closing(MathsReward(GraderSettings())) as maths:
        indices = maths.text_only([problem.answer for problem in problem_set.problems])
    print(f"\n{len(indices)} golds do not read as maths, and match only their own spelling")
    for index in indices:
        print(f"  {problem_set.places[index]}: {_excerpt(problem_set.problems[index].answer)}")


def _excerpt(text: str, width: int = 80) -> str:
    line = "".join(character if character.isprintable() else "?" for character in " ".join(text.split()))
    return line if len(line) <= width else line[: width - 3] + "..."
