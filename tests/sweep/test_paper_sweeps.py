"""The files in sweeps/paper/ and the commands of docs/paper_scale.md, with tiny models and files swapped in."""

import contextlib
import csv
import dataclasses
import functools
import json
import math
import re
from collections import defaultdict
from pathlib import Path

import pytest
from synthetic_runs import SAMPLING, write_eval
from tiny import read_metrics, save_tiny_model

from analysis.cli import main as analyse
from rft import UserError, load_config, train
from rft.cli import main
from rft.data import Problem, load_problems
from rft.data.choices import GPQA_COLUMNS
from rft.data.hub import HUB_SETS, HubTable
from rft.data.load import REGISTERED
from rft.evaluation.options import choose_label
from rft.evaluation.protocols import PROTOCOLS
from rft.reward.code.sandbox import Limits, Sandbox
from rft.settings import flatten, read_yaml
from rft.sweep.expand import load_sweep
from rft.sweep.memory import GB, estimate, find_shape

ROOT = Path(__file__).parents[2]
PAPERS = ["entropy_dynamics", "flexible_control", "entropic"]
FILES = sorted(path.stem for path in ROOT.glob("sweeps/paper/*.yaml"))
REWARD = f"{ROOT}/tests/support/rewards.py:starts_odd"

# The architecture, the context and the billions of parameters of each real model.
MODELS = {
    "Qwen/Qwen2.5-7B-Instruct": ("qwen2", 32768, 7.6),
    "Qwen/Qwen2.5-14B-Instruct": ("qwen2", 32768, 14.8),
    "Qwen/Qwen2.5-Math-7B": ("qwen2", 4096, 7.6),
    "Qwen/Qwen2.5-7B": ("qwen2", 131072, 7.6),
    "microsoft/phi-4": ("phi3", 16384, 14.7),
    "Qwen/Qwen3-8B-Base": ("qwen3", 32768, 8.2),
}
TESTS = json.dumps([{"input": "1\n", "output": "1\n"}])
OTHER_ROWS = {
    "gpqa": dict(zip(GPQA_COLUMNS, "12345", strict=True)),
    "mmlu_redux": {"question": "1", "choices": list("2345"), "answer": 0, "error_type": "ok"},
    "livecodebench": {"question_content": "1", "contest_date": "2025-01-01", "metadata": "{}"}
    | {"public_test_cases": TESTS, "private_test_cases": TESTS},
}


@functools.cache
def sweep(name):
    return load_sweep(ROOT / "sweeps" / "paper" / f"{name}.yaml", Path("runs", name), {})


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def problems(count):
    return [{"problem": f"{n // 40} + {n % 40} =", "answer": n} for n in range(count)]


def local(source):
    """A small file for a registered set. Any other word is left as it is."""
    if source not in REGISTERED:
        return source
    # dapo_train is what remains after 500 are held out.
    count = {"dapo": 8, "dapo_train": 508}.get(source, 1)
    rows = [OTHER_ROWS[source]] if source in OTHER_ROWS else problems(count)
    return f"{source}={write_rows(Path('sets', f'{source}.jsonl'), rows)}"


def evaluate(model, arguments):
    small = ["--max-new-tokens=1", "--backend=torch", f"--reward={REWARD}", "--chunk=256", "--set=compute.device=cpu"]
    assert main(["eval", str(model), *map(local, arguments), *small]) == 0


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    """A working directory in which each Hub id is a tiny model's folder, after the page's commands."""
    with contextlib.chdir(tmp_path_factory.mktemp("paper")):
        for model, (architecture, _, _) in MODELS.items():
            save_tiny_model(model, architecture, num_hidden_layers=1, head_dim=8)
        write_rows(Path("runs/data/pool.jsonl"), problems(8))
        for command, *words in filter(None, map(str.split, (ROOT / "docs/paper_scale.md").read_text().splitlines())):
            if command == "evaluate":
                evaluate(words[0], words[1:])
            elif command == "rft" and words[0] == "select":
                assert main(list(map(local, words))) == 0
        return Path.cwd()


@pytest.fixture
def workplace(prepared, monkeypatch):
    monkeypatch.chdir(prepared)


def train_small(run):
    config = run.config
    small = {
        "steps": 2,
        "reward": REWARD,
        "data": {"train": local(config.data.train), "eval": list(map(local, config.data.eval))},
        "rollout": {"backend": "torch", "prompts": 2, "max_new_tokens": 3},
        "optim.updates": min(config.optim.updates, 4),
        # The curves do not depend on the method, so GRPO's stand for all.
        "eval": {"max_new_tokens": 1, "every": config.eval.every if config.method["name"] == "grpo" else 0},
        "ledger.every": min(config.ledger.every, 2),
        "vllm.tensor_parallel": 1,
        "compute.device": "cpu",
    }
    if config.method.get("start", 1) > 1:
        small["method.start"] = 2
    train(load_config(None, config.model_dump(mode="json"), small))
    rows = read_metrics(run.folder)
    assert [row["step"] for row in rows] == [1, 2]
    assert 0 < sum(row["grad_norm"] for row in rows) < math.inf, run.folder
    return rows


def published_cells(paper, folder):
    """(table, model, method) -> source -> the columns that are filled."""
    assert analyse(["tables", f"runs/{paper}", "--out", str(folder)]) == 0
    cells = defaultdict(lambda: defaultdict(set))
    for path in folder.glob(f"published-{paper.removesuffix('_ppo')}-*.csv"):
        for line in csv.DictReader(path.read_text().splitlines()):
            row = path.stem.rpartition("-")[2], line["model"], line["method"]
            cells[row][line["source"]].add((line["benchmark"], line["metric"]))
    return cells


@pytest.mark.parametrize("name", FILES)
def test_a_dry_run_passes_and_fits_80_gb(name, workplace, tmp_path, capsys):
    assert main(["sweep", f"{ROOT}/sweeps/paper/{name}.yaml", "--dry-run", "--out", str(tmp_path)]) == 0
    output = capsys.readouterr()
    needs = re.findall(r"update (\d+), rollout (\d+)", output.out)
    assert len(needs) == len(sweep(name).runs)
    assert max(int(gb) for phases in needs for gb in phases) < 72
    assert "warning" not in output.err


@pytest.mark.parametrize("name", FILES)
def test_shapes_and_lengths_suit_the_real_models(name):
    for run in sweep(name).runs:
        config, shape = run.config, find_shape(run.config.model, sweep(name).shapes)
        _, context, billions = MODELS[config.model]
        assert round(shape.parameters / 1e9, 1) == billions
        assert shape.num_key_value_heads % config.vllm.tensor_parallel == 0
        lengths = [(PROTOCOLS[e.protocol].sampling | e.overrides)["max_new_tokens"] for e in run.evaluations]
        assert config.data.max_prompt_tokens + max([config.rollout.max_new_tokens, *lengths]) <= context
        assert all(choose_label(e.protocol, e.overrides, e.label) == e.protocol for e in run.evaluations)


@pytest.mark.parametrize(
    ("paper", "tables"),
    [
        ("entropy_dynamics", {"table1"}),
        ("entropy_dynamics_ppo", {"table2"}),
        ("flexible_control", {"table1"}),
        ("entropic", {"table1", "table2", "table3"}),
    ],
)
def test_every_published_row_gets_one_of_ours(paper, tables, workplace, tmp_path):
    for run in sweep(paper).runs:
        if run.config.model != "microsoft/phi-4":
            last = train_small(run)[-1]
            assert paper != "entropy_dynamics" or {"ledger/s_star", "ledger/s_centred", "ledger/covariance"} <= set(
                last
            )
            for arguments in run.goal.evaluations:
                evaluate(run.folder, arguments)
    cells = published_cells(paper, tmp_path)
    assert {table for table, _, _ in cells} == tables
    for row, sources in cells.items():
        assert [filled for source, filled in sources.items() if source.startswith("ours:")] == [sources["published"]], (
            row
        )


@pytest.mark.parametrize("paper", PAPERS)
def test_the_sweeps_have_the_published_settings(paper):
    index = read_yaml(ROOT / "experiments" / paper / "published" / "tables.yaml")
    settings = (index | index["tables"]["table1"])["settings"]
    for run in sweep(paper).runs:
        assert settings.items() <= dict(flatten(run.config.model_dump())).items()


@pytest.mark.parametrize("paper", PAPERS)
def test_every_ablation_trains(paper, workplace):
    runs = sweep(f"{paper}_ablations").runs
    for run in runs:
        train_small(run)
        for arguments in run.goal.evaluations:
            evaluate(run.folder, arguments)
    assert len({json.dumps([run.config.steps, run.config.method]) for run in runs}) == len(runs)


def test_phi4_is_also_scored_beyond_maths(workplace, tmp_path):
    runs = sweep("flexible_control").runs
    phi4 = [run for run in runs if run.config.model == "microsoft/phi-4"]
    # One run stands for all ten, whose methods train on the other models.
    assert [run.config.method for run in phi4] == [run.config.method for run in runs[: len(phi4)]]
    run = phi4[-1]
    train_small(run)

    def scored():
        assert analyse(["tables", str(run.folder), "--out", str(tmp_path)]) == 0
        return {line["benchmark"] for line in csv.DictReader((tmp_path / "scores.csv").read_text().splitlines())}

    *others, programs = run.goal.evaluations
    for arguments in others:
        evaluate(run.folder, arguments)
    assert {"math500", "gpqa", "mmlu_redux"} <= scored()
    try:
        Sandbox(Limits())
    except UserError as error:
        pytest.skip(str(error))
    evaluate(run.folder, programs)
    assert "livecodebench" in scored()


def test_overall_is_the_mean_of_all_six_sets_or_empty(tmp_path):
    def overall():
        assert analyse(["tables", str(tmp_path / "in"), "--out", str(tmp_path)]) == 0
        lines = csv.DictReader((tmp_path / "published-entropic-table1.csv").read_text().splitlines())
        return [float(n["value"]) for n in lines if n["benchmark"] == "overall" and n["source"].startswith("ours")]

    model = {"model": "Qwen/Qwen3-8B-Base", "sampling": SAMPLING | {"temperature": 0.6, "top_p": 0.95}}
    for name, samples in {"math500": 8, "olympiadbench": 8, "omni_math": 8, "aime24": 32, "aime25": 32}.items():
        write_eval(tmp_path / "in", [8, 0], None, name, samples, **model)
    assert overall() == []
    write_eval(tmp_path / "in", [32, 32], None, "amc", 32, **model)
    average, passed = (3 * 50 + 2 * 12.5 + 100) / 6, (5 * 50 + 100) / 6
    assert overall() == pytest.approx([average, passed, average - 45.5, passed - 68.3], abs=1e-3)


def test_the_estimate_counts_the_ledgers_gradient():
    config = sweep("entropy_dynamics").runs[0].config
    shape = find_shape(config.model, sweep("entropy_dynamics").shapes)
    without = load_config(None, config.model_dump(mode="json"), "ledger.every=0")
    extra = estimate(config, shape, 8).update - estimate(without, shape, 8).update
    assert extra == pytest.approx(4 * shape.parameters / 8 / GB)


def test_the_estimate_counts_the_whole_model_and_direction_that_probes_gather():
    config = sweep("entropy_dynamics").runs[0].config
    shape = find_shape(config.model, sweep("entropy_dynamics").shapes)
    probed = load_config(None, config.model_dump(mode="json"), "ledger.probes=32")
    extra = estimate(probed, shape, 8).update - estimate(config, shape, 8).update
    assert extra == pytest.approx((12 / 8 + 2 * 2) * shape.parameters / GB)


def test_the_estimate_counts_a_critics_weights_and_moments():
    config = sweep("entropy_dynamics_ppo").runs[0].config
    shape = find_shape(config.model, sweep("entropy_dynamics_ppo").shapes)
    without = config.model_copy(update={"method": {"name": "grpo"}})
    extra = estimate(config, shape, 16).update - estimate(without, shape, 16).update
    assert extra == pytest.approx(12 * shape.parameters / 16 / GB)


def test_open_reasoner_zeros_pairs_of_turns_load(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    pairs = [[{"from": "human", "value": n}, {"from": "assistant", "ground_truth": {"value": n * 2}}] for n in "12"]
    (tmp_path / "repo").mkdir()
    (tmp_path / "repo" / "train.json").write_text(json.dumps(pairs, indent=1))
    copy = dataclasses.replace(HUB_SETS["orz"], table=HubTable(str(tmp_path / "repo"), "default", "train"))
    monkeypatch.setitem(HUB_SETS, "orz", copy)
    assert load_problems("orz").problems == [Problem("1", "11"), Problem("2", "22")]
