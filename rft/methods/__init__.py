"""A method is an advantage, an objective, perhaps a control of entropy, and filters. table.py lists them all."""

from rft.methods.parts import GRPO
from rft.methods.section import build_algorithm, override_section
from rft.methods.table import BUILT_IN

__all__ = ["BUILT_IN", "GRPO", "build_algorithm", "override_section"]


def without_defaults(section):
    return {key: value for key, value in override_section(section, {"name": None}).items() if key != "name"}


def find(name):
    from rft.methods.section import find_part, find_row

    return find_part("advantage", find_row(name).advantage)
