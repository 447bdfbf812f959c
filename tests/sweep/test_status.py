"""`rft status`, on folders that no sweep made. The states of sweeps are tested with their launchers."""

import json
import subprocess
import sys

import filelock
import pytest

from rft.cli import main
from rft.sweep.records import Goal, Records, SlurmJob

METRICS = '{"step": 1, "reward": 0.1, "entropy": 2}\n{"step": 2, "reward": 0.25, "entropy": null}\n{"step": 3, "re'


def write_run(run, state, **fields):
    run.mkdir(parents=True)
    (run / "run.json").write_text(json.dumps({"format": 1, "state": state, "step": 2, **fields}))
    (run / "metrics.jsonl").write_text(METRICS)
    return run


def status(folder, capsys):
    assert main(["status", str(folder)]) == 0
    return [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[1:]]


def test_each_run_gets_a_line_with_its_state_and_cause(tmp_path, capsys):
    write_run(tmp_path / "a", "finished")
    write_run(tmp_path / "b", "failed", error="[bold]no\nroom\x1b[2J")
    write_run(tmp_path / "c", "running")
    (write_run(tmp_path / "d", "stopped") / "run.json").write_text("{")
    live = write_run(tmp_path / "nested" / "e", "running")
    with filelock.FileLock(live / ".lock"):
        assert status(tmp_path, capsys) == [
            "a finished 2 0.250 - - -",
            r"b failed 2 0.250 - - - [bold]no room\x1b[2J",
            "c failed 2 0.250 - - - its process is gone, and recorded no cause",
            f"d unreadable 0 - - - - {tmp_path}/d/run.json is damaged, or was not written by rft",
            "nested/e running 2 0.250 - - -",
        ]


def test_without_slurm_a_job_is_unknown_and_not_failed(tmp_path, capsys, monkeypatch):
    run = write_run(tmp_path / "a", "running")
    Records(run).set_job(SlurmJob("7_0", "name"))
    monkeypatch.setenv("PATH", str(tmp_path))
    assert status(run, capsys) == ["a unknown 2 0.250 - 7_0 - Slurm cannot be asked about its job"]


def test_the_time_left_comes_from_the_latest_steps(tmp_path, capsys):
    running, queued = write_run(tmp_path / "a", "running"), tmp_path / "b"
    (running / "metrics.jsonl").write_text('{"step": 1, "time/step": 100}\n{"step": 2, "time/step": 140}\n')
    for run in (running, queued):
        Records(run).prepare(None, Goal(62, []))
    Records(queued).waiting.touch()
    with filelock.FileLock(running / ".lock"), filelock.FileLock(tmp_path / ".sweep/runs/.lock"):
        assert main(["status", str(tmp_path)]) == 0
    output = capsys.readouterr()
    assert [line.split()[-1] for line in output.out.splitlines()[1:]] == ["2h00m", "-"]
    assert "about 4h04m of training left at 1 at a time" in output.err


def test_a_sweep_stored_before_there_were_stages_is_read(tmp_path, capsys):
    goal = json.dumps({"steps": 2, "evaluations": [["--data", "aime24"]]})
    for name in "ab":
        records = Records(write_run(tmp_path / name, "finished"))
        records.folder.mkdir(parents=True)
        (records.folder / "goal.json").write_text(goal)
    (tmp_path / "a/evals").mkdir()
    (tmp_path / "a/evals/.sweep.json").write_text(goal)
    assert status(tmp_path, capsys) == [
        "a finished 2 0.250 - - -",
        "b stopped 2 0.250 - - - trained, and not yet evaluated",
    ]


@pytest.mark.parametrize(("name", "message"), [("absent", "is not a folder"), (".", "holds no run")])
def test_a_folder_without_runs_is_a_mistake(tmp_path, capsys, name, message):
    assert main(["status", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err


def test_it_needs_no_torch_and_writes_nothing(tmp_path):
    write_run(tmp_path / "a", "running")
    before = set(tmp_path.rglob("*"))
    script = "import sys, rft.cli; sys.exit(rft.cli.main(sys.argv[1:]) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, "status", tmp_path]).returncode == 0
    assert set(tmp_path.rglob("*")) == before
