"""The wandb mirror of a run's metrics. The run folder is the record, so a failure here only warns."""

import json
import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rft.config import Config
from rft.files import write_text
from rft.run.folder import read_jsonl
from rft.run.stored import stored_config

log = logging.getLogger(__name__)

PATIENCE_S = 60


class Mirror:
    def __init__(self, folder: Path, config: Config, history: Sequence[dict[str, Any]] = ()) -> None:
        """Does nothing without `wandb.project`. Those rows of `history` that wandb lacks are sent first."""
        self.run: Any = None
        if not config.wandb.project:
            return
        folder = folder.expanduser().resolve()
        with self._never_fatal():
            import wandb

            self.run = wandb.init(
                **config.wandb.model_dump(),
                id=_run_id(folder),
                name=folder.name,
                dir=folder,
                config=config.model_dump(mode="json"),
                resume="allow",
                reinit="create_new",
                settings=wandb.Settings(console="off", quiet=True, init_timeout=PATIENCE_S, finish_timeout=PATIENCE_S),
            )
            # wandb drops a row whose own step goes back, as it does after a roll-back to a checkpoint.
            self.run.define_metric("*", step_metric="step")
            # Offline, wandb remembers nothing, so the latest launch's file gets the whole run.
            mirrored = self.run.summary.get("step", 0)
            scores = [] if mirrored else read_jsonl(folder / "wandb" / "scores.jsonl")
            for row in scores + [row for row in history if row["step"] > mirrored]:
                self.run.log(row)

    def log(self, row: dict[str, Any]) -> None:
        if self.run is not None:
            with self._never_fatal():
                self.run.log(row)

    def close(self, failed: bool = False) -> None:
        if self.run is not None:
            with self._never_fatal():
                self.run.finish(exit_code=int(failed))

    @contextmanager
    def _never_fatal(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            log.warning(f"wandb failed, and the run goes on without it: {type(error).__name__}:\n{error}")


def mirror_scores(run: Path, step: int, metrics: dict[str, float]) -> None:
    """Adds the scores of a later evaluation of the run's weights at `step`."""
    config, row = stored_config(run), {"step": step, **metrics}
    if config.wandb.project:
        history = read_jsonl(run / "metrics.jsonl")
        mirror = Mirror(run, config, history)
        mirror.log(row)
        mirror.log({"step": len(history)})  # wandb's latest value says which rows it has
        mirror.close()
        with suppress(OSError), (run / "wandb" / "scores.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")


def _run_id(folder: Path) -> str:
    """Kept in the folder, beside the folder's place. A run that moves stays one run, and a copy is another."""
    id_file, place_file = folder / "wandb" / "id", folder / "wandb" / "place"
    # A move keeps the inode. A network file system may not, but then the path is the same.
    place = [str(folder.stat().st_ino), str(folder)]
    before = place_file.read_text(encoding="utf-8").split("\n", 1) if place_file.exists() else place
    if not id_file.exists() or set(before).isdisjoint(place):
        write_text(id_file, secrets.token_hex(8))
    write_text(place_file, "\n".join(place))
    return id_file.read_text(encoding="utf-8").strip()
