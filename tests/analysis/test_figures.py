import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from matplotlib.image import imread
from synthetic_runs import amend_record, write_bare_run, write_eval, write_lines, write_run, write_samples

from analysis import cli
from analysis.arms import group_arms
from analysis.cli import main
from analysis.demo import draw_demo
from analysis.plots.rendering import render_figures
from analysis.plots.style import method_colour
from analysis.results import select
from analysis.runs import load_runs

ROOT = Path(__file__).parents[2]
SCRIPT = '<script>document.title = "run"</script>'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    for method in ("grpo", "steer"):
        for seed in range(2):
            write_run(folder / f"{method}-{seed}", method, seed)
    return folder


def test_workers_change_neither_the_bytes_nor_the_warnings(tmp_path, caplog):
    run = write_bare_run(tmp_path / "run")
    (run / "metrics.jsonl").write_text('{"step": 1, "entropy": 0.5, "clip_frac": 0.1}\n{"step": 2, "entr')
    alone, forked = (render_figures(select(group_arms(load_runs([run]))), ["png"], workers) for workers in (1, 2))
    assert [drawing.name for drawing in alone] == ["training", "clipping"]
    assert alone == forked
    assert caplog.text.count("left out line 2") == 2


def test_the_demo_shows_both_runs(sweep, tmp_path):
    draw_demo([sweep / "grpo-0", sweep / "steer-0"], tmp_path / "new" / "demo.png")
    pixels = (imread(tmp_path / "new" / "demo.png")[..., :3] * 255).round()
    for panel in np.array_split(pixels, 3, axis=1):
        for method in ("grpo", "steer"):
            assert (panel == list(bytes.fromhex(method_colour(method)[1:]))).all(axis=-1).sum() > 500


def test_the_report_is_self_contained_and_keeps_text_as_text(tmp_path):
    run = write_bare_run(tmp_path / "=a_b & 5% <b>", state="running")
    (run / "metrics.jsonl").write_text('{"step": 1, "entropy": 0.5}\n{"step": 2, "entr')
    write_lines(run / "warnings.jsonl", [{"step": 1, "message": f"warned {SCRIPT}"}])
    write_samples(run, 1, ["<scr", SCRIPT[4:], '" onclick="', "\ud83d"], prompt=f"asked {SCRIPT}")
    write_bare_run(tmp_path / "not-started", "od", state="running")
    assert main(["report", str(tmp_path)]) == 0
    page = Page(tmp_path / "report" / "report.html")
    for text in (run.name, f"warned {SCRIPT}", f"asked {SCRIPT}", SCRIPT + '" onclick="', "left out line 2"):
        assert text in page.text
    assert not {"script", "link"} & {tag for tag, _ in page.tags}
    addresses = [value for _, found in page.tags for key, value in found.items() if key in ("src", "href")]
    assert addresses and all(address.startswith(("#", "data:image/png")) for address in addresses)
    assert sum("--h:" in found.get("style", "") and "--s:" in found["style"] for _, found in page.tags) == 8


def test_the_report_copies_no_exceptions_text_and_shows_every_column_of_a_wide_table(tmp_path):
    run = write_bare_run(tmp_path / "run", state="failed")
    amend_record(run, error="the reward mine.py:f raised KeyError: sk-SECRET")
    messages = ["wandb failed, and training goes on without it: Timeout: sk-SECRET", "it raised\nsk-SECRET"]
    write_lines(run / "warnings.jsonl", [{"step": 1, "message": message} for message in messages])
    for number in range(10):
        write_eval(run, [1, 0], 20, f"set{number}", samples=1, trained_on=1)
    assert main(["report", str(run)]) == 0
    page = Page(run / "report/report.html")
    assert "SECRET" not in page.text and "wandb failed" in page.text and "run.json has the cause" in page.text
    assert page.text.count("50% trained on") == 10
    assert sum(tag == "table" for tag, _ in page.tags) == 3  # the scores in two parts, and the runs


def test_the_report_says_when_the_controller_raised_entropy_and_when_it_lowered_it(tmp_path):
    run = write_bare_run(tmp_path / "run", "track", steps=5)
    rows = [{"step": step, "control/alpha": alpha} for step, alpha in enumerate([0, -0.1, -0.2, 0, 0.3], 1)]
    write_lines(run / "metrics.jsonl", [row | {"control/floor": 0.5} for row in rows])
    assert main(["report", str(run)]) == 0
    text = Page(run / "report/report.html").text
    assert re.search("raised.*lowered.*2 of 5 steps, from 2 to 3.*1 of 5 steps, from 5 to 5", text, re.DOTALL)


def test_the_committed_results_reports_and_their_index_link_to_each_other(tmp_path, monkeypatch, capsys):
    write_bare_run(tmp_path / "experiments/entropic/results/a #1 <b>/run", "clip_b")
    write_bare_run(tmp_path / "experiments/entropic/results/other/run", "od")
    monkeypatch.setattr(cli, "EXPERIMENTS", tmp_path / "experiments")
    out = tmp_path / "out"
    assert main(["report", "--out", str(out)]) == 0

    def linked(page):
        addresses = [found["href"] for tag, found in Page(page).tags if tag == "a" and found["href"][0] != "#"]
        return {(page.parent / unquote(urlsplit(address).path)).resolve() for address in addresses}

    reports = set(out.resolve().rglob("report.html"))
    assert len(reports) == 2 and linked(out / "index.html") == reports
    assert all(linked(report) == {out.resolve() / "index.html"} for report in reports)
    assert "a #1 <b>" in Page(out / "index.html").text and "Clip_B" in Page(out / "index.html").text

    assert (main(["tables", "--baseline", "od"]), main(["tables", "--baseline", "nothing"])) == (0, 2)
    assert "left out entropic/a #1 <b>: --baseline: no arm is called od" in capsys.readouterr().err


def test_two_processes_give_the_same_bytes_without_torch_or_the_trainer(tmp_path):
    for name in ("grpo", "mine.py:Method"):
        run = write_bare_run(tmp_path / "runs" / name, name)
        write_eval(run, [1, 0, 1], 20, samples=1)
        write_lines(run / "metrics.jsonl", [{"step": step, "entropy": 1 / step} for step in range(1, 21)])
    commands = [[command, str(tmp_path / "runs"), "--out"] for command in ("tables", "figures", "report")]
    program = (
        f"import sys; from analysis.cli import main; assert not any(main([*c, sys.argv[1]]) for c in {commands});"
        "assert not {'torch', 'rft'} & sys.modules.keys()"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    subprocess.run([sys.executable, "-c", program, tmp_path / "1"], env=environment, cwd=ROOT, check=True)
    assert not any(main([*command, str(tmp_path / "2")]) for command in commands)
    first, second = ({path.name: path.read_bytes() for path in (tmp_path / out).iterdir()} for out in "12")
    assert {"differences.tex", "training.pdf", "training.png", "report.html"} <= first.keys()
    assert first == second
