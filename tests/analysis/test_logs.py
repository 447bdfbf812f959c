"""Other trainers' logs: real ones, a real TRL run in each of its three forms, and the shapes that people bring."""

import gzip
import io
import json
import tracemalloc
from contextlib import redirect_stderr, redirect_stdout

import numpy as np
import pytest
from in_trl import trl_trainer
from synthetic_runs import write_lines

from analysis.arms import group_arms
from analysis.cli import main
from analysis.logs.readers import _console
from analysis.runs import UserError, load_runs
from analysis.trends import trends

RAY = "\x1b[36m(TaskRunner pid=7)\x1b[0m "


def logged(*paths, mapping=()):
    """Each run's metrics, by key and step."""
    runs = load_runs(paths, mapping)
    return {run.method: {key: run.series(key).to_dict() for key in run.metrics} for run in runs}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    data = text if isinstance(text, bytes) else text.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


@pytest.fixture(scope="module")
def trl_run(tiny_model, tmp_path_factory):
    """Its folder, with `console.log` beside it, and its history as TRL kept it."""
    out = tmp_path_factory.mktemp("trl") / "their_run"
    changes = {"max_steps": 6, "logging_steps": 2, "save_strategy": "steps", "save_steps": 4, "disable_tqdm": False}
    changes["report_to"] = "tensorboard"
    with out.with_name("console.log").open("w", newline="") as file, redirect_stdout(file), redirect_stderr(file):
        trainer = trl_trainer(tiny_model, out, {"name": "entropic", "target": 1.0}, **changes)
        # As if it had been given a set to evaluate on.
        trainer.args.eval_strategy, trainer.args.eval_steps, trainer.args.eval_on_start = "steps", 3, True
        trainer.eval_dataset = trainer.train_dataset.select(range(4))
        trainer.train()
    return out, trainer.state.log_history


def test_real_logs_are_imported_with_their_values(benchmark_files, tmp_path):
    real_logs = benchmark_files / "logs"
    assert main(["import", *map(str, real_logs.iterdir()), "--out", str(tmp_path)]) == 0
    runs = logged(tmp_path)
    assert runs == logged(*real_logs.iterdir())
    verl = runs["verl_qwen2_7b"]
    assert list(verl["entropy"]) == list(range(1, 211))
    assert (verl["entropy"][1], verl["entropy"][210], verl["eval/gsm8k/reward"][210]) == (0.354, 0.012, 0.879)
    for name, entropy, accuracy in (("qwen3_06b_plain", 2.614523, 33.0), ("qwen3_06b_clip", 0.142097, 41.6)):
        assert (runs[name]["entropy"][500], runs[name]["eval/acc"][500]) == (entropy, accuracy)


@pytest.mark.parametrize("form", ["their_run", "their_run/runs", "console.log"])
def test_a_run_inside_trl_opens_with_no_flag_in_each_form(trl_run, form):
    out, history = trl_run
    (run,) = logged(out.parent / form).values()
    keys = {"entropy": "entropy", "reward": "reward", "eval/reward": "eval_reward", "control/alpha": "control/alpha"}
    for ours, theirs in keys.items():
        # The console has four digits.
        assert run[ours] == pytest.approx({row["step"]: row[theirs] for row in history if theirs in row}, rel=1e-3)
    assert (list(run["entropy"]), list(run["eval/reward"])) == ([2, 4, 6], [0, 3, 6])


def test_trls_dicts_without_their_bars_get_no_guessed_steps(trl_run, tmp_path):
    lines = trl_run[0].with_name("console.log").read_text().splitlines()
    dicts, bars = ([line for line in lines if ("'epoch'" in line) == is_dict] for is_dict in (True, False))
    # Standard output alone, and standard output that was buffered until the end.
    for kept in (dicts, [*bars, *dicts, bars[-1]]):
        path = write(tmp_path / "job.out", "\n".join(kept))
        with pytest.raises(UserError, match="--map step=count"):
            logged(path)
        assert list(logged(path, mapping=["step=count"])["job"]["entropy"]) == [1, 2, 3]


@pytest.mark.parametrize("name", ["run.log", "run.log.gz"])
@pytest.mark.parametrize("entropy", ["actor/entropy", "actor/entropy_loss"])
def test_verls_console_with_noise_and_a_restart(tmp_path, caplog, name, entropy):
    lines = [
        "step:0 - val-core/openai/gsm8k/acc/mean@4:np.float64(0.25) - val-aux/openai/gsm8k/reward/std@4:0.1",
        f"step:1 - {entropy}:np.float64(0.9) - critic/score/mean:0.5 - critic/rewards/mean:0.4 - actor/lr(1e-4):1e-06",
        "[response] First step:99999999999 - entropy:5",
        f"step:2 - {entropy}:8.0 - critic/score/mean:nan",
        f"step:3 - {entropy}:7.0",
        f"step:4 - {entropy}:6.0",
        f"Training Progress:  5%|x| 1/20 [00:01<00:09]\rstep:2 - {entropy}:0.8 [repeated 2x across cluster]",
        f"step:3 - {entropy}:7e-01 - critic/score/mean:-0.25",
    ]
    path = write(tmp_path / name, "".join(f"{RAY}{line}\n" for line in lines).encode() + b"\xff\xfe")
    assert logged(path)["run"] == {
        "entropy": {1: 0.9, 2: 0.8, 3: 0.7},
        "reward": {1: 0.5, 3: -0.25},
        "eval/gsm8k/avg@4": {0: 0.25},
    }
    assert "went back to step 2" in caplog.text
    assert group_arms(load_runs([path]))[0].label == f"run (verl: {entropy})"


def test_a_restart_drops_the_later_values_of_every_key(tmp_path):
    scores = {2: " - val-core/x/acc/mean@1:0.1", 5: " - val-core/x/acc/mean@1:0.9"}
    lines = [f"step:{step} - actor/entropy:1{scores.get(step, '')}\n" for step in (1, 2, 3, 4, 5, 3, 4)]
    run = logged(write(tmp_path / "run.log", "".join(lines)))["run"]
    assert (list(run["entropy"]), run["eval/x/avg@1"]) == ([1, 2, 3, 4], {2: 0.1})


def test_verls_file_logger_with_a_torn_last_line(tmp_path, caplog):
    rows = [{"step": step, "data": {"actor/entropy": 1 / step, "val/test_score/math": 0.5}} for step in (1, 2)]
    path = write(tmp_path / "run.jsonl", "".join(json.dumps(row) + "\n" for row in rows) + '{"step": 3, "da')
    assert logged(path)["run"] == {"entropy": {1: 1, 2: 0.5}, "eval/test_score/math": {1: 0.5, 2: 0.5}}
    assert "first line 3" in caplog.text


def test_tensorboards_downloads_join_by_the_run_in_their_names(tmp_path):
    names = {"run-grpo-tag-actor_entropy": 0.5, "run-grpo-tag-critic_score_mean": 0.25, "my_entropy": 2, "a": 3}
    paths = [
        write(tmp_path / f"{name}.csv", f"Wall time,Step,Value\n1.7e9,10,{value}\n") for name, value in names.items()
    ]
    assert logged(*paths[:3]) == {
        "grpo": {"entropy": {10: 0.5}, "reward": {10: 0.25}},
        "my_entropy": {"entropy": {10: 2}},
    }
    assert logged(paths[3], mapping=["entropy=Value"]) == {"a": {"entropy": {10: 3}}}


def test_wandbs_exports_give_a_run_each_and_seeds_form_an_arm(tmp_path):
    runs = ["lr - 3_seed0", "lr - 3_seed1"]
    paths = []
    for key in ("train/entropy", "train/reward"):
        columns = [f'"{run} - {own}{end}"' for run in runs for own in ("_step", key) for end in ("", "__MIN", "__MAX")]
        rows = [
            '"5","1","1","1","0.5","0","9","","","","","",""',
            '"10","3","3","3","0.25","0","9","2","2","2","1","0","9"',
        ]
        paths.append(
            write(
                tmp_path / f"export {len(paths)}.csv", "\n".join([",".join(['"train/global_step"', *columns]), *rows])
            )
        )
    assert logged(*paths) == {
        runs[0]: {key: {5: 0.5, 10: 0.25} for key in ("entropy", "reward")},
        runs[1]: {key: {10: 1} for key in ("entropy", "reward")},
    }
    (arm,) = group_arms(load_runs(paths))
    assert (arm.label, len(arm.runs)) == ("lr - 3 (wandb: train/entropy)", 2)


@pytest.mark.parametrize(
    "text",
    [
        "step,entropy,reward\n1,0.5,\n2,0.25,1\n",
        '\ufeff"Step";"Entropy";"Reward";\r\n\r\n2.0; 0.25;1;\r\n1;5E-01;NA;\r\n;;;\r\n',
        "\tstep\tentropy\treward\tnote\n0\t1\t0.5\n\tstep\tentropy\treward\tnote\n1\t2\t9\t9\n2\t2\t0.25\t1\ta, b",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    assert logged(write(tmp_path / "run.csv", text))["run"] == {"entropy": {1: 0.5, 2: 0.25}, "reward": {2: 1}}


@pytest.mark.parametrize(("column", "names"), [("Run", ("log-0", "log-1")), ("seed", ("log-seed0", "log-seed1"))])
def test_a_file_of_several_runs_is_split(tmp_path, column, names):
    rows = [{column: run, "step": step, "entropy": run + 1} for step, run in ((1, 0), (1, 1), (2, 0))]
    write_lines(tmp_path / "log.jsonl", rows)
    write(tmp_path / "log.csv", "\n".join(",".join(map(str, cells)) for cells in [rows[0], *map(dict.values, rows)]))
    expected = {names[0]: {"entropy": {1: 1, 2: 1}}, names[1]: {"entropy": {1: 2}}}
    assert logged(tmp_path / "log.csv") == logged(tmp_path / "log.jsonl") == expected


def test_map_names_any_key_and_may_differ_by_log(tmp_path):
    table = write(tmp_path / "a.csv", "t,H,entropy,kl\n1,2,3,4\n")
    write_lines(tmp_path / "b.jsonl", [{"step": 1, "policy": {"h": 5}}])
    mapping = ["step=t", "entropy=H", "entropy=policy/h", "drift=kl"]
    assert logged(table, tmp_path / "b.jsonl", mapping=mapping) == {
        "a": {"entropy": {1: 2}, "drift": {1: 4}},
        "b": {"entropy": {1: 5}},
    }


@pytest.mark.parametrize(
    ("name", "text", "flags", "message"),
    [
        ("a.csv", "step,token_entropy,seq_entropy\n1,2,3", "", "--map entropy=KEY, from: token_entropy, seq_entropy"),
        ("a.csv", "step,H,entropy_coef\n1,2,3", "", "--map entropy=KEY, from: entropy_coef, H"),
        ("a.csv", "lr,step,entropy\n1,1,2\n1,2,2\n2,1,3", "", "several values of entropy at step 1"),
        ("a.jsonl", '{"step": 1, "entropy": 1}\n{"step": 1, "entropy": 2}', "", "tells them apart `run`"),
        ("a.log", "{'loss': 1, 'H': 2, 'epoch': 1}\n 5%|x| 1/20 [00:01]", "", "--map entropy=KEY, from: loss, H"),
        ("a.csv", "t,entropy\n1,2", "", "--map step=KEY, from: entropy, t"),
        ("a.csv", "step,entropy\n1,2", "--map entropy=H", "no log has the key H. There are: step, entropy"),
        ("a.csv", "step,entropy\n1,2", "--map entropy", "write OURS=THEIRS"),
        ("a.csv", "step;entropy\n1;2\n2;0,5", "", "line 3 has '0,5' for entropy"),
        ("a.csv", "step,entropy\n1,0,5", "", "line 2 has 3 cells"),
        ("a.csv", "step,entropy\n0.5,1", "", "line 2 has '0.5' for step"),
        ("a.csv", "step,entropy,entropy\n1,2,3", "", "two columns are called 'entropy'"),
        ("a.csv", "My run\nstep,entropy\n1,2", "", "its first line must name the columns"),
        ("a.csv", "step,entropy\n1,2".encode("utf-16"), "", "not UTF-8"),
        ("a.json", '{"step": 1}', "", "no log_history"),
        ("a.log", "nothing of use", "", "has no metrics"),
        ("events.out.tfevents.1", "damaged " * 9, "", "events.out.tfevents.1"),
    ],
)
def test_a_log_that_is_unclear_gives_status_2_and_the_cause(tmp_path, capsys, name, text, flags, message):
    assert main(["import", str(write(tmp_path / name, text)), "--out", str(tmp_path / "out"), *flags.split()]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_import_says_what_it_took_and_replaces_only_its_own(tmp_path, capsys):
    first, second = (write(tmp_path / folder / "log.csv", "step,entropy_avg,R\n1,2,3") for folder in "ab")
    out = ["--out", str(tmp_path / "out")]
    assert [main(["import", str(path), *out]) for path in (first, first, second)] == [0, 0, 2]
    said = capsys.readouterr().err
    assert "entropy=entropy_avg" in said and "--map reward=KEY: R" in said and "was not imported from" in said
    assert main(["import", str(first), str(second), *out]) == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["a-log", "b-log", "log"]


def test_text_from_a_log_stays_text(tmp_path, capsys):
    name = "=../../<script>$x$\x1b[2J"
    path = write(tmp_path / "export.csv", f"Step,{name} - entropy\n1,2\n2,1")
    assert main(["import", str(path), "--out", str(tmp_path / "runs")]) == 0
    assert len(list((tmp_path / "runs").glob("*/metrics.jsonl"))) == 1
    for command in ("tables", "report"):
        assert main([command, str(path), "--out", str(tmp_path)]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert (tmp_path / "trends.csv").read_text().splitlines()[1].startswith("'=")
    assert "\x1b" not in "".join(capsys.readouterr())


def test_a_log_is_never_held_whole(tmp_path):
    others = " - ".join(f"perf/other_{number}:0.123456789" for number in range(40))
    lines = [f"step:{step} - actor/entropy:0.5 - {others}\n" + "noise " * 3000 + "\n" for step in range(500)]
    path = write(tmp_path / "big.log", "".join(lines) + "x" * 10_000_000)
    tracemalloc.start()
    (run,) = load_runs([path])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(run.series("entropy")) == 500 and peak < path.stat().st_size / 3


def test_trls_console_is_a_stream():
    text = "{'loss': 1, 'entropy': 2, 'epoch': 1}\n 5%|x| 7/20 [00:01]\n" * 100
    file = io.StringIO(text)
    assert next(_console(file)).values["step"] == 7
    assert file.tell() < len(text) / 10


def test_the_statement_of_a_fall_and_of_the_gain_before_it(tmp_path):
    steps = np.arange(1, 301)
    entropy = np.interp(steps, [1, 106], [1.0, 0.2])  # nine tenths of the way at 95.5
    scores = {1: 20, 90: 50, 200: 70, 300: 60}
    rows = [{"step": int(s), "entropy": h, "val_acc": scores.get(s)} for s, h in zip(steps, entropy, strict=True)]
    write_lines(tmp_path / "falls.jsonl", rows)
    write_lines(tmp_path / "rises.jsonl", [row | {"entropy": 2 - row["entropy"]} for row in rows])
    falls, rises = trends(group_arms(load_runs([tmp_path / "falls.jsonl", tmp_path / "rises.jsonl"])))
    assert falls.sentences == [
        "Entropy was 1 at step 1 and 0.2 at step 300. Smoothed, it fell by 80%, from 1 to 0.2, and nine tenths of "
        "that by step 96.",
        "eval/acc was 20 at step 1 and 60 at step 300, with a best of 70 at step 200. By step 90 it was 50: 75% of "
        "its gain had come.",
    ]
    assert "from 1 to 1.8, and never fell" in rises.sentences[0] and "gain" not in rises.sentences[1]
