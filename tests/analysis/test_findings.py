"""The rule for verdicts, the effects that it judges, and the pages that show them."""

import numpy as np
import pytest
from scipy import stats
from synthetic_runs import write_bare_run, write_eval, write_lines

from analysis.findings.claims import PERCENT, POINTS, Claim, Effect, above, below
from analysis.findings.effects import against, avg_gap, off_target, pass_gap, since_start
from analysis.findings.experiment import Findings, Results
from analysis.findings.pages import pages
from analysis.runs import UserError
from analysis.stats import Estimate, mean_of_seeds


def effect(low, high, unit=POINTS):
    return Effect(Estimate((low + high) / 2, low, high), unit)


def write_curve(folder, name, seed, entropy, target=None):
    run = write_bare_run(folder / f"{name}_seed{seed}", name, seed, steps=len(entropy))
    rows = [{"step": step, "entropy": value, "control/target": target} for step, value in enumerate(entropy, 1)]
    write_lines(run / "metrics.jsonl", rows)
    return run


@pytest.mark.parametrize(
    ("low", "high", "unit", "bound", "verdict"),
    [
        (0.001, 0.05, POINTS, 0, "reproduced"),
        (-0.05, -0.001, POINTS, 0, "not reproduced"),
        (-0.05, 0.009, POINTS, 0, "not reproduced"),
        (-0.05, 0.011, POINTS, 0, "inconclusive"),
        (-0.05, 0.04, PERCENT, 0, "not reproduced"),
        (0, 0, PERCENT, 0, "not reproduced"),
        (0.49, 0.501, PERCENT, 0.5, "inconclusive"),
        (0.4, 0.499, PERCENT, 0.5, "not reproduced"),
        (0.501, 0.6, PERCENT, 0.5, "reproduced"),
        (-np.inf, np.inf, PERCENT, 0, "inconclusive"),
        (np.nan, np.nan, PERCENT, 0, "inconclusive"),
    ],
)
def test_a_test_is_judged_by_its_whole_interval_on_either_side(low, high, unit, bound, verdict):
    assert above("", effect(low, high, unit), bound).verdict == verdict
    assert below("", effect(-high, -low, unit), -bound).verdict == verdict


def test_a_claim_is_as_good_as_its_worst_test():
    holds, is_open, fails = (above("", effect(*ends)) for ends in [(1, 2), (-1, 1), (-2, -1)])
    cases = [[holds, holds], [holds, is_open], [is_open, fails, holds], []]
    verdicts = [Claim("", "", "", tests).verdict for tests in cases]
    assert verdicts == ["reproduced", "inconclusive", "not reproduced", "not run"]


@pytest.mark.parametrize("seeds", [2, 3, 5])
def test_the_interval_over_seeds_is_students(seeds):
    values = np.random.default_rng(seeds).normal(size=seeds)
    estimate = mean_of_seeds(values)
    assert (estimate.low, estimate.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_entropy_is_compared_by_seed_over_the_shorter_runs_last_fifth(tmp_path):
    for seed, scale in enumerate([1, 3, 9]):
        write_curve(tmp_path, "steer", seed, [4 * scale] + [7] * 7 + [2 * scale] * 2)
    for seed, scale in enumerate([1, 3, 9, 27]):
        write_curve(tmp_path, "grpo", seed, [5] * 8 + [scale] * 2 + [5] * 10)
    results = Results(tmp_path)
    assert vars(against(results.arm("steer"), results.arm("grpo")).estimate) == pytest.approx(vars(Estimate(1, 1, 1)))
    assert since_start(results.arm("steer")).text() == ("-50.0%", "[-50.0, -50.0]")


def test_noise_that_cancels_within_ten_steps_is_not_off_target(tmp_path):
    for seed, offset in enumerate([0.05, -0.05]):
        write_curve(tmp_path, "steer", seed, [9.0] * 10 + [0.2 + offset, 0.8 + offset] * 15, target=0.5)
    assert off_target(Results(tmp_path).arm("steer")).estimate.mean == pytest.approx(0.1)


def test_scores_are_paired_on_the_seeds_that_the_arm_has(tmp_path):
    for name, counts in {"steer": [[2, 4], [2, 4]], "grpo": [[0, 8], [0, 8], [8, 8]]}.items():
        for seed, correct in enumerate(counts):
            write_eval(write_curve(tmp_path, name, seed, [1.0]), correct, step=1)
    arms = [Results(tmp_path).arm(name) for name in ("steer", "grpo")]
    assert (avg_gap(*arms).estimate.mean, pass_gap(*arms).estimate.mean) == pytest.approx((-1 / 8, 1 / 2))


@pytest.mark.parametrize("fault", [{"steps": 5}, {"state": "stopped"}])
def test_an_arm_must_be_whole(tmp_path, fault):
    write_bare_run(tmp_path / "grpo_seed0")
    write_bare_run(tmp_path / "grpo_seed1", seed=1, **fault)
    with pytest.raises(UserError, match="grpo_seedN"):
        Results(tmp_path).arm("grpo")


def test_only_the_generated_blocks_of_a_page_change(tmp_path):
    (experiment := tmp_path / "experiments/mine").mkdir(parents=True)
    (page := experiment / "README.md").write_text("Before\n<!-- generated: claims -->\nold\n<!-- end -->\nAfter\n")
    claim = Claim("S* | <b> \\1", "Figure 1", "A test.", [above("gain", effect(0.02, 0.04))])
    found = {experiment: Findings([claim], title="Mine")}
    texts = pages(found)
    row = (
        r"| S\* \| \<b\> \\1 (Figure 1) | A test. | ✓ gain: +3.0 points [+2.0, +4.0], needs above 0 | **reproduced** |"
    )
    assert texts[page].startswith("Before\n")
    assert texts[page].endswith(f"{row}\n\n<!-- end -->\nAfter\n")

    page.write_text("No block\n")
    with pytest.raises(UserError, match="claims"):
        pages(found)
