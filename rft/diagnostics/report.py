"""Runs the checks, whatever each of them does, and records how they went."""

import logging
import math
import platform
import tempfile
import time
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from rft.diagnostics.bench import Bench
from rft.diagnostics.checks import CHECKS, Reading, Skipped
from rft.distributed import choose_device
from rft.files import write_json
from rft.run.provenance import provenance

log = logging.getLogger(__name__)


def run_checks(names: Sequence[str], file: Path) -> list[dict[str, Any]]:
    """`file` is written before each check, so that it names the one that ended the process."""
    choose_device("auto")  # it refuses a job that was given GPUs and finds none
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
                if name == "speed" and bench.gpus and results[-1]["result"] == "passed":
                    values = [reading["value"] for reading in results[-1]["readings"]]
                    rates = dict(zip(("parameters", "sampling", "training"), values, strict=True))
                    report["rates"] = rates | {"source": f"measured on {gpus[0]}, with the torch sampler"}
    finally:
        training.setLevel(logging.NOTSET)
    write_json(file, report)
    return results


def _attempt(name: str, bench: Bench) -> dict[str, Any]:
    readings: list[Reading] = []
    started = time.monotonic()
    try:
        readings.extend(CHECKS[name](bench))
        outcome = {"result": "passed" if all(map(_holds, readings)) else "failed"}
        outcome["note"] = "; ".join(map(_in_words, readings))
    except Skipped as error:
        outcome = {"result": "skipped", "note": str(error)}
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        outcome = {"result": "failed", "note": cause, "traceback": traceback.format_exc()}
    # JSON has no NaN.
    measured = [each._asdict() | ({} if math.isfinite(each.value) else {"value": None}) for each in readings]
    return outcome | {"readings": measured, "seconds": round(time.monotonic() - started, 1)}


def _holds(reading: Reading) -> bool:
    return reading.limit is None or reading.value <= reading.limit


def _in_words(reading: Reading) -> str:
    value = f"{reading.value:,.0f}" if reading.value >= 100 else f"{reading.value:.2g}"
    return f"{reading.what}: {value}" + ("" if _holds(reading) else f", over the limit of {reading.limit:g}")
