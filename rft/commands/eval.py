"""`rft eval MODEL --data NAME_OR_FILE ...`"""

import argparse
import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from rft.config import READING
from rft.data.load import origin
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, average_and_pass
from rft.evaluation.options import Options, changes_sampling, choose_label
from rft.evaluation.protocols import OTHER_SETS_SAMPLES, PROTOCOLS
from rft.evaluation.shots import worked_examples
from rft.evaluation.store import Store
from rft.evaluation.subject import Subject, find_subject, weights_id
from rft.reward.functions import load_problems_for
from rft.run.folder import step_name
from rft.settings import merge, parse_override, validate

log = logging.getLogger(__name__)

FLAGS = {name: field for name, field in Options.model_fields.items() if field.description}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rft eval MODEL --data NAME_OR_FILE ... [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hub id, a model's folder, a lab model, a run or a checkpoint")
    add("--data", metavar="NAME_OR_FILE", nargs="+", action="extend", required=True, help="or NAME=FILE")
    add("--protocol", metavar="NAME", help=f"sample as a paper does: {', '.join(PROTOCOLS)}")
    add("--out", type=Path, metavar="DIR", help="by default the run, or runs/eval-MODEL")
    add("--label", help="results go to DIR/evals/LABEL. By default the protocol, `custom` or `default`")
    add("--regrade", action="store_true", help="grade the saved completions again, without sampling")
    add(
        "--set",
        metavar="key=value",
        nargs="+",
        action="extend",
        default=[],
        help="settings of grader, sandbox, compute or vllm, such as vllm.tensor_parallel=2",
    )
    group = parser.add_argument_group("settings", "These win over the protocol, and that over a run's own.")
    for name, field in FLAGS.items():
        default = "" if field.default is None else f" ({field.default})"
        switch: dict[str, Any] = {"nargs": "?", "const": "true"} if field.default is False else {}
        group.add_argument(f"--{name.replace('_', '-')}", metavar="X", **switch, help=f"{field.description}{default}")


def overrides_of(args: argparse.Namespace) -> dict[str, Any]:
    flags = {name: vars(args)[name] for name in FLAGS if vars(args)[name] is not None}
    return merge(*map(parse_override, args.set), flags)


def run(args: argparse.Namespace) -> None:
    subject, overrides = find_subject(args.model, args.out), overrides_of(args)
    label = choose_label(args.protocol, overrides, args.label)
    if subject.is_checkpoint and not args.label:
        label += f"-{step_name(subject.step or 0)}"
    folder = subject.out / "evals" / label
    evalsets = _evalsets(subject, args.data, args.protocol, overrides)
    if (stores := _already_complete(subject, evalsets, folder, args.regrade)) is None:
        from rft.evaluation.runner import evaluate

        stores = evaluate(subject, evalsets, folder, args.regrade)
    if os.environ.get("RANK", "0") == "0":
        _print_table([store.summary() for store in stores])
        log.info(f"the results are in {folder}")


def _evalsets(subject: Subject, sources: list[str], protocol: str | None, overrides: dict[str, Any]) -> list[EvalSet]:
    """Overrides win over the protocol, and the protocol over the subject's defaults."""
    paper = PROTOCOLS.get(protocol or "")
    defaults = subject.defaults | ({"correct": None} if "reward" in overrides else {})
    options = validate(Options, merge(defaults, paper.sampling if paper else {}, overrides))
    protocol = None if changes_sampling(overrides) else protocol
    or_usual = len(sources) > 1 or not overrides.keys() & {"prompt_column", "answer_column"}
    evalsets: dict[str, EvalSet] = {}
    for source in sources:
        reading = options.model_dump(include=READING)
        data = load_problems_for(options.all_rewards[:1], source, or_usual=or_usual, settings=options, **reading)
        name = (
            f"{data.name}_first{options.limit}" if options.limit and options.limit < len(data.problems) else data.name
        )
        if name in evalsets:
            raise UserError(f"--data: two sets are called {name}. Name them apart, as NAME=FILE")
        if paper and "samples" not in overrides:
            options = options.model_copy(update={"samples": paper.samples.get(data.name, OTHER_SETS_SAMPLES)})
        evalset = EvalSet(name, data, options, subject.name, subject.step, protocol)
        evalsets[name] = replace(evalset, examples=worked_examples(evalset))
    return list(evalsets.values())


def _already_complete(subject: Subject, evalsets: list[EvalSet], folder: Path, regrade: bool) -> list[Store] | None:
    """Answers, or refuses, without the wait for torch."""
    if (weights := weights_id(subject.source)) is None:
        return None
    stores = [Store(folder, evalset, weights) for evalset in evalsets]
    for store in stores:
        store.check(regrade)
    return stores if not regrade and all(store.complete for store in stores) else None


def _print_table(summaries: list[dict[str, Any]]) -> None:
    table = [["set", "problems", "k", "avg@k", "pass@k", "no answer", "truncated", "timeouts", "source"]]
    for summary in summaries:
        problems, whole, k = len(summary["correct"]), summary["problems_in_source"], summary["samples"]
        shares = [
            *average_and_pass(summary),
            *(summary[key] / (problems * k) for key in ("no_answer", "truncated")),
        ]
        table.append(
            [
                summary["benchmark"],
                str(problems) if problems == whole else f"{problems} of {whole}",
                str(k),
                *(f"{share:.1%}" for share in shares),
                str(summary["timeouts"]),
                origin(summary["source"]),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for name, *numbers, source in table:
        print(name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), source, sep="  ")
