"""`rft grade`: grades a file of completions, and can store them as an evaluation."""

import argparse
import json
import logging
import statistics
from collections import Counter, defaultdict
from pathlib import Path

from tabulate import tabulate

from rft.config import GraderSettings
from rft.data import Problem
from rft.data.problems import collect
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, Row, write_results
from rft.evaluation.options import Options
from rft.evaluation.outputs import Output, read_outputs
from rft.evaluation.scores import table
from rft.evaluation.store import read_json
from rft.evaluation.subject import safe_name
from rft.reward import Rewards, TrainerState, Verdict
from rft.run.stored import read_record
from rft.settings import validate

log = logging.getLogger(__name__)

ROLES = ("completion", "answer", "prompt", "mark")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="rows with an answer, and a completion or a list of them")
    add("--out", type=Path, metavar="DIR", help="store an evaluation there, for `python -m analysis`")
    add("--model", help="what tables call the model. By default the file's name")
    add("--name", default="graded", help="what tables call the set of problems")
    add("--reward", default="math", help="math (default), a toy task, or file.py:function")
    add("--correct", metavar="REWARD", help=Options.model_fields["correct"].description)
    for role in ROLES:
        add(f"--{role}-column", metavar="NAME", help="by default found by its usual names")
    for name, field in GraderSettings.model_fields.items():
        action = "store_true" if name == "strict" else "store"
        add(f"--{name.replace('_', '-')}", action=action, default=field.default, help=field.description)


def run(args: argparse.Namespace) -> None:
    grader = {name: vars(args)[name] for name in GraderSettings.model_fields}
    options = validate(Options, {"reward": args.reward, "correct": args.correct, "grader": grader})
    named = {role: vars(args)[f"{role}_column"] for role in ROLES if vars(args)[f"{role}_column"]}
    with Rewards({options.all_rewards[0]: 1.0}, options.grader) as reward:
        outputs = read_outputs(args.file, named, reward.verifier)
        verdicts = reward.grade([output.completions for output in outputs], TrainerState())
        if args.out:
            _store(args, options, list(zip(outputs, verdicts, strict=True)), reward)
    counts = Counter(verdict.status for own in verdicts for verdict in own)
    log.info(f"{counts.total()} graded: " + ", ".join(f"{n} {status}" for status, n in counts.most_common()))

    disagreements = []
    for output, own in zip(outputs, verdicts, strict=True):
        for number, (row, verdict) in enumerate(zip(output.rows, own, strict=True), 1):
            is_right = verdict.status == "correct"
            if not args.out:
                mark = {} if row["mark"] is None else {"mark": row["mark"]}
                print(json.dumps({"correct": is_right, **verdict.record(), **mark}))
            if row["mark"] not in (None, is_right):
                answers = map(_excerpt, (output.completions.problem.answer, verdict.extracted))
                theirs = "correct" if row["mark"] else "wrong"
                disagreements.append([output.place, number, theirs, verdict.status, *answers])
    if disagreements:
        log.info(f"{len(disagreements)} of the file's own marks differ from these verdicts")
    if disagreements and args.out:
        headers = ["place", "response", "the file's mark", "ours", "gold", "answer"]
        print("", tabulate(disagreements, headers, tablefmt="plain", disable_numparse=True), sep="\n")


def _store(
    args: argparse.Namespace, options: Options, graded: list[tuple[Output, list[Verdict]]], reward: Rewards
) -> None:
    """Rows with the same problem are its samples, wherever they stand in the file."""
    problems = []
    by_prompt: dict[str, list[tuple[Row, Verdict]]] = defaultdict(list)
    for output, verdicts in graded:
        problem = output.completions.problem
        if not problem.prompt:
            raise UserError(f"{args.file}, {output.place} has no problem to pair it by. Give --prompt-column")
        problems.append((output.place, Problem(problem.prompt, problem.answer)))
        by_prompt[problem.prompt] += zip(output.rows, verdicts, strict=True)
    data = collect("graded", str(args.file), problems)
    samples = statistics.mode(len(by_prompt[problem.prompt]) for problem in data.problems)
    model = args.model or Path(args.file.name.removesuffix(".gz")).stem
    evalset = EvalSet(safe_name(args.name), data, options.model_copy(update={"samples": samples}), model)

    rows = []
    for index, (place, problem) in enumerate(zip(data.places, data.problems, strict=True)):
        own = by_prompt[problem.prompt]
        if len(own) != samples:
            uneven = f"{args.file}: most problems have {samples} responses, but that of {place} has {len(own)}"
            if len(own) < samples:
                raise UserError(uneven)
            log.warning(f"{uneven}. Its first {samples} count")
        numbered = [{"problem": index} | row for row, _ in own[:samples]]
        rows += evalset.graded(numbered, [verdict for _, verdict in own[:samples]], reward)

    out = args.out.expanduser()
    path = out / "evals" / safe_name(model) / f"{evalset.name}.json"
    if read_record(out) or (path.exists() and read_json(path).get("source") != data.source):
        raise UserError(f"{out} is a run, or holds another file's results for {model}. Change --out or --model")
    summary = evalset.summarise(rows)
    summary["sampling"] = {}  # the file does not say how it was sampled
    write_results(path.parent, rows, summary)
    print(table([summary]))


def _excerpt(text: str | None) -> str:
    """One short line, which holds nothing that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in (text or "")[:40])
