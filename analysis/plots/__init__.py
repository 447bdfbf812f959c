"""The one plotting stack. A panel draws on one pair of axes, and `figure` lays panels out with their legends.

draw = plots.figure(plots.curves("Entropy (nats)", arms), plots.held_out(arms, "pass"), shared_legend=True)
"""

from analysis.plots.layout import Panel, figure, legend_pens, percent
from analysis.plots.panels import (
    curves,
    entropy_and_scores,
    held_out,
    intervals,
    one_against_another,
    pass_at_k,
    pass_rates,
)
from analysis.plots.style import assign_pens, paper_style

__all__ = [
    "Panel",
    "assign_pens",
    "curves",
    "entropy_and_scores",
    "figure",
    "held_out",
    "intervals",
    "legend_pens",
    "one_against_another",
    "paper_style",
    "pass_at_k",
    "pass_rates",
    "percent",
]
