"""Turns completions into rewards."""

from rft.reward.grader import Grader
from rft.reward.rewards import Rewards
from rft.reward.verdict import Verdict

__all__ = ["Grader", "Rewards", "Verdict"]
