"""Our benchmark scores, beside the model card's."""

from analysis.findings.experiment import Findings, Results
from analysis.results import describe, final_result
from analysis.tables import Cell, Column, Row, Table, estimate_cell

SETS = {"aime24": "AIME24", "aime25": "AIME25", "math500": "MATH-500", "gsm8k": "GSM8K"}
MODEL = {"model": "SmolLM2-135M-Instruct"}
PUBLISHED_GSM8K = 1.4


def findings(results: Results) -> Findings:
    arm = results.arm("smollm2")
    found = {(title, "accuracy"): final_result(arm, name) for name, title in SETS.items()}
    ours = {column: estimate_cell(result.estimate(1), result) for column, result in found.items()}
    published: dict[Column, Cell] = {("GSM8K", "accuracy"): Cell(f"{PUBLISHED_GSM8K}", PUBLISHED_GSM8K)}
    rows = [Row(MODEL | {"source": "ours"}, ours), Row(MODEL | {"source": "published"}, published)]
    notes = [
        "Scores in percent. Brackets: 95% intervals over problems. The published one is from the model's card.",
        *(
            f"Our {title}: {result.correct.sum()} right of {describe(result.eval_set)}."
            for (title, _), result in found.items()
        ),
    ]
    return Findings([], [Table("benchmarks", "Maths benchmarks", list(found), rows, notes)], title="Benchmarks")
