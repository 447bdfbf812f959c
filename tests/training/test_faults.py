"""Each fault is planted, is named, and costs nothing that a resume cannot make again."""

import contextlib
import json
import math
import os
import random
import resource
import shutil
import subprocess
import sys

import pytest
import torch.distributed.checkpoint as dcp
import yaml
from tiny import read_metrics, read_weights, tiny_config, tiny_settings

from rft import UserError, train
from rft.api import open_trainer
from rft.cli import main
from rft.run.checkpoints import load_checkpoint
from rft.run.folder import checkpoints_of, read_jsonl, read_record

FAULTY = __file__.replace("training/test_faults.py", "support/faults.py")
SETTINGS = {
    "method.name": f"{FAULTY}:Faulty",
    "checkpoint": {"every": 1, "keep": 1},
}


@pytest.fixture(scope="module")
def unbroken(tiny_model, tmp_path_factory):
    return train(tiny_config(tiny_model, tmp_path_factory.mktemp("unbroken"), SETTINGS)).folder


@pytest.fixture(scope="module")
def stopped(tiny_model, tmp_path_factory):
    """With checkpoints of steps 2 and 3."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAULT", "stop at 3")
        return train(tiny_config(tiny_model, tmp_path_factory.mktemp("stopped"), SETTINGS)).folder


@pytest.fixture
def run(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "run")


@pytest.fixture
def go(tiny_model, monkeypatch):
    def launch(run, *overrides, fault=""):
        monkeypatch.setenv("FAULT", fault)
        return train(tiny_config(tiny_model, run, SETTINGS, *overrides))

    return launch


@pytest.fixture
def resumes(go, unbroken):
    def check(run):
        go(run)
        assert (read_metrics(run), read_weights(run)) == (read_metrics(unbroken), read_weights(unbroken))
        assert [path.name for path in checkpoints_of(run)] == ["step-000004"]
        assert not list(run.rglob("*.partial"))

    return check


def saved_steps(run):
    return [int(path.name[-1]) for path in checkpoints_of(run)]


@pytest.mark.parametrize("cause", ["logits", "advantages", "loss", "gradient", "weights"])
def test_a_diverged_run_fails_and_keeps_its_last_good_checkpoint(run, go, resumes, cause):
    """At the last step, which no later one would show up."""
    with pytest.raises(UserError, match=f"(?s)step 4: NaN or overflow in the {cause}.*init_from=.*step-000003"):
        go(run, fault=f"{cause} at 4")
    assert read_record(run)["state"] == "failed"
    assert (saved_steps(run), (run / "model").exists()) == ([2, 3], False)
    resumes(run)


def test_a_huge_learning_rate_fails_at_once_and_can_be_corrected(tiny_model, tmp_path, capsys):
    run, file = tmp_path / "run", tmp_path / "run.yaml"
    file.write_text(yaml.safe_dump(tiny_settings(tiny_model, run)))
    for _ in range(2):
        assert main(["train", str(file), "optim.lr=1e20"]) == 2
    assert main(["status", str(run)]) == 0
    row = capsys.readouterr().out.splitlines()[-1]
    assert row.split()[1] == "failed"
    assert row.endswith("step 1: NaN or overflow in the weights. Lower optim.lr")
    assert main(["train", str(file)]) == 0


def test_a_model_that_gives_nan_is_refused_before_a_method_sees_it(tiny_model, tmp_path):
    with open_trainer(tiny_config(tiny_model, tmp_path)) as trainer:
        trainer.policy.model.model.norm.weight.data[0] = math.nan
        with pytest.raises(UserError, match="step 1: NaN or overflow in the logits"):
            trainer.step(1)


def test_a_critic_can_diverge_too(tiny_model, tmp_path):
    with pytest.raises(UserError, match=r"step 1: .* in the critic\. Lower method\.critic_lr"):
        train(tiny_config(tiny_model, tmp_path, {"method": {"name": "ppo", "critic_lr": 1e20}}))


def test_a_null_in_the_metrics_does_not_stop_a_resume(run, go):
    rows = [row | {"entropy": None, "ledger/measured": None} for row in read_metrics(run)]
    (run / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert go(run).step == 4
    assert read_metrics(run)[:3] == rows


def test_every_change_to_a_checkpoint_is_found(run, tiny_model):
    checkpoint, rng = checkpoints_of(run)[-1], random.Random(0)
    assert subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=checkpoint).returncode == 0
    with open_trainer(tiny_config(tiny_model, run)) as trainer:
        for path in sorted(checkpoint.iterdir()):
            sound = path.read_bytes()
            for place in rng.sample(range(len(sound)), 20):
                path.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << rng.randrange(8)]) + sound[place + 1 :])
                with pytest.raises(UserError, match="does not match its checksum"):
                    load_checkpoint(checkpoint, trainer.optimizer.tensors(), trainer.policy.ranks)
            path.write_bytes(sound)


def zero_a_block(path):
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(4096))


def change_a_weight(path):
    places = dcp.FileSystemReader(path.parent).read_metadata().storage_data
    place = next(place for index, place in places.items() if index.fqn == "weight/lm_head.weight")
    content = bytearray(path.read_bytes())
    content[place.offset + place.length // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "damage", "checksums"),
    [
        ("__0_0.distcp", zero_a_block, True),
        ("__0_0.distcp", os.unlink, True),
        ("state.pt", os.unlink, True),
        ("__0_0.distcp", zero_a_block, False),
        ("__0_0.distcp", change_a_weight, False),
        ("state.pt", lambda path: path.write_bytes(b""), False),
        (".metadata", lambda path: path.write_bytes(b"junk"), False),
    ],
)
def test_the_checkpoint_before_a_damaged_one_serves(run, resumes, name, damage, checksums):
    damage(run / "checkpoints/step-000003" / name)
    for path in [] if checksums else run.glob("checkpoints/*/SHA256SUMS"):
        path.unlink()
    resumes(run)
    warning = read_jsonl(run / "warnings.jsonl")[0]
    assert "step-000003" in warning["message"]
    assert warning["message"].endswith("goes back to step 2")
    assert (run / "checkpoints/step-000003.damaged").is_dir()


@pytest.mark.parametrize("finished", [False, True])
def test_with_no_checkpoint_to_fall_back_on_nothing_is_discarded(run, go, finished):
    if finished:
        go(run, "checkpoint.keep=0")
    for checkpoint in checkpoints_of(run)[-1 if finished else 0 :]:
        zero_a_block(checkpoint / "__0_0.distcp")
    before = saved_steps(run), read_metrics(run)
    with pytest.raises(UserError, match=r"is damaged: __0_0\.distcp"):
        go(run, "steps=4" if not finished else "steps=5")
    assert (saved_steps(run), read_metrics(run)) == before


@pytest.mark.parametrize("line", ['{"step": 2, "rew', "\0" * 9, "[]", "{}", '{"step": "2"}', "[" * 10**5], ids=len)
def test_a_damaged_line_is_named_by_its_number(run, go, line):
    first, _, third = (run / "metrics.jsonl").read_text().splitlines()
    (run / "metrics.jsonl").write_text(f"{first}\n\n{line}\n{third}\n")
    with pytest.raises(UserError, match=r"line 3 of .*metrics\.jsonl is damaged"):
        go(run)


def test_damage_after_the_checkpoint_is_dropped_and_warnings_are_appended(run, go, resumes):
    with (run / "metrics.jsonl").open("a") as file:
        file.write('\0\0\0\n{"step": 5')
    (run / "warnings.jsonl").write_text('{"step": 1, "message": "old"}\n{"step": 3, "mess')
    (run / ".model.partial").mkdir()
    (run / "checkpoints/.step-000004.partial").touch()
    go(run, fault="warnings at 4")
    assert [row["message"] for row in read_jsonl(run / "warnings.jsonl")][:4] == ["old", "first", "second", "same file"]
    resumes(run)


@contextlib.contextmanager
def files_up_to(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["checkpoints/step-000004", "model"])
def test_a_file_that_does_not_fit_is_named_and_removed(run, go, resumes, name):
    if name == "model":
        go(run, fault="stop at 4")
        shutil.rmtree(run / "model")
        record = {key: value for key, value in read_record(run).items() if key != "finished_at"}
        (run / "run.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=f"cannot write {run / name}: File too large"), files_up_to(50_000):
        go(run)
    assert read_record(run)["state"] == "failed"
    assert not list(run.rglob("*.partial"))
    resumes(run)


@pytest.fixture
def small_disk(tmp_path):
    """A tmpfs of 4 MB in a mount namespace of its own, seen through the process that holds it."""
    script = f"mount -t tmpfs -o size=4m tmpfs {tmp_path} && echo mounted && read _"
    if sys.platform != "linux":
        pytest.skip("a small disk needs Linux's mount namespaces")
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this user may not mount a tmpfs in a namespace")
        yield type(tmp_path)(f"/proc/{holder.pid}/root{tmp_path}")


def test_a_full_disk_is_named_and_a_leftover_that_fills_it_is_removed(stopped, small_disk, go, resumes):
    run = shutil.copytree(stopped, small_disk / "run")
    with pytest.raises(UserError, match=r"cannot write .*: No space left on device"):
        go(run, fault="full disk at 4")
    leftover = (small_disk / "filler").rename(run / "checkpoints/.step-000004.partial")
    with contextlib.suppress(OSError), leftover.open("ab") as file:
        file.write(bytes(2**22))
    resumes(run)
