"""The wandb mirror, against the real wandb in its offline mode."""

import contextlib
import json
import shutil
import struct

import psutil
import pytest
from tiny import read_metrics, tiny_config

import rft
from rft.run.wandb import Mirror, mirror_scores

wandb = pytest.importorskip("wandb")

MIRRORED = {"wandb": {"project": "tests", "group": "a sweep"}}
BLOCK, HEADER = 32768, 7


@pytest.fixture(autouse=True)
def own_service(tmp_path, monkeypatch):
    for name in ("WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "wandb-home"))
    yield
    with contextlib.suppress(ConnectionError):  # one test kills the service
        wandb.teardown()


def read_latest_launch(run):
    """The run's description and rows, from the LevelDB log that `wandb sync` would upload."""
    from wandb.proto.wandb_internal_pb2 import Record

    data = next(run.glob("wandb/latest-run/*.wandb")).read_bytes()
    position, pieces, records = HEADER, b"", []
    while position + HEADER <= len(data):
        if (room := BLOCK - position % BLOCK) < HEADER:
            position += room
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += HEADER + length
        pieces += data[position - length : position]
        if kind in (1, 4):  # a whole record, or the last piece of one
            records.append(Record.FromString(pieces))
            pieces = b""
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in record.history.item}
        for record in records
        if record.HasField("history")
    ]
    return next(record.run for record in records if record.HasField("run")), rows


def test_a_resumed_run_is_one_wandb_run_with_every_step_once(tmp_path, tiny_model):
    run, moved = tmp_path / "run", tmp_path / "moved"
    rft.train(tiny_config(tiny_model, run, {"steps": 1}))
    assert not (run / "wandb").exists()
    rft.train(tiny_config(tiny_model, run, MIRRORED, {"steps": 2}))
    first, _ = read_latest_launch(run)
    run.rename(moved)
    rft.train(tiny_config(tiny_model, moved, MIRRORED))
    second, rows = read_latest_launch(moved)
    assert (second.run_id, second.project, second.run_group) == (first.run_id, "tests", "a sweep")
    recorded = read_metrics(moved, times=True)
    assert [{key: row[key] for key in ours} for row, ours in zip(rows, recorded, strict=True)] == recorded

    mirror_scores(moved, 2, {"score": 0.5})
    mirror_scores(moved, 4, {"score": 0.75})
    third, rows = read_latest_launch(moved)
    assert third.run_id == first.run_id
    assert [(row["step"], row["score"]) for row in rows if "score" in row] == [(2, 0.5), (4, 0.75)]

    copy = shutil.copytree(moved, run, symlinks=True)
    rft.train(tiny_config(tiny_model, copy, "steps=5"))
    assert read_latest_launch(copy)[0].run_id != first.run_id


def test_training_goes_on_when_wandb_refuses_to_start(tmp_path, tiny_model):
    run = rft.train(tiny_config(tiny_model, tmp_path / "run", {"wandb.project": "no/slashes"})).folder
    assert len(read_metrics(run)) == 4
    assert "wandb failed" in (run / "warnings.jsonl").read_text()


def test_the_death_of_wandbs_process_only_warns(tmp_path, tiny_model, caplog):
    before = psutil.Process().children()
    mirror = Mirror(tmp_path, tiny_config(tiny_model, tmp_path, MIRRORED))
    (service,) = (p for p in psutil.Process().children() if p not in before and "wandb" in p.name())
    service.kill()
    for step in range(1, 4):
        mirror.log({"step": step})
    mirror.close()
    assert "wandb failed" in caplog.text
