import subprocess
import sys

import pytest
import yaml
from tiny import read_metrics, tiny_config, tiny_settings

import rft


class Diary(rft.Observer):
    def __init__(self):
        self.calls = []

    def start(self, trainer):
        self.calls.append(f"start after {len(trainer.history)}")

    def before_updates(self, batch):
        self.calls.append("before")

    def on_gradient(self, trace):
        self.calls.append("gradient")

    def after_updates(self, step):
        return {"longest": step.batch.rollout.length.max()}

    def on_log(self, step):
        self.calls.append(f"log {step.metrics['step']}")
        if step.metrics["step"] == 3:
            raise KeyError

    def close(self, failed):
        self.calls.append(f"failed: {failed}")


def test_a_users_observer_is_called_at_each_point_and_its_metrics_are_logged(tiny_model, tmp_path):
    diary = Diary()
    rft.train(tiny_config(tiny_model, tmp_path, "steps=1", "optim.updates=2"), [diary])
    assert diary.calls == ["start after 0", "before", "gradient", "gradient", "log 1", "failed: False"]
    assert read_metrics(tmp_path)[0]["longest"] == 8
    with pytest.raises(KeyError):
        rft.train(tiny_config(tiny_model, tmp_path), [diary])
    assert (diary.calls[6], diary.calls[-1]) == ("start after 1", "failed: True")


def test_a_plain_run_imports_no_instrument_sweep_or_sandbox(tiny_model, tmp_path):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(tiny_settings(tiny_model, tmp_path / "run")))
    program = "import sys, rft.cli; assert rft.cli.main(['train', sys.argv[1]]) == 0; print(*sys.modules)"
    command = [sys.executable, "-c", program, tmp_path / "run.yaml"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    unused = ("instruments", "why", "sweep", "diagnostics", "evaluation", "reward.code.sandbox", "training.sensitivity")
    assert "rft.training.trainer" in modules
    assert [name for name in modules if name.startswith(tuple(f"rft.{part}" for part in unused))] == []
