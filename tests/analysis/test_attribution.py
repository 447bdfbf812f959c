import re

import pytest
from synthetic_runs import write_bare_run, write_lines

from analysis.arms import group_arms
from analysis.attribution import REGIONS, SOURCES, accounts
from analysis.cli import main
from analysis.runs import load_runs

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def run(tmp_path):
    folder = tmp_path / "run"
    write_bare_run(folder, ledger={"every": 5, "probes": 4})
    source = dict.fromkeys(SOURCES, 0) | {"momentum": 0.01}
    completion = {"prompt": SCRIPT, "reward": 1, "tokens": [SCRIPT, "b"], "share": [-2e-4, 1e-4]}
    completion |= {"advantage": [2, 2], "s_centred": [-0.1, 0.4]}
    for step in (5, 10, 15):
        nats = {"source": source | {"tokens": -0.006 * step}, "region": dict.fromkeys(REGIONS, -0.0075)}
        write_lines(folder / f"why/step-{step:06d}.jsonl", [{"step": step, "nats": nats, "completions": [completion]}])
    return folder


def test_only_attributed_steps_are_summed_and_a_damaged_one_is_left_out(run, caplog):
    (run / "why/step-000020.jsonl").write_text('{"step": 20}\n')
    (account,) = accounts(group_arms(load_runs([run])))
    assert account.totals["tokens"].to_dict() == pytest.approx({4: 0, 5: -0.03, 10: -0.09, 15: -0.18})
    assert (account.attributed, account.steps) == (3, 20)
    assert "step-000020.jsonl" in caplog.text


def test_the_report_shades_tokens_both_ways_and_keeps_them_as_text(run, tmp_path):
    assert main(["report", str(run), "--out", str(tmp_path / "out")]) == 0
    page = next((tmp_path / "out").glob("*.html")).read_text()
    section = page[page.index('<section id="why">') : page.index('<section id="warnings">')]
    assert re.findall(r"--shade:([-.\d]+)", section)[:4] == ["-1.00", "0.50", "0.25", "-1.00"]
    assert "<script>" not in page and "&lt;script&gt;" in section and "data:image/png" in section
