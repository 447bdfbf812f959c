"""EntroPIC (arXiv 2511.15248v1): its tables, its figures of results, and what it claims of them."""

import math
from functools import partial

from analysis.arms import Arm
from analysis.findings.claims import Effect
from analysis.findings.effects import (
    END,
    SECOND_HALF,
    against,
    gap,
    mean,
    off_target,
    ratio,
    same_seed,
    since_start,
    steps_of,
    tracking_error,
)
from analysis.paper.description import Beats, Figure, Paper, Plot, Scores, Shows, above, below
from analysis.paper.figures import accuracy, curve, reflection, with_reflection
from analysis.runs import Run

HOLDS = 0.1
"""A controller holds its target if it is off by less than this share of it."""
OFFSET = 0.02
"""Being this much further off target than PI control counts as an error."""

GRPO, NSR, AEC, ENTROPIC, CLIP_COV, DMMPT = (
    f"{name}|on_policy_{name}" for name in ("grpo", "nsr", "aec", "entropic", "clip_cov", "dmmpt")
)
KL_COV, LATE, TARGETS = "kl_cov", "plug_and_play", "hold_target-*"
EVERYONE = GRPO, ENTROPIC, NSR, AEC, CLIP_COV, KL_COV, DMMPT
OFF_POLICY = {"GRPO": "off_policy_grpo", "EntroPIC (P)": "off_policy_p", "EntroPIC (PI)": "off_policy_pi"}
HOLD_P, HOLD_PI = "hold_off_policy_p", "hold_off_policy_pi"
# The toy runs' main temperature is 1.0, so their other one is cool.
HOT = {"GRPO": "cool_grpo|hot_grpo", "EntroPIC": "cool_entropic|hot_entropic"}
SAMPLES, HEIGHTS = ("positive", "negative"), ("high", "low")

MODEL = "Qwen3-8B-Base"
SETTINGS = {"steps": 2000, "rollout.prompts": 512, "rollout.temperature": 0.6, "optim.lr": 1e-6, "optim.updates": 1}
NOTES = [
    "They start from Qwen3-8B-Base after supervised tuning on about 10,000 examples.",
    "We read its MATH as MATH-500, and its AMC as the 83 problems of 2022 and 2023, which its pass@32 scores fit.",
]


def masked(samples: str, height: str) -> str:
    return f"mask_probability-{height}_samples-{samples}"


def high_over_low(high: Arm, low: Arm, grpo: Arm) -> Effect:
    entropy = mean("entropy", steps_of(high, END))

    def shift(run: Run) -> float:
        """The factor, up or down, between its entropy and GRPO's."""
        return math.exp(abs(math.log(entropy(run) / entropy(same_seed(grpo, run)))))

    return ratio(high, shift, lambda run: shift(same_seed(low, run)))


def further_off(arm: Arm, other: Arm) -> Effect:
    """How much further off target `arm` is, over the second half."""
    return gap(arm, other, lambda run: tracking_error(run.metrics, steps_of(arm, SECOND_HALF)))


def over_target(arm: Arm) -> Effect:
    late = steps_of(arm, END)
    return ratio(arm, mean("entropy", late), mean("control/target", late))


def more_reflection(*arms: Arm) -> Effect:
    ours, grpo = map(with_reflection, arms)
    return against(ours, grpo, "reflection")


def training(*arms: str, beside: str | None = None, whole: bool = False) -> list[Plot]:
    return [
        curve("Entropy (nats)", *arms, beside=beside, whole=whole),
        curve("Training accuracy", *arms, key="reward", beside=beside, whole=whole),
        accuracy(*arms, beside=beside),
    ]


def alpha(title: str, *arms: str) -> Plot:
    return curve(title, *arms, key="control/alpha")


ITEMS: list[Scores | Figure] = [
    Scores(
        "table1",
        "on-policy training",
        {MODEL: {"GRPO": GRPO, "NSR": NSR, "AEC": AEC, "EntroPIC": ENTROPIC}},
        [*NOTES, "The paper shows each method's best checkpoint, and no baseline that became unstable."],
        SETTINGS,
        best_checkpoint=True,
    ),
    Scores("table2", "off-policy training", {MODEL: OFF_POLICY}, NOTES, SETTINGS | {"optim.updates": 4}),
    Scores(
        "table3",
        "training at another temperature",
        {MODEL: HOT},
        [*NOTES, "EntroPIC's overall avg@k is printed as 57.8, while its six cells average 57.45."],
        SETTINGS | {"rollout.temperature": 1.0},
    ),
    Scores(
        "table_nemotron",
        "a 1.5B reasoning model",
        {"OpenReasoning-Nemotron-1.5B": {"EntroPIC": "nemotron_entropic"}},
        ["This table is from the authors' README, after version 1. We found neither its settings nor its k."],
    ),
    Figure(
        "figure2",
        "entropy when each of four groups of tokens is masked",
        [curve(f"Entropy: {s} tokens masked", *(masked(s, h) for h in HEIGHTS), beside=GRPO) for s in SAMPLES],
    ),
    Figure(
        "figure4",
        "on-policy control to several targets, and its alpha",
        [curve("Entropy (nats)", TARGETS, beside=GRPO), curve("Alpha", TARGETS, key="control/alpha", beside=GRPO)],
    ),
    Figure("figure5", "off-policy control, with P and with PI", [curve("Entropy (nats)", HOLD_P, HOLD_PI)]),
    Figure("figure6", "on-policy training against all the baselines", training(*EVERYONE, whole=True)),
    Figure("figure7", "control switched on in the middle of a run", training(LATE, beside=GRPO)[:2]),
    Figure("figure9", "Table 2's runs during training", training(*OFF_POLICY.values())),
    Figure("figure10", "Table 3's runs during training", training(*HOT.values())),
    Figure(
        "figure11",
        "alpha in each kind of run",
        [
            alpha("Alpha: on-policy", ENTROPIC),
            alpha("Alpha: off-policy", OFF_POLICY["EntroPIC (P)"], OFF_POLICY["EntroPIC (PI)"]),
            alpha("Alpha: the other temperature", HOT["EntroPIC"]),
            alpha("Alpha: switched on mid-run", LATE),
        ],
    ),
    Figure(
        "figure12",
        "reflection words, such as wait and however, during training",
        [reflection(GRPO, ENTROPIC)],
        needs="a language model's responses, from the trainer's evaluations or samples",
    ),
]

CLAIMS: list[Shows | Beats] = [
    Beats("table1", "EntroPIC beats GRPO on avg@k", ["EntroPIC"], ["GRPO"]),
    Beats("table1", "It beats GRPO on pass@k", ["EntroPIC"], ["GRPO"], "pass"),
    Beats("table1", "It beats NSR and AEC on avg@k", ["EntroPIC"], ["NSR", "AEC"]),
    Beats("table2", "Off-policy, P and PI control beat GRPO on avg@k", ["EntroPIC (P)", "EntroPIC (PI)"], ["GRPO"]),
    Beats("table2", "PI beats P", ["EntroPIC (PI)"], ["EntroPIC (P)"]),
    Beats("table3", "At the other temperature, EntroPIC beats GRPO on avg@k", ["EntroPIC"], ["GRPO"]),
    Beats("table3", "It does so on pass@k", ["EntroPIC"], ["GRPO"], "pass"),
    Beats("table_nemotron", "It improves a model that already reasons", ["EntroPIC"], ["Untrained"]),
    Shows(
        "figure2",
        "Masking each of four groups of tokens moves entropy its own way",
        "Entropy against GRPO's.",
        [
            above("positive, high", against, masked("positive", "high"), GRPO),
            below("positive, low", against, masked("positive", "low"), GRPO),
            below("negative, high", against, masked("negative", "high"), GRPO),
            above("negative, low", against, masked("negative", "low"), GRPO),
        ],
    ),
    Shows(
        "figure2",
        "The high-probability groups move it more",
        "The factor by which that mask shifts entropy, over the low-probability mask's.",
        [above(samples, high_over_low, masked(samples, "high"), masked(samples, "low"), GRPO) for samples in SAMPLES],
    ),
    Shows(
        "figure4",
        "PI control holds entropy at a target",
        "Off target over the second half.",
        [below("", off_target, TARGETS, bound=HOLDS)],
    ),
    Shows(
        "figure5",
        "Off-policy, P control leaves an error that PI control removes",
        "Off target over the second half, with four updates a rollout.",
        [
            above("P minus PI", further_off, HOLD_P, HOLD_PI, bound=OFFSET),
            below("PI", off_target, HOLD_PI, bound=HOLDS),
        ],
    ),
    Shows(
        "figure6", "GRPO's entropy collapses", "Entropy since the start.", [below("", since_start, GRPO, bound=-0.5)]
    ),
    Shows(
        "figure6",
        "EntroPIC stays on its target",
        "Off target over the second half.",
        [below("", off_target, ENTROPIC, bound=HOLDS)],
    ),
    Shows("figure6", "AEC stays above its target", "Its entropy against its target.", [above("", over_target, AEC)]),
    Shows(
        "figure6",
        "Under Clip-Cov, KL-Cov and NSR, entropy drifts upward",
        "Entropy since the start. KL-Cov acts only off-policy, so it has four updates.",
        [above("", since_start, arm) for arm in (CLIP_COV, KL_COV, NSR)],
    ),
    Shows(
        "figure7",
        "Control can be switched on in the middle of a run",
        "Off target over the last fifth.",
        [below("off target", partial(off_target, span=END), LATE, bound=HOLDS)],
    ),
    Shows(
        "figure9",
        "Off-policy, P and PI control keep entropy above GRPO's",
        "Entropy against GRPO's.",
        [above("", against, OFF_POLICY[f"EntroPIC ({kind})"], OFF_POLICY["GRPO"]) for kind in ("P", "PI")],
    ),
    Shows(
        "figure10",
        "EntroPIC holds its target at the other temperature",
        "Off target over the second half.",
        [below("", off_target, HOT["EntroPIC"], bound=HOLDS)],
    ),
    Shows(
        "figure12",
        "It keeps up the use of reflection words",
        "Their number in a response, against GRPO's. The list of words is ours.",
        [above("", more_reflection, ENTROPIC, GRPO)],
    ),
]

PAPER = Paper(
    "entropic",
    "EntroPIC",
    "arXiv 2511.15248v1 and its authors' README",
    ITEMS,
    CLAIMS,
    labels={
        "*off_policy_p": "EntroPIC (P)",
        "*off_policy_pi": "EntroPIC (PI)",
        TARGETS: "target {}",
        **{masked("*", height): f"{height} probability" for height in HEIGHTS},
    },
    parts=["on_policy", "off_policy", "hot", "mask", "hold"],
    committed=["scores", "curves"],
)
