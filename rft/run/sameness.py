from rft.config import Config
from rft.run.stored import MAY_CHANGE as FREE_TO_CHANGE  # noqa: F401
from rft.run.stored import stored_config  # noqa: F401


def as_started(config: Config) -> Config:
    return config
