"""What the figures plot, against sums over the run folders' own files that share no code with the analysis."""

import io
import json
import re
from itertools import combinations
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
from matplotlib import font_manager
from matplotlib.colors import to_hex
from PIL import Image
from scipy import stats
from synthetic_runs import amend_record, write_bare_run, write_eval, write_lines, write_run

from analysis import plots
from analysis.archives import ArchivedRun, write_archive
from analysis.arms import group_arms
from analysis.findings.effects import level
from analysis.plots import standard, style
from analysis.plots.rendering import render_named
from analysis.plots.standard import FIGURES
from analysis.results import select
from analysis.runs import load_runs

STEPS, SEEDS, ARMS = 120, 3, {"GRPO": "grpo", "EntroPIC": "entropic"}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for method in ARMS.values():
        for seed in range(SEEDS):
            write_run(folder / f"{method}{seed}", method, seed, STEPS, eval_every=40)
    return folder


@pytest.fixture(scope="module")
def figures(sweep):
    selection = select(group_arms(load_runs([sweep])), metrics=["response_length"])
    pens = plots.assign_pens(list(selection.chosen))
    panels = {figure.__name__: figure(selection, pens) for figure in FIGURES}
    return {name: drawn(*own) for name, own in panels.items() if own}


def drawn(*panels):
    with style.paper_style():
        return plots.figure(*panels, shared_legend=True)()


def logged(sweep, method, key):
    """Seeds by the steps that have it."""
    files = [(sweep / f"{method}{seed}/metrics.jsonl").read_text().splitlines() for seed in range(SEEDS)]
    return np.array([[row[key] for row in map(json.loads, lines) if key in row] for lines in files])


def counts(sweep, method, step):
    """Seeds by problems."""
    files = [sweep / f"{method}{seed}/evals/step-{step:06d}/countdown_test.json" for seed in range(SEEDS)]
    return np.array([json.loads(file.read_text())["correct"] for file in files])


def line_fits(y, width):
    x = np.arange(len(y))
    weights = [np.exp(-0.25 * ((x - at) / width) ** 2) * (abs(x - at) <= 3 * width) for at in x]
    return np.clip([np.polyfit(x - at, y, 1, w=weights[at])[1] for at in x], y.min(), y.max())


def colour_of(figure, label):
    (legend,) = figure.legends
    texts = [text.get_text() for text in legend.get_texts()]
    return to_hex(legend.legend_handles[texts.index(label)].get_color())


def lines(figure, panel, label):
    """The points of each line that the legend gives this name."""
    own = [line for line in figure.axes[panel].lines if to_hex(line.get_color()) == colour_of(figure, label)]
    return [line.get_xydata().T for line in own if len(line.get_xydata())]


def band(figure, panel, label):
    """Its lower edge and its upper one."""
    (shape,) = (c for c in figure.axes[panel].collections if to_hex(c.get_facecolor()[0]) == colour_of(figure, label))
    x, y = shape.get_paths()[0].vertices.T
    return np.array([[edge(y[x == at]) for at in np.unique(x)] for edge in (min, max)])


@pytest.mark.parametrize("label", ARMS)
@pytest.mark.parametrize(
    ("name", "panel", "title", "key", "width"),
    [
        ("training", 0, "Entropy (nats)", "entropy", 2),
        ("training", 1, "Reward", "reward", 2),
        ("metrics", 0, "response_length", "response_length", 2),
        ("clipping", 0, "Upper threshold", "clip/upper", 0),
        ("discriminator", 2, "Covariance", "ledger/covariance", 0),
    ],
)
def test_a_curve_is_the_mean_of_the_smoothed_seeds_in_their_range(
    sweep, figures, label, name, panel, title, key, width
):
    seeds = np.array([line_fits(y, width) if width else y for y in logged(sweep, ARMS[label], key)])
    ((x, y),) = lines(figures[name], panel, label)
    every = STEPS // len(x)
    assert figures[name].axes[panel].get_title("left") == title
    assert x.tolist() == list(range(every, STEPS + 1, every))
    assert y == pytest.approx(seeds.mean(axis=0))
    assert band(figures[name], panel, label) == pytest.approx(np.array([seeds.min(axis=0), seeds.max(axis=0)]))


def test_the_mean_does_not_jump_where_a_seed_fails(tmp_path):
    for seed, (steps, reward) in enumerate([(20, 0.8), (20, 0.6), (8, 0.0)]):
        run = write_bare_run(tmp_path / str(seed), seed=seed)
        amend_record(run, step=steps)
        write_lines(run / "metrics.jsonl", [{"step": step + 1, "reward": reward} for step in range(steps)])
    figure = drawn(plots.curves("", group_arms(load_runs([tmp_path])), "reward"))
    (_, mean), (steps, alone) = lines(figure, 0, "GRPO [2 of 3 seeds]")
    assert mean == pytest.approx([0.7] * 20)
    assert (steps[-1], alone.max()) == (8, 0)
    assert figure.axes[0].get_ylim()[0] == 0


def test_a_floor_is_drawn_only_where_it_was_held_and_a_mix_has_a_panel_for_each_set(tmp_path):
    floor, alpha = [None, 0.5, 0.4, None, 0.3], [0, 0, -1, 0, 1]
    rows = [
        {"step": step + 1, "entropy": 1, "control/floor": floor[step], "control/alpha": alpha[step]}
        | {"train/a/reward": 0.25, "train/b/reward": 0.75}
        for step in range(5)
    ]
    write_lines(write_bare_run(tmp_path / "run", "track", steps=5) / "metrics.jsonl", rows)
    selection = select(group_arms(load_runs([tmp_path])))
    control, mix = (
        drawn(*figure(selection, plots.assign_pens(selection.arms))) for figure in (standard.control, standard.mix)
    )
    assert lines(control, 0, "Track")[1][1] == pytest.approx(np.array(floor, dtype=float), nan_ok=True)
    raised, lowered = (
        {x for path in bars.get_paths() for x, _ in path.vertices} for bars in control.axes[2].collections
    )
    assert (raised, lowered) == ({3}, {5})
    assert [axes.get_title("left") for axes in mix.axes] == ["a: reward", "b: reward"]
    assert lines(mix, 1, "Track")[0][1] == pytest.approx([0.75] * 5)


def test_the_target_is_drawn_as_it_was_logged(sweep, figures):
    _, (_, target) = lines(figures["control"], 0, "EntroPIC")
    assert target == pytest.approx(logged(sweep, "entropic", "control/target")[0])


@pytest.mark.parametrize(("label", "method"), ARMS.items())
def test_held_out_scores_are_those_of_the_counts(sweep, figures, label, method):
    steps = [0, 40, 80, 120]
    right = np.array([counts(sweep, method, step) for step in steps])
    for panel, by_seed in enumerate([right.mean(axis=2) / 8, (right > 0).mean(axis=2)]):
        assert lines(figures["held_out"], panel, label)[0] == pytest.approx(np.array([steps, by_seed.mean(axis=1)]))
        assert band(figures["held_out"], panel, label)[1] == pytest.approx(by_seed.max(axis=1))

    entropy = np.mean([line_fits(y, 2) for y in logged(sweep, method, "entropy")], axis=0)
    path = np.array([entropy[[0, 40, 80, 119]], right.mean(axis=(1, 2)) / 8])
    assert lines(figures["accuracy_entropy"], 0, label)[0] == pytest.approx(path)

    ((ks, scores),) = lines(figures["pass_at_k"], 0, label)
    subsets = [
        fmean(min(picks) < c for c in right[-1].flat for picks in combinations(range(8), k)) for k in (1, 2, 4, 8)
    ]
    assert (ks.tolist(), scores) == ([1, 2, 4, 8], pytest.approx(subsets))

    shares = [[c / 8 for c in range(9)], [(right[-1] == c).mean() for c in range(9)]]
    assert lines(figures["pass_rates"], 0, label)[0] == pytest.approx(np.array(shares))


def test_the_ledgers_points_and_bars_are_its_entries(sweep, figures):
    x, y = (
        np.concatenate([logged(sweep, method, f"ledger/{key}").ravel() for method in ARMS.values()])
        for key in ("predicted_param", "measured")
    )
    points = np.hstack([lines(figures["prediction"], 0, label)[0] for label in ARMS])
    assert points == pytest.approx(np.array([x, y]))
    assert figures["prediction"].axes[0].get_title("left").endswith(f"r = {stats.pearsonr(x, y).statistic:.2f}")
    shares = [logged(sweep, "grpo", f"ledger/e{region}/predicted").mean() for region in range(1, 5)]
    assert [bar.get_height() for bar in figures["regions"].axes[2].patches[:4]] == pytest.approx(shares)


def test_an_effects_whiskers_are_students_interval_in_percent(sweep):
    arm = group_arms(load_runs([sweep]))[0]
    figure = drawn(plots.intervals("", [arm], {arm: {"row": level(arm, lambda run: run.series("reward").mean())}}))
    (left, _), (right, _) = figure.axes[0].collections[0].get_segments()[0]
    by_seed = 100 * logged(sweep, "grpo", "reward").mean(axis=1)
    assert (left, right) == pytest.approx(stats.ttest_1samp(by_seed, 0).confidence_interval())


def test_a_branch_is_drawn_from_the_step_at_which_it_branched(sweep, tmp_path):
    write_run(tmp_path / "branch", "od", steps=10, init_from=str(sweep / "grpo0/checkpoints/step-000040"))
    (arm,) = group_arms(load_runs([tmp_path]))
    figure = drawn(plots.curves("", [arm]), plots.held_out([arm], "avg"))
    assert [lines(figure, panel, "OD")[0][0].tolist() for panel in (0, 1)] == [list(range(41, 51)), [40, 50]]


def test_an_archives_scores_between_its_evaluations_are_the_logged_ones(tmp_path):
    (run,) = load_runs([write_run(tmp_path / "run", eval_every=20)])
    metrics = run.metrics.assign(**{"eval/countdown_test/avg@8": [np.nan] * 9 + [0.25] + [np.nan] * 10})
    evaluations = [json.loads(evaluation.path.read_text()) for evaluation in run.evaluations]
    write_archive(
        tmp_path / "a.runs.parquet", [ArchivedRun("a", run.settings, run.record, evaluations, metrics.reset_index)]
    )
    figure = drawn(plots.held_out(group_arms(load_runs([tmp_path / "a.runs.parquet"])), "avg"))
    first, last = (fmean(evaluation["correct"]) / 8 for evaluation in evaluations)
    assert lines(figure, 0, "GRPO")[0] == pytest.approx(np.array([[0, 10, 20], [first, 0.25, last]]))


@pytest.mark.parametrize("count", [5, 12])
def test_a_methods_variants_can_be_told_apart(tmp_path, count):
    write_bare_run(tmp_path / "other", "od")
    for mu in range(count):
        write_bare_run(tmp_path / str(mu), "clip_b", options={"mu": mu})
    *variants, other = plots.assign_pens(group_arms(load_runs([tmp_path]))).values()
    assert other.colour == style.method_colour("od")
    assert len({pen.colour for pen in [*variants, other]}) == count + 1


def labelled(folder, method):
    write_lines(write_bare_run(folder / "run", method) / "metrics.jsonl", [{"step": 1, "entropy": 1}])
    return plots.figure(plots.curves("", group_arms(load_runs([folder]))), shared_legend=True)


@pytest.mark.parametrize(("method", "label"), [(r"_my$\oops$.py:A", r"_my$\oops$.py:A"), ("clip_b", "Clip_B")])
def test_a_label_is_plain_text(tmp_path, method, label):
    with style.paper_style():
        figure = labelled(tmp_path, method)()
    assert figure.legends[0].get_texts()[0].get_text() == label
    assert Image.open(io.BytesIO(style.to_bytes(figure, "png"))).text == {"Plotted": style.plotted_digest(figure)}


def test_the_python_examples_of_the_docs_run(tmp_path, monkeypatch, capsys):
    for method in ("grpo", "clip_b"):
        run = write_run(tmp_path / "runs/sweep" / method, method)
        for step in (10, 20):
            write_eval(run, [1, 2], step, "countdown_dev")
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs/analysis.md").read_text("utf-8")
    exec("".join(re.findall("```python\n(.*?)```", page.partition("## Archives")[0], re.DOTALL)), {})
    assert r"Difference from Clip\_B" in capsys.readouterr().out
    assert (tmp_path / "mine.pdf").read_bytes().startswith(b"%PDF")


def test_the_digest_follows_the_plotted_numbers(sweep):
    arms = group_arms(load_runs([sweep]))
    entropy, again, reward = (drawn(plots.curves("", arms, key)) for key in ("entropy", "entropy", "reward"))
    assert style.plotted_digest(entropy) == style.plotted_digest(again) != style.plotted_digest(reward)


def test_a_character_that_our_font_lacks_takes_an_installed_one_or_is_named(tmp_path, monkeypatch, caplog):
    # Matplotlib's STIX stands for the machine's fonts. It has the first character, and neither font has the second.
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [font_manager.findfont("STIXGeneral")])
    draw = labelled(tmp_path, "の熵.py:A")
    with style.paper_style():
        assert style.find_fonts(figure := draw()) == "熵"
    assert figure.legends[0].get_texts()[0].get_fontfamily() == ["DejaVu Sans", "STIXGeneral"]
    render_named({"a": draw}, ["png"])
    assert "show 熵 as boxes, since no installed font has them" in caplog.text
