"""GRPO, EntroPIC and steer on a pretrained model. One seed can decide no claim, so there are none."""

from analysis import plots
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table


def findings(results: Results) -> Findings:
    arms = [results.arm(f"smollm2_{name}") for name in ("grpo", "entropic", "steer")]
    figure = plots.figure(
        plots.curves("Training reward", arms, "reward"),
        *plots.entropy_and_scores(arms),
        columns=2,
        shared_legend=True,
    )
    table = score_table("scores", "SmolLM2-135M on addition", arms[0], arms[1:])
    return Findings([], [table], {"training": figure}, "A pretrained model")
