"""A tuned GRPO against one method of each paper and track, on a pretrained model."""

from analysis import plots
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from experiments.headline.findings import beats


def findings(results: Results) -> Findings:
    arms = [results.arm(f"smollm2_{name}") for name in ("grpo", "clip_b", "id", "entropic", "track")]
    grpo, *others = arms
    claims = [beats(arm, "a tuned GRPO", [grpo], headline=arm.method == "track", lab="SmolLM2") for arm in others]
    tables = [score_table("scores", "SmolLM2-135M on addition", grpo, others), tuning_table(results.arms("tune_"))]
    panels = (
        plots.curves("Training reward", arms, "reward"),
        plots.curves("Entropy (nats)", arms),
        plots.pass_at_k(arms),
    )
    return Findings(claims, tables, {"training": plots.figure(*panels, shared_legend=True)}, "A pretrained model")
