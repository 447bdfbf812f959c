"""What the probes share. A probe steps a trainer by hand, and records its rows as a run folder."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rft import Config, load_config
from rft.api import open_trainer
from rft.run.folder import RunFolder
from rft.training.build import load_data
from rft.training.trainer import Trainer

Probe = Callable[[Trainer], Iterable[dict[str, float]]]


def record(probe: Probe, out: Path, source: str | None, *layers: Any) -> None:
    """Runs `probe` on one thread, unless `out` holds its finished result. It gives a row for each step."""
    defaults = {
        "out": str(out),
        "own_warm_start": False,
        "data.eval": [],
        "ledger": {"every": 1, "own_batch": True},
        "compute": {"device": "cpu", "threads": 1},
    }
    config: Config = load_config(source, defaults, *layers)
    folder = RunFolder(config)
    with folder.claim(follows_schedule=True):
        if folder.finished:
            return
        folder.accept_data(load_data(config).describe())
        with folder.running(), open_trainer(config) as trainer:
            folder.roll_back(0)
            for row in probe(trainer):
                folder.step += 1
                folder.append_metrics(row | {"step": folder.step})
            folder.set_record(state="finished", finished_at=folder.step)
    print(out, flush=True)


def bookmark(trainer: Trainer) -> Callable[[], None]:
    """Returns a function that puts the weights, the optimiser and the data position back as they are now."""
    tensors = {name: tensor.clone() for name, tensor in trainer.optimizer.tensors().items()}
    position = trainer.stream.position

    def go_back() -> None:
        trainer.stream.position = position
        for name, tensor in trainer.optimizer.tensors().items():
            tensor.copy_(tensors[name])

    return go_back
