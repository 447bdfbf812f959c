"""`rft select`: holds problems out, and filters the rest by a model's pass rate, as the papers do."""

import argparse
import json
from fractions import Fraction
from pathlib import Path

from rft.commands.data import add_reading_arguments, load
from rft.data import Problem, ProblemSet
from rft.data.benchmarks import LAYOUTS
from rft.data.problems import json_line
from rft.data.splits import held_out, remainder
from rft.errors import UserError
from rft.files import write_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="NAME_OR_FILE")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        required=True,
        help="gets train.jsonl, and test.jsonl if any is held out",
    )
    add(
        "--hold-out",
        type=int,
        default=0,
        metavar="N",
        help="problems for test.jsonl, taken before the filter",
    )
    add("--seed", type=int, default=0, help="decides which are held out (%(default)s)")
    add("--pass-rates", type=Path, metavar="FILE", help="the .json that `rft eval` wrote for this same set")
    add(
        "--between",
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="keep pass rates strictly between these, such as 1/16 15/16 (0 1)",
    )
    add("--keep-columns", action="store_true", help="write whole rows, with or without answers, for a batched reward")
    add_reading_arguments(parser)


def run(args: argparse.Namespace) -> None:
    if not args.pass_rates and (args.between or not args.hold_out):
        raise UserError("--between needs --pass-rates" if args.between else "give --hold-out, --pass-rates or both")
    low, high = _bounds(args.between or ["0", "1"])
    data = load(args.source, args, keep_columns=args.keep_columns, needs_answer=not args.keep_columns)
    if data.name in LAYOUTS:
        raise UserError(f"{data.name} is for evaluation only")
    parts = {"train": data.problems}
    if args.hold_out:
        test = held_out(data, args.hold_out, args.seed)
        parts = {"train": remainder(data, test).problems, "test": test.problems}
    if args.pass_rates:
        rates = _pass_rates(args.pass_rates, data)
        parts["train"] = [problem for problem in parts["train"] if low < rates[id(problem)] < high]
        if not parts["train"]:
            raise UserError(f"no problem of {data.name} has a pass rate strictly between {low} and {high}")
    _write({args.out / f"{split}.jsonl": problems for split, problems in parts.items()})
    for split, problems in parts.items():
        print(f"{args.out / split}.jsonl: {len(problems)} of {len(data.problems)} problems")


def _bounds(texts: list[str]) -> tuple[Fraction, Fraction]:
    try:
        low, high = map(Fraction, texts)
    except (ValueError, ZeroDivisionError):
        raise UserError(f"--between takes two numbers or fractions, not {' '.join(texts)}") from None
    return low, high


def _pass_rates(path: Path, data: ProblemSet) -> dict[int, Fraction]:
    """By `id`: problems without answers can be equal and still differ in their columns."""
    try:
        result = json.loads(path.read_bytes())
        rates = [Fraction(correct, result["samples"]) for correct in result["correct"]]
        source, fingerprint = result["source"], result["fingerprint"]
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError, ZeroDivisionError, RecursionError):
        raise UserError(f"{path} is not the .json of an evaluation") from None
    if fingerprint != data.fingerprint or len(rates) != len(data.problems):
        raise UserError(
            f"{path} is about other problems ({len(rates)} of {source}) than the {len(data.problems)} of "
            f"{data.source}. Evaluate that whole set"
        )
    return dict(zip(map(id, data.problems), rates, strict=True))


def _write(files: dict[Path, list[Problem]]) -> None:
    def line(problem: Problem) -> str:
        return json.dumps(problem.columns, default=str) if problem.columns else json_line(problem)

    texts = {path: "".join(f"{line(problem)}\n" for problem in problems) for path, problems in files.items()}
    try:
        for path, text in texts.items():
            if path.exists() and path.read_bytes() != text.encode():
                raise UserError(f"{path} already holds other problems. Choose another --out")
        for path, text in texts.items():
            write_text(path, text)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
