"""Turns completions into rewards."""

from rft.reward.functions import load_problems_for
from rft.reward.rewards import Rewards
from rft.reward.verdict import Completions, TrainerState, Verdict

__all__ = ["Completions", "Rewards", "TrainerState", "Verdict", "load_problems_for"]
