"""Sweeps on a real Slurm of two nodes on loopback, which these tests start and stop."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest
import yaml
from sweeping import AWKWARD, ROOT, held_pid, ran_from_a_snapshot, reward, standing, write_sweep
from tiny import read_metrics, read_weights, tiny_config

import rft
from rft.cli import main
from rft.run.folder import checkpoints_of
from rft.sweep.queue import jobs_named, slurm
from rft.sweep.records import Records
from rft.sweep.slurm import job_name

DEADLINE_S = 900
CLUSTER = ROOT / "slurm" / "local-cluster.sh"
SIGNAL_AT_START = """
import os, signal
if "SIGNAL_AT_START" in os.environ and "SLURM_RESTART_COUNT" not in os.environ:
    os.kill(os.getpid(), signal.SIGUSR2)
"""


@pytest.fixture(scope="module", autouse=True)
def cluster():
    if not shutil.which("slurmctld", path=f"{os.environ['PATH']}:/usr/sbin") or os.geteuid():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            "needs root, and `apt-get install slurm-wlm munge`"
        )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = 10000 + probe.getsockname()[1] % 3000 * 3
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        Path(folder).chmod(0o755)  # munge wants its socket within everyone's reach
        patch.setenv("SLURM_LOCAL_DIR", f"{folder}/cluster")
        patch.setenv("SLURM_LOCAL_PORT", str(port))
        patch.delenv("RFT_PROFILE", raising=False)
        try:
            patch.setenv("SLURM_CONF", slurm(str(CLUSTER), "up").strip())
            yield
        finally:
            subprocess.run([CLUSTER, "down"], check=True)


class Trial:
    """One sweep, whose runs each meet another fate. A scenario yields each condition that it waits for."""

    def __init__(self, folder, model):
        self.folder, self.model, self.out = folder, model, folder / "the sweep's runs"
        self.seen = {}
        (folder / "sitecustomize.py").write_text(SIGNAL_AT_START)
        profile = yaml.safe_load((ROOT / "slurm" / "local.yaml").read_text())
        profile["setup"].append(f"export PYTHONPATH={folder}")
        (folder / "profile.yaml").write_text(json.dumps(profile | {"analysis": {"sbatch": {"nodelist": "n1"}}}))
        self.arguments = ["--out", str(self.out), "--profile", str(folder / "profile.yaml")]

    def write(self, analysis):
        runs = {
            "blind": {"compute.device": "auto", "slurm": {"gpus": 1}},
            "cancelled": {"reward": reward("stuck")},
            "diverged": {"optim.lr": 1e20},
            "exhausted": {"slurm": {"max_requeues": 0, "sbatch": {"export": "ALL,SIGNAL_AT_START=1"}}},
            "killed": {
                "reward": reward("held"),
                "checkpoint.every": 1,
                "wandb.entity": AWKWARD,
                "eval": [{"data": ["countdown_test"], "samples": 2, "limit": 3}],
            },
            "limited": {
                "reward": reward("held_while_grading"),
                "slurm": {"warning_s": 900, "sbatch": {"export": "ALL,SIGNAL_AT_START=1"}},
            },
            "preempted": {
                "reward": reward("held"),
                "slurm": {"nodes": 2, "gpus_per_node": 1, "sbatch": {"nodelist": "n[1-2]"}},
            },
        }
        if not analysis:  # a second submission would take these up as well
            del runs["blind"], runs["cancelled"], runs["diverged"], runs["exhausted"]
        resources = {"timeout_min": 60, "sbatch": {"nodelist": "n1"}}
        return str(write_sweep(self.folder, self.model, runs=runs, slurm=resources, analysis=analysis))

    def play(self):
        command = ["sbatch", "--wait", "-w", "n1", "-o", "submit.log", ROOT / "slurm" / "sweep.sbatch"]
        submitted = subprocess.run(
            [*command, self.write(analysis=True), *self.arguments],
            cwd=self.folder,
            env=os.environ | {"RFT_PYTHON": sys.executable},
            timeout=DEADLINE_S,
        )
        assert submitted.returncode == 0, (self.folder / "submit.log").read_text()
        names = ("blind", "cancelled", "diverged", "exhausted", "killed", "limited", "preempted")
        self.runs = {name: self.out / f"{name}_seed0" for name in names}
        self.jobs = {name: Records(run).job().id for name, run in self.runs.items()}
        waits = {getattr(self, name)(self.runs[name], self.jobs[name]): lambda: True for name in names}
        waits[self.analysis()] = lambda: True
        deadline = time.monotonic() + DEADLINE_S
        while waits:
            assert time.monotonic() < deadline, [standing(run) for run in self.runs.values()]
            for scenario, condition in list(waits.items()):
                if condition():
                    waits[scenario] = next(scenario, None)
            waits = {scenario: condition for scenario, condition in waits.items() if condition}
            time.sleep(0.5)

    def ended(self, run):
        return standing(run).state in ("finished", "failed", "stopped")

    def restarts(self, job):
        return int(re.search(r"Restarts=(\d+)", slurm("scontrol", "show", "job", job))[1])

    def diverged(self, run, job):
        yield lambda: self.ended(run)
        self.seen["diverged"] = self.restarts(job)

    def exhausted(self, run, job):
        yield lambda: self.ended(run)

    blind = exhausted

    def cancelled(self, run, job):
        yield lambda: held_pid(run) or self.ended(run)
        slurm("scancel", job)
        yield lambda: self.ended(run)
        self.seen["cancelled"] = self.restarts(job)

    def killed(self, run, job):
        yield lambda: held_pid(run) or self.ended(run)
        psutil.Process(held_pid(run)).parent().send_signal(signal.SIGKILL)
        yield lambda: self.ended(run)
        self.seen["killed"] = standing(run)
        assert main(["sweep", self.write(analysis=False), *self.arguments]) == 0
        yield lambda: self.ended(run)

    def limited(self, run, job):
        yield lambda: held_pid(run) or self.ended(run)
        self.seen["restarts at start-up"] = self.restarts(job)
        # The limit is now nearer than the warning, which Slurm sends when it next looks at the time.
        slurm("scontrol", "update", f"job={job}", "timelimit=15")
        yield lambda: self.restarts(job) == 2 or self.ended(run)
        slurm("scontrol", "update", f"job={job}", "timelimit=60")
        yield lambda: self.ended(run)
        self.seen["limited"] = self.restarts(job)

    def preempted(self, run, job):
        yield lambda: (held_pid(run, 0) and held_pid(run, 1)) or self.ended(run)
        self.seen["nodes"] = [psutil.Process(held_pid(run, rank)).environ()["SLURMD_NODENAME"] for rank in (0, 1)]
        slurm("sbatch", "-p", "urgent", "-w", "n2", "--exclusive", "-o", "/dev/null", "--wrap", "true")
        yield lambda: self.ended(run)
        self.seen["preempted"] = self.restarts(job)

    def analysis(self):
        name = job_name(self.out)
        yield lambda: not any(e.live for e in (jobs_named(name) | jobs_named(f"{name}-analysis")).values())


@pytest.fixture(scope="module")
def trial(cluster, tmp_path_factory, tiny_model):
    trial = Trial(tmp_path_factory.mktemp("slurm"), tiny_model)
    trial.play()
    return trial


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny_model):
    return rft.train(tiny_config(tiny_model, tmp_path_factory.mktemp("unbroken"))).folder


def saved_steps(run):
    return [int(path.name.removeprefix("step-")) for path in checkpoints_of(run)]


def test_a_sweep_sent_with_sbatch_ends_with_its_analysis_despite_a_failed_run(trial):
    failed = standing(trial.runs["diverged"])
    assert (failed.state, trial.seen["diverged"]) == ("failed", 0)
    assert failed.note.startswith("the run diverged at step 1")
    report = trial.out / "analysis" / "report.html"
    for name in ("limited", "preempted"):
        assert standing(trial.runs[name]).state == "finished"
        assert report.stat().st_mtime > (trial.runs[name] / "run.json").stat().st_mtime


def test_a_warning_at_start_up_and_one_at_the_time_limit_each_cost_a_requeue_and_nothing_else(trial, unbroken):
    run = trial.runs["limited"]
    assert (trial.seen["restarts at start-up"], trial.seen["limited"]) == (1, 2)
    assert saved_steps(run) == [2, 4]
    assert read_metrics(run) == read_metrics(unbroken)
    assert read_weights(run) == read_weights(unbroken)


def test_a_job_that_asked_for_a_gpu_and_finds_none_fails(trial):
    blind = standing(trial.runs["blind"])
    assert (blind.state, blind.metrics) == ("failed", {})
    assert "no CUDA device" in blind.note


def test_requeues_have_a_limit(trial):
    exhausted = standing(trial.runs["exhausted"])
    assert exhausted.state == "failed"
    assert "max_requeues" in exhausted.note


def test_a_run_on_two_nodes_survives_preemption(trial, unbroken):
    run = trial.runs["preempted"]
    assert trial.seen["nodes"] == ["n1", "n2"]
    assert trial.seen["preempted"] == 1
    assert saved_steps(run) == [2, 4]
    assert read_metrics(run) == [pytest.approx(row, rel=1e-3, abs=1e-5) for row in read_metrics(unbroken)]


def test_a_killed_run_shows_as_failed_and_only_it_is_submitted_again(trial, unbroken):
    run, killed = trial.runs["killed"], trial.seen["killed"]
    assert (killed.state, killed.metrics["step"]) == ("failed", 1)
    assert "Killed" in killed.note
    assert [name for name, run in trial.runs.items() if Records(run).job().id != trial.jobs[name]] == ["killed"]
    assert standing(run).state == "finished"
    assert read_metrics(run) == read_metrics(unbroken)
    assert list(run.glob("evals/*/countdown_test_first3.json"))


def test_a_cancelled_run_is_not_requeued_and_no_process_outlives_its_job(trial):
    assert (standing(trial.runs["cancelled"]).state, trial.seen["cancelled"]) == ("stopped", 0)
    processes = psutil.process_iter(["environ", "cmdline"])
    ours = [p.info for p in processes if str(trial.out) in (p.info["environ"] or {}).get("PYTHONPATH", "")]
    assert [info["cmdline"] for info in ours] == []


def test_runs_use_the_snapshot_and_get_their_values_as_text(trial):
    assert ran_from_a_snapshot(trial.runs["killed"])
    assert yaml.safe_load((trial.runs["killed"] / "config.yaml").read_text())["wandb"]["entity"] == AWKWARD
    assert not list(trial.folder.rglob("pwned"))


def test_arrays_are_split_at_the_limit_and_live_runs_are_not_submitted_twice(tmp_path, tiny_model):
    resources = {"sbatch": {"hold": True, "comment": AWKWARD}}
    file, out = write_sweep(tmp_path, tiny_model, seeds=[*range(6)], slurm=resources), tmp_path / "out"
    for _ in range(2):
        assert main(["sweep", str(file), "--out", str(out)]) == 0
    jobs = [Records(out / f"run_seed{seed}").job().id for seed in range(6)]
    assert sorted(jobs) == sorted(jobs_named(job_name(out)))
    assert [job.partition("_")[2] for job in jobs] == ["0", "1", "2", "3", "0", "1"]
    assert (standing(out / "run_seed5").state, standing(out / "run_seed5").note) == ("queued", "JobHeldUser")
    assert "$(touch pwned)" in slurm("scontrol", "show", "job", jobs[0])


def test_gpus_and_cpus_are_asked_for_once_and_runs_wait_for_their_data(tmp_path, tiny_model):
    (tmp_path / "site.yaml").write_text(
        "sbatch: {hold: true, gres: 'gpu:2', cpus_per_gpu: 3}\nanalysis.sbatch.hold: true"
    )
    stages = {"prepare": {"easy": {"data": "countdown_dev", "pass_rate": [0, 1]}}, "set": {"data.train": "easy"}}
    file, out = write_sweep(tmp_path, tiny_model, **stages), tmp_path / "out"
    assert main(["sweep", str(file), "--out", str(out), "--profile", str(tmp_path / "site.yaml")]) == 0
    pool, filtered, run = (Records(out / name).job().id for name in ("data_easy", "filtered_easy", "run_seed0"))
    assert f"Dependency=afterok:{pool}(" in slurm("scontrol", "show", "job", filtered)
    shown = slurm("scontrol", "show", "job", run)
    assert all(words in shown for words in (f"afterok:{filtered}(", "NumTasks=2 ", "gpu:3", "gpu:2"))
    assert "cpus-per-task" not in (out / ".sweep/slurm" / f"{run}_submission.sh").read_text()


def test_a_refused_submission_records_nothing(tmp_path, tiny_model, capsys):
    file = write_sweep(tmp_path, tiny_model, seeds=[0, 1], slurm={"partition": "nowhere"})
    assert main(["sweep", str(file), "--out", str(tmp_path / "out")]) == 2
    assert "invalid partition" in capsys.readouterr().err
    refused = standing(tmp_path / "out" / "run_seed0")
    assert (refused.state, refused.job) == ("pending", None)
