"""The paper's claims on Chatty Countdown with the true reward, where the thresholds act."""

from dataclasses import replace

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, Test, above, below
from analysis.findings.effects import (
    END,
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
from analysis.findings.tables import score_table
from analysis.tables import Cell, Column, Row, Table, estimate_cell
from experiments.flexible_control.shared import MIDDLE, distance_from_band, phase_two, regions

DIP = 0.15, 0.25
QUARTERS = (0, 0.25), (0.25, 0.5), (0.5, 0.75), (0.75, 1)


def on_chatty(results: Results) -> Findings:
    parts = [thresholds(results), regions(results, "chatty_", "chatty_alone_grpo"), schedules(results)]
    joined = Findings.join("", [*parts, schedule_effect(results)])
    return replace(joined, claims=[replace(claim, lab="Chatty") for claim in joined.claims])


def thresholds(results: Results) -> Findings:
    grpo = results.arm("chatty_alone_grpo")
    upper, lower = (results.arm(f"chatty_alone_{side}", f"dynamic {side}") for side in ("upper", "lower"))
    panels = [plots.curves("Entropy: 4 passes, no momentum", [grpo, upper, lower])]
    claims = [
        Claim(
            "The dynamic upper threshold raises entropy and the lower one lowers it",
            "Figure 6",
            "Entropy against GRPO's.",
            [above("upper", against(upper, grpo)), below("lower", against(lower, grpo))],
            "chatty_thresholds",
            headline=True,
        ),
        Claim(
            "Under the upper threshold alone, entropy climbs and accuracy drops",
            "Figure 6a",
            "Entropy since the start, and training reward against GRPO's.",
            [above("entropy", since_start(upper)), below("reward", against(upper, grpo, "reward"))],
            "chatty_thresholds",
        ),
    ]
    plain = results.arm("chatty_momentum_grpo")
    widened = results.arm("chatty_momentum_dynamic_upper", "dynamic upper")
    claims.append(
        Claim(
            "The upper threshold still raises entropy with Adam's momentum",
            "ours",
            "Entropy against GRPO's, both with momentum.",
            [above("upper", against(widened, plain))],
            "chatty_thresholds",
        )
    )
    panels.append(plots.curves("The same with momentum", [plain, widened]))
    return Findings(claims, figures={"chatty_thresholds": plots.figure(*panels, shared_legend=True)})


def schedules(results: Results) -> Findings:
    grpo, id_, did, od = (results.arm(f"chatty_{name}") for name in ("grpo", "id", "did", "od"))
    prose = [results.arm("chatty_id_prose", "ID, prose"), results.arm("chatty_did_prose", "DID, prose")]
    start, dip, middle, end = (mean("entropy", steps_of(grpo, span)) for span in ((0, 0.05), DIP, MIDDLE, END))

    def claim(text: str, where: str, how: str, tests: list[Test], headline: bool = False) -> Claim:
        return Claim(text, where, how, tests, "chatty_schedules", headline)

    def falls(arm: Arm) -> list[Test]:
        own = below(arm.label, ratio(arm, end, middle))
        return [own, replace(phase_two(arm, grpo), label=f"{arm.label}, against GRPO")]

    claims = [
        claim(
            "ID's entropy rises over phase I",
            "Figures 7 and 10",
            "Entropy at the end of phase I, since the start.",
            [above("ID", since_start(id_, MIDDLE))],
        ),
        claim(
            "DID's entropy falls, then rises again within phase I",
            "Figure 10",
            "Its change from the start to the middle of phase I, and from there to the end of that phase.",
            [below("first", ratio(did, dip, start)), above("then", ratio(did, middle, dip))],
        ),
        claim(
            "Phase I of ID and DID keeps entropy above GRPO's",
            "Figure 7",
            "Entropy at the end of phase I, against GRPO's.",
            [above(arm.label, against(arm, grpo, span=MIDDLE)) for arm in (id_, did)],
            headline=True,
        ),
        *(
            claim(
                f"Phase II brings it down, as {reading} describes it",
                "section 4.2",
                "The change of entropy over phase II, alone and against GRPO's.",
                [test for arm in arms for test in falls(arm)],
            )
            for reading, arms in (("the formula", (id_, did)), ("the prose", prose))
        ),
        claim(
            "OD takes entropy down with its band",
            "Figure 10",
            "Entropy against GRPO's, and its mean relative distance from the band, which is 0 inside it.",
            [below("entropy", against(od, grpo)), below("distance", level(od, distance_from_band), 0.1)],
        ),
        *(
            Claim(
                f"ID, DID and OD beat GRPO on {metric}",
                where,
                f"Held-out {metric}, minus GRPO's.",
                [above(arm.label, gap(arm, grpo)) for arm in (id_, did, od)],
                headline=gap is avg_gap,
            )
            for metric, gap, where in (("avg@k", avg_gap, "Table 1"), ("pass@k", pass_gap, "Figure 8"))
        ),
        Claim("They gain on six maths benchmarks with 7B models", "Table 1", "Needs those models."),
    ]
    figure = plots.figure(
        plots.curves("Entropy: ID", [grpo, id_, prose[0]]),
        plots.curves("Entropy: DID", [grpo, did, prose[1]]),
        plots.curves("Entropy: OD, and its band", [grpo, od]),
    )
    table = score_table("chatty_scores", "The schedules on Chatty Countdown", grpo, [id_, did, od, *prose])
    return Findings(claims, [table], {"chatty_schedules": figure})


def schedule_effect(results: Results) -> Findings:
    parts = {"GRPO's step": ["grpo"], "added to it": ["added"], "prefixes": ["prefixes"]}
    parts["all three"] = ["grpo", "added", "prefixes"]

    def total(names: list[str], steps: slice) -> Measure:
        return lambda run: sum(run.series(f"change/{name}").loc[steps].sum() for name in names)

    rows = []
    for schedule in ("id", "did", "od"):
        arm = results.arm(f"effect_{schedule}", schedule.upper())
        for part, names in parts.items():
            cells: dict[Column, Cell] = {}
            for steps in (steps_of(arm, span) for span in QUARTERS):
                effect = level(arm, total(names, steps))
                cells["steps", f"{steps.start} to {steps.stop}"] = estimate_cell(effect.estimate, sign="+")
            rows.append(Row({"schedule": arm.label, "part": part}, cells))
    note = "In 0.01 nats on 32 probes, with the formula's phase II. 95% intervals over seeds 0 to 4."
    title = "Where each schedule's change of entropy came from"
    return Findings([], [Table("schedule_effect", title, list(cells), rows, [note])])
