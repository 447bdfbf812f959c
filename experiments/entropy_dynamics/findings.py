"""The claims of arXiv 2602.03392, and their tests on the lab."""

import math

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import CORRELATION, Claim, Test, above, below
from analysis.findings.effects import (
    WHOLE,
    Measure,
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
from analysis.tables import Cell, Column, Row, Table
from experiments.entropy_dynamics.ppo import with_ppo

SIGNS = {"positive": "S* > 0", "negative": "S* < 0"}
LABS = {"lab": "Countdown", "lab_sums": "Sums", "lab_paths": "Paths", "lab_chatty": "Chatty Countdown"}
RANKINGS = {"s_centred": "S_c", "s_star": "S*", "covariance": "covariance", "random": "random"}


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
                below("always", score_gap(methods[0], grpo, lambda r: 1.0 * (r.correct == r.exam.samples))),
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


def exact_shares(results: Results) -> Findings:
    labs = [results.arm(f"books_{preset}", label) for preset, label in LABS.items()]
    models = [*labs, results.arm("books_smollm2", "SmolLM2-135M")]

    def of_measured(source: str) -> Measure:
        return _over(_total(f"ledger/probes/{source}"), _total("ledger/probes/measured"))

    def redone(ranking: str) -> Measure:
        return _over(_total(f"redone/{ranking}"), _total("redone/exact"))

    def predicted(run: Run) -> float:
        return -run.series("top_share/exact")[run.series("redone/exact").index].sum()

    def miss(estimate: Measure, truth: Measure) -> Measure:
        return lambda run: abs(estimate(run) / truth(run) - 1)

    def one_in_ten(source: str) -> Measure:
        """The root mean square of the relative error, over the ten ways to take every tenth step."""

        def error(run: Run) -> float:
            changes = run.series(f"ledger/probes/{source}")
            return ((10 * changes.groupby(changes.index % 10).sum() / changes.sum() - 1) ** 2).mean() ** 0.5

        return error

    claims = [
        Claim(
            "The books of `rft why` close, and tokens carry most of the change",
            "ours",
            "Over GRPO's first 100 steps, as parts of the measured change: the size of what is unexplained, and the "
            "tokens' share.",
            [
                *(
                    below(
                        f"{arm.label}, unexplained", level(arm, lambda run: abs(of_measured("unexplained")(run))), 0.15
                    )
                    for arm in labs
                ),
                *(above(f"{arm.label}, tokens", level(arm, of_measured("tokens")), 0.5) for arm in labs),
            ],
        ),
        Claim(
            "Exact shares find the tokens that lower entropy better than S_c does",
            "ours",
            "A step is taken again without the top 2% by each. The entropy that S_c's choice saves, over the other's.",
            [below(arm.label, level(arm, redone("s_centred")), 1) for arm in labs],
        ),
    ]
    sources = {
        ("nats", "measured"): (_total("ledger/probes/measured"), "+.3f"),
        **{("part", name): (of_measured(name), "z.0%") for name in ("tokens", "momentum", "prefixes")},
        ("size", "unexplained"): (lambda run: abs(of_measured("unexplained")(run)), ".1%"),
        ("part", "ledger/measured"): (_over(_total("ledger/measured"), _total("ledger/probes/measured")), ".0%"),
    }
    sparse = {("error of", name): (one_in_ten(name), ".0%") for name in ("tokens", "measured")}
    ranks = {
        **{("Spearman", label): (mean(f"spearman/{name}", slice(None)), "z.2f") for name, label in RANKINGS.items()},
        **{
            ("top 2%", label): (_over(_total(f"top_share/{name}"), _total("top_share/exact")), "z.0%")
            for name, label in RANKINGS.items()
        },
    }
    dropped = {
        ("exact shares", "saved / predicted"): (_over(_total("redone/exact"), predicted), ".2f"),
        **{("saved by", label): (redone(name), "z.0%") for name, label in RANKINGS.items()},
    }
    tables = [
        _by_model("books", "Where GRPO's change of entropy came from", models, sources),
        _by_model("one_in_ten", "Totals estimated from one step in ten", labs, sparse),
        _by_model("rankings", "The papers' statistics against the exact shares", models, ranks),
        _by_model("redone", "Steps taken again without the top 2% of tokens", labs, dropped),
    ]
    return Findings(claims, tables)


def share_filter(results: Results) -> Findings:
    grpo, ours = results.arm("filter_grpo"), results.arm("filter_shares", "exact shares")
    rivals = [results.arm("filter_clip_b", "Clip_B"), results.arm("filter_clip_v", "Clip_V")]
    claims = [
        Claim(
            "A filter on exact shares keeps entropy above GRPO's",
            "ours",
            "Entropy against GRPO's, at the tuned mu.",
            [above("exact shares", against(ours, grpo))],
            "filter",
        ),
        Claim(
            "It holds entropy at less cost than Clip_B and Clip_V",
            "ours",
            "Its entropy against theirs, and its held-out avg@k minus theirs.",
            [
                test
                for arm in rivals
                for test in (
                    above(f"entropy, {arm.label}", against(ours, arm), -0.05),
                    above(f"avg@k, {arm.label}", avg_gap(ours, arm)),
                )
            ],
            "filter",
        ),
    ]
    everyone = [grpo, *rivals, ours]
    names = sorted(name for name in results.runs if name.startswith("tried_mu-"))
    tried = [results.arm(name, f"mu = {name.removeprefix('tried_mu-')}") for name in names]
    tables = [
        score_table("filter", "Filters on Countdown", grpo, everyone[1:]),
        tuning_table(tried, "filter_tuning", "Settings tried for the filter on exact shares"),
    ]
    panels = plots.curves("Entropy (nats)", everyone), plots.curves("Reward", everyone, "reward")
    return Findings(claims, tables, {"filter": plots.figure(*panels, shared_legend=True)})


def _total(key: str) -> Measure:
    return lambda run: run.series(key).sum(min_count=1)


def _over(numerator: Measure, denominator: Measure) -> Measure:
    return lambda run: numerator(run) / denominator(run)


def _by_model(name: str, title: str, arms: list[Arm], columns: dict[Column, tuple[Measure, str]]) -> Table:
    """Each cell is the mean of the seeds, with their range."""

    def cell(arm: Arm, measure: Measure, style: str) -> Cell:
        values = sorted(map(measure, arm.runs))
        if math.isnan(sum(values)):
            return Cell("not recorded")
        value, spread = sum(values) / len(values), f" ({values[0]:{style}} to {values[-1]:{style}})"
        return Cell(f"{value:{style}}{spread if values[1:] else ''}", value)

    rows = [Row({"model": arm.label}, {column: cell(arm, *how) for column, how in columns.items()}) for arm in arms]
    return Table(name, title, list(columns), rows)


def _by_mu(results: Results, method: str) -> list[Arm]:
    arms = sorted([results.arm(method), *results.arms(f"{method}_mu")], key=lambda arm: arm.settings["method.mu"])
    for arm in arms:
        arm.label = f"mu = {arm.settings['method.mu']:g}"
    return arms


def _at(run: Run, column: str, value: float, key: str) -> float:
    return run.metrics.set_index(column)[key][value]
