"""`rft eval MODEL --data NAME_OR_FILE ...`"""

import argparse
import logging
import os
from collections import ChainMap
from dataclasses import replace
from pathlib import Path
from typing import Any

from rft.config import READING
from rft.data import require_named_columns
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet
from rft.evaluation.options import Options, changes_sampling, choose_label
from rft.evaluation.protocols import OTHER_SETS_SAMPLES, PROTOCOLS
from rft.evaluation.scores import metrics, table
from rft.evaluation.shots import worked_examples
from rft.evaluation.store import Store, read_json
from rft.evaluation.subject import Subject, find_subject
from rft.reward import load_problems_for
from rft.run.folder import step_name
from rft.run.wandb import mirror_scores
from rft.settings import merge, parse_override, validate
from rft.weights import weights_id

log = logging.getLogger(__name__)

FLAGS = {name: field for name, field in Options.model_fields.items() if field.description}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "rft eval MODEL --data NAME_OR_FILE ... [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hub id, a model's folder, a toy task's model, a run or a checkpoint")
    add("--data", metavar="NAME_OR_FILE", nargs="+", action="extend", required=True, help="or NAME=FILE")
    add("--protocol", metavar="NAME", help=f"sample as a paper does: {', '.join(PROTOCOLS)}")
    add("--out", type=Path, metavar="DIR", help="by default the run, or runs/eval-MODEL")
    add("--label", help="results go to DIR/evals/LABEL. By default the protocol, `custom` or `default`")
    add("--regrade", action="store_true", help="grade the saved completions again, without sampling")
    add("--set", metavar="key=value", nargs="+", action="extend", default=[], help="grader, sandbox, compute or vllm")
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
    label, weights = choose_label(args.protocol, overrides, args.label), subject.weights
    at_step = f"-{step_name(weights.step)}" if weights and weights.is_checkpoint and not args.label else ""
    folder = subject.out / "evals" / f"{label}{at_step}"
    evalsets = _evalsets(subject, args.data, args.protocol, overrides)

    # What is stored can be shown, or refused, without the wait for torch.
    digest = weights_id(subject.source)
    stores = [Store(folder, evalset, digest) for evalset in evalsets]
    for store in stores if digest else []:
        store.check(args.regrade)
    has_work = args.regrade or not digest or not all(store.is_complete() for store in stores)
    if has_work:
        from rft.evaluation.runner import evaluate

        evaluate(subject, evalsets, folder, args.regrade)
    if os.environ.get("RANK", "0") != "0":
        return
    summaries = [read_json(store.summary_path) for store in stores]
    if weights and has_work:
        logged = [metrics(summary, f"eval/{label}/{summary['benchmark']}") for summary in summaries]
        mirror_scores(weights.run, weights.step, dict(ChainMap(*logged)))
    print(table(summaries))
    log.info(f"the results are in {folder}")


def _evalsets(subject: Subject, sources: list[str], protocol: str | None, overrides: dict[str, Any]) -> list[EvalSet]:
    """Overrides win over the protocol, and the protocol over the subject's defaults."""
    paper = PROTOCOLS.get(protocol or "")
    defaults = subject.defaults | ({"correct": None} if "reward" in overrides else {})
    options = validate(Options, merge(defaults, paper.sampling if paper else {}, overrides))
    protocol = None if changes_sampling(overrides) else protocol
    reading = options.model_dump(include=READING) | {"settings": options, "or_usual": True}
    sets = [load_problems_for(options.all_rewards[:1], source, **reading) for source in sources]
    # A column that only the run names belongs to its training file, and need not be in these.
    if overrides.keys() & {"prompt_column", "answer_column"}:
        require_named_columns(sets)
    step = subject.weights.step if subject.weights else None
    evalsets: dict[str, EvalSet] = {}
    for data in sets:
        is_slice = options.limit and options.limit < len(data.problems)
        name = f"{data.name}_first{options.limit}" if is_slice else data.name
        if name in evalsets:
            raise UserError(f"--data: two sets are called {name}. Name them apart, as NAME=FILE")
        if paper and "samples" not in overrides:
            options = options.model_copy(update={"samples": paper.samples.get(data.name, OTHER_SETS_SAMPLES)})
        evalset = EvalSet(name, data, options, subject.name, step, protocol)
        evalsets[name] = replace(evalset, examples=worked_examples(evalset))
    return list(evalsets.values())
