"""The two kinds of table that the experiments share."""

from collections.abc import Sequence

from analysis.arms import Arm
from analysis.cells import Cell, Column, Row, Table, estimate_cell, interval_note
from analysis.findings.effects import END, avg_gap, mean, pass_gap, steps_of
from analysis.results import describe, final_result, select


def score_table(name: str, title: str, baseline: Arm, others: Sequence[Arm]) -> Table:
    """Final held-out scores, each arm's difference from `baseline`, and its entropy."""
    rows = []
    for arm in (baseline, *others):
        result = final_result(arm)
        n = result.eval_set.samples
        cells: dict[Column, Cell] = {
            ("held-out", f"avg@{n}"): estimate_cell(result.estimate(1), result),
            ("held-out", f"pass@{n}"): estimate_cell(result.estimate(n), result),
            ("final", "entropy"): _final_entropy(arm),
        }
        if arm is not baseline:
            for metric, measure in ((f"avg@{n}", avg_gap), (f"pass@{n}", pass_gap)):
                cells["gain in", metric] = estimate_cell(measure(arm, baseline).estimate, result, "+")
        rows.append(Row({"method": arm.label, "seeds": str(len(arm.runs))}, cells))
    notes = [
        f"Scores in percent after step {result.step}, on {result.eval_set.benchmark}: {describe(result.eval_set)}.",
        f"Gains are points over {baseline.label}. Entropy is in nats, over the last fifth of the run.",
        interval_note(rows),
    ]
    if untrained := select([baseline], 0).chosen[baseline].get(result.eval_set):
        before = " and ".join(f"{100 * untrained.scores(k).mean():.1f}" for k in (1, n))
        notes.insert(1, f"The untrained model scores {before}.")
    return Table(name, title, list(rows[-1].cells), rows, [" ".join(notes)])


def tuning_table(arms: Sequence[Arm], name: str = "tuning", title: str = "Settings tried") -> Table:
    """Every setting that was tried. It is a record of the search, and no result."""
    rows = []
    for arm in arms:
        result = final_result(arm)
        n = result.eval_set.samples
        scores = {f"avg@{n}": 100 * result.scores(1).mean(), f"pass@{n}": 100 * result.scores(n).mean()}
        scores["mean"] = sum(scores.values()) / 2
        cells = {("dev", metric): Cell(f"{score:.1f}", score) for metric, score in scores.items()}
        rows.append(Row({"setting": arm.label}, cells | {("final", "entropy"): _final_entropy(arm)}))
    seeds = "seed" + "s" * (len(result.seeds) > 1) + " " + ", ".join(map(str, result.seeds))
    note = f"Scores in percent on {result.eval_set.benchmark}, with {seeds}. No reported result uses either."
    return Table(name, title, list(rows[0].cells), rows, [note])


def _final_entropy(arm: Arm) -> Cell:
    value = sum(map(mean("entropy", steps_of(arm, END)), arm.runs)) / len(arm.runs)
    return Cell(f"{value:.2f}", value)
