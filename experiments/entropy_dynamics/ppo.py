"""The paper's Table 2 on the lab: Clip_B and Clip_V on top of PPO."""

from analysis import plots
from analysis.findings.claims import Claim, above
from analysis.findings.effects import against, avg_gap
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table


def with_ppo(results: Results) -> Findings:
    ppo = results.arm("ppo", "PPO")
    filtered = [results.arm("ppo_clip_b", "PPO + Clip_B"), results.arm("ppo_clip_v", "PPO + Clip_V")]
    claims = [
        Claim(
            "Clip_B and Clip_V keep PPO's entropy up",
            "ours",
            "Entropy against PPO's, at the tuned mu.",
            [above(arm.label, against(arm, ppo)) for arm in filtered],
            "ppo",
        ),
        Claim(
            "They raise PPO's avg@k",
            "Table 2",
            "Held-out avg@k, minus PPO's.",
            [above(arm.label, avg_gap(arm, ppo)) for arm in filtered],
            "ppo",
        ),
    ]
    tables = [
        score_table("ppo", "Table 2 on the lab", ppo, filtered),
        tuning_table(results.arms("try_"), "ppo_tuning", "Settings tried for PPO"),
    ]
    everyone = [ppo, *filtered]
    panels = plots.curves("Entropy (nats)", everyone), plots.curves("Reward", everyone, "reward")
    return Findings(claims, tables, {"ppo": plots.figure(*panels, plots.pass_at_k(everyone), shared_legend=True)})
