"""The paper's claims on Countdown, where the thresholds hardly act."""

from collections.abc import Callable

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, Effect, Test, above, below
from analysis.findings.effects import (
    END,
    WHOLE,
    Measure,
    against,
    avg_gap,
    level,
    mean,
    pass_gap,
    ratio,
    since_start,
    steps_of,
)
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.tables import Row, Table, estimate_cell
from experiments.flexible_control.shared import MIDDLE, distance_from_band, phase_two, regions

REGIMES = {
    "few_updates": "4 updates",
    "low_rate": "32 updates, low rate",
    "many_updates": "16 updates",
    "longer_answers": "8 updates, longer answers",
    "epochs": "8 epochs",
    "small_batch": "8 epochs, 8 prompts",
    "no_momentum": "8 epochs, no momentum",
    "tight": "tight",
    "low_entropy": "tight, temperature 0.3",
    "half_noise": "tight, 50% noise",
    "mostly_noise": "tight, 80% noise",
    "wholly_noise": "tight, 100% noise",
}


def on_countdown(results: Results) -> Findings:
    by_region = regions(results, "", "grpo_noisy")
    parts = [threshold_effect(results), by_region, thresholds(results), schedules(results), comparison(results)]
    return Findings.join("", parts)


def threshold_effect(results: Results) -> Findings:
    """A search on tuning seeds, so it tests no claim."""
    regimes = [results.arm(name, label) for name, label in REGIMES.items()]

    def by_regime(measure: Measure) -> dict[str, Effect]:
        return {arm.label: level(arm, measure) for arm in regimes}

    def added(side: str) -> Measure:
        return lambda run: (run.series(f"{side}/ledger/measured") - run.series("ledger/measured")).mean()

    def average(key: str) -> Measure:
        return lambda run: run.series(key).mean()

    sides = "upper", "lower"
    figure = plots.figure(
        plots.intervals("GRPO's step (0.01 nats)", {"GRPO": by_regime(average("ledger/measured"))}),
        plots.intervals("What a threshold adds to it", {side: by_regime(added(side)) for side in sides}, names=False),
        plots.intervals("Tokens it acts on (%)", {side: by_regime(average(f"{side}/touched_frac")) for side in sides}),
        plots.intervals(
            "GRPO's clipped tokens (%)",
            {region.upper(): by_regime(average(f"ledger/{region}/clipped")) for region in ("e1", "e2")},
            names=False,
        ),
        columns=2,
    )
    # SmolLM2's steps are too large to share the figure's axes.
    smollm2 = results.arm("pretrained")
    measures = {"GRPO's step": average("ledger/measured"), **{f"added by {side}": added(side) for side in sides}}
    column = "entropy", "change (0.01 nats)"
    rows = [
        Row({"part": name}, {column: estimate_cell(level(smollm2, measure).estimate, sign="+")})
        for name, measure in measures.items()
    ]
    note = "The first two steps on addition, with four passes over each rollout. 95% intervals over seeds 100 to 102."
    table = Table("tuning_threshold_effect", "The same probe on SmolLM2-135M", [column], rows, [note])
    return Findings([], [table], {"threshold_effect": figure})


def thresholds(results: Results) -> Findings:
    claims, panels = [], []
    for regime, reward in (("tight", "the true reward"), ("noisy", "a noisy reward"), ("random", "a random reward")):
        grpo = results.arm(f"grpo_{regime}")
        upper, lower = (results.arm(f"{side}_{regime}", f"dynamic {side}") for side in ("upper", "lower"))
        claims.append(
            Claim(
                f"The dynamic upper threshold raises entropy and the lower one lowers it, with {reward}",
                "our variant of Figure 6" if regime != "tight" else "Figure 6",
                "Entropy against GRPO's.",
                [above("upper", against(upper, grpo)), below("lower", against(lower, grpo))],
                "thresholds",
                headline=regime == "tight",
            )
        )
        panels.append(plots.curves(f"Entropy: {reward}", [grpo, upper, lower]))
    grpo, upper = results.arm("grpo_noisy"), results.arm("upper_noisy")
    claims.append(
        Claim(
            "Under the upper threshold alone, entropy climbs and accuracy drops",
            "Figure 6a",
            "Entropy since the start, and held-out avg@k minus GRPO's.",
            [above("entropy", since_start(upper)), below("avg@k", avg_gap(upper, grpo))],
            "thresholds",
        )
    )
    return Findings(claims, figures={"thresholds": plots.figure(*panels, shared_legend=True)})


def schedules(results: Results) -> Findings:
    grpo, od = results.arm("grpo_noisy"), results.arm("od")
    formula = [results.arm("id"), results.arm("did")]
    prose = [results.arm("id_prose", "ID, prose"), results.arm("did_prose", "DID, prose")]
    ratios = [*results.arms("id_phase_ratio"), results.arm("id")]
    ratios.sort(key=lambda arm: arm.settings["method.phase_ratio"])
    for arm in ratios:
        arm.label = f"{arm.settings['method.phase_ratio']:g}"

    first, dip, peak = (mean("entropy", steps_of(formula[1], span)) for span in ((0, 0.05), (0.2, 0.3), MIDDLE))
    early, late = (mean("clip_frac", steps_of(formula[0], span)) for span in ((0, 0.2), END))
    claims = [
        Claim(
            "ID's entropy rises over phase I",
            "Figures 7 and 10",
            "Entropy at the end of phase I, since the start.",
            [above("ID", since_start(formula[0], MIDDLE))],
            "schedules",
        ),
        Claim(
            "DID's entropy falls, then rises again within phase I",
            "Figure 10",
            "Its change from the start to the middle of phase I, and from there to the end of that phase.",
            [below("first", ratio(formula[1], dip, first)), above("then", ratio(formula[1], peak, dip))],
            "schedules",
        ),
        Claim(
            "With constant thresholds, ID's schedule has less effect",
            "Figure 13",
            "Entropy at the end of phase I with 0.28 in place of both dynamic thresholds, against ID's.",
            [below("constant", against(results.arm("id_constant"), formula[0], span=MIDDLE))],
        ),
        Claim(
            "Phase I keeps entropy above GRPO's",
            "Figure 7",
            "Entropy at the end of phase I, against GRPO's.",
            [above(arm.label, against(arm, grpo, span=MIDDLE)) for arm in formula],
            "schedules",
        ),
        *(
            Claim(
                f"Phase II brings it down, as {reading} describes it",
                "section 4.2",
                "The factor by which entropy changes over phase II, against GRPO's.",
                [phase_two(arm, grpo) for arm in arms],
                "schedules",
            )
            for reading, arms in (("the formula", formula), ("the prose", prose))
        ),
        Claim(
            "OD keeps entropy near its band",
            "Figure 10",
            "The mean relative distance from the band, which is 0 inside it.",
            [below("distance", level(od, distance_from_band), 0.1)],
            "schedules",
        ),
        Claim(
            "ID clips few tokens early and many late",
            "Figure 12",
            "The clipped share in the last fifth, against the first. GRPO's rises too, so this is no mark of ID.",
            [above("ID", ratio(formula[0], late, early))],
            "schedules",
        ),
        Claim(
            "A phase ratio of 0.5 is the best",
            "section 5.4, Figure 9",
            "ID's held-out avg@k at each other ratio, minus that at 0.5.",
            [below(arm.label, avg_gap(arm, formula[0])) for arm in ratios if arm.label != "0.5"],
            "schedules",
        ),
    ]
    both = [formula[0], prose[0]]
    figure = plots.figure(
        plots.curves("Entropy: ID", [grpo, *both]),
        plots.curves("Entropy: DID", [grpo, formula[1], prose[1]]),
        plots.curves("Entropy: OD, and its band", [grpo, od]),
        plots.curves("Mean lower threshold", both, "clip/lower", smoothed=False),
        plots.curves("Tokens clipped", [grpo, *both], "clip_frac"),
        plots.curves("Entropy: ID's phase ratio", ratios),
    )
    return Findings(claims, figures={"schedules": figure})


def comparison(results: Results) -> Findings:
    grpo, ours = results.arm("grpo_noisy"), [results.arm(name) for name in ("id", "did", "od")]
    baselines = [results.arm(name) for name in ("clip_higher", "clip_lower", "clip_cov_noisy", "sapo", "gspo")]
    baselines.insert(2, results.arm("entropy_bonus", "Ent-Reg"))
    prose = [results.arm("id_prose", "ID, prose"), results.arm("did_prose", "DID, prose")]

    def each(measure: Callable[[Arm, Arm], Effect]) -> list[Test]:
        return [above(arm.label, measure(arm, grpo)) for arm in ours]

    claims = [
        Claim(
            "ID, DID and OD beat GRPO on avg@k, with a noisy reward",
            "Table 1",
            "Held-out avg@k, minus GRPO's.",
            each(avg_gap),
            "scores",
            headline=True,
        ),
        Claim(
            "ID beats every baseline",
            "Table 1",
            "Its held-out avg@k, minus theirs.",
            [above(arm.label, avg_gap(ours[0], arm)) for arm in baselines],
        ),
        Claim(
            "They beat GRPO on pass@k",
            "Figure 8",
            "Held-out pass@k, minus GRPO's, at the last step. The paper's figure is at 30% of the run.",
            each(pass_gap),
            "scores",
        ),
        Claim(
            "ID trails GRPO in reward early, and leads late",
            "Figure 7",
            "Training reward against GRPO's, over phase I and over the last fifth.",
            [
                below("early", against(ours[0], grpo, "reward", (0, 0.5))),
                above("late", against(ours[0], grpo, "reward")),
            ],
            "scores",
        ),
        Claim(
            "They take little more time than GRPO",
            "Table 2",
            "The time of a step against GRPO's, on a machine that was running other runs too.",
            [below(arm.label, against(arm, grpo, "time/step", WHOLE), 0.1) for arm in ours],
        ),
    ]
    shown = [grpo, *ours, baselines[0]]
    figure = plots.figure(
        plots.curves("Entropy (nats)", shown),
        plots.curves("Noisy training reward", shown, "reward"),
        plots.pass_at_k(shown),
        shared_legend=True,
    )
    tables = [
        score_table("scores", "Table 1 on the lab, with the noisy reward", grpo, [*baselines, *ours, *prose]),
        tuning_table(results.arms("tune_")),
    ]
    return Findings(claims, tables, {"scores": figure})
