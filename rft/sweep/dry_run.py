"""`rft sweep --dry-run`: each job with its resources and its cost, and what the figures assume."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from rft.registry import MODELS
from rft.sweep.cost import LENGTH_SHARES, estimate, find_shape, read_rates
from rft.sweep.expand import Sweep
from rft.sweep.stages import Job
from rft.sweep.status import survey
from rft.sweep.table import format_table

REPORT = Path("rft-check.json")
PLACE = ("run", "state", "model", "steps", "nodes", "GPUs/node", "minutes", "partition", "GB/GPU")
COST = ("M-tokens", "GPU-hours", "peak-disk-GB", "kept-disk-GB")
ASSUMPTIONS = """
The range is for responses that average {low:.0%} to {high:.0%} of max_new_tokens, or a model's `response_tokens`.
With {billions:.2g}B parameters, a GPU samples {sampling:,.0f} and trains on {training:,.0f} tokens a second ({source}).
For other models, time goes with their size plus 1B. `rft check` on a GPU measures the rates, into ./{report}.
GB/GPU counts weights, gradients, AdamW's moments, any critic or copy of the initial model, and the sampler's weights.
Activations and the sampler's cache come on top. The total's peak has every run training at once."""


def describe(sweep: Sweep, jobs: Sequence[Job]) -> str:
    rates = read_rates(REPORT)
    shapes = {model: find_shape(model, sweep.file.shapes) for model in {job.model for job in jobs}}
    rows, amounts = [], []
    for job, standing in zip(jobs, survey([job.folder for job in jobs]), strict=True):
        resources, cost = job.resources, estimate(job, shapes[job.model], rates)
        amounts.append([cost.tokens / 1e6, cost.gpu_hours, cost.peak_disk_gb, cost.kept_disk_gb])
        row = [job.folder.name, standing.state, job.model or "-", job.goal.steps or "-"]
        row += [resources.node_count, resources.node_gpus, resources.timeout_min, resources.partition or "-"]
        rows.append([*row, _span(cost.memory_gb), *map(_span, amounts[-1])])
    rows.append(
        ["total", *["-"] * len(PLACE[1:]), *(_span(np.sum(column, axis=0)) for column in zip(*amounts, strict=True))]
    )

    low, high = LENGTH_SHARES
    notes = ASSUMPTIONS.format(low=low, high=high, billions=rates.parameters / 1e9, report=REPORT, **dict(rates))
    unknown = sorted(model for model, shape in shapes.items() if model and model not in MODELS and not shape.parameters)
    if unknown and not sweep.is_smoke:
        notes += f"\nLeft out, for want of a size: {', '.join(unknown)}. Download each, or state it under `shapes:`."
    return f"{format_table(PLACE + COST, rows)}\n{notes}"


def _span(values: ArrayLike) -> str:
    """To two figures, which is more than is known."""
    rounded = [float(f"{value:.2g}") for value in np.atleast_1d(values)]
    return "-".join(f"{value:,.10g}" for value in rounded) if any(rounded) else "-"
