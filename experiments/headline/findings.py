"""Whether entropy control beats a tuned GRPO on a task where GRPO stalls, and how it compares with MaxRL and PKPO."""

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, above, below
from analysis.findings.effects import avg_gap, off_target, pass_gap, scored_on, stopped_early
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table

DEV, TEST = "paths_dev", "paths_test"


def findings(results: Results) -> Findings:
    arms = [scored_on(results.arm(name), TEST) for name in ("grpo", "entropic", "track", "maxrl", "pkpo")]
    grpo, entropic, track, maxrl, pkpo = arms
    early = stopped_early(results.arm("grpo"), DEV, TEST)
    controllers = entropic, track
    claims = [
        *(beats(arm, "a tuned GRPO", [grpo], headline=True) for arm in controllers),
        *(beats(arm, "GRPO stopped early on the dev set", [early]) for arm in controllers),
        *(beats(arm, "MaxRL and PKPO", [maxrl, pkpo], headline=True) for arm in controllers),
        Claim(
            "Both follow their target",
            "ours",
            "Off target after the first fifth of the run.",
            [below(arm.label, off_target(arm, (0.2, 1)), 0.1) for arm in controllers],
            lab="Paths",
        ),
    ]
    tables = [
        score_table("scores", "At equal steps and equal tuning", grpo, [early, *arms[1:]]),
        tuning_table(results.arms("tune_")),
    ]
    figures = {"headline": plots.figure(*plots.entropy_and_scores(arms), shared_legend=True)}
    return Findings(claims, tables, figures, "Where GRPO stalls")


def beats(arm: Arm, whom: str, others: list[Arm], headline: bool = False, lab: str = "Paths") -> Claim:
    tests = [
        above(f"{metric} over {other.label}" if len(others) > 1 else metric, gap(arm, other))
        for other in others
        for metric, gap in (("avg@k", avg_gap), ("pass@k", pass_gap))
    ]
    text = f"{arm.label} beats {whom} on both avg@k and pass@k"
    return Claim(text, "ours", "The difference of held-out scores.", tests, headline=headline, lab=lab)
