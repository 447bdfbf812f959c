"""Entropy dynamics on the toy tasks: the paper's items, its theorems, and our searches for settings."""

from analysis import plots
from analysis.findings.claims import CORRELATION, Claim, Test, above, below
from analysis.findings.effects import level
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import tuning_table
from analysis.paper.entropy_dynamics import PAPER
from analysis.paper.reproduction import committed_findings
from analysis.runs import Run
from experiments.entropy_dynamics.share_findings import exact_shares, share_filter


def findings(results: Results) -> Findings:
    searches = [
        tuning_table(results.arms("tune_")),
        tuning_table(results.arms("try_"), "ppo_tuning", "Settings tried for PPO"),
    ]
    parts = [committed_findings(PAPER, results), theory(results), exact_shares(results), share_filter(results)]
    return Findings.join(PAPER.title, [*parts, Findings([], searches)])


def theory(results: Results) -> Findings:
    models = [results.arm("lab", "toy model"), results.arm("smollm2", "SmolLM2-135M")]

    def small_error(key: str) -> list[Test]:
        return [below(arm.label, level(arm, lambda run: _at(run, "logit_step", 1e-3, key)), 0.01) for arm in models]

    claims = [
        Claim(
            "Raising a token's logit by ε changes entropy by -ε S*",
            "Theorem 3.2",
            "Relative error over a real rollout's tokens, at ε = 0.001.",
            small_error("error/single_logit"),
            "first_order",
        ),
        Claim(
            "A policy-gradient step of size α on the logits changes entropy by -α S_c",
            "Theorem 3.3",
            "The same, at α = 0.001.",
            small_error("error/policy_gradient"),
            "first_order",
        ),
        Claim(
            "That prediction carries over to an update of shared weights",
            "ours; the paper does not model it",
            "Correlation over tokens of -A S_c with the change that an AdamW step at 1e-5 causes.",
            [
                above(arm.label, level(arm, lambda run: _at(run, "lr", 1e-5, "correlation/tokens"), CORRELATION))
                for arm in models
            ],
            "first_order",
        ),
    ]
    figures = {
        "first_order": plots.figure(
            plots.one_against_another("Theorem 3.2: relative error", models, "logit_step", "error/single_logit", "ε"),
            plots.one_against_another(
                "Theorem 3.3: relative error", models, "logit_step", "error/policy_gradient", "α"
            ),
            plots.one_against_another(
                "Weights: correlation with -A S_c", models, "lr", "correlation/tokens", "learning rate", log=False
            ),
            plots.one_against_another(
                "Weights: the ledger's relative error", models, "lr", "error/weights", "learning rate"
            ),
            columns=2,
            shared_legend=True,
        ),
    }
    return Findings(claims, figures=figures)


def _at(run: Run, column: str, value: float, key: str) -> float:
    return run.metrics.set_index(column)[key][value]
