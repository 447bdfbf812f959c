"""`rft select`: pools sets, holds problems out, and filters the rest by a model's pass rate, as the papers do."""

import argparse
import json
from fractions import Fraction
from pathlib import Path

from rft.commands.data import add_reading_arguments, load
from rft.data import Problem, ProblemSet, require_named_columns
from rft.data.benchmarks import LAYOUTS
from rft.data.problems import collect, json_line
from rft.data.splits import held_out, remainder
from rft.errors import UserError
from rft.evaluation.scores import withheld
from rft.evaluation.store import read_json
from rft.files import write_text, writing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", metavar="NAME_OR_FILE", nargs="+", help="several are pooled, each problem once")
    add("--out", type=Path, metavar="DIR", required=True, help="gets train.jsonl, and test.jsonl if any is held out")
    add("--hold-out", type=int, default=0, metavar="N", help="problems for test.jsonl, taken before the filter")
    add("--seed", type=int, default=0, help="decides which are held out (%(default)s)")
    add("--pass-rates", type=Path, metavar="FILE", help="the .json that `rft eval` wrote for this same set")
    add("--between", nargs=2, metavar=("LOW", "HIGH"), help="keep pass rates strictly between these (0 1)")
    add("--limit", type=int, metavar="N", help="keep only the first N problems for train.jsonl")
    add("--keep-columns", action="store_true", help="write whole rows, with or without answers, for a batched reward")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if args.between and not args.pass_rates:
        raise UserError("--between needs --pass-rates")
    if args.limit is not None and args.limit < 1:
        raise UserError("--limit must be 1 or more")
    low, high = _bounds(args.between or ["0", "1"])
    data = _pool(args)
    parts = {"train": data.problems}
    if args.hold_out:
        test = held_out(data, args.hold_out, args.seed)
        parts = {"train": remainder(data, test).problems, "test": test.problems}
    if args.pass_rates:
        rates = _pass_rates(args.pass_rates, data)
        parts["train"] = [problem for problem in parts["train"] if low < rates[id(problem)] < high]
        if not parts["train"]:
            raise UserError(f"no problem of {data.name} has a pass rate strictly between {low} and {high}")
    parts["train"] = parts["train"][: args.limit]
    _write({args.out / f"{split}.jsonl": problems for split, problems in parts.items()})
    for split, problems in parts.items():
        print(f"{args.out / split}.jsonl: {len(problems)} of {len(data.problems)} problems")


def _pool(args: argparse.Namespace) -> ProblemSet:
    reading = {"keep_columns": args.keep_columns, "needs_answer": not args.keep_columns, "or_usual": True}
    sets = [load(source, args, **reading) for source in args.sources]
    require_named_columns(sets)
    for name in LAYOUTS.keys() & {data.name for data in sets}:
        raise UserError(f"{name} is for evaluation only")
    rows = [row for data in sets for row in zip(data.places, data.problems, strict=True)]
    return collect("+".join(data.name for data in sets), " + ".join(args.sources), rows)


def _bounds(texts: list[str]) -> tuple[Fraction, Fraction]:
    try:
        low, high = map(Fraction, texts)
    except (ValueError, ZeroDivisionError):
        raise UserError(f"--between takes two numbers or fractions, not {' '.join(texts)}") from None
    return low, high


def _pass_rates(path: Path, data: ProblemSet) -> dict[int, Fraction]:
    """By `id`: problems without answers can be equal and still differ in their columns."""
    summary = read_json(path)
    if summary.get("fingerprint") != data.fingerprint or len(summary.get("correct", ())) != len(data.problems):
        raise UserError(f"{path} is not an evaluation of all {len(data.problems)} problems of {data.source}")
    reason = withheld(summary)
    if reason:
        raise UserError(f"{path} holds no pass rates: {reason}")
    rates = [Fraction(correct, summary["samples"]) for correct in summary["correct"]]
    return dict(zip(map(id, data.problems), rates, strict=True))


def _write(files: dict[Path, list[Problem]]) -> None:
    def line(problem: Problem) -> str:
        return json.dumps(problem.columns, default=str) if problem.columns else json_line(problem)

    texts = {path: "".join(f"{line(problem)}\n" for problem in problems) for path, problems in files.items()}
    for path, text in texts.items():
        with writing(path):
            if path.exists() and path.read_bytes() != text.encode():
                raise UserError(f"{path} already holds other problems. Choose another --out")
    for path, text in texts.items():
        write_text(path, text)
