"""EntroPIC on the toy tasks: the paper's items, its theorems, and our searches for settings."""

from analysis import plots
from analysis.arms import Arm
from analysis.cells import Cell, Row, Table
from analysis.findings.claims import Claim, above, below
from analysis.findings.effects import off_target, since_start
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from analysis.paper.entropic import HOLDS, OFFSET, PAPER, further_off
from analysis.paper.reproduction import committed_findings


def findings(results: Results) -> Findings:
    searches = [
        tuning_table(results.arms("tune_")),
        _gains_table(results.arms("gains")),
        _crossing_table(results.arms("crossing")),
    ]
    return Findings.join(PAPER.title, [committed_findings(PAPER, results), theorems(results), Findings([], searches)])


def theorems(results: Results) -> Findings:
    grpo, positives, negatives = results.arm("grpo"), results.arm("psr", "positives"), results.arm("nsr", "negatives")
    integral, proportional = results.arm("hold_target-0.4", "PI"), results.arm("hold_p", "P")
    published = results.arm("hold_published_gains", "the paper's PI")
    claims = [
        Claim(
            "Training on positive samples alone lowers entropy, and on negative ones raises it",
            "Corollary 4.1",
            "Entropy since the start, on-policy, in steps 49 to 60.",
            [below("positives", since_start(positives)), above("negatives", since_start(negatives, span_of=positives))],
            "theorems",
        ),
        Claim(
            "On-policy, P control suffices",
            "Theorem 4.2",
            "Off target over the second half with ki = 0, and how much further that is than with PI.",
            [
                below("P", off_target(proportional), HOLDS),
                below("P minus PI", further_off(proportional, integral), OFFSET),
            ],
            "theorems",
        ),
        Claim(
            "PI control holds a target with the paper's constants",
            "section 5.1",
            "Off target over the second half at 0.4 nats, with kp = 1, ki = 0.01 and tau = 0.95.",
            [below("off target", off_target(published), HOLDS)],
            "theorems",
        ),
    ]
    figure = plots.figure(
        plots.curves("Entropy: one kind of sample", [grpo, positives, negatives]),
        plots.curves("Entropy: on-policy controllers", [integral, proportional, published]),
        plots.curves("Alpha: on-policy controllers", [integral, proportional, published], "control/alpha"),
    )
    return Findings(claims, figures={"theorems": figure})


def _crossing_table(arms: list[Arm]) -> Table:
    column, rows = ("first", "step at 0.2 nats"), []
    for arm in arms:
        entropy = arm.runs[0].series("entropy")
        step = entropy.index[entropy <= 0.2][0]
        rows.append(Row({"setting": arm.label}, {column: Cell(str(step), step)}))
    note = "With seed 100. The scores' runs switch control on at about this step."
    return Table("tuning_crossing", "When GRPO reaches the target", [column], rows, [note])


def _gains_table(arms: list[Arm]) -> Table:
    column, errors = ("off", "target (%)"), {arm.label: 100 * off_target(arm).estimate.mean for arm in arms}
    rows = [Row({"setting": label}, {column: Cell(f"{error:.1f}", error)}) for label, error in errors.items()]
    note = "Over the second half of 150 steps, at a target of 0.3 nats, with seed 100."
    return Table("tuning_gains", "Gains tried", [column], rows, [note])
