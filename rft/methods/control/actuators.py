from rft.methods.base import entropy_penalty  # noqa: F401
