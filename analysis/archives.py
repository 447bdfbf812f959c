"""An archive is a sweep's runs in one Parquet file: a row a run, and a column of lists for each metric."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

SUFFIX = ".runs.parquet"
DIGITS = 5
JSON_COLUMNS = ("config.yaml", "run.json", "evals")


@dataclass(frozen=True)
class ArchivedRun:
    name: str
    config: dict[str, Any]
    record: dict[str, Any]
    evaluations: list[dict[str, Any]]
    metrics: Callable[[], pd.DataFrame]
    """Gives a frame with a column `step`."""


def write_archive(path: Path, runs: Sequence[ArchivedRun]) -> None:
    """Metrics keep five digits. `path` is replaced only by a whole file."""
    frames = [run.metrics() for run in runs]
    columns = {"run": pa.array(run.name for run in runs)}
    for name, field in zip(JSON_COLUMNS, ("config", "record", "evaluations"), strict=True):
        columns[name] = pa.array(json.dumps(getattr(run, field), separators=(",", ":")) for run in runs)
    columns["step"] = pa.array([frame["step"].tolist() for frame in frames], pa.list_(pa.int32()))
    keys = list(dict.fromkeys(key for frame in frames for key in frame if key != "step"))
    for key in keys:
        values = [[float(f"{value:.{DIGITS}g}") for value in frame[key]] if key in frame else None for frame in frames]
        columns[key] = pa.array(values, pa.list_(pa.float32()), from_pandas=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.partial")
    pq.write_table(
        pa.table(columns),
        scratch,
        compression="zstd",
        compression_level=19,
        use_dictionary=False,
        use_byte_stream_split=[f"{key}.list.element" for key in keys],
        write_statistics=False,
        store_schema=False,
    )
    scratch.replace(path)


def read_archive(path: Path) -> Iterator[ArchivedRun]:
    table = pq.ParquetFile(path).read(use_threads=False)
    metrics = table.drop_columns(["run", *JSON_COLUMNS])
    for row, name in enumerate(table["run"].to_pylist()):
        config, record, evaluations = (json.loads(table[column][row].as_py()) for column in JSON_COLUMNS)
        yield ArchivedRun(name, config, record, evaluations, partial(_metrics, metrics, row))


def _metrics(table: pa.Table, row: int) -> pd.DataFrame:
    lists = {key: table[key][row].values for key in table.column_names if table[key][row].is_valid}
    steps = lists.pop("step").cast(pa.int64())
    # By way of text, so that 0.001 comes back as 0.001 and not as the float32 nearest to it.
    columns = {key: values.cast(pa.string()).cast(pa.float64()) for key, values in lists.items()}
    return pa.table({"step": steps} | columns).to_pandas(use_threads=False)
