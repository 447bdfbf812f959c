"""The claims of arXiv 2602.03392, and their tests on the lab."""

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import CORRELATION, Claim, Test, above, below
from analysis.findings.effects import (
    WHOLE,
    against,
    avg_gap,
    gap,
    level,
    mean,
    pass_gap,
    score_gap,
    since_start,
    steps_of,
)
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.runs import Run
from experiments.entropy_dynamics.books import exact_shares, share_filter
from experiments.entropy_dynamics.ppo import with_ppo

SIGNS = {"positive": "S* > 0", "negative": "S* < 0"}


def findings(results: Results) -> Findings:
    parts = [theory(results), interventions(results), clipping(results), with_ppo(results)]
    parts += [exact_shares(results), share_filter(results)]
    return Findings.join("Entropy dynamics", parts)


def theory(results: Results) -> Findings:
    models, grpo = [results.arm("lab", "lab model"), results.arm("smollm2", "SmolLM2-135M")], results.arm("grpo")

    def small_error(key: str) -> list[Test]:
        return [below(arm.label, level(arm, lambda run: _at(run, "logit_step", 1e-3, key)), 0.01) for arm in models]

    def centred_over_plain(run: Run) -> float:
        return abs(run.series("ledger/s_centred").mean() / run.series("ledger/s_star").mean())

    def covariance_against_change(run: Run) -> float:
        return -run.series("ledger/covariance").corr(run.series("ledger/measured"))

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
            headline=True,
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
        Claim(
            "The batch mean of S_c vanishes, unlike that of S*",
            "Corollary 3.5, Figure 3",
            "The size of the first over that of the second, each averaged over a GRPO run.",
            [below("ratio", level(grpo, centred_over_plain), 0.1)],
            "discriminator",
        ),
        Claim(
            "A batch's change of entropy follows -Cov(A, S_c), which is mostly negative",
            "Corollary C.2, Figure 5",
            "Over the steps of a GRPO run: its correlation with the measured change, and how often it is negative.",
            [
                above("correlation", level(grpo, covariance_against_change, CORRELATION)),
                above("negative", level(grpo, lambda run: (run.series("ledger/covariance") > 0).mean()), 0.5),
            ],
            "discriminator",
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
        "discriminator": plots.figure(
            plots.curves("Batch mean of S*", [grpo], "ledger/s_star"),
            plots.curves("Batch mean of S_c", [grpo], "ledger/s_centred"),
            plots.curves("Cov(A, S_c)", [grpo], "ledger/covariance"),
            shared_legend=True,
        ),
    }
    return Findings(claims, figures=figures)


def interventions(results: Results) -> Findings:
    grpo, claims, panels = results.arm("grpo"), [], []
    cases = [("keep", "positive"), ("keep", "negative"), ("mask", "positive"), ("mask", "negative")]
    for letter, (action, samples) in zip("abcd", cases, strict=True):
        verb = "keeping only" if action == "keep" else "masking"
        arms = {
            sign: results.arm(f"sign_action-{action}_samples-{samples}_sign-{sign}", f"{action} {text}")
            for sign, text in SIGNS.items()
        }
        # Training on tokens whose A and S* agree in sign lowers entropy.
        lowers, raises = sorted(SIGNS, key=lambda sign: (sign == samples) != (action == "keep"))
        fall = since_start(arms[lowers]) if action == "keep" else against(arms[lowers], grpo)
        claims.append(
            Claim(
                f"In {samples} samples, {verb} {SIGNS[lowers]} lowers entropy, and {SIGNS[raises]} raises it",
                f"Figure 1{letter}",
                "Entropy." if action == "keep" else "Entropy. GRPO's falls by itself, so a mask must lower it further.",
                [
                    below(f"{SIGNS[lowers]}, {'since the start' if action == 'keep' else 'against GRPO'}", fall),
                    above(f"{SIGNS[raises]}, since the start", since_start(arms[raises])),
                ],
                "signs",
            )
        )
        panels.append(plots.curves(f"Entropy: {samples} samples, {action}", [grpo, *arms.values()]))
    return Findings(claims, figures={"signs": plots.figure(*panels, columns=2)})


def clipping(results: Results) -> Findings:
    grpo, methods = results.arm("grpo"), [results.arm("clip_b", "Clip_B"), results.arm("clip_v", "Clip_V")]
    by_mu = {method: _by_mu(results, str(method.method)) for method in methods}
    claims = [
        Claim(
            "A larger mu drops fewer tokens",
            "Figure 2a, b",
            "The share dropped at the largest mu minus that at the smallest.",
            [
                below(method.label, gap(arms[-1], arms[0], mean("dropped_frac", steps_of(arms[-1], WHOLE))))
                for method, arms in by_mu.items()
            ],
            "mu",
        ),
        Claim(
            "Clip_B and Clip_V keep entropy above GRPO's",
            "Figure 2c, d",
            "Entropy against GRPO's, at the tuned mu.",
            [above(arm.label, against(arm, grpo)) for arm in methods],
            "scores",
            headline=True,
        ),
        Claim(
            "Clip_B leaves fewer problems that are never or always solved",
            "Figure 4",
            "The share of such problems, minus GRPO's.",
            [
                below("never", score_gap(methods[0], grpo, lambda result: 1.0 * (result.correct == 0))),
                below("always", score_gap(methods[0], grpo, lambda r: 1.0 * (r.correct == r.eval_set.samples))),
            ],
            "scores",
        ),
        *(
            Claim(
                f"They beat GRPO on {metric}",
                "Table 1",
                f"Held-out {metric}, minus GRPO's.",
                [above(arm.label, measure(arm, grpo)) for arm in methods],
                "scores",
                headline=True,
            )
            for metric, measure in (("avg@k", avg_gap), ("pass@k", pass_gap))
        ),
        Claim("They gain on AIME and DAPO500 with 4B to 14B models", "Tables 1 and 3", "Needs those models."),
        Claim("They keep InternLM3's training stable", "Figure 7", "Needs that model."),
    ]
    everyone = [grpo, *methods]
    figures = {
        "mu": plots.figure(
            *(plots.curves(f"{m.label}: tokens dropped", arms, "dropped_frac") for m, arms in by_mu.items()),
            *(plots.curves(f"{m.label}: entropy", [grpo, *arms]) for m, arms in by_mu.items()),
            columns=2,
        ),
        "scores": plots.figure(
            *plots.entropy_and_scores(everyone),
            plots.pass_rates(everyone),
            columns=2,
            shared_legend=True,
        ),
    }
    tables = [score_table("scores", "Table 1 on the lab", grpo, methods), tuning_table(results.arms("tune_"))]
    return Findings(claims, tables, figures)


def _by_mu(results: Results, method: str) -> list[Arm]:
    arms = sorted([results.arm(method), *results.arms(f"{method}_mu")], key=lambda arm: arm.settings["method.mu"])
    for arm in arms:
        arm.label = f"mu = {arm.settings['method.mu']:g}"
    return arms


def _at(run: Run, column: str, value: float, key: str) -> float:
    return run.metrics.set_index(column)[key][value]
