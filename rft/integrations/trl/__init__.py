"""TRL's `GRPOTrainer`, with any method of this project. It needs the `trl` extra."""

from rft.integrations.trl.trainer import EntropyGRPOTrainer

__all__ = ["EntropyGRPOTrainer"]
