from rft.training.update import Trace  # noqa: F401
