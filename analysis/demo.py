"""The picture that `rft demo` draws: entropy, reward and held-out scores of a few runs."""

from collections.abc import Sequence
from pathlib import Path

from analysis import plots
from analysis.arms import group_arms
from analysis.plots.style import paper_style, to_bytes
from analysis.runs import load_runs


def draw_demo(run_dirs: Sequence[Path], out: Path) -> None:
    """Writes the PNG file `out`."""
    arms = group_arms(load_runs(run_dirs))
    panels = [
        plots.curves("Entropy (nats), floor (dots) and goal", arms),
        plots.curves("Training reward", arms, "reward"),
    ]
    if evaluations := arms[0].runs[0].evaluations:
        eval_set = min(evaluations, key=lambda evaluation: evaluation.step or 0).eval_set
        panels += [plots.held_out(arms, metric, eval_set) for metric in ("avg", "pass")]
    with paper_style():
        figure = plots.figure(*panels, columns=4, shared_legend=True)()
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_bytes(to_bytes(figure, "png"))
