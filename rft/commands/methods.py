"""`rft methods [NAME ...]`"""

import argparse
import json
import textwrap
from typing import Any

from tabulate import tabulate

HELP = """
method.name=NAME chooses a row. method.advantage=, method.objective= and method.control= replace a part of it,
and method.filters=[NAME] adds filters. `rft methods NAME` gives the options, their defaults and the source."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="describe these in full, with their options")


def run(args: argparse.Namespace) -> None:
    from rft.methods.table import BUILT_IN, PARTS

    for name in args.names:
        _describe(name)
    if not args.names:
        rows = [[name, *(row.parts.get(kind, "") for kind in PARTS)] for name, row in BUILT_IN.items()]
        print(tabulate(rows, ["name", *PARTS]), HELP, sep="\n")


def _describe(name: str) -> None:
    from rft.methods.section import find_part, find_row
    from rft.methods.table import BUILT_IN, PARTS
    from rft.presets import PRESETS
    from rft.settings import read_yaml

    parts = {kind: name for kind in PARTS if name in PARTS[kind]}
    defaults: dict[str, Any] = {}
    if name in BUILT_IN or not parts:
        row = find_row(name, "rft methods")
        parts, defaults = row.parts, row.options
    print(name)
    for kind, part_name in parts.items():
        part = find_part(kind, part_name)
        summary = (part.__doc__ or "").strip().partition("\n")[0]
        _print(f"{kind} {part_name}: {summary}", indent=2)
        _print(f"source: {part.source or 'not stated'}", indent=4)
        for option, field in part.model_fields.items():
            value = (
                "(required)" if field.is_required() else json.dumps(defaults.get(option, field.default), default=str)
            )
            _print(f"{option} = {value}  {_meaning(part, option)}", indent=4)
    for_the_lab = read_yaml(PRESETS / "lab.yaml")["method_defaults"]
    if name in for_the_lab:
        _print(f"the lab presets use instead: {json.dumps(for_the_lab[name])}", indent=2)
    print()


def _meaning(part: type, option: str) -> str:
    """A subclass that only changes a default leaves the description to its base."""
    fields = (getattr(base, "model_fields", {}).get(option) for base in part.__mro__)
    return next((field.description for field in fields if field and field.description), "")


def _print(text: str, indent: int) -> None:
    print(textwrap.fill(text, 110, initial_indent=" " * indent, subsequent_indent=" " * 8))
