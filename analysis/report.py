"""One HTML page that needs no other file, no network and no script."""

import base64
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from analysis.arms import show
from analysis.attribution import accounts
from analysis.cells import Table
from analysis.formats import benchmark_spans, in_parts
from analysis.plots.rendering import Drawing, render_figures, render_named
from analysis.results import Selection
from analysis.runs import Run
from analysis.samples import FULL_DISCRIMINATOR, FULL_ENTROPY, pick_samples
from analysis.trends import trends

MOST_WARNINGS = 20
# An exception's text can hold a key or a token, and people pass reports on. Older runs stored it after its type.
EXCEPTION_TEXT = re.compile(r"(Error|Exception|without it: \w+): .*")


def render_report(
    title: str, selection: Selection, tables: Sequence[Table], messages: list[str], index: str | None = None
) -> str:
    """`messages` is the analysis's own log. It is read last, since drawing can add to it. `index` is a link."""
    figures = [(drawing, _encoded(drawing)) for drawing in render_figures(selection, ["png"])]
    explained = accounts(selection.arms)
    stacks = render_named({str(number): account.figure() for number, account in enumerate(explained)}, ["png"])
    runs = [(arm, run) for arm in selection.arms for run in arm.runs if arm.method]
    return _template("report.html").render(
        title=title,
        index=index,
        selection=selection,
        runs=runs,
        trends=trends(selection.arms),
        tables=tables,
        figures=figures,
        actions=[(arm, run) for arm, run in runs if "control/floor" in run.metrics],
        accounts=list(zip(explained, stacks, map(_encoded, stacks), strict=True)),
        warned=[run for _, run in runs if run.warnings],
        most_warnings=MOST_WARNINGS,
        batches=pick_samples(selection.arms),
        full_entropy=FULL_ENTROPY,
        full_discriminator=FULL_DISCRIMINATOR,
        messages=messages,
    )


def render_index(reports: Mapping[Path, Selection]) -> str:
    """Links to the reports in these folders, whose first part is an experiment."""
    experiments: dict[str, dict[Path, Selection]] = {}
    for folder, selection in reports.items():
        experiments.setdefault(folder.parts[0], {})[folder] = selection
    return _template("index.html").render(title="Committed results", experiments=experiments)


def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "show": show,
        "short": _short,
        "latest": _latest,
        "in_parts": in_parts,
        "spans": benchmark_spans,
        "acted": _acted,
        "warning_text": _warning_text,
    }
    return environment.get_template(name)


def _encoded(drawing: Drawing) -> str:
    return base64.b64encode(drawing.files["png"]).decode()


def _acted(run: Run, direction: int) -> str:
    """When its controller pushed entropy up (1) or down (-1)."""
    alpha = run.series("control/alpha")
    steps = alpha.index[direction * alpha < 0] + run.start
    return f"{len(steps)} of {len(alpha)} steps, from {steps[0]} to {steps[-1]}" if len(steps) else "never"


def _warning_text(warning: dict[str, object]) -> str:
    first_line = str(warning.get("message")).partition("\n")[0]
    return EXCEPTION_TEXT.sub(r"\1", first_line).removeprefix(f"step {warning.get('step')}: ")


def _latest(run: Run, key: str) -> str:
    values = run.series(key)
    return f"{values.tail(10).mean():.3f}" if len(values) else ""


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else show(value)
