"""Sets of problems: the user's files, and registered sets."""

from rft.data.load import load_problems, require_named_columns
from rft.data.overlap import find_overlap
from rft.data.problems import Problem, ProblemSet

__all__ = ["Problem", "ProblemSet", "find_overlap", "load_problems", "require_named_columns"]
