"""Our claims about exact shares, from the runs of shares.py."""

import math

from analysis import plots
from analysis.arms import Arm
from analysis.cells import Cell, Column, Row, Table
from analysis.findings.claims import Claim, above, below
from analysis.findings.effects import Measure, against, avg_gap, level, mean
from analysis.findings.experiment import Findings, Results
from analysis.findings.tables import score_table, tuning_table
from analysis.runs import Run

LABS = {"lab": "Countdown", "lab_sums": "Sums", "lab_paths": "Paths", "lab_chatty": "Chatty Countdown"}
RANKINGS = {"s_centred": "S_c", "s_star": "S*", "covariance": "covariance", "random": "random"}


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
            "The parts that rft why finds add up to the change of entropy, and tokens carry most of it",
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
        _by_model("sources", "Where GRPO's change of entropy came from", models, sources),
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
