"""The sandbox's settings, apart from it so that naming them imports no sandbox."""

from pydantic import PositiveInt

from rft.settings import Settings


class Limits(Settings):
    seconds: PositiveInt = 6
    """CPU time for one test."""
    memory_mb: PositiveInt = 2048
    """The program's address space."""
    output_mb: PositiveInt = 64
    """What it may print, and again what it may keep in its scratch folder."""
