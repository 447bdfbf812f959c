"""This project's own claims about steering, and their tests on the lab."""

from dataclasses import replace

from analysis import plots
from analysis.arms import Arm
from analysis.findings.claims import Claim, Effect, above, below
from analysis.findings.effects import END, against, avg_gap, mean, off_target, pass_gap, ratio, steps_of
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table

METRICS = {"avg@k": avg_gap, "pass@k": pass_gap}
CURVES = {"constant": "constant", "collapse": "hold, then collapse", "rise": "rise, then fall"}


def findings(results: Results) -> Findings:
    return Findings.join("Steering", [contest(results), decaying(results), choices(results), parking(results)])


def contest(results: Results) -> Findings:
    grpo, steer = results.arm("long_grpo", "GRPO, tuned"), results.arm("long_steer", "steer")
    untuned = results.arm("long_grpo_same_rate", "GRPO, at steer's rate")
    papers = [results.arm(f"long_{paper}") for paper in ("entropy_dynamics", "flexible_control", "entropic")]
    papers[0].label = "Clip_V"
    claims = [
        _wins_both("steer beats a tuned GRPO", steer, grpo, "headline"),
        _wins_both("steer beats GRPO at the same learning rate", steer, untuned, "headline"),
        *(
            Claim(
                f"It beats the best method of each paper on {metric}",
                "ours",
                f"Held-out {metric}, minus theirs.",
                [above(arm.label, measure(steer, arm)) for arm in papers],
                "scores",
            )
            for metric, measure in METRICS.items()
        ),
    ]
    figures = {
        "headline": plots.figure(*plots.entropy_and_scores([grpo, untuned, steer]), shared_legend=True),
        "scores": plots.figure(*plots.entropy_and_scores([grpo, steer, *papers], log=True), shared_legend=True),
    }
    tables = [
        score_table("scores", "At equal steps and equal tuning", grpo, [untuned, *papers, steer]),
        tuning_table(results.arms("tune_long")),
        tuning_table(results.arms(("tune_grpo", "tune_steer_hold")), "tuning_pilot", "The pilot, of 300 steps"),
    ]
    return Findings(claims, tables, figures)


def decaying(results: Results) -> Findings:
    grpo, steer = results.arm("decay_grpo", "GRPO, tuned"), results.arm("decay_steer", "steer")
    claim = _wins_both("With a decaying learning rate, steer beats a tuned GRPO", steer, grpo, "decay")
    tables = [
        score_table("decay", "With a decaying learning rate", grpo, [steer]),
        tuning_table(results.arms("tune_decay"), "tuning_decay", "Settings tried with a decaying learning rate"),
    ]
    figure = plots.figure(*plots.entropy_and_scores([grpo, steer]), shared_legend=True)
    return Findings([claim], tables, {"decay": figure})


def choices(results: Results) -> Findings:
    chosen = results.arm("long_steer", "gentle fall, bonus")
    curves = [results.arm(f"curve_{name}", label) for name, label in CURVES.items()]
    actuators = results.arms("actuator_")
    for arm in actuators:
        arm.label = arm.settings["method.actuator"]
    claims = [
        *(
            Claim(
                f"Its {choice} gives the best {metric}",
                "ours",
                f"Held-out {metric} of each other {choice}, minus that of the tuned one.",
                [below(arm.label, measure(arm, chosen)) for arm in arms],
                "choices",
            )
            for choice, arms in (("curve", curves), ("actuator", actuators))
            for metric, measure in METRICS.items()
        ),
        Claim(
            "steer follows each curve",
            "ours",
            "Off target after the first fifth of the run.",
            [below(arm.label, off_target(arm, (0.2, 1)), 0.1) for arm in (chosen, *curves)],
            "choices",
        ),
    ]
    panels = [*plots.entropy_and_scores([chosen, *curves]), *plots.entropy_and_scores([chosen, *actuators])]
    table = score_table("choices", "One choice changed at a time", chosen, [*curves, *actuators])
    return Findings(claims, [table], {"choices": plots.figure(*panels)})


def parking(results: Results) -> Findings:
    grpo, restore, bonus = (results.arm(f"parking_{name}", name) for name in ("grpo", "restore", "bonus"))
    grpo.label = "GRPO"

    def since_start(arm: Arm, key: str) -> Effect:
        return ratio(arm, mean(key, steps_of(arm, END)), mean(key, slice(1, 5)))

    claims = [
        Claim(
            "The plain bonus parks entropy in talk that the reward ignores",
            "ours",
            "The entropy of each part of a response, against its first five steps.",
            [above("talk", since_start(bonus, "entropy/talk")), below("answer", since_start(bonus, "entropy/answer"))],
            "parking",
        ),
        Claim(
            "Track's default actuator keeps entropy in the answer instead",
            "ours",
            "The entropy of each part, against that under the plain bonus.",
            [
                below("talk", against(restore, bonus, "entropy/talk")),
                above("answer", against(restore, bonus, "entropy/answer")),
            ],
            "parking",
            headline=True,
        ),
    ]
    titles = {"entropy": "Entropy (nats)", "entropy/answer": "In the answer", "entropy/talk": "In the talk"}
    panels = [plots.curves(title, [grpo, bonus, restore], key) for key, title in titles.items()]
    figures = {"parking": plots.figure(*panels, shared_legend=True)}
    return Findings([replace(claim, lab="Chatty") for claim in claims], figures=figures)


def _wins_both(text: str, steer: Arm, grpo: Arm, figure: str) -> Claim:
    tests = [above(metric, measure(steer, grpo)) for metric, measure in METRICS.items()]
    how = "Held-out scores, minus that GRPO's."
    return Claim(f"{text} on both avg@k and pass@k", "ours", how, tests, figure, headline=True)
