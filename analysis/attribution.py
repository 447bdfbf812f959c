"""The report's section on why entropy moved, from the attributed steps in a run's `why/`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from analysis import plots
from analysis.arms import Arm
from analysis.errors import UNREADABLE, log
from analysis.files import read_lines
from analysis.plots.layout import over_steps
from analysis.plots.style import GREY, INK, PALETTE
from analysis.runs import Run
from analysis.samples import Token

SOURCES = ("tokens", "entropy_term", "prefixes", "momentum", "kl", "weight_decay", "unexplained")
REGIONS = ("E1", "E2", "E3", "E4")
MOST_TOKENS = 400


@dataclass(frozen=True)
class Shaded:
    step: int
    prompt: str
    reward: float
    by_share: list[Token]
    by_discriminator: list[Token]
    omitted: int


@dataclass(frozen=True)
class Account:
    title: str
    totals: pd.DataFrame
    """By step: the sums of each source and region over the attributed steps so far."""
    attributed: int
    steps: int
    """The run's. The sums say nothing of those that were not attributed."""
    completions: list[Shaded]

    def figure(self) -> Callable[[], Figure]:
        return plots.figure(self._sources, self._regions, columns=2)

    def _sources(self, axes: Axes) -> None:
        _stack(axes, self.totals[list(SOURCES)], "Change of entropy by source (nats)", "measured")

    def _regions(self, axes: Axes) -> None:
        _stack(axes, self.totals[list(REGIONS)], "The tokens' share by region (nats)", "sum")


def accounts(arms: Sequence[Arm]) -> list[Account]:
    """Of one seed of each arm that has attributed steps."""
    firsts = (next(filter(None, (_account(arm, run) for run in arm.runs)), None) for arm in arms)
    return list(filter(None, firsts))


def _account(arm: Arm, run: Run) -> Account | None:
    rows: dict[int, list[float]] = {}
    completions: list[Shaded] = []
    paths = sorted((run.path / "why").glob("step-*.jsonl"))
    for path in paths:
        try:
            (entry,) = read_lines(path)
            sums = entry["nats"]["source"] | entry["nats"]["region"]
            rows[int(entry["step"])] = [float(sums[name]) for name in (*SOURCES, *REGIONS)]
            completions += _shade(entry) if path in (paths[len(paths) // 2], paths[-1]) else []
        except UNREADABLE:
            log.warning("left out %s: not an attributed step", path)
    if not rows:
        return None
    changes = pd.DataFrame.from_dict(rows, orient="index", columns=[*SOURCES, *REGIONS])
    totals = changes.cumsum()
    totals.loc[changes.index[0] - 1] = 0.0
    return Account(f"{arm.label}: {run.name}", totals.sort_index(), len(rows), max(run.step, *rows), completions)


def _shade(entry: dict[str, Any]) -> list[Shaded]:
    """The two measures have different units, so each is scaled by its largest value among the step's completions."""
    rows = entry["completions"]
    shares = [np.array(row["share"], dtype=float) for row in rows]
    predictions = [-np.array(row["advantage"], dtype=float) * np.array(row["s_centred"], dtype=float) for row in rows]

    def tokens(number: int, measure: list[np.ndarray], name: str) -> list[Token]:
        full = np.abs(np.concatenate(measure)).max() or 1
        pairs = list(zip(rows[number]["tokens"], measure[number], strict=True))[:MOST_TOKENS]
        return [Token(str(text), f"--shade:{value / full:z.2f}", f"{name} {value:+.3g}") for text, value in pairs]

    return [
        Shaded(
            entry["step"],
            row["prompt"],
            row["reward"],
            tokens(number, shares, "share"),
            tokens(number, predictions, "-A S_c"),
            max(len(row["tokens"]) - MOST_TOKENS, 0),
        )
        for number, row in enumerate(rows)
    ]


def _stack(axes: Axes, totals: pd.DataFrame, title: str, sum_label: str) -> None:
    """What raised entropy stacks up from 0, and what lowered it stacks down."""
    colours = dict(zip(totals, PALETTE, strict=False)) | {"unexplained": GREY}
    names = [name for name in totals if totals[name].any()]
    for part, labels in ((totals.clip(lower=0), names), (totals.clip(upper=0), [])):
        if names:
            shades = [colours[name] for name in names]
            axes.stackplot(totals.index, part[names].T, colors=shades, labels=labels, alpha=0.75, linewidth=0)
    axes.plot(totals.sum(axis=1), color=INK, label=sum_label)
    over_steps(axes, title)
