"""Each paper's methods and the baselines, on one task where GRPO stalls badly."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from analysis import plots
from analysis.arms import Arm, spelt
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
        arm.label += " (4 updates)"
    claims = [
        *(beats(arm, "a tuned GRPO", [grpo]) for arm in (entropic, one["clip_b"], one["clip_v"])),
        *(beats(four[name], "a tuned GRPO (4 updates)", [four["grpo"]]) for name in ("id", "did", "od")),
        beats(higher, "PKPO", [one["pkpo"]]),
    ]
    early = stopped_early(results.arm("field_early"), DEV, TEST)
    others = [early, entropic, track, higher, *one.values(), maxrl, *four.values()]
    tables = [
        score_table("field", "The field on dim32", grpo, others),
        tuning_table(results.arms("tune_field_"), "tuning_field", "The rest of the field on dim32"),
    ]
    return Findings(claims, tables, {"field": lambda: avg_against_pass([grpo, *others])})


def avg_against_pass(arms: Sequence[Arm]) -> Figure:
    points = {arm: [100 * final_result(arm).scores(k).mean() for k in (1, 16)] for arm in arms}
    pens = plots.assign_pens(arms)
    figure = Figure(figsize=(7.2, 4), layout="constrained")
    axes = figure.add_subplot(title="Held-out pass@16 on dim32 (%)", xlabel="held-out avg@16 (%)", xmargin=0.05)
    # The legend's order is that of the points, from the top.
    for arm in sorted(arms, key=lambda arm: -points[arm][1]):
        axes.plot(*points[arm], pens[arm].marker, color=pens[arm].colour, markersize=8, label=spelt(arm.label))
    figure.legend(loc="outside right center")
    return figure
