"""Whether an answer equals a gold. It can run for ever, so only a worker process imports this."""

from rft.reward.equivalence.forms import equivalent, is_maths

__all__ = ["equivalent", "is_maths"]
