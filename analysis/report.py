"""One HTML page that needs no other file, no network and no script."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from analysis.arms import show, spelt
from analysis.attribution import accounts
from analysis.formats import benchmark_spans
from analysis.plots.rendering import Drawing, render_figures, render_named
from analysis.results import Selection
from analysis.runs import Run, read_lines
from analysis.samples import FULL_DISCRIMINATOR, FULL_ENTROPY, pick_samples
from analysis.tables import Table

MOST_WARNINGS = 20


def render_report(
    title: str, selection: Selection, tables: Sequence[Table], messages: list[str], index: str | None = None
) -> str:
    """`messages` is the analysis's own log. It is read last, since drawing can add to it. `index` is a link."""
    figures = [(drawing, _encoded(drawing)) for drawing in render_figures(selection, ["png"])]
    explained = accounts(selection.arms)
    stacks = render_named({str(number): account.figure() for number, account in enumerate(explained)}, ["png"])
    runs = [(arm, run) for arm in selection.arms for run in arm.runs if arm.method]
    warnings = [(run, lines) for _, run in runs if (lines := read_lines(run.path / "warnings.jsonl"))]
    return _template("report.html").render(
        title=title,
        index=index,
        selection=selection,
        runs=runs,
        tables=tables,
        figures=figures,
        accounts=list(zip(explained, stacks, map(_encoded, stacks), strict=True)),
        warnings=warnings,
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
    environment.filters |= {"show": show, "spelt": spelt, "spans": benchmark_spans, "latest": _latest, "short": _short}
    return environment.get_template(name)


def _encoded(drawing: Drawing) -> str:
    return base64.b64encode(drawing.files["png"]).decode()


def _latest(run: Run, key: str) -> str:
    values = run.series(key)
    return f"{values.tail(10).mean():.3f}" if len(values) else ""


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else show(value)
