from rft.methods.parts import GRPO, clipped_loss  # noqa: F401
