"""docs/extending.md, as far as TRL, run from its own text with fewer steps, seeds and problems."""

import csv
import re
import shlex
from pathlib import Path

import pytest
import torch
from parts import plain_model
from tiny import read_metrics

import analysis.cli
import rft.cli

PAGE = Path(__file__).parents[1] / "docs/extending.md"
SMALLER = {
    "steps: 100": "steps: 4",
    "steps=100": "steps=4 eval.every=0",
    "step-100": "step-4",
    "every: 50": "every: 2",
    "samples: 16": "samples: 4, limit: 40",
    "--samples 64": "--samples 2 --limit 4",
    "seeds: [0, 1, 2, 3, 4]": "seeds: [0]\nanalysis: false",
}


def table(name):
    return list(csv.DictReader(Path("paper", f"{name}.csv").read_text().splitlines()))


def test_the_worked_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = PAGE.read_text().partition("## Inside TRL")[0]
    for full, small in SMALLER.items():
        assert full in page
        page = page.replace(full, small)
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language != "sh":
            Path(block.split()[1]).write_text(block)
            continue
        for words in map(shlex.split, block.splitlines()):
            assert (rft.cli.main(words[1:]) if words[0] == "rft" else analysis.cli.main(words[3:])) == 0

    assert max(row["cushion/bonus"] for row in read_metrics(tmp_path / "runs/cushion")) > 0
    run = tmp_path / "runs/study/opening_seed0"
    rows = read_metrics(run)
    for row in rows:
        assert 0 < row["reward/countdown"] < row["reward/same_numbers"] < 1
        assert row["reward"] == pytest.approx(row["reward/countdown"] + 0.2 * row["reward/same_numbers"])
        assert row["touched_frac"] > 0

    chosen = max(rows[1::2], key=lambda row: row["eval/countdown_dev/avg@4"])
    cells = {cell["metric"]: cell for cell in table("scores") if cell["runs"] == run.name and cell["step"] != "0"}
    assert {cell["step"] for cell in cells.values()} == {str(chosen["step"])}
    assert float(cells["avg@4"]["value"]) == pytest.approx(100 * chosen["eval/countdown_test/avg@4"])
    assert float(cells["entropy"]["value"]) == pytest.approx(chosen["entropy"], abs=1e-4)
    assert {cell["against"] for cell in table("differences")} == {"Clip_B"}
    exported, final = (plain_model(folder).state_dict() for folder in ("models/opening", run / "model"))
    torch.testing.assert_close(exported, final, rtol=0, atol=0)
