"""Each paper's methods and the baselines, on one task where GRPO stalls badly."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from analysis import plots
from analysis.arms import Arm
from analysis.findings.effects import stopped_early
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.results import final_result
from experiments.headline.findings import DEV, TEST, beats

ON_POLICY = ("clip_b", "clip_v", "steer_reweight", "qae", "pass_at_k", "pkpo")
FOUR_UPDATES = ("grpo", "id", "did", "od", "ce_gppo", "dppo")


def whole_field(results: Results, higher: Arm) -> Findings:
    grpo, entropic, track, maxrl = (results.arm(f"dim32_{name}") for name in ("grpo", "entropic", "track", "maxrl"))
    one = {name: results.arm(f"field_{name}") for name in ON_POLICY}
    four = {name: results.arm(f"field_{name}_4") for name in FOUR_UPDATES}
    for arm in four.values():
        arm.label += ", 4 updates"
    claims = [
        *(beats(arm, "a tuned GRPO", [grpo]) for arm in (entropic, one["clip_b"], one["clip_v"])),
        *(beats(four[name], "a tuned GRPO with 4 updates", [four["grpo"]]) for name in ("id", "did", "od")),
        beats(higher, "PKPO", [one["pkpo"]]),
    ]
    early = stopped_early(results.arm("field_early"), DEV, TEST)
    others = [early, entropic, track, higher, *one.values(), maxrl, *four.values()]
    tables = [
        score_table("field", "The field on dim32", grpo, others),
        tuning_table(results.arms("tune_field_"), "tuning_field", "The rest of the field on dim32"),
    ]
    return Findings(claims, tables, {"field": plots.figure(avg_against_pass([grpo, *others]))})


def avg_against_pass(arms: Sequence[Arm]) -> plots.Panel:
    def draw(axes: Axes) -> None:
        for arm, pen in plots.legend_pens(axes, arms, markers=True).items():
            x, y = (100 * np.mean(final_result(arm).scores(k)) for k in (1, 16))
            axes.plot(x, y, pen.marker, color=pen.colour)
        axes.set(title="Held-out pass@16 (%)", xlabel="held-out avg@16 (%)")

    return draw
