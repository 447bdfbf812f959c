"""Flexible entropy control (arXiv 2602.09782v1): its tables, its figures of results, and what it claims of them."""

from collections.abc import Callable
from functools import partial

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.findings.effects import (
    END,
    WHOLE,
    Span,
    against,
    avg_scores,
    level,
    mean,
    pass_scores,
    ratio,
    same_seed,
    since_start,
    steps_of,
)
from analysis.paper.description import Beats, Figure, Paper, Plot, Scores, Shows, Times, above, below
from analysis.paper.figures import accuracy, curve, pass_at_k
from analysis.paper.verdicts import held_out_gain
from analysis.runs import Run

METHODS = {
    "GRPO": "grpo",
    "Clip-Higher": "clip_higher",
    "Clip-Lower": "clip_lower",
    "Ent-Reg": "entropy_bonus",
    "Clip-Cov": "clip_cov",
    "SAPO": "sapo",
    "GSPO": "gspo",
    "ID": "id",
    "DID": "did",
    "OD": "od",
}
SCHEDULES = ("ID", "DID", "OD")
BASELINES = [label for label in METHODS if label not in ("GRPO", *SCHEDULES)]
TIMED = ("GRPO", "Clip-Higher", "Clip-Cov", *SCHEDULES)
# Chatty Countdown stands for the first model, and Countdown with a noisy reward for the second.
MAIN = {label: f"chatty_{name}|{name}|math_7b_{name}" for label, name in METHODS.items()}
SECOND = {label: f"noisy_{name}|7b_{name}" for label, name in METHODS.items()}
PHI4 = {label: f"phi4_{name}" for label, name in METHODS.items()}
GRPO, ID, DID, OD = (MAIN[label] for label in ("GRPO", *SCHEDULES))
PROSE = {"ID, prose": "prose_id", "DID, prose": "prose_did"}
UPPER, LOWER = "alone_dynamic_upper", "alone_dynamic_lower"
CONSTANT = {label: f"constant_{METHODS[label]}" for label in SCHEDULES}
REGIONS = {f"E{number}": f"region_region-e{number}" for number in (1, 2, 3, 4)}
# Some of the toy runs have a setting, and so a baseline, of their own.
SHAPE = {label: f"shape_{METHODS[label]}|{MAIN[label]}" for label in ("GRPO", *SCHEDULES)}
ALONE_GRPO = f"alone_grpo|{GRPO}"
DYNAMIC = {label: f"noisy_{METHODS[label]}|{MAIN[label]}" for label in SCHEDULES}
HALF, OTHER_SHARES = "noisy_id|phases_phase_ratio-0.5", "phases_phase_ratio-0.[!5]*"
SETTINGS = {"steps": 400, "reward": "math", "rollout.prompts": 512, "rollout.temperature": 1.0, "optim.lr": 1e-6}

# Shares of a run. MIDDLE is the end of phase I, and the paper's Figure 8 is at step 120 of 400.
START, DIP, MIDDLE, EARLY_EVALUATION = (0, 0.05), (0.15, 0.25), (0.4, 0.5), 0.3


def change(first: Span, second: Span, key: str = "entropy") -> Callable[[Arm], Effect]:
    return lambda arm: ratio(arm, mean(key, steps_of(arm, second)), mean(key, steps_of(arm, first)))


def phase_two_against(arm: Arm, grpo: Arm) -> Effect:
    """The factor by which entropy changes over phase II, against GRPO's."""

    def factor(run: Run) -> float:
        return mean("entropy", steps_of(arm, END))(run) / mean("entropy", steps_of(arm, MIDDLE))(run)

    return ratio(arm, factor, lambda run: factor(same_seed(grpo, run)))


def distance_from_band(arm: Arm) -> Effect:
    return level(arm, lambda run: run.series("control/miss").abs().mean())


def phase_two(reading: str, arms: dict[str, str], grpo: str) -> Shows:
    alone = [below(label, change(MIDDLE, END), arm) for label, arm in arms.items()]
    compared = [below(f"{label}, against GRPO", phase_two_against, arm, grpo) for label, arm in arms.items()]
    text = f"Phase II brings entropy down, as the paper's {reading} has it"
    return Shows("figure10", text, "The change of entropy over phase II, alone and against GRPO's.", alone + compared)


def with_thresholds(title: str, grpo: str, *arms: str) -> list[Plot]:
    return [
        curve(f"{title}: entropy", *arms, beside=grpo),
        curve("Mean upper threshold", *arms, key="clip/upper", beside=grpo, smoothed=False),
        curve("Mean lower threshold", *arms, key="clip/lower", beside=grpo, smoothed=False),
    ]


at_middle = partial(against, span=MIDDLE)
COMPARED = GRPO, MAIN["Clip-Higher"], ID, DID, OD

ITEMS: list[Scores | Figure] = [
    Scores(
        "table1",
        "ID, DID and OD against the baselines",
        {"Qwen2.5-Math-7B": MAIN | PROSE, "Qwen2.5-7B": SECOND, "Phi-4": PHI4},
        [
            "The paper gives no seeds, no mini-batch size and no baseline's constants but GRPO's.",
            "It marks SAPO with an asterisk that it does not explain.",
            "Its AMC covers 2022 to 2024, and our amc lacks 2024.",
            "A later version adds Phi-4, whose numbers we do not have.",
        ],
        SETTINGS,
    ),
    Times(
        "table2",
        "the time of a run",
        {
            "Qwen2.5-Math-7B": {label: MAIN[label] for label in TIMED},
            "Qwen2.5-7B": {label: SECOND[label] for label in TIMED},
        },
        ["They are for 400 steps on 8 H100 GPUs."],
        SETTINGS,
    ),
    Figure(
        "figure1",
        "entropy and the gradient norm under GRPO",
        [curve("Entropy (nats)", GRPO), curve("Gradient norm", GRPO, key="grad_norm")],
    ),
    Figure(
        "figure2",
        "entropy when one of the regions E1 to E4 keeps its gradient",
        [curve("(c) Entropy (nats)", *REGIONS.values(), beside=GRPO)],
    ),
    Figure(
        "figure6",
        "each dynamic threshold alone",
        [
            curve("(a) Upper: entropy", UPPER, beside=ALONE_GRPO),
            curve("(a) Upper: training reward", UPPER, key="reward", beside=ALONE_GRPO),
            curve("(b) Lower: entropy", LOWER, beside=ALONE_GRPO),
            curve("(b) Lower: training reward", LOWER, key="reward", beside=ALONE_GRPO),
        ],
    ),
    Figure(
        "figure7",
        "entropy and reward under the schedules",
        [curve("Entropy (nats)", *COMPARED, targets=False), curve("Training reward", *COMPARED, key="reward")],
    ),
    Figure("figure8", "pass@k against k", [pass_at_k(GRPO, ID, DID, OD, at=EARLY_EVALUATION)]),
    Figure(
        "figure9",
        "the share of the run in phase I",
        [
            curve("Entropy (nats)", OTHER_SHARES, HALF, by="method.phase_ratio"),
            accuracy(OTHER_SHARES, HALF, by="method.phase_ratio"),
        ],
    ),
    Figure(
        "figure10",
        "entropy beside the mean thresholds",
        [
            *with_thresholds("Each alone", ALONE_GRPO, UPPER, LOWER),
            *(plot for label in SCHEDULES for plot in with_thresholds(label, SHAPE["GRPO"], SHAPE[label])),
            *with_thresholds("The prose's phase II", GRPO, *PROSE.values()),
        ],
    ),
    Figure(
        "figure11",
        "the same on the second model",
        [plot for label in SCHEDULES for plot in with_thresholds(label, SECOND["GRPO"], SECOND[label])],
    ),
    Figure(
        "figure12",
        "entropy beside the share of tokens clipped",
        [
            curve(f"{label}: {title}", SHAPE[label], key=key, beside=SHAPE["GRPO"])
            for title, key in (("entropy", "entropy"), ("tokens clipped", "clip_frac"))
            for label in SCHEDULES
        ],
    ),
    Figure(
        "figure13",
        "the schedules with constant thresholds in place of the dynamic ones",
        [curve(f"{label}: entropy", CONSTANT[label], beside=DYNAMIC[label]) for label in SCHEDULES],
    ),
]

CLAIMS: list[Shows | Beats] = [
    Beats("table1", "ID, DID and OD beat GRPO on avg@k", SCHEDULES, ["GRPO"]),
    Beats("table1", "ID beats the other baselines", ["ID"], BASELINES),
    Shows(
        "table2",
        "The schedules take little more time than GRPO",
        "The time of a step against GRPO's.",
        [below("", partial(against, key="time/step", span=WHOLE), arm, GRPO, bound=0.1) for arm in (ID, DID, OD)],
    ),
    Shows(
        "figure1",
        "Under GRPO, entropy and the gradient norm fall together",
        "Each in the last fifth of the run, against its start.",
        [below("entropy", change(START, END), GRPO), below("gradient norm", change(START, END, "grad_norm"), GRPO)],
    ),
    Shows(
        "figure2",
        "E1 and E4 lower entropy, and E2 and E3 raise it",
        "Entropy against GRPO's, with the region's clip widened to 0.3.",
        [(below if label in ("E1", "E4") else above)(label, against, arm, GRPO) for label, arm in REGIONS.items()],
    ),
    Shows(
        "figure6",
        "The dynamic upper threshold raises entropy and the lower one lowers it",
        "Entropy against GRPO's.",
        [above("upper", against, UPPER, ALONE_GRPO), below("lower", against, LOWER, ALONE_GRPO)],
    ),
    Shows(
        "figure6",
        "Under the upper threshold alone, entropy climbs and accuracy drops",
        "Entropy since the start, and training reward against GRPO's.",
        [above("entropy", since_start, UPPER), below("reward", partial(against, key="reward"), UPPER, ALONE_GRPO)],
    ),
    Shows(
        "figure10",
        "Phase I of ID and DID keeps entropy above GRPO's",
        "Entropy at the end of phase I, against GRPO's.",
        [above("", at_middle, SHAPE[label], SHAPE["GRPO"]) for label in ("ID", "DID")],
    ),
    Shows(
        "figure7",
        "ID trails GRPO in reward early, and leads late",
        "Training reward against GRPO's, over phase I and over the last fifth.",
        [
            below("early", partial(against, key="reward", span=(0, 0.5)), ID, GRPO),
            above("late", partial(against, key="reward"), ID, GRPO),
        ],
    ),
    Shows(
        "figure8",
        "The schedules beat GRPO on pass@k",
        "Held-out pass@k minus GRPO's, at the evaluation nearest to 30% of the run.",
        [above("", held_out_gain(pass_scores, EARLY_EVALUATION), arm, GRPO) for arm in (ID, DID, OD)],
    ),
    Shows(
        "figure9",
        "Half of the run is the best share for phase I",
        "Held-out avg@k at each other share, minus that at 0.5.",
        [below("", held_out_gain(avg_scores), OTHER_SHARES, HALF)],
    ),
    Shows(
        "figure10",
        "ID's entropy rises over phase I",
        "Entropy at the end of phase I, since the start.",
        [above("", partial(since_start, span=MIDDLE), SHAPE["ID"])],
    ),
    Shows(
        "figure10",
        "DID's entropy falls, then rises again within phase I",
        "Its change from the start to the middle of phase I, and from there to the end of that phase.",
        [below("first", change(START, DIP), SHAPE["DID"]), above("then", change(DIP, MIDDLE), SHAPE["DID"])],
    ),
    phase_two("formula", {label: SHAPE[label] for label in ("ID", "DID")}, SHAPE["GRPO"]),
    phase_two("prose", PROSE, GRPO),
    Shows(
        "figure10",
        "OD takes entropy down within its band",
        "Entropy against GRPO's, and its mean relative distance from the band, which is 0 inside it.",
        [
            below("entropy", against, SHAPE["OD"], SHAPE["GRPO"]),
            below("distance", distance_from_band, SHAPE["OD"], bound=0.1),
        ],
    ),
    Shows(
        "figure11",
        "On the second model too, phase I keeps entropy above GRPO's",
        "Entropy at the end of phase I, against GRPO's.",
        [above("", at_middle, SECOND[label], SECOND["GRPO"]) for label in ("ID", "DID")],
    ),
    Shows(
        "figure12",
        "ID clips few tokens early and many late",
        "The clipped share in the last fifth, against the first.",
        [above("", change((0, 0.2), END, "clip_frac"), SHAPE["ID"])],
    ),
    Shows(
        "figure13",
        "With constant thresholds, phase I raises entropy less",
        "Entropy at the end of phase I with 0.28 in place of both dynamic thresholds, against the schedule's.",
        [below("", at_middle, CONSTANT[label], DYNAMIC[label]) for label in ("ID", "DID")],
    ),
]

PAPER = Paper(
    "flexible_control",
    "Flexible entropy control",
    "arXiv 2602.09782v1",
    ITEMS,
    CLAIMS,
    labels={
        "*entropy_bonus": "Ent-Reg",
        UPPER: "dynamic upper",
        LOWER: "dynamic lower",
        "phases_*": "phase I: {}",
        **{name: label for label, name in (PROSE | REGIONS).items()},
        **{name: f"{label}, constant" for label, name in CONSTANT.items()},
    },
    parts=["math_7b", "7b", "phi4", "region", "alone", "prose", "phases", "constant"],
    committed=["chatty_schedules", "chatty_thresholds", "chatty_causes", "shapes", "scores", "curves"],
)
