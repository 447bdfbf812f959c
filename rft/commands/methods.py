"""`rft methods [NAME ...]`"""

import argparse
import json
import textwrap


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help="only these, with the options that they share")


def run(args: argparse.Namespace) -> None:
    from rft.methods import BUILT_IN, GRPO, Filter, find
    from rft.presets import PRESETS
    from rft.settings import read_yaml

    for_the_lab = read_yaml(PRESETS / "lab.yaml")["method_defaults"]

    for name in args.names or BUILT_IN:
        component = find(name, "rft methods")
        kind = "filter" if issubclass(component, Filter) else "objective"
        print(f"{name} ({kind}): {(component.__doc__ or '').strip().partition(chr(10))[0]}")
        print(f"  source: {component.source or 'not stated'}")
        for option, field in component.model_fields.items():
            shared = GRPO.model_fields.get(option)
            if args.names or component is GRPO or shared is None or shared.default != field.default:
                value = "(required)" if field.is_required() else json.dumps(field.default, default=str)
                meaning = field.description or (shared and shared.description) or ""
                print(
                    textwrap.fill(f"{option} = {value}  {meaning}", 110, initial_indent="  ", subsequent_indent=" " * 6)
                )
        if name in for_the_lab:
            print(f"  the lab presets use instead: {json.dumps(for_the_lab[name])}")
        print()
    if not args.names:
        print("Options of grpo that another method leaves as they are show under `rft methods NAME`.")
        print("A filter runs on GRPO as method.name=FILTER, and on any objective as method.filters=[FILTER].")
