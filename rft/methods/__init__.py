"""A method is an advantage, an objective, perhaps a control of entropy, and filters. table.py lists them all."""

from rft.methods.parts import GRPO
from rft.methods.section import build_algorithm, find_row, override_section
from rft.methods.table import BUILT_IN

__all__ = ["BUILT_IN", "GRPO", "build_algorithm", "find_row", "override_section"]
