"""Turns completions into rewards."""

from rft.reward.grader import Grader
from rft.reward.verdict import Verdict

__all__ = ["Grader", "Verdict"]
