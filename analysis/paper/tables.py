"""A paper's tables: our rows, and below them the published ones."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from analysis.arms import Arm, show
from analysis.cells import Cell, Column, Row, Table, estimate_cell, interval_note
from analysis.evaluations import EvalSet
from analysis.findings.effects import Score, as_one_set, avg_scores, pass_scores
from analysis.paper.description import UNTRAINED, Scores, Times, item_title
from analysis.paper.lookup import Arms, Results, final_results, finished, untrained_results
from analysis.paper.printed import OVERALL, SET_TITLES, Published
from analysis.stats import mean_score

SCORES: dict[str, Score] = {"avg": avg_scores, "pass": pass_scores}


@dataclass(frozen=True)
class Block:
    """Our runs that stand for one of the paper's models."""

    model: str
    """The paper's. Ours may be another."""
    arms: dict[str, Arm]
    results: dict[str, Results]
    """By the method's label, as `arms`, and of the untrained model."""

    @property
    def baseline(self) -> Arm:
        return next(iter(self.arms.values()))

    @property
    def title(self) -> str:
        ours = Path(self.baseline.model).name
        return f"Toy {ours.removeprefix('lab:').capitalize()} model" if ours.startswith("lab:") else ours


def blocks_of(item: Scores, arms: Arms) -> list[Block]:
    """The main table also has a row for each arm that the paper does not name."""
    paper = arms.paper
    labels = [f"{paper.name}-best"] * item.best_checkpoint + [paper.name]
    others = arms.others() if item is paper.items[0] else {}
    blocks = []
    for model, names in item.rows.items():
        found = {label: arm for label, name in names.items() for arm in arms.find(name)}
        if not found:
            continue
        ours = next(iter(found.values()))
        found |= {name: others.pop(name) for name in list(others) if others[name].model == ours.model}
        results = dict(zip(found, final_results(list(found.values()), labels), strict=True))
        untrained = untrained_results(arms, ours, next(iter(results.values())))
        blocks.append(Block(model, found, {UNTRAINED: untrained} | results))
    return blocks


def make_tables(item: Scores, arms: Arms) -> list[Table]:
    """One table; or two, ours and the published one, if they have no set in common."""
    published, blocks = Published.read(arms.paper, item), blocks_of(item, arms)
    title = f"{arms.paper.title}, {item_title(item.name)}: {item.shows}"
    their_notes = [f"Rows marked published are from {arms.paper.source}, and were not measured here.", *item.notes]
    if isinstance(item, Times):
        return [_times(item, title, published, blocks, their_notes)]

    metrics = list(dict.fromkeys(metric for _, metric in published.samples))
    our_rows = [row for block in blocks for row in _best_in_bold(_our_rows(block, published, metrics))]
    their_rows = [row for model in published.cells for row in _best_in_bold(_published_rows(published, model))]
    our_samples = _our_samples(blocks, metrics)
    our_notes = _our_notes(item, blocks, our_rows) if our_rows else []
    if not our_rows or our_samples.keys() & published.samples.keys():
        return [
            _table(item.name, title, our_rows + their_rows, our_notes + their_notes, published.samples, our_samples)
        ]
    return [
        _table(item.name, title, our_rows, our_notes, our_samples),
        _table(f"{item.name}_published", f"{title}, as published", their_rows, their_notes, published.samples),
    ]


def fit_for_a_page(table: Table) -> Table:
    """In a wide table, each interval and mark goes on a line below its score."""
    if len(table.columns) <= 4:
        return table
    rows = []
    for row in table.rows:
        scores = {column: replace(cell, interval_text="", mark="") for column, cell in row.cells.items()}
        below = {
            column: Cell("", interval_text=cell.interval_text, mark=cell.mark) for column, cell in row.cells.items()
        }
        rows.append(Row(row.labels, scores))
        if any(cell.interval_text or cell.mark for cell in below.values()):
            rows.append(Row({"Model": row.labels["Model"]}, below))
    return replace(table, rows=rows)


def _table(name: str, title: str, rows: list[Row], notes: list[str], *samples: Mapping[Column, str]) -> Table:
    """Gives the columns their headings. One says avg@k where we and the paper drew different numbers of samples."""
    headings = {}
    for column in (column for side in samples for column in side):
        ks = {side[column] for side in samples if column in side}
        headings[column] = SET_TITLES.get(column[0], column[0]), f"{column[1]}@{ks.pop() if len(ks) == 1 else 'k'}"
    rows = [Row(row.labels, {headings[column]: cell for column, cell in row.cells.items()}) for row in rows]
    return Table(name, title, list(headings.values()), rows, notes)


def _our_samples(blocks: Sequence[Block], metrics: Sequence[str]) -> dict[Column, str]:
    found = [item for block in blocks for results in block.results.values() for item in results.items()]
    return {(name, metric): str(result.eval_set.samples) for name, result in found for metric in metrics}


def _our_rows(block: Block, published: Published, metrics: Sequence[str]) -> list[Row]:
    rows = []
    for method, results in block.results.items():
        cells = {}
        for metric in metrics:
            for name, result in results.items():
                cells[name, metric] = estimate_cell(mean_score(SCORES[metric](result)), result)
            if (OVERALL, metric) in published.samples:
                cells |= _overall(results, published.sets, metric)
        if cells:
            rows.append(Row(_our_labels(block, method, [len(result.runs) for result in results.values()]), cells))
    return rows


def _our_labels(block: Block, method: str, seeds: Sequence[int]) -> dict[str, str]:
    labels = {"Model": f"{block.title} (ours)", "Method": method}
    if method == UNTRAINED:
        return labels
    started = len(block.arms[method].runs)
    return labels | {"Seeds": str(started) if min(seeds) == started else f"{min(seeds)} of {started}"}


def _overall(results: Results, sets: Sequence[str], metric: str) -> dict[Column, Cell]:
    """Nothing, unless we have a score on each of the paper's sets, from the same seeds."""
    parts = [results[name] for name in sets if name in results and not results[name].withheld]
    if len(parts) < len(sets) or any(part.seeds != parts[0].seeds for part in parts):
        return {}
    most_doubtful = max(parts, key=lambda part: len(part.marks))
    return {(OVERALL, metric): estimate_cell(mean_score(as_one_set(list(map(SCORES[metric], parts)))), most_doubtful)}


def _published_rows(published: Published, model: str) -> list[Row]:
    return [
        Row(
            {"Model": f"{model} (published)", "Method": method},
            {column: Cell(text, float(text)) for column, text in texts.items()},
        )
        for method, texts in published.cells[model].items()
    ]


def _best_in_bold(rows: list[Row]) -> list[Row]:
    """Among one model's rows, as printed. A column in which all tie has no best."""

    def is_best(column: Column, cell: Cell) -> bool:
        rivals = [row.cells[column] for row in rows if column in row.cells]
        values = {float(rival.text) for rival in rivals if rival.value is not None}
        return cell.value is not None and len(values) > 1 and float(cell.text) == max(values)

    return [
        Row(row.labels, {column: replace(cell, bold=is_best(column, cell)) for column, cell in row.cells.items()})
        for row in rows
    ]


def _our_notes(item: Scores, blocks: Sequence[Block], rows: list[Row]) -> list[str]:
    notes = ["Scores in percent, with each model's best in bold.", interval_note(rows)]
    for block in blocks:
        trained = [result for method in block.arms for result in block.results[method].values()]
        notes += _checkpoint_notes(item, block)
        notes += _sampling_notes([result.eval_set for result in trained])
        notes += _departures(item, block)
    return list(dict.fromkeys(notes))


def _sampling_notes(eval_sets: Sequence[EvalSet]) -> list[str]:
    sizes = defaultdict(list)
    for own in dict.fromkeys(eval_sets):
        sampling = ", ".join(f"{key} {show(value)}" for key, value in own.sampling)
        sizes[sampling].append(f"{SET_TITLES.get(own.whole_set, own.whole_set)} {own.problems} x {own.samples}")
    return [f"Our problems x samples: {', '.join(sets)}, at {sampling}." for sampling, sets in sizes.items()]


def _checkpoint_notes(item: Scores, block: Block) -> list[str]:
    evaluations = {
        method: [e for result in block.results[method].values() for e in result.evaluations.values()]
        for method in block.arms
    }
    if not any(e.path.parent.name.endswith("-best") for found in evaluations.values() for e in found):
        return ["Ours are of the last checkpoint" + (", not of the best." if item.best_checkpoint else ".")]
    steps = {method: sorted({e.step or 0 for e in found}) for method, found in evaluations.items() if found}
    listed = "; ".join(f"{method} {', '.join(map(str, own))}" for method, own in steps.items())
    return [
        "Ours are of each run's best checkpoint on sets that are also shown, so they are optimistic.",
        f"Their steps: {listed}.",
    ]


def _departures(item: Scores, block: Block) -> list[str]:
    settings = block.baseline.settings
    changed = [
        f"{key} {show(settings.get(key))} (published: {show(value)})"
        for key, value in item.settings.items()
        if settings.get(key) != value
    ]
    return [f"{block.title} (ours): {', '.join(changed)}."] if changed else []


def _times(item: Times, title: str, published: Published, blocks: Sequence[Block], notes: list[str]) -> Table:
    time, relative = ("Time", "h:mm:ss"), ("Time", "relative")

    def rows_of(entries: list[tuple[dict[str, str], str, float]]) -> list[Row]:
        """Each has its labels, its time as printed, and that in hours. The first is the baseline."""
        ratios = [hours / entries[0][2] for _, _, hours in entries]
        return [
            Row(labels, {time: Cell(text, hours), relative: Cell(f"{ratio:.2f}", ratio)})
            for (labels, text, hours), ratio in zip(entries, ratios, strict=True)
        ]

    rows = []
    for block in blocks:
        entries = []
        for method, arm in block.arms.items():
            totals = [run.series("time/step").sum() for run in finished(arm) if "time/step" in run.metrics]
            if totals:
                seconds = float(np.mean(totals))
                whole = round(seconds)
                text = f"{whole // 3600}:{whole // 60 % 60:02d}:{whole % 60:02d}"
                entries.append((_our_labels(block, method, [len(totals)]), text, seconds / 3600))
        rows += rows_of(entries)
    if rows:
        ours = "Ours is the steps' time by the clock, so it compares only runs that had like machines to themselves."
        notes = [ours, *(note for block in blocks for note in _departures(item, block)), *notes]
    for model, methods in published.cells.items():
        entries = []
        for method, cells in methods.items():
            (text,) = cells.values()
            hours, minutes = map(int, text.split(":"))
            entries.append(({"Model": f"{model} (published)", "Method": method}, f"{text}:00", hours + minutes / 60))
        rows += rows_of(entries)
    return Table(item.name, title, [time, relative], rows, ["Relative to each model's first row.", *notes])
