"""`rft sweep --dry-run`: each job with its resources and its cost, and what the figures assume."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from rft.sweep.cost import LENGTH_SHARES, Cost, estimate, find_shape, read_rates
from rft.sweep.expand import Sweep
from rft.sweep.stages import Job
from rft.sweep.status import survey
from rft.sweep.table import format_table

REPORT = Path("rft-check.json")
PLACE = ("run", "state", "model", "steps", "nodes", "GPUs/node", "minutes", "partition")
COST = ("GB/GPU", "M-tokens", "GPU-hours", "peak-disk-GB", "kept-disk-GB")


def describe(sweep: Sweep, jobs: Sequence[Job]) -> str:
    rates = read_rates(REPORT)
    shapes = {model: find_shape(model, sweep.file.shapes) for model in {job.model for job in jobs} - {""}}
    rows, costs = [], []
    for job, standing in zip(jobs, survey([job.folder for job in jobs]), strict=True):
        resources, shape = job.resources, shapes.get(job.model)
        row = [job.folder.name, standing.state, job.model or "-", job.goal.steps or "-"]
        row += [resources.node_count, resources.node_gpus, resources.timeout_min, resources.partition or "-"]
        if shape:
            costs.append(estimate(job, shape, rates))
            row += [f"{costs[-1].memory_gb:.0f}", *_totals(costs[-1:])]
        rows.append(row + ["-"] * (len(PLACE + COST) - len(row)))
    if costs:
        rows.append(["total", *"-" * len(PLACE), *_totals(costs)])

    low, high = LENGTH_SHARES
    stated = [
        f"{model}: {_span(shape.response_tokens)}" for model, shape in shapes.items() if shape and shape.response_tokens
    ]
    notes = [
        f"Responses are taken to average {low:.0%} to {high:.0%} of max_new_tokens"
        + (f" ({'; '.join(stated)} tokens)." if stated else "."),
        f"A GPU samples {rates.sampling:,.0f} and trains on {rates.training:,.0f} tokens a second with a model of "
        f"{rates.parameters / 1e9:.2g}B ({rates.source}), and others in proportion to their size plus 1B. "
        f"`rft check` on a GPU writes measured rates to ./{REPORT}, which is read here.",
        "GB/GPU counts weights, gradients, AdamW's moments, any critic or copy of the initial model, and the sampler's "
        "weights. Activations and the sampler's cache come on top. The total's peak has every run training at once.",
    ]
    unknown = sorted(model for model, shape in shapes.items() if not shape)
    if unknown and not sweep.is_smoke:
        notes.append(f"Left out, for want of a size: {', '.join(unknown)}. Download each, or state it under `shapes:`.")
    return "\n\n".join([format_table(PLACE + COST, rows), *(textwrap.fill(note, 120) for note in notes)])


def _totals(costs: Sequence[Cost]) -> list[str]:
    return [
        _span(sum(cost.tokens for cost in costs) / 1e6),  # type: ignore[arg-type]
        _span(sum(cost.gpu_hours for cost in costs)),  # type: ignore[arg-type]
        _span([sum(cost.peak_disk_gb for cost in costs)]),
        _span([sum(cost.kept_disk_gb for cost in costs)]),
    ]


def _span(values: Iterable[float]) -> str:
    """To two figures, which is more than is known."""
    return "-".join(f"{float(f'{value:.2g}'):,g}" for value in values)
