"""The lab: toy tasks for a tiny model. Each supplies a model, problems and a reward, as a user would."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from rft.lab.arithmetic import COUNTDOWN, SUMS, verify_countdown, verify_sums
from rft.lab.chatty import CHATTY, verify_chatty
from rft.lab.paths import paths_task, verify_path
from rft.lab.settings import LabSettings
from rft.lab.task import Pair, Task
from rft.lab.words import GLOSSARY, ORDER, REFRAIN, verify_glossary, verify_order, verify_refrain
from rft.registry import MODELS, PROBLEMS, REWARDS, NamedModel, NamedProblems

SPLITS = ("train", "dev", "test")
VERIFIERS: dict[str, Callable[[str, str], float]] = {
    "countdown": verify_countdown,
    "sums": verify_sums,
    "paths": verify_path,
    "chatty": verify_chatty,
    "order": verify_order,
    "glossary": verify_glossary,
    "refrain": verify_refrain,
}
FIXED_TASKS = {
    "countdown": COUNTDOWN,
    "sums": SUMS,
    "chatty": CHATTY,
    "order": ORDER,
    "glossary": GLOSSARY,
    "refrain": REFRAIN,
}


def lab_task(name: str, settings: LabSettings | None = None) -> Task:
    if name == "paths":
        return paths_task((settings or LabSettings()).paths)
    return FIXED_TASKS[name]


def _problems(name: str, split: str, settings: LabSettings | None) -> list[Pair]:
    return lab_task(name, settings).problems(split)


def _model(name: str, settings: LabSettings | None) -> Path:
    from rft.lab.model import warm_started  # it needs torch

    return warm_started(lab_task(name, settings), settings.warm_start_seed if settings else 0)


def register() -> None:
    for name, verify in VERIFIERS.items():
        REWARDS[name] = verify
        MODELS[f"lab:{name}"] = NamedModel(partial(_model, name), "lab" if name == "countdown" else f"lab_{name}")
        for split in SPLITS:
            set_name = name if split == "train" else f"{name}_{split}"
            PROBLEMS[set_name] = NamedProblems(partial(_problems, name, split), name)
