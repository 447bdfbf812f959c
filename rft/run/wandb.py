"""The wandb mirror of a run's metrics. The run folder is the record, so a failure here only warns."""

import logging
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from rft.config import Config
from rft.files import write_text

log = logging.getLogger(__name__)

PATIENCE_S = 60


class Mirror:
    def __init__(self, config: Config, history: Sequence[dict[str, Any]], enabled: bool) -> None:
        """`history` holds the steps that are done. Those that wandb lacks are sent first."""
        self.run: Any = None
        if not (enabled and config.wandb.project):
            return
        folder = Path(config.out).expanduser().resolve()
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
            for row in history:
                if row["step"] > mirrored:
                    self.run.log(row)

    def log(self, row: dict[str, Any]) -> None:
        if self.run is not None:
            with self._never_fatal():
                self.run.log(row)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if self.run is not None:
            with self._never_fatal():
                self.run.finish(exit_code=int(kind is not None))

    @contextmanager
    def _never_fatal(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.run = None
            log.warning(f"wandb failed, and training goes on without it: {type(error).__name__}: {error}")


def _run_id(folder: Path) -> str:
    """Kept in the folder: a run that moves stays one run, and a new run at an old path is another."""
    path = folder / "wandb" / "id"
    if not path.exists():
        write_text(path, secrets.token_hex(8))
    return path.read_text(encoding="utf-8").strip()
