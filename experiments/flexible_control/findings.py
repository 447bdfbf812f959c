"""Flexible entropy control on the toy tasks: the paper's items, two tests of ours, and our searches for settings."""

from analysis import plots
from analysis.arms import Arm
from analysis.cells import Cell, Row, Table
from analysis.findings.claims import Claim, above, below
from analysis.findings.effects import END, SECOND_HALF, against, mean, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.paper.flexible_control import MIDDLE, PAPER, START
from analysis.paper.reproduction import committed_findings

LOWERS = {"e1": True, "e2": False, "e3": False, "e4": True}


def findings(results: Results) -> Findings:
    tried = [results.arm(name, name.removeprefix("try_")) for name in results.runs if name.startswith("try_")]
    reported = [results.arm(f"shape_{name}") for name in ("grpo", "id", "did", "od")]
    elsewhere = [results.arm("noisy_clip_cov"), results.arm("noisy_sapo"), results.arm("noisy_grpo", "GRPO, first CPU")]
    tables = [
        score_table("other_cpu", "On the second CPU", results.arm("noisy_grpo_again"), elsewhere),
        _binding_table("binding", "How often the thresholds bind", reported),
        _binding_table("shapes_tuning", "Settings tried for the shapes", tried),
        tuning_table(results.arms("tune_"), title="Coefficients tried for Ent-Reg"),
    ]
    return Findings.join(PAPER.title, [committed_findings(PAPER, results), causes(results), Findings([], tables)])


def causes(results: Results) -> Findings:
    regions = {key: results.arm(f"frozen_region-{key}", key.upper()) for key in LOWERS}
    frozen = results.arm("frozen_all", "no region")
    claims = [
        Claim(
            "E1 and E4 lower entropy, and E2 and E3 raise it, if a region alone trains on once a token has moved",
            "the other reading of Figure 2",
            "Entropy against the same run with no region.",
            [(below if LOWERS[key] else above)(arm.label, against(arm, frozen)) for key, arm in regions.items()],
            "figure2_frozen",
        ),
        Claim(
            "The upper threshold still raises entropy with Adam's momentum",
            "ours",
            "Entropy against GRPO's, both with momentum.",
            [above("upper", against(results.arm("momentum_dynamic_upper"), results.arm("momentum_grpo")))],
        ),
    ]
    figure = plots.figure(plots.curves("Entropy, with the other regions frozen", [*regions.values(), frozen]))
    return Findings(claims, figures={"figure2_frozen": figure})


def _binding_table(name: str, title: str, arms: list[Arm]) -> Table:
    columns = {
        ("clipped (%)", "phase I"): ("clip_frac", (0, 0.5), 100, 1),
        ("clipped (%)", "phase II"): ("clip_frac", SECOND_HALF, 100, 1),
        ("entropy at", "the start"): ("entropy", START, 1, 2),
        ("entropy at", "the middle"): ("entropy", MIDDLE, 1, 2),
        ("entropy at", "the end"): ("entropy", END, 1, 2),
    }
    rows = []
    for arm in arms:
        cells = {}
        for column, (key, span, scale, digits) in columns.items():
            values = [scale * mean(key, steps_of(arm, span))(run) for run in arm.runs]
            cells[column] = Cell(f"{min(values):.{digits}f} to {max(values):.{digits}f}")
        rows.append(Row({"run": arm.label}, cells))
    note = "From the lowest seed to the highest. The share is of all tokens, of which most have no advantage to clip."
    return Table(name, title, list(columns), rows, [note])
