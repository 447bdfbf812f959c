"""The lab's generated tasks, by the names that `model`, `reward` and `data` take."""

from collections.abc import Callable

from rft.config import PathsSettings
from rft.data.lab.arithmetic import COUNTDOWN, SUMS, verify_countdown, verify_sums
from rft.data.lab.chatty import CHATTY, verify_chatty
from rft.data.lab.paths import paths_task, verify_path
from rft.data.lab.task import Pair, Task

SPLITS = ("train", "dev", "test")
LAB_REWARDS: dict[str, Callable[[str, str], float]] = {
    "countdown": verify_countdown,
    "sums": verify_sums,
    "paths": verify_path,
    "chatty": verify_chatty,
}
LAB_SETS = {name if split == "train" else f"{name}_{split}": (name, split) for name in LAB_REWARDS for split in SPLITS}


def lab_task(name: str, paths: PathsSettings | None = None) -> Task:
    if name == "paths":
        return paths_task(paths or PathsSettings())
    return {"countdown": COUNTDOWN, "sums": SUMS, "chatty": CHATTY}[name]


def lab_problems(name: str, paths: PathsSettings | None = None) -> list[Pair]:
    task, split = LAB_SETS[name]
    return lab_task(task, paths).problems(split)
