"""Where a findings.py of the first release imports `analysis.plots` from."""

from analysis.plots import *  # noqa: F403
