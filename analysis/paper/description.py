"""The terms in which a paper is described: its numbered tables and figures, and its claims.

An arm is named as its sweep names its runs, without the seed. A name may be a pattern (`hold_target-*`), or several
alternatives (`grpo|7b_grpo`), of which the first that has runs is taken. The last is the name in the paper's sweep.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.plots import Panel

Metric = Literal["avg", "pass"]
UNTRAINED = "Untrained"


@dataclass(frozen=True)
class Plot:
    """One panel, or one for each held-out set. It is left out if none of `arms` has runs."""

    draw: Callable[[list[Arm]], list[Panel]]
    arms: Sequence[str]
    beside: str | None = None
    """The baseline, which alone is not worth the panel."""
    by: str | None = None
    """A setting whose values label the arms, and order them."""


@dataclass(frozen=True)
class Figure:
    name: str
    shows: str
    plots: Sequence[Plot]
    columns: int = 3
    needs: str = ""
    """What its runs must record, beyond what all do."""


@dataclass(frozen=True)
class Scores:
    """A table of scores. Its published cells are in `published/PAPER_NAME.csv`."""

    name: str
    shows: str
    rows: Mapping[str, Mapping[str, str]]
    """By the paper's model and the method's label, the arm. A model's first arm is its baseline."""
    notes: Sequence[str] = ()
    """On the published cells."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """As published. The table says where ours differ."""
    best_checkpoint: bool = False


@dataclass(frozen=True)
class Times(Scores):
    """A table of training times."""


@dataclass(frozen=True)
class Check:
    """That `measure(*arms)` lies on one side of a bound."""

    label: str
    side: Literal[1, -1]
    measure: Callable[..., Effect]
    arms: Sequence[str]
    bound: float = 0.0


def above(label: str, measure: Callable[..., Effect], *arms: str, bound: float = 0.0) -> Check:
    """If the first arm is a pattern, each arm that fits is tested. Without a label, a test has that arm's."""
    return Check(label, 1, measure, arms, bound)


def below(label: str, measure: Callable[..., Effect], *arms: str, bound: float = 0.0) -> Check:
    return Check(label, -1, measure, arms, bound)


@dataclass(frozen=True)
class Shows:
    """What the paper reads from an item."""

    item: str
    text: str
    how: str
    checks: Sequence[Check]


@dataclass(frozen=True)
class Beats:
    """That in a table of scores each of `methods` is ahead of each of `others`, on the mean of the sets."""

    item: str
    text: str
    methods: Sequence[str]
    others: Sequence[str]
    metric: Metric = "avg"


@dataclass(frozen=True)
class Paper:
    name: str
    title: str
    source: str
    items: Sequence[Scores | Figure]
    """The first is its main table."""
    claims: Sequence[Shows | Beats]
    labels: Mapping[str, str]
    """For the arms that their method's name does not describe. `{}` is the value that ends the arm's name."""
    parts: Sequence[str]
    """Of its sweep, as `--only` takes them."""
    committed: Sequence[str]
    """The archives in `experiments/NAME/results/` that hold its runs on the toy tasks."""


def item_title(name: str) -> str:
    """`Table 1` for `table1`, and `Nemotron table` for `table_nemotron`."""
    kind, _, subject = name.partition("_")
    if subject:
        return f"{subject.capitalize()} {kind}"
    word = kind.rstrip("0123456789")
    return f"{word.capitalize()} {kind.removeprefix(word)}"
