"""The claims of arXiv 2511.15248, and their tests on the lab."""

import math

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, Effect, above, below
from analysis.findings.effects import (
    END,
    SECOND_HALF,
    against,
    avg_gap,
    gap,
    mean,
    off_target,
    pass_gap,
    ratio,
    same_seed,
    since_start,
    steps_of,
    tracking_error,
)
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.runs import Run
from analysis.tables import Cell, Row, Table

HOLDS = 0.1
OFFSET = 0.02
"""Being this much further off target than PI control counts as an error."""


def findings(results: Results) -> Findings:
    return Findings.join("EntroPIC", [samples(results), control(results), comparison(results)])


def samples(results: Results) -> Findings:
    grpo, positives, negatives = results.arm("grpo"), results.arm("psr", "positives"), results.arm("nsr", "negatives")
    masks = {
        (sign, height): results.arm(f"mask_probability-{height}_samples-{sign}", f"{height} probability")
        for sign in ("positive", "negative")
        for height in ("high", "low")
    }
    entropy = mean("entropy", steps_of(masks["positive", "high"], END))

    def shift(run: Run) -> float:
        """The factor, up or down, between its entropy and GRPO's."""
        return math.exp(abs(math.log(entropy(run) / entropy(same_seed(grpo, run)))))

    def high_over_low(sign: str) -> Effect:
        return ratio(masks[sign, "high"], shift, lambda run: shift(same_seed(masks[sign, "low"], run)))

    claims = [
        Claim(
            "Training on positive samples alone lowers entropy, and on negative ones raises it",
            "Corollary 4.1",
            "Entropy since the start, on-policy, in steps 49 to 60.",
            [below("positives", since_start(positives)), above("negatives", since_start(negatives, span_of=positives))],
            "samples",
        ),
        Claim(
            "Masking each of four token groups moves entropy its own way",
            "Figure 2",
            "Entropy against GRPO's. Up for likely positive and unlikely negative tokens, else down.",
            [
                (above if (sign == "positive") == (height == "high") else below)(
                    f"{sign}, {height}", against(arm, grpo)
                )
                for (sign, height), arm in masks.items()
            ],
            "samples",
        ),
        Claim(
            "The high-probability groups move it more",
            "Figure 2",
            "The factor by which that mask shifts entropy, over the low-probability mask's.",
            [above(sign, high_over_low(sign)) for sign in ("positive", "negative")],
            "samples",
        ),
    ]
    panels = [
        plots.curves(f"Entropy: {sign} tokens masked", [grpo, masks[sign, "high"], masks[sign, "low"]])
        for sign in ("positive", "negative")
    ]
    alone = plots.curves("Entropy: one kind of sample", [grpo, positives, negatives])
    return Findings(claims, figures={"samples": plots.figure(alone, *panels)})


def control(results: Results) -> Findings:
    grpo, targets = results.arm("grpo"), results.arms("target_")
    for arm in targets:
        arm.label = f"{arm.settings['method.target']:g} nats"
    middle = results.arm("target_target-0.4", "PI")
    proportional, published = results.arm("p", "P"), results.arm("published", "the paper's PI")
    off_p, off_pi = results.arm("off_policy_p", "P"), results.arm("off_policy_pi", "PI")
    late = results.arm("late", "switched on")
    temperatures = [results.arm("entropic_cool", "0.6"), results.arm("entropic", "1.0")]
    claims = [
        Claim(
            "PI control holds entropy at a target, with gains tuned for the lab",
            "Figure 4",
            "Off target over the second half, on-policy, with the lab's constants.",
            [below(arm.label, off_target(arm), HOLDS) for arm in targets],
            "control",
            headline=True,
        ),
        Claim(
            "It does so with the paper's constants",
            "section 5.1",
            "The same at 0.4 nats, with kp = 1, ki = 0.01, tau = 0.95 and the authors' normalisation.",
            [below("off target", off_target(published), HOLDS)],
            "control",
            headline=True,
        ),
        Claim(
            "On-policy, P control suffices",
            "Theorem 4.2",
            "Off target over the second half with ki = 0, and how much further that is than with PI.",
            [below("P", off_target(proportional), HOLDS), below("P minus PI", _further(proportional, middle), OFFSET)],
            "control",
            headline=True,
        ),
        Claim(
            "Off-policy, P control leaves an error that PI control removes",
            "Theorem 4.3, Figure 5",
            "The same measures, with four updates a rollout.",
            [
                above("P minus PI", _further(off_p, off_pi), OFFSET),
                below("PI", off_target(off_pi), HOLDS),
            ],
            "control",
        ),
        Claim(
            "It can be switched on in the middle of a run",
            "Figure 7",
            "Off target over the last fifth, after a third of the run as GRPO.",
            [below("off target", off_target(late, END), HOLDS)],
            "control",
        ),
        Claim(
            "It holds its target at either temperature",
            "Figure 10",
            "Off target over the second half, at the tuned target of 0.2 nats.",
            [below(arm.label, off_target(arm), HOLDS) for arm in temperatures],
            "control",
        ),
    ]
    figure = plots.figure(
        plots.curves("Entropy: three targets", [grpo, *targets]),
        plots.curves("Entropy: on-policy controllers", [middle, proportional, published]),
        plots.curves("Alpha: on-policy controllers", [middle, proportional, published], "control/alpha"),
        plots.curves("Entropy: off-policy", [results.arm("grpo_4"), off_pi, off_p]),
        plots.curves("Entropy: switched on mid-run", [grpo, late]),
        *(
            plots.curves(f"{title}: temperature {arm.label}", [arm], key)
            for arm in temperatures
            for title, key in (("Entropy", "entropy"), ("Alpha", "control/alpha"))
        ),
    )
    return Findings(claims, figures={"control": figure})


def comparison(results: Results) -> Findings:
    grpo, entropic, aec, nsr, clip_cov = map(results.arm, ("grpo", "entropic", "aec", "nsr", "clip_cov"))
    baselines = [nsr, aec, clip_cov, results.arm("dmmpt")]
    off_grpo, kl_cov = results.arm("grpo_4"), results.arm("kl_cov_4")
    off_p, off_pi = results.arm("p_4", "EntroPIC (P)"), results.arm("pi_4", "EntroPIC (PI)")
    cool_grpo, cool = results.arm("grpo_cool"), results.arm("entropic_cool")
    late = steps_of(aec, END)
    claims = [
        Claim(
            "GRPO's entropy collapses",
            "Figure 6",
            "Entropy since the start.",
            [below("GRPO", since_start(grpo), -0.5)],
            "baselines",
        ),
        Claim(
            "AEC stays above its target",
            "Figure 6",
            "Its entropy against its target.",
            [above("AEC", ratio(aec, mean("entropy", late), mean("control/target", late)))],
            "baselines",
        ),
        Claim(
            "Under Clip-Cov, KL-Cov and NSR, entropy drifts upward",
            "Figure 6",
            "Entropy since the start. KL-Cov acts only off-policy, so it has four updates.",
            [above(arm.label, since_start(arm)) for arm in (clip_cov, kl_cov, nsr)],
            "baselines",
        ),
        Claim(
            "EntroPIC stays closer to its target than AEC",
            "Figure 6",
            "Off target over the second half, minus AEC's. This says little, as AEC waits for a lower target.",
            [below("difference", _further(entropic, aec))],
            "baselines",
        ),
        *(
            Claim(
                f"EntroPIC beats GRPO on {metric}",
                "Tables 1 and 3",
                f"Held-out {metric}, minus GRPO's, trained at each temperature.",
                [above("0.6", measure(cool, cool_grpo)), above("1.0", measure(entropic, grpo))],
                "baselines",
                headline=True,
            )
            for metric, measure in (("avg@k", avg_gap), ("pass@k", pass_gap))
        ),
        Claim(
            "It beats NSR and AEC",
            "Table 1",
            "Held-out avg@k, minus theirs.",
            [above(arm.label, avg_gap(entropic, arm)) for arm in (nsr, aec)],
            "baselines",
        ),
        Claim(
            "Off-policy, PI beats P, which beats GRPO",
            "Table 2",
            "Held-out avg@k, with four updates a rollout.",
            [above("PI minus P", avg_gap(off_pi, off_p)), above("P minus GRPO", avg_gap(off_p, off_grpo))],
        ),
        Claim("It gains on six maths benchmarks with Qwen3-8B", "Tables 1 to 3", "Needs that model."),
        Claim("It keeps the use of reflection words up", "Figure 12", "Needs a model that writes them."),
    ]
    everyone = [grpo, entropic, *baselines]
    figure = plots.figure(*plots.entropy_and_scores(everyone, log=True), shared_legend=True)
    tables = [
        score_table("on_policy", "On-policy, at temperature 1.0", grpo, everyone[1:]),
        score_table("cool", "On-policy, at temperature 0.6", cool_grpo, [cool]),
        score_table("off_policy", "Off-policy, four updates a rollout", off_grpo, [off_p, off_pi, kl_cov]),
        tuning_table(results.arms("tune_")),
        _gains_table(results.arms("gains")),
        _crossing_table(results.arms("crossing")),
    ]
    return Findings(claims, tables, {"baselines": figure})


def _further(arm: Arm, other: Arm) -> Effect:
    """How much further off target `arm` is, over the second half."""
    return gap(arm, other, lambda run: tracking_error(run.metrics, steps_of(arm, SECOND_HALF)))


def _crossing_table(arms: list[Arm]) -> Table:
    column, rows = ("first", "step at 0.2 nats"), []
    for arm in arms:
        entropy = arm.runs[0].series("entropy")
        step = entropy.index[entropy <= 0.2][0]
        rows.append(Row({"setting": arm.label}, {column: Cell(str(step), step)}))
    note = "With seed 100. The scores' runs switch control on at about this step."
    return Table("tuning_crossing", "When GRPO reaches the target", [column], rows, [note])


def _gains_table(arms: list[Arm]) -> Table:
    column, errors = ("off", "target (%)"), {arm.label: 100 * off_target(arm).estimate.mean for arm in arms}
    rows = [Row({"setting": label}, {column: Cell(f"{error:.1f}", error)}) for label, error in errors.items()]
    note = "Over the second half of 150 steps, at a target of 0.3 nats, with seed 100."
    return Table("tuning_gains", "Gains tried", [column], rows, [note])
