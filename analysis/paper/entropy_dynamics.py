"""Entropy dynamics (arXiv 2602.03392v1): its tables, its figures of results, and what it claims of them."""

import math

from analysis.arms import Arm
from analysis.findings.claims import CORRELATION, Effect
from analysis.findings.effects import WHOLE, against, gap, level, mean, since_start, steps_of
from analysis.paper.description import Beats, Figure, Paper, Scores, Shows, above, below
from analysis.paper.figures import accuracy, curve, pass_rates
from analysis.paper.verdicts import held_out_gain
from analysis.runs import Run

METHODS = {"GRPO": "grpo", "Clip_B": "clip_b", "Clip_V": "clip_v"}
FILTERS = ("Clip_B", "Clip_V")
MAIN = {label: f"{name}|7b_{name}" for label, name in METHODS.items()}
GRPO, CLIP_B, CLIP_V = MAIN.values()
LARGER, QWEN3, LLAMA, INTERNLM = (
    {label: f"{model}_{name}" for label, name in METHODS.items()} for model in ("14b", "qwen3", "llama", "internlm")
)
BY_MU = {"Clip_B": (CLIP_B, "clip_b_mu-*"), "Clip_V": (CLIP_V, "clip_v_mu-*")}
SIGNS = {"positive": "S* > 0", "negative": "S* < 0"}
INTERVENTIONS = [(action, samples) for action in ("keep", "mask") for samples in SIGNS]
VERBS = {"keep": "keeping only", "mask": "masking"}
SETTINGS = {"rollout.prompts": 64, "rollout.samples": 16, "rollout.temperature": 1.0, "optim.lr": 4e-7}
CUT = "A published whole number is cut short: our copy of the paper lacks its decimals."


def signed(action: str, samples: str, sign: str) -> str:
    return f"sign_action-{action}_samples-{samples}_sign-{sign}"


def intervention(action: str, samples: str) -> Shows:
    # Training on the tokens whose A and S* agree in sign lowers entropy.
    agrees, differs = samples, next(sign for sign in SIGNS if sign != samples)
    lowers, raises = (agrees, differs) if action == "keep" else (differs, agrees)
    falls = below(f"{SIGNS[lowers]}, since the start", since_start, signed(action, samples, lowers))
    if action == "mask":
        falls = below(f"{SIGNS[lowers]}, against GRPO", against, signed(action, samples, lowers), GRPO)
    return Shows(
        "figure1",
        f"In {samples} samples, {VERBS[action]} {SIGNS[lowers]} lowers entropy, and {SIGNS[raises]} raises it",
        "Entropy." if action == "keep" else "Entropy. GRPO's falls by itself, so a mask must lower it further.",
        [falls, above(f"{SIGNS[raises]}, since the start", since_start, signed(action, samples, raises))],
    )


def dropped_by_larger_mu(*arms: Arm) -> Effect:
    smaller, larger = sorted(arms, key=lambda arm: arm.settings.get("method.mu", 0))
    shorter = min(arms, key=lambda arm: arm.settings["steps"])
    return gap(larger, smaller, mean("dropped_frac", steps_of(shorter, WHOLE)))


def centred_over_plain(arm: Arm) -> Effect:
    def share(run: Run) -> float:
        centred, plain = (run.series(f"ledger/{name}").mean() for name in ("s_centred", "s_star"))
        return abs(centred / plain) if plain else math.nan

    return level(arm, share)


def covariance_against_change(arm: Arm) -> Effect:
    def correlation(run: Run) -> float:
        # Several ranks in bf16 cannot measure so small a change, and log only its first-order value.
        change = "ledger/measured" if "ledger/measured" in run.metrics else "ledger/predicted_param"
        return -run.series("ledger/covariance").corr(run.series(change))

    return level(arm, correlation, CORRELATION)


def positive_covariance(arm: Arm) -> Effect:
    return level(arm, lambda run: run.series("ledger/covariance").gt(0).mean())


def gradient_against(arm: Arm, grpo: Arm) -> Effect:
    return against(arm, grpo, "grad_norm")


never_solved = held_out_gain(lambda result: 1.0 * (result.correct == 0))
always_solved = held_out_gain(lambda result: 1.0 * (result.correct == result.eval_set.samples))

ITEMS: list[Scores | Figure] = [
    Scores(
        "table1",
        "Clip_B and Clip_V against GRPO",
        {"Qwen2.5-7B-Instruct": MAIN, "Qwen2.5-14B-Instruct": LARGER},
        [CUT, "The paper gives no steps, seeds or mu. Its DAPO500 need not be our 500 problems."],
        SETTINGS,
    ),
    Scores(
        "table2",
        "the same filters on PPO",
        {"Qwen2.5-7B-Instruct": {"PPO": "ppo", "PPO + Clip_B": "ppo_clip_b", "PPO + Clip_V": "ppo_clip_v"}},
        [CUT, "We take its metrics to be Table 1's."],
    ),
    Scores(
        "table3",
        "the filters on other models",
        {"Qwen3-4B-Base": QWEN3, "R1-Distill-Llama-8B": LLAMA, "InternLM3-8B-Instruct": INTERNLM},
        [
            CUT,
            "The layout is our guess: that copy has three unlabelled columns of 11 numbers for 12 rows. We read the "
            "largest as DAPO500, the next as AIME24, and the absent row as the distilled model's before training.",
        ],
        SETTINGS | {"rollout.samples": 8},
    ),
    Figure(
        "figure1",
        "entropy when tokens are kept or masked by the sign of S*",
        [
            curve(f"({letter}) Entropy: {samples} samples", *(signed(action, samples, s) for s in SIGNS), beside=GRPO)
            for letter, (action, samples) in zip("abcd", INTERVENTIONS, strict=True)
        ],
    ),
    Figure(
        "figure2",
        "the share of tokens dropped, and entropy, for several mu",
        [
            curve("(a) Clip_B: tokens dropped", *BY_MU["Clip_B"], key="dropped_frac", by="method.mu"),
            curve("(b) Clip_V: tokens dropped", *BY_MU["Clip_V"], key="dropped_frac", by="method.mu"),
            curve("(c) Clip_B: entropy", *BY_MU["Clip_B"], beside=GRPO, by="method.mu"),
            curve("(d) Clip_V: entropy", *BY_MU["Clip_V"], beside=GRPO, by="method.mu"),
        ],
    ),
    Figure(
        "figure3",
        "the batch means of S* and of the centred S_c",
        [
            curve("Batch mean of S*", GRPO, key="ledger/s_star"),
            curve("Batch mean of S_c", GRPO, key="ledger/s_centred"),
        ],
        needs="ledger.every in GRPO's run",
    ),
    Figure("figure4", "how the problems' pass rates are spread", [pass_rates(GRPO, CLIP_B)]),
    Figure(
        "figure5",
        "the covariance of A and S_c, which lowers entropy where it is positive",
        [curve("Cov(A, S_c) over the batch", GRPO, key="ledger/covariance")],
        needs="ledger.every in GRPO's run",
    ),
    Figure(
        "figure6",
        "accuracy and entropy in Table 1's runs",
        [
            accuracy(*MAIN.values()),
            curve("Entropy (nats)", *MAIN.values()),
            accuracy(*LARGER.values(), model="14B,"),
            curve("14B: entropy (nats)", *LARGER.values()),
        ],
    ),
    Figure(
        "figure7",
        "entropy in Table 3's runs, and InternLM's gradient norm",
        [
            curve("(a) Qwen3: entropy", *QWEN3.values()),
            curve("(b) Distilled Llama: entropy", *LLAMA.values()),
            curve("(c) InternLM: entropy", *INTERNLM.values()),
            curve("(d) InternLM: gradient norm", *INTERNLM.values(), key="grad_norm"),
        ],
    ),
]

CLAIMS: list[Shows | Beats] = [
    Beats("table1", "Clip_B and Clip_V beat GRPO on avg@k", FILTERS, ["GRPO"]),
    Beats("table1", "They beat it on pass@k", FILTERS, ["GRPO"], "pass"),
    Beats("table2", "They raise PPO's avg@k", ["PPO + Clip_B", "PPO + Clip_V"], ["PPO"]),
    Beats("table3", "They beat GRPO on other models", FILTERS, ["GRPO"]),
    *(intervention(action, samples) for action, samples in INTERVENTIONS),
    Shows(
        "figure2",
        "A larger mu drops fewer tokens",
        "The share dropped at the larger mu minus that at the smaller, for each mu beside Table 1's.",
        [below("", dropped_by_larger_mu, others, main) for main, others in BY_MU.values()],
    ),
    Shows(
        "figure3",
        "The batch mean of S_c vanishes, unlike that of S*",
        "The size of the first over that of the second, each averaged over GRPO's run.",
        [below("ratio", centred_over_plain, GRPO, bound=0.1)],
    ),
    Shows(
        "figure4",
        "Clip_B leaves fewer problems that are never or always solved",
        "The share of such problems, minus GRPO's.",
        [below("never", never_solved, CLIP_B, GRPO), below("always", always_solved, CLIP_B, GRPO)],
    ),
    Shows(
        "figure5",
        "A batch's change of entropy follows -Cov(A, S_c), which is mostly negative",
        "Over GRPO's steps: its correlation with the measured change (on several ranks in bf16, the first-order one), "
        "and how often it is negative.",
        [
            above("correlation", covariance_against_change, GRPO),
            above("negative", positive_covariance, GRPO, bound=0.5),
        ],
    ),
    Shows(
        "figure6",
        "Clip_B and Clip_V keep entropy above GRPO's",
        "Entropy against GRPO's.",
        [above(name, against, MAIN[name], GRPO) for name in FILTERS],
    ),
    Shows(
        "figure7",
        "They keep InternLM's training stable",
        "The gradient norm against GRPO's.",
        [below(name, gradient_against, INTERNLM[name], INTERNLM["GRPO"]) for name in FILTERS],
    ),
]

PAPER = Paper(
    "entropy_dynamics",
    "Entropy dynamics",
    "arXiv 2602.03392v1",
    ITEMS,
    CLAIMS,
    labels={
        signed(action, "*", sign): f"{verb} {text}" for action, verb in VERBS.items() for sign, text in SIGNS.items()
    }
    | {"*clip_b_mu-*": "Clip_B, mu = {}", "*clip_v_mu-*": "Clip_V, mu = {}"},
    parts=["7b", "14b", "ppo", "qwen3", "llama", "internlm", "sign", "clip_b", "clip_v"],
    committed=["scores", "curves", "ppo"],
)
