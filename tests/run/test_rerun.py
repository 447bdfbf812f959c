"""A rerun loses nothing and changes nothing unasked."""

import json
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from tiny import read_metrics, read_weights, save_tiny_model, tiny_config

from rft import Observer, UserError, load_config, train
from rft.cli import main
from rft.plugins import plugin_digests
from rft.run.folder import RunFolder, checkpoints_of, read_record, step_of
from rft.run.stored import stored_config
from rft.training.resume import check_unchanged


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("helper", None)


class StopAt(Observer):
    def __init__(self, step):
        self.step = step

    def on_log(self, step):
        if step.metrics["step"] == self.step:
            signal.raise_signal(signal.SIGTERM)


class Scores(Observer):
    def __init__(self, *scores):
        self.scores = scores

    def after_updates(self, step):
        return {"eval/given/avg@1": self.scores[step.metrics["step"] - 1]}


def saved_steps(run="run"):
    return [step_of(path) for path in checkpoints_of(Path(run))]


def contents(run="run"):
    return {path: path.read_bytes() for path in Path(run).rglob("[!.]*") if path.is_file()}


def refusal(config, phrase):
    """Checks that it is refused with nothing changed, and returns the setting that the message offers."""
    before = contents(config.out)
    with pytest.raises(UserError, match=phrase) as error:
        train(config)
    assert contents(config.out) == before
    return shlex.split(re.search(r"accept_changes=\S+", str(error.value))[0])[0]


def test_settings_that_a_rerun_does_not_name_come_from_the_run(tiny_model, caplog):
    chosen = {"checkpoint": {"every": 1, "keep": 0}, "optim.warmup": 9, "log.samples": 3}
    chosen["method"] = {"name": "clip_b", "mu": 0.4, "advantage": "rloo", "filters": [{"name": "clip_v", "mu": 2}]}
    train(tiny_config(tiny_model, "run", chosen, "steps=2"))
    train(tiny_config(tiny_model, "run", "steps=3"))
    assert "checkpoint.keep=0" in caplog.text
    again = {"method": {"name": "clip_b", "advantage": "rloo", "filters": ["clip_v"]}, "log.samples": 16}
    train(tiny_config(tiny_model, "run", again))
    assert saved_steps() == [1, 2, 3, 4]
    assert stored_config(Path("run")) == tiny_config(tiny_model, "run", chosen, "log.samples=16")


@pytest.mark.parametrize(
    ("moved", "killed_by_an_older_release"),
    [("checkpoints", False), ("checkpoints/step-000003", False), ("checkpoints", True)],
)
def test_a_run_whose_checkpoint_is_away_is_not_rolled_back(tiny_model, moved, killed_by_an_older_release):
    config = tiny_config(tiny_model, "run", {"checkpoint.every": 1, "log.samples_every": 1})
    train(config, [StopAt(3)])
    if killed_by_an_older_release:
        Path("run/run.json").write_text('{"format": 1, "state": "running"}')
        with Path("run/metrics.jsonl").open("a") as file:
            file.write('{"step": 4}\n')
    shutil.move(f"run/{moved}", "away")
    before = contents()
    with pytest.raises(UserError, match="reached step 3, and has no checkpoint"):
        train(config)
    assert contents() == before
    shutil.move("away", f"run/{moved}")
    assert train(config).step == 4


def test_the_best_checkpoint_is_saved_and_kept_through_a_resume(tiny_model):
    settings = {"steps": 8, "checkpoint": {"every": 2, "keep": 2}, "eval.every": 1}
    scores = Scores(0.1, 0.2, 0.9, 0.5, 0.9, 0.4, 0.3, 0.2)
    train(tiny_config(tiny_model, "run", settings), [scores, StopAt(4)])
    train(tiny_config(tiny_model, "run", settings), [scores])
    assert saved_steps() == [3, 6, 8]
    assert Path("run/best").resolve().name == "step-000003"


@pytest.mark.parametrize("there", ["our link", "our link, copied", "an export", "a checkpoint", "a file", "a link"])
def test_only_our_own_best_is_replaced(tmp_path, there):
    folder, best = RunFolder(tiny_config("model", "run", "checkpoint.keep=0")), Path("run/best")
    for step in (1, 2):
        Path(f"run/checkpoints/step-{step}").mkdir(parents=True)
        Path(f"run/checkpoints/step-{step}/state.pt").touch()
    folder.record = {"format": 1}
    if there != "a checkpoint":  # that one is the user's own copy, in a run that has never had the link
        folder.finish([1])
    if there != "our link":
        best.unlink(missing_ok=True)
    match there:
        case "our link, copied" | "a checkpoint":
            shutil.copytree("run/checkpoints/step-1", best)
        case "an export":
            best.mkdir()
        case "a file":
            best.touch()
        case "a link":
            best.symlink_to(tmp_path / "elsewhere")
    before = best.lstat()
    folder.record = read_record(folder.path)
    folder.finish([2, 1])
    if there.startswith("our"):
        assert best.resolve().name == "step-2"
    else:
        assert (best.lstat().st_ino, best.lstat().st_mode) == (before.st_ino, before.st_mode)


def test_a_finished_run_can_drop_its_optimiser_state_and_still_be_exported(tiny_model):
    settings = {"checkpoint": {"every": 1, "keep_optimizer": False}}
    at_two = train(tiny_config(tiny_model, "two", "steps=2")).folder
    train(tiny_config(tiny_model, "run", settings), [Scores(0, 1, 0, 0)])
    assert saved_steps() == [2]
    slim, whole = (Path(run, "checkpoints/step-000002/__0_0.distcp").stat().st_size for run in ("run", "two"))
    assert slim < 0.4 * whole
    assert main(["export", "run/best", "exported"]) == 0
    torch.testing.assert_close(load_file("exported/model.safetensors"), load_file(at_two / "model/model.safetensors"))
    with pytest.raises(UserError, match="with its optimiser state"):
        train(tiny_config(tiny_model, "run", "steps=5"))
    with pytest.raises(UserError, match="has no optimiser state"):
        train(tiny_config(tiny_model, "branch", "init_from=run"))


@pytest.mark.parametrize("settings", ["lora.rank=2", "optim.kl=0.1"])
def test_a_changed_model_is_refused_on_a_resume_and_for_a_branch(settings):
    model = save_tiny_model(Path("model").resolve())
    train(tiny_config(model, "run", settings, "steps=1"))
    save_tiny_model(model, seed=1)
    accept = refusal(tiny_config(model, "run", "steps=2"), "no longer holds the weights")
    with pytest.raises(UserError, match=r"init_from: .* has other weights"):
        train(tiny_config(model, "branch", settings, "init_from=run"))
    assert train(tiny_config(model, "run", "steps=2", accept)).step == 2


@pytest.mark.parametrize("edited", ["reward.py", "helper.py", "method.py", "problems.csv"])
def test_edited_code_or_data_is_refused_until_that_edit_is_accepted(tiny_model, edited):
    Path("helper.py").write_text("def odd(text): return len(text) % 2\n")
    Path("reward.py").write_text("from helper import odd\ndef reward(completion, answer): return odd(completion)\n")
    Path("method.py").write_text("import rft\nclass Mine(rft.Filter):\n def keep(self, _, a): return a != 0\n")
    Path("problems.csv").write_text("question,answer\n1 + 1,2\n")
    settings = {"reward": "reward.py:reward", "method.filters": ["method.py:Mine"], "data.train": "problems.csv"}
    config = tiny_config(tiny_model, "run", settings)
    train(config, [StopAt(1)])

    def edit(number):
        with Path(edited).open("a") as file:
            file.write(f"{number} + 1,0\n")

    check_unchanged([config])
    edit(2)
    with pytest.raises(UserError, match=edited):
        check_unchanged([config])
    accept = refusal(config, edited)
    train(tiny_config(tiny_model, "run", settings, accept), [StopAt(2)])
    assert train(config).step == 4
    edit(3)
    refusal(config, edited)


def test_a_plugins_digests_follow_its_local_imports_alone():
    files = {
        "reward.py": "import json, torch, rft.config\nimport kit.a\ndef late():\n    from other import name",
        "kit/__init__.py": "",
        "kit/a.py": "from . import b\nfrom .c import name",
        "kit/b.py": "import kit.a",
        "kit/c.py": "not python (",
        "kit/unused.py": "",
        "other.py": "",
    }
    Path("kit").mkdir()
    for name, code in files.items():
        Path(name).write_text(code)
    expected = {"reward.py:f", "kit/__init__.py:", "kit/a.py:", "kit/b.py:", "kit/c.py:", "other.py:"}
    assert set(plugin_digests(["math", "reward.py:f"])) == expected


@pytest.mark.parametrize("schedule", ["optim.decay=0.5", {"method": {"name": "track", "target": [[0, 1], [1, 0.5]]}}])
def test_a_run_with_a_schedule_says_why_it_cannot_be_extended(tiny_model, schedule):
    train(tiny_config(tiny_model, "run", "steps=1", schedule))
    with pytest.raises(UserError, match=r"steps: 1 there, 2 now\n.* depends on the run's length"):
        train(tiny_config(tiny_model, "run", "steps=2", schedule))


def test_a_sweep_may_not_drop_a_choice_that_its_run_made(tiny_model):
    train(tiny_config(tiny_model, "run", "steps=1", "optim.warmup=3", "checkpoint.keep=0"))
    check_unchanged([tiny_config(tiny_model, "run", "steps=1", "optim.warmup=3"), tiny_config(tiny_model, "new")])
    with pytest.raises(UserError, match=r"optim\.warmup: 3 there, 0 now"):
        check_unchanged([tiny_config(tiny_model, "run", "steps=1")])


def test_a_sweep_may_not_drop_a_filter_or_its_option_even_after_a_resume(tiny_model):
    train(tiny_config(tiny_model, "run", "steps=1", {"method.filters": [{"name": "clip_b", "mu": 1.25}]}))
    train(tiny_config(tiny_model, "run", "steps=2"))
    for filters in ([], ["clip_b"]):
        with pytest.raises(UserError, match=r"method\.filters: .*1\.25"):
            check_unchanged([tiny_config(tiny_model, "run", "steps=2", {"method.filters": filters})])


@pytest.mark.parametrize("where", ["reward", "method"])
def test_an_exceptions_text_stays_out_of_the_run_folder(tiny_model, where):
    Path("mine.py").write_text(
        "import rft\nKEY = 'sk-' + 'secret'\n"
        "def reward(completion, answer): raise ValueError(KEY)\n"
        "class Mine(rft.GRPO):\n    def plan(self, rollout): raise ValueError(KEY)\n"
    )
    settings = {"reward": "reward=mine.py:reward", "method": "method.name=mine.py:Mine"}[where]
    with pytest.raises((UserError, ValueError), match="sk-secret"):
        train(tiny_config(tiny_model, "run", settings))
    assert "ValueError" in read_record(Path("run"))["error"]
    assert not any(b"sk-secret" in content for content in contents().values())


def test_each_seed_of_a_toy_task_has_its_own_warm_start():
    assert load_config("lab", "seed=3").warm_start_seed == 3


@pytest.mark.skipif(torch.cuda.is_available(), reason="it needs a machine without a GPU")
@pytest.mark.parametrize("grant", ["SLURM_JOB_GPUS", "CUDA_VISIBLE_DEVICES"])
def test_a_job_that_was_given_gpus_does_not_fall_to_the_cpu(tiny_model, monkeypatch, grant):
    monkeypatch.setenv(grant, "0")
    with pytest.raises(UserError, match=f"given GPUs \\({grant}=0\\)"):
        train(tiny_config(tiny_model, "run", "compute.device=auto"))
    monkeypatch.setenv(grant, "")
    assert train(tiny_config(tiny_model, "run", "compute.device=auto", "steps=1")).step == 1


def test_a_mix_draws_by_weight_logs_each_set_and_resumes_exactly(tiny_model):
    for name, size in {"a": 5, "b": 3}.items():
        rows = [{"prompt": f"{number} {'+' if name == 'a' else '-'} 1", "answer": "1"} for number in range(size)]
        Path(f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    mix = {"data": {"train": ["a.jsonl", "b.jsonl"], "weights": [3, 1]}, "steps": 5, "log.samples_every": 1}
    whole = train(tiny_config(tiny_model, "whole", mix)).folder
    train(tiny_config(tiny_model, "run", mix), [StopAt(2)])
    run = train(tiny_config(tiny_model, "run", mix)).folder
    assert (read_metrics(run), read_weights(run)) == (read_metrics(whole), read_weights(whole))

    drawn = []
    for row, path in zip(read_metrics(run), sorted(run.glob("samples/*")), strict=True):
        samples = [json.loads(line) for line in path.read_text().splitlines()]
        drawn += [sample["prompt"] for sample in samples[::4]]
        for name, sign, responses in (("a", "+", 12), ("b", "-", 4)):
            own = [sample for sample in samples if sign in sample["prompt"]]
            entropies = [value for sample in own for value in sample["entropy"]]
            assert len(own) == responses
            assert row[f"train/{name}/reward"] == pytest.approx(sum(sample["reward"] for sample in own) / responses)
            assert row[f"train/{name}/entropy"] == pytest.approx(sum(entropies) / len(entropies), abs=1e-3)
    assert [drawn.count(f"{number} + 1") for number in range(5)] == [3] * 5
