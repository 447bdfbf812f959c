"""Attributes steps after the fact, by taking them again from the nearest checkpoint. It writes only to `why/`."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

from rft.api import open_trainer
from rft.config import Config
from rft.distributed import join_ranks
from rft.errors import UserError
from rft.instruments import Attribution
from rft.monitors import ProgressBar
from rft.presets import load_config
from rft.run.checkpoints import load_checkpoint
from rft.run.folder import checkpoints_of, step_of
from rft.run.stored import changed_code, changed_data, changed_model, code_of
from rft.training.build import load_data
from rft.training.resume import identify_model
from rft.why.totals import StoredRun

log = logging.getLogger(__name__)

CHECKED = ("tokens", "reward", "entropy", "grad_norm")
TOLERANCE = 1e-3
PLAIN_STEPS_PER_ATTRIBUTED = 3
FEWEST_PROBES, MOST_PROBES = 16, 128


def replay(gaps: Sequence[tuple[StoredRun, list[int]]], probes: int | None) -> None:
    """Each run with the steps to attribute. A run that has probes keeps them. With several ranks, each calls it."""
    first = gaps[0][0].config
    for_new = probes or min(max(first.rollout.prompts, FEWEST_PROBES), MOST_PROBES)
    with join_ranks(first.compute):
        for run, wanted in gaps:
            ledger = {"every": 0, "probes": run.stored_probes() or for_new}
            changes = {"ledger": ledger, "data.eval": [], "out": str(run.path)}
            try:
                if wanted:
                    _replay(run, load_config(None, run.config.model_dump(mode="json"), changes), set(wanted))
            except UserError as error:
                raise UserError(f"cannot replay {run.path}: {error}") from error


def _replay(run: StoredRun, config: Config, wanted: set[int]) -> None:
    saved = {} if run.record.get("optimizer_dropped") else {step_of(path): path for path in checkpoints_of(run.path)}
    route = _route(wanted, set(saved))
    _announce(run, route, wanted)
    with ExitStack() as held:
        try:
            trainer = held.enter_context(open_trainer(config, [ProgressBar(len(route))]))
        except UserError as error:
            paths = f"Paths in {run.path / 'config.yaml'} count from where `rft train` was run"
            raise UserError(f"{error}\n{paths}: run this there, or mend them") from error
        for number in route:
            if number - 1 in saved:
                trainer.load_state_dict(load_checkpoint(saved[number - 1], trainer.tensors(), trainer.policy.ranks))
            elif number == 1 and config.init_from:
                trainer.branch_from(_parent(run))
            trainer.observer(Attribution).every = int(number in wanted)
            step = trainer.step(number)
            _check(run, config, step.metrics)
            trainer.report(step)
    log.info(f"the replay matched the logged metrics at every step, and is kept in {run.path / 'why'}")


def _route(wanted: set[int], saved: set[int]) -> list[int]:
    """The wanted steps, and those that lead up to each from the latest checkpoint before it."""
    route: set[int] = set()
    for step in sorted(wanted):
        while step and step not in route:
            route.add(step)
            step = 0 if step - 1 in saved else step - 1
    return sorted(route)


def _announce(run: StoredRun, route: list[int], wanted: set[int]) -> None:
    seconds = sum(
        run.metrics.get(step, {}).get("time/step", 0) * (PLAIN_STEPS_PER_ATTRIBUTED if step in wanted else 1)
        for step in route
    )
    lead_up = f", and {len(route) - len(wanted)} that lead up to them" if len(route) > len(wanted) else ""
    log.info(
        f"replaying {len(wanted)} steps of {run.path}{lead_up}: about {timedelta(seconds=math.ceil(seconds))} "
        "on the machine that trained it. Ctrl-C keeps the steps that are done"
    )


def _parent(run: StoredRun) -> Path:
    parent = Path(run.record.get("parent") or str(run.config.init_from))
    if not parent.is_dir():
        raise UserError(f"it began at {parent}, which is gone. Give a --from that follows one of its own checkpoints")
    return parent


def _check(run: StoredRun, config: Config, replayed: dict[str, Any]) -> None:
    step = replayed["step"]
    if step not in run.metrics:
        raise UserError(f"metrics.jsonl lacks step {step} to check the replay against")
    for key in CHECKED:
        logged = run.metrics[step].get(key)
        if logged is not None and not math.isclose(replayed[key], logged, rel_tol=TOLERANCE, abs_tol=1e-7):
            raise UserError(
                f"at step {step}, {key} is {replayed[key]:.6g} and the run logged {logged:.6g}. "
                f"{_likely_cause(run, config)}.\nAny earlier steps are kept. To attribute a like run as it "
                f"trains: rft train {run.path / 'config.yaml'} ledger.probes={config.ledger.probes} out=NEW"
            )


def _likely_cause(run: StoredRun, config: Config) -> str:
    changes = changed_code(run.record, code_of(config)) | changed_model(run.record, identify_model(config))
    changes |= changed_data(run.record, {"train": load_data(config).describe()["train"]})
    if changes:
        return f"Since the run: {'; '.join(changes.values())}"
    return (
        "A replay needs the same model, a reward that repeats itself, and the same rounding: "
        "the same device, threads and number of ranks, and kernels that are deterministic"
    )
