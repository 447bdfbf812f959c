"""The papers' tables, from `experiments/*/published/`, with our runs of the same models beside them."""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from analysis.arms import Arm, show
from analysis.results import Result, Selection, describe
from analysis.tables import Cell, Column, Row, Table, estimate_cell, interval_note, judge_notes, seeds_and_step

EXPERIMENTS = Path(__file__).parent.parent / "experiments"

Spec = dict[str, Any]
"""A table's entry in tables.yaml, on top of the keys that the paper's tables share."""


def published_tables(selection: Selection, experiment: str = "*") -> list[Table]:
    """Empty when installed from a wheel, which has no `experiments/`."""
    tables = []
    for index in sorted(EXPERIMENTS.glob(f"{experiment}/published/tables.yaml")):
        paper = yaml.safe_load(index.read_bytes())
        tables += [
            _table(index.with_name(f"{name}.csv"), paper | spec, selection) for name, spec in paper["tables"].items()
        ]
    return tables


def has_our_rows(table: Table) -> bool:
    return any(cell.result for row in table.rows for cell in row.cells.values())


def _table(path: Path, spec: Spec, selection: Selection) -> Table:
    header, *lines = csv.reader(path.read_text(encoding="utf-8").splitlines())
    columns = [(benchmark, metric) for benchmark, metric in (name.split(" ", 1) for name in header[2:])]
    rows, our_notes = [], []
    for model, method, *texts in lines:
        labels = {"model": model, "method": method}
        published = {column: Cell(text, _number(text)) for column, text in zip(columns, texts, strict=True)}
        rows.append(Row(labels | {"source": "published"}, published))
        for arm, results in selection.chosen.items():
            if _is_run_of(arm, model, method, spec):
                for taken in _under_protocol(list(results.values()), columns, spec):
                    rows += _beside(labels | {"source": f"ours: {arm.label}"}, taken, published)
                    our_notes += [*judge_notes(arm, taken.values()), *_departures(arm, spec)]
                    our_notes += [f"Our {r.exam.benchmark}: {describe(r.exam)}." for r in taken.values()]
    notes = [
        f"Published in {spec['source']}. The rows marked published were not measured here.",
        *spec.get("notes", []),
    ]
    if our_notes:
        notes += [
            f"The rows marked ours were measured here. {selection.rule}",
            interval_note(rows),
            *dict.fromkeys(our_notes),
        ]
    return Table(
        f"published-{path.parent.parent.name}-{path.stem}",
        f"Published: {spec['title']}",
        columns,
        rows,
        notes,
    )


def _number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


def _is_run_of(arm: Arm, model: str, method: str, spec: Spec) -> bool:
    if method not in spec["methods"] or not arm.model.rstrip("/").lower().endswith(model.lower()):
        return False
    if (wanted := spec["methods"][method]) is None:
        return arm.method is None
    wanted = {"method.filters": []} | spec.get("requires", {}) | wanted
    return all(arm.settings.get(key) == value for key, value in wanted.items())


def _under_protocol(results: list[Result], columns: list[Column], spec: Spec) -> Iterator[dict[Column, Result]]:
    """The results sampled as the paper did. Two of them for one column go in separate rows."""
    sampled_alike = [r for r in results if spec["sampling"].items() <= dict(r.exam.sampling).items()]
    fits = {
        (name, metric): [r for r in sampled_alike if r.exam.benchmark == name and metric.endswith(f"@{r.exam.samples}")]
        for name, metric in columns
    }
    for index in range(max(map(len, fits.values()))):
        yield {column: found[index] for column, found in fits.items() if index < len(found)}


def _beside(labels: dict[str, str], taken: dict[Column, Result], published: dict[Column, Cell]) -> list[Row]:
    ours, gaps = {}, {}
    for column, result in taken.items():
        estimate = result.estimate(result.exam.samples if column[1].startswith("pass") else 1)
        ours[column] = estimate_cell(estimate, result)
    ours |= _overall(ours, list(published))
    for column, cell in ours.items():
        if cell.value is not None and (theirs := published[column].value) is not None:
            gap = cell.value - theirs
            gaps[column] = Cell(f"{gap:+z.1f}", gap, result=cell.result)
    return [
        Row(labels | seeds_and_step(taken.values()), ours),
        Row(labels | {"source": "ours minus published"}, gaps),
    ]


def _overall(ours: dict[Column, Cell], columns: list[Column]) -> dict[Column, Cell]:
    """An `overall` column is the mean of its metric over the table's sets, and stays empty if we lack one."""
    means = {}
    for name, metric in columns:
        if name == "overall":
            kind = metric.partition("@")[0]
            parts = [column for column in columns if column[0] != name and column[1].startswith(kind)]
            values = [value for part in parts if part in ours and (value := ours[part].value) is not None]
            if len(values) == len(parts):
                mean = sum(values) / len(values)
                means[name, metric] = Cell(f"{mean:.1f}", mean)
    return means


def _departures(arm: Arm, spec: Spec) -> list[str]:
    settings = spec.get("settings", {}) if arm.method else {}
    changed = [
        f"{key}={show(arm.settings.get(key))} (published: {show(value)})"
        for key, value in settings.items()
        if arm.settings.get(key) != value
    ]
    return [f"Our {arm.label} has {', '.join(changed)}."] if changed else []
