"""The tests of the four regions, and measures of the schedules."""

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, Test, above, below
from analysis.findings.effects import END, against, mean, ratio, same_seed, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.runs import Run

LOWERS = {"e1": True, "e2": False, "e3": False, "e4": True}
MIDDLE = 0.4, 0.5
"""The end of phase I."""


def regions(results: Results, prefix: str, grpo: str) -> Findings:
    readings = {
        "clip": ("a wider clip", "its clip is widened to 0.3", grpo),
        "freeze": ("the others frozen", "it alone trains on once a token has moved", f"{prefix}frozen"),
    }
    claims, panels = [], []
    for others, (title, text, name) in readings.items():
        baseline = results.arm(name, "no region")
        arms = {key: results.arm(f"{prefix}region_others-{others}_region-{key}", key.upper()) for key in LOWERS}
        claims.append(
            Claim(
                f"E1 and E4 lower entropy, and E2 and E3 raise it, if a region means that {text}",
                "Figure 2c",
                "Entropy against the same run with no region.",
                [(below if LOWERS[key] else above)(arm.label, against(arm, baseline)) for key, arm in arms.items()],
                f"{prefix}regions",
            )
        )
        pens = plots.assign_pens([*arms.values(), results.arm(grpo)]).values()
        panels.append(plots.curves(f"Entropy: {title}", dict(zip([*arms.values(), baseline], pens, strict=True))))
    return Findings(claims, figures={f"{prefix}regions": plots.figure(*panels, shared_legend=True)})


def phase_two(arm: Arm, grpo: Arm) -> Test:
    """That entropy changes over phase II by a smaller factor than GRPO's."""
    middle, end = mean("entropy", steps_of(arm, MIDDLE)), mean("entropy", steps_of(arm, END))

    def change(run: Run) -> float:
        return end(run) / middle(run)

    return below(arm.label, ratio(arm, change, lambda run: change(same_seed(grpo, run))))


def distance_from_band(run: Run) -> float:
    return run.series("control/miss").abs().mean()
