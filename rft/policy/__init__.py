"""Any transformers causal LM, as a policy that scores responses."""

from rft.policy.loading import load_policy, resolve_model
from rft.policy.packing import Response, micro_batches
from rft.policy.policy import Policy
from rft.policy.saving import declare_stops, save_model
from rft.policy.text import ChatTokenizer

__all__ = [
    "ChatTokenizer",
    "Policy",
    "Response",
    "declare_stops",
    "load_policy",
    "micro_batches",
    "resolve_model",
    "save_model",
]
