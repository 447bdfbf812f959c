"""Sweep files over the tiny model."""

import json
from pathlib import Path

from tiny import tiny_settings

from rft.sweep.records import Records
from rft.sweep.status import survey

AWKWARD = """it's "quoted", $(touch pwned) `touch pwned`; 100% \\n #é 🙂"""


ROOT = Path(__file__).parents[2]


def reward(name):
    return f"{Path(__file__).with_name('sweep_rewards.py')}:{name}"


def write_sweep(folder, model, **keys):
    settings = {key: value for key, value in tiny_settings(model, "").items() if key != "out"}
    content = {"analysis": False, **keys, "set": settings | keys.get("set", {})}
    path = folder / "sweep.yaml"
    path.write_text(json.dumps(content, ensure_ascii=False), encoding="utf-8")
    return path


def standing(run):
    return survey([run])[0]


def held_pid(run, rank=0):
    """The process that waits in its second step, if there is one yet."""
    marker = Records(run).log(rank).with_suffix(".held")
    return marker.exists() and int(marker.read_text())


def ran_from_a_snapshot(run):
    """For a run that was held. Tests in one process share a fork server, and so the first one's snapshot."""
    return Path(Records(run).log().with_suffix(".source").read_text()).match(".sweep/code/*/rft/__init__.py")
