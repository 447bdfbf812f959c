"""Runs the checks, whatever each of them does, and records how they went."""

import logging
import platform
import tempfile
import time
import traceback
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from rft.diagnostics.bench import Bench, Failed, Skipped
from rft.diagnostics.checks import CHECKS, Measurement
from rft.files import write_json
from rft.run.provenance import provenance

log = logging.getLogger(__name__)


def run_checks(names: Sequence[str], file: Path) -> list[dict[str, Any]]:
    """`file` is written before each check, so that it names the one that ended the process."""
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    machine = {"platform": platform.platform(), "threads": torch.get_num_threads(), "gpus": gpus}
    results: list[dict[str, Any]] = []
    report = {**provenance(), **machine, "cuda": torch.version.cuda, "checks": results}
    write_json(file, report)
    training = logging.getLogger("rft.training")
    training.setLevel(logging.ERROR)  # runs of two steps would warn that they learn nothing
    try:
        # Beside the report, so that locks and checkpoints are tried on the user's file system.
        with tempfile.TemporaryDirectory(prefix=".rft-check-", dir=file.parent) as folder:
            bench = Bench(Path(folder).resolve())
            for name in names:
                log.info(f"checking {name}")
                results.append({"name": name, "result": "unfinished"})
                write_json(file, report)
                results[-1] |= _attempt(name, bench)
    finally:
        training.setLevel(logging.NOTSET)
    write_json(file, report)
    return results


def _attempt(name: str, bench: Bench) -> dict[str, Any]:
    readings: list[Measurement] = []
    started = time.monotonic()
    try:
        readings.extend(CHECKS[name](bench))
        outcome = {"result": "passed" if all(reading.holds for reading in readings) else "failed"}
        outcome["note"] = "; ".join(map(_in_words, readings))
    except (Skipped, Failed) as error:
        outcome = {"result": "skipped" if isinstance(error, Skipped) else "failed", "note": str(error)}
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        outcome = {"result": "failed", "note": cause, "traceback": traceback.format_exc()}
    # JSON has no NaN.
    measured = [asdict(each) | ({} if abs(each.value) < float("inf") else {"value": None}) for each in readings]
    return outcome | {"readings": measured, "seconds": round(time.monotonic() - started, 1)}


def _in_words(reading: Measurement) -> str:
    value = f"{reading.value:,.0f}" if reading.value >= 100 else f"{reading.value:.2g}"
    return f"{reading.what}: {value}" + ("" if reading.holds else f", over the limit of {reading.limit:g}")
