"""Tests a paper's claims on the runs that there are."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from analysis.arms import Arm
from analysis.cells import Cell, Column, Row, Table, estimate_cell, interval_note
from analysis.findings.claims import POINTS, Claim, Effect, Test, above
from analysis.findings.effects import Score, gain
from analysis.paper.description import UNTRAINED, Beats, Scores, Shows, item_title
from analysis.paper.figures import results_near
from analysis.paper.lookup import Arms, final_results, on_shared_seeds, paired
from analysis.paper.printed import OVERALL, SET_TITLES, Published
from analysis.paper.tables import SCORES, Block, blocks_of
from analysis.scores import Result
from analysis.stats import Estimate

NO_VALUE = Effect(Estimate(*[float("nan")] * 3), POINTS)


def held_out_gain(score: Score, at: float | None = None) -> Callable[[Arm, Arm], Effect]:
    """A measure of one arm over another, on the mean of their sets: at the end, or near the share `at` of the run."""

    def measure(*arms: Arm) -> Effect:
        pairs = paired(*(final_results(arms) if at is None else [results_near(arm, at) for arm in arms]))
        return gain(list(pairs.values()), score) if pairs else NO_VALUE

    return measure


def check_figure(claim: Shows, arms: Arms) -> Claim:
    tests, lacks = [], []
    for check in claim.checks:
        absent = arms.lacking(check.arms)
        lacks += absent
        for cast in () if absent else product(*map(arms.find, check.arms)):
            shared = on_shared_seeds(cast)
            effect = check.measure(*shared) if shared[0].runs else NO_VALUE
            tests.append(Test(check.label or cast[0].label, effect, check.side, check.bound))
    return Claim(claim.text, item_title(claim.item), claim.how, tests, lacks=list(dict.fromkeys(lacks)))


@dataclass(frozen=True)
class Comparison:
    """Two rows of a table, paired on each set."""

    block: Block
    method: str
    other: str
    metric: str
    pairs: dict[str, tuple[Result, Result]]
    published: Published

    @property
    def sets(self) -> list[str]:
        """What the mean is over: the paper's own sets if we have them all, and else all of ours."""
        return self.published.sets if set(self.published.sets) <= self.pairs.keys() else list(self.pairs)

    def ours(self, sets: list[str]) -> Effect:
        return gain([self.pairs[name] for name in sets], SCORES[self.metric])

    def theirs(self, sets: list[str]) -> float | None:
        first, second = (self.published.mean(self.block.model, m, self.metric, sets) for m in (self.method, self.other))
        return None if first is None or second is None else first - second

    @property
    def published_mean(self) -> float | None:
        """On our sets if the paper has them all, and else on its own."""
        on_ours = self.theirs(self.sets)
        return self.theirs(self.published.sets) if on_ours is None else on_ours


def comparisons(claim: Beats, arms: Arms) -> Iterator[Comparison]:
    item = _table_of(claim, arms)
    published = Published.read(arms.paper, item)
    for block, method, other in product(blocks_of(item, arms), claim.methods, claim.others):
        ours, theirs = block.results.get(method, {}), block.results.get(other, {})
        if other == UNTRAINED:
            theirs = {name: _for_each_seed(theirs[name], result) for name, result in ours.items() if name in theirs}
        pairs = paired(ours, theirs)
        if pairs:
            yield Comparison(block, method, other, claim.metric, pairs, published)


def _for_each_seed(untrained: Result, trained: Result) -> Result:
    """An untrained model has no seeds, so each trained one is held against its one evaluation."""
    return replace(untrained, evaluations=dict.fromkeys(trained.runs, next(iter(untrained.evaluations.values()))))


def check_table(claim: Beats, arms: Arms) -> Claim:
    """A model with no run at all is passed over, and so is a pair that the paper's own table has level or behind."""
    item, found = _table_of(claim, arms), list(comparisons(claim, arms))
    models = [block.model for block in blocks_of(item, arms)] or list(item.rows)[:1]
    tests = []
    for pair in found:
        as_published = pair.theirs(pair.published.sets)
        if as_published is not None and round(as_published, 4) <= 0:
            continue
        label = f"{pair.method} over {pair.other}" + (f" ({pair.block.title})" if len(models) > 1 else "")
        tests.append(replace(above(label, pair.ours(pair.sets)), published=pair.published_mean))
    compared = {(pair.block.model, pair.method, pair.other) for pair in found}
    lacks = []
    for model, method, other in product(models, claim.methods, claim.others):
        names = [item.rows[model][label] for label in (method, other) if label in item.rows[model]]
        if (model, method, other) not in compared and method in item.rows[model]:
            lacks += arms.lacking(names) or [f"{method} and {other} evaluated alike"]
    how = f"Held-out {claim.metric}@k, as the mean over the sets."
    return Claim(claim.text, item_title(claim.item), how, tests, lacks=list(dict.fromkeys(lacks)))


def further_claims(arms: Arms) -> list[Beats]:
    """For each arm in the main table that the paper does not name: that it beats the baseline."""
    main = arms.paper.items[0]
    assert isinstance(main, Scores)
    claims = []
    for block in blocks_of(main, arms):
        baseline = next(iter(main.rows[block.model]))
        for name in (name for name in block.arms if name not in main.rows[block.model] and block.results[name]):
            for metric in ("avg", "pass"):
                text = f"Not in the paper: {name} beats {baseline} on {metric}@k"
                claims.append(Beats(main.name, text, [name], [baseline], metric))
    return claims


def gains_table(claims: list[Beats], arms: Arms) -> Table | None:
    """The claimed gains on each set, if there are several."""
    found = [(claim, pair) for claim in claims for pair in comparisons(claim, arms)]
    if all(len(pair.pairs) == 1 for _, pair in found):
        return None
    rows = []
    for claim, pair in found:
        ours: dict[Column, Cell] = {}
        theirs: dict[Column, float | None] = {}
        for name, results in pair.pairs.items():
            column = SET_TITLES.get(name, name), ""
            ours[column] = estimate_cell(pair.ours([name]).estimate, results[0], "+", results[1])
            theirs[column] = pair.theirs([name])
        mean, mean_column = pair.ours(pair.sets), (SET_TITLES[OVERALL], "")
        sides = pair.pairs[pair.sets[0]]
        ours[mean_column] = replace(estimate_cell(mean.estimate, sides[0], "+", sides[1]), mark=", ".join(mean.doubts))
        if np.isnan(mean.estimate.mean):
            ours[mean_column] = Cell("no score", mark=", ".join(mean.doubts))
        theirs[mean_column] = pair.published_mean
        labels = {"table": item_title(claim.item), "gain": f"{pair.method} over {pair.other}, {pair.metric}@k"}
        rows.append(Row(labels | {"model": f"{pair.block.title} (ours)"}, ours))
        cells = {column: Cell(f"{100 * gap:+z.1f}") for column, gap in theirs.items() if gap is not None}
        if cells:
            rows.append(Row(labels | {"model": f"{pair.block.model} (published)"}, cells))
    columns = sorted(dict.fromkeys(column for row in rows for column in row.cells), key=mean_column.__eq__)
    note = "Overall is the mean over our sets. Where the paper lacks one of them, its row has the mean over its own."
    return Table("gains", "Gains on each set (points)", columns, rows, [interval_note(rows), note])


def beside_table(arms: Arms) -> Table:
    """The main table in short: each method's mean over the sets and its gain, as published and in our runs."""
    main = arms.paper.items[0]
    assert isinstance(main, Scores)
    published, block = Published.read(arms.paper, main), blocks_of(main, arms)[0]
    baseline, rows = next(iter(main.rows[block.model])), []
    metrics = list(dict.fromkeys(metric for _, metric in published.samples))
    for method in published.cells[block.model]:
        cells = {}
        for metric in metrics:
            score, base = (published.mean(block.model, m, metric, published.sets) or 0 for m in (method, baseline))
            is_rival = method not in (baseline, UNTRAINED)
            gap = f" ({100 * (score - base):+z.1f})" if is_rival else ""
            cells["published", f"{metric}@k"] = Cell(f"{100 * score:.1f}{gap}", 100 * score)
            pairs = paired(block.results.get(method, {}), block.results[baseline])
            if pairs:
                ours = sum(SCORES[metric](result).mean() for result, _ in pairs.values()) / len(pairs)
                effect = gain(list(pairs.values()), SCORES[metric])
                gap = f" ({' '.join(effect.text()).replace(POINTS.suffix, '')})" if is_rival else ""
                cells["ours", f"{metric}@k"] = Cell(f"{100 * ours:.1f}{gap}", 100 * ours, mark=", ".join(effect.doubts))
        rows.append(Row({"method": method}, cells))
    columns = [(source, f"{metric}@k") for source in ("published", "ours") for metric in metrics]
    sets = ", ".join(SET_TITLES.get(name, name) for name in block.results[baseline])
    note = (
        f"Published: {block.model}, as the mean of {len(published.sets)} maths sets. "
        f"Ours: a toy model, on {sets}. In parentheses: the gain over {baseline}, with our 95% interval."
    )
    return Table("beside", f"{item_title(main.name)} in short (%)", columns, rows, [note])


def _table_of(claim: Beats, arms: Arms) -> Scores:
    return next(item for item in arms.paper.items if item.name == claim.item and isinstance(item, Scores))
