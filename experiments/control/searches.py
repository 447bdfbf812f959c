"""The record of every setting that the study tried."""

from analysis.arms import Arm
from analysis.cells import Cell, Row, Table
from analysis.findings.effects import best_tried, tuning_score
from analysis.findings.experiment import Results
from analysis.findings.tables import tuning_table
from analysis.results import final_result
from experiments.control.arms import LABELS, SMOLLM2, TASKS

# Each of these has rates of its own, and so a table of its own.
APART = ("plain40", SMOLLM2)
WHOLE = "whole"
"""In a run's name: its rate decays over the whole run, not over the second half."""


def search_tables(results: Results) -> list[Table]:
    variants = [
        tuning_table(_tries(results, f"rule_{task}_"), f"rule_{task}", f"The rule's variants on {task}")
        for task in TASKS
        if _tries(results, f"rule_{task}_")
    ]
    doubling = _rate_table(results, [task for task in TASKS if task not in APART], "rates", "Learning rates")
    return [*variants, doubling, *(_rate_table(results, [task], task, f"Learning rates on {task}") for task in APART)]


def search(results: Results, task: str, key: str) -> list[Arm]:
    """What an arm tried on a task. It is empty for an arm that takes another's rate."""
    return _tries(results, f"tune_{task}_{key}_lr-") + _tries(results, f"tune_{task}_{key}_{WHOLE}")


def _tries(results: Results, prefix: str) -> list[Arm]:
    return [results.arm(name, name.removeprefix(prefix)) for name in sorted(results.runs) if name.startswith(prefix)]


def _rate_table(results: Results, tasks: list[str], name: str, title: str) -> Table:
    rows = []
    for task in tasks:
        for key, label in LABELS.items():
            tried = search(results, task, key)
            cells = {_column(arm): _score(arm, chosen=arm is best_tried(tried)) for arm in tried}
            rows += [Row({"task": task, "method": label}, cells)] if tried else []
    columns = sorted({column for row in rows for column in row.cells}, key=lambda column: (column[1], float(column[0])))
    return Table(name, title, columns, rows, ["The mean of avg@k and pass@k on the dev set, in percent."])


def _column(arm: Arm) -> tuple[str, str]:
    return f"{arm.settings['optim.lr']:g}", f"({WHOLE})" if WHOLE in arm.runs[0].name else ""


def _score(arm: Arm, chosen: bool) -> Cell:
    scores = [100 * tuning_score(evaluation) for evaluation in final_result(arm).evaluations.values()]
    mean = sum(scores) / len(scores)
    return Cell(f"{mean:.1f}", mean, bold=chosen)
