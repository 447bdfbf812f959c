"""A reader for each format of log. Each yields rows under the log's own keys, one at a time."""

import ast
import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

from analysis.errors import log
from analysis.files import flatten, visible

LONGEST_LINE = 2**20
STATE = "trainer_state.json"
COUNT = "count"
"""The key that numbers the lines of TRL's console, where nothing tells their steps."""
NO_STEP = (
    "TRL prints no step, and no progress bar follows each of these lines. Give the run's folder or "
    f"its {STATE}, or else --map step={COUNT} to number the lines, which is right if logging_steps was 1"
)
"""Stands in the place of a step that the bars cannot tell."""
RUN_COLUMNS = ("experiment", "method", "name", "run", "run_name", "run_id", "seed")

COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
VERL_STEP = re.compile(r"(?<![\w/])step:(\d+) - ")
PROGRESS_BAR = re.compile(r"\s*\d+%\|[^|]*\| *(?P<count>\d+)/(?P<total>\d+) \[")
TENSORBOARD_NAME = re.compile(r"run[-_](?P<run>.*?)[-_]tag[-_](?P<tag>.+)")


@dataclass(frozen=True)
class Row:
    source: str
    """The trainer or the format."""
    line: int
    values: dict[str, Any]
    """Numbers, or their text."""
    run: str = ""
    """The run's name, in formats that spread a run over several files."""
    part: str = ""
    """Which of its file's runs it belongs to, where columns tell."""


def files_of(folder: Path) -> list[Path]:
    """The log of another trainer's folder: TRL's latest state, or else TensorBoard's events in the order of time."""
    inside = visible(folder)
    checkpoints = [path for path in inside if re.fullmatch(r"checkpoint-\d+", path.name)]
    checkpoints.sort(key=lambda path: int(path.name.removeprefix("checkpoint-")))
    states = [path / STATE for path in [*checkpoints[-1:], folder] if (path / STATE).is_file()]
    if states:
        # A run that was extended has checkpoints past the state that it once ended with, and a longer history.
        return [max(states, key=lambda path: path.stat().st_size)]
    return [path for path in inside if "tfevents" in path.name and path.is_file()]


def plain_name(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).stem


def is_table(path: Path) -> bool:
    """People sort a table. Every other log is in the order in which it was written."""
    return _suffix(path) in (".csv", ".tsv")


def read_rows(path: Path) -> Iterator[Row]:
    if "tfevents" in path.name:
        yield from _events(path)
        return
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        if is_table(path):
            yield from _table(file, path)
        elif _suffix(path) == ".json":
            yield from _trainer_state(file)
        elif _suffix(path) in (".jsonl", ".ndjson"):
            yield from _json_lines(file, path)
        else:
            yield from _console(file)


def _suffix(path: Path) -> str:
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def _lines(file: TextIO) -> Iterator[str]:
    """A longer line comes in pieces, so that no file is ever held whole."""
    return iter(partial(file.readline, LONGEST_LINE), "")


def _events(path: Path) -> Iterator[Row]:
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
    from tensorboard.util.tensor_util import make_ndarray

    for number, event in enumerate(LegacyEventFileLoader(str(path)).Load(), 1):
        for value in event.summary.value:
            if value.HasField("simple_value"):
                scalar = value.simple_value
            elif value.metadata.plugin_data.plugin_name == "scalars":
                scalar = make_ndarray(value.tensor).item()
            else:
                continue
            # Events hold float32, whose later digits are noise.
            values = {"step": event.step, value.tag: f"{scalar:.7g}"}
            yield Row("TensorBoard", number, values, run=path.resolve().parent.name)


def _trainer_state(file: TextIO) -> Iterator[Row]:
    state = json.load(file)
    history = state.get("log_history") if isinstance(state, dict) else None
    if not isinstance(history, list):
        raise ValueError(f"it has no log_history, as TRL's {STATE} does. Name a file of JSON lines *.jsonl")
    for number, values in enumerate(history, 1):
        yield Row("TRL", number, dict(values))


def _json_lines(file: TextIO, path: Path) -> Iterator[Row]:
    torn = []
    for number, line in enumerate(_lines(file), 1):
        try:
            values = json.loads(line)
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            if line.strip():
                torn.append(number)
        elif values.keys() == {"step", "data"} and isinstance(values["data"], dict):
            yield Row("verl", number, values["data"] | {"step": values["step"]})
        else:
            yield Row("JSONL", number, flatten(values, "/"), part=_part(values))
    if torn:
        log.warning("left out %d lines of %s, first line %d: not a whole JSON object", len(torn), path, torn[0])


def _table(file: TextIO, path: Path) -> Iterator[Row]:
    lines = _lines(file)
    first = next(lines, "")
    if "\0" in first:
        raise ValueError("it is not UTF-8 text. Save it as CSV UTF-8")
    reader = csv.reader(chain([first], lines), delimiter=max(",;\t", key=first.count), skipinitialspace=True)
    header = [name.strip() for name in next(reader, [])]
    names = list(filter(None, header))
    if len(names) < 2:
        raise ValueError(f"its first line must name the columns, and is {first.strip()[:80]!r}")
    if len(set(names)) < len(names):
        raise ValueError(f"two columns are called {max(names, key=names.count)!r}")
    is_wandb = all(" - " in name for name in names[1:])
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells[len(header) :]):
            raise ValueError(f"line {reader.line_num} has {len(cells)} cells, and the header has {len(header)}")
        if cells == header:  # a restart wrote it again
            continue
        values = {name: cell for name, cell in zip(header, cells, strict=False) if name and cell}
        if header == ["Wall time", "Step", "Value"]:
            yield _tensorboard_row(reader.line_num, values, plain_name(path))
        elif is_wandb:
            yield from _wandb_rows(reader.line_num, values, names[0])
        elif values:
            yield Row("CSV", reader.line_num, values, part=_part(values))


def _part(values: dict[str, Any]) -> str:
    """The end of a run's name, such as `-grpo-seed0`."""
    named = {key.lower().replace(" ", "_"): value for key, value in values.items()}
    return "".join(f"-{'seed' * (key == 'seed')}{named[key]}" for key in RUN_COLUMNS if key in named)


def _tensorboard_row(line: int, values: dict[str, str], name: str) -> Row:
    """TensorBoard's download holds one tag, which only the file's name tells."""
    named = TENSORBOARD_NAME.fullmatch(name)
    run, tag = (named["run"], named["tag"]) if named else ("", name)
    return Row("TensorBoard", line, values | {tag: values.get("Value")}, run=run)


def _wandb_rows(line: int, values: dict[str, str], x_axis: str) -> Iterator[Row]:
    """A chart's export has the columns `RUN - KEY` of several runs, and those of the band around each."""
    runs: dict[str, dict[str, Any]] = {}
    for column, cell in values.items():
        run, _, key = column.rpartition(" - ")
        if run and not key.endswith(("__MIN", "__MAX")):
            runs.setdefault(run, {x_axis: values.get(x_axis)})[key] = cell
    return (Row("wandb", line, own, run=run) for run, own in runs.items())


def _console(file: TextIO) -> Iterator[Row]:
    """verl prints `step:1 - key:value - ...`. TRL prints a dict with no step, and then draws its bars again."""
    trl = _TrlConsole()
    for number, line in enumerate(_lines(file), 1):
        line = COLOUR.sub("", line)
        step = VERL_STEP.search(line) if "step:" in line else None
        if step:
            pairs = (pair.rpartition(":") for pair in line[step.end() :].split(" - "))
            # Ray may append `[repeated 2x across cluster]`.
            values = {key: value.partition(" ")[0] for key, _, value in pairs if key}
            # A printed response may have steps too, but no keys like verl's.
            if any("/" in key and " " not in key for key in values):
                yield Row("verl", number, values | {"step": step[1]})
            continue
        bar = PROGRESS_BAR.match(line)
        if bar:
            trl.bars.setdefault(int(bar["total"]), int(bar["count"]))
        values = _printed_dict(line) if "'epoch':" in line else {}
        if "loss" in values or "eval_loss" in values:
            yield from trl.held_row()
            trl.line, trl.values, trl.bars = number, values, {}
    yield from trl.held_row()


def _printed_dict(line: str) -> dict[str, Any]:
    text = line[line.find("{'") : line.rfind("}") + 1]
    try:
        values = ast.literal_eval(re.sub(r": -?(nan|inf)\b", ": None", text))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return {}
    return values if isinstance(values, dict) else {}


class _TrlConsole:
    """Holds TRL's latest dict, until the bars that follow it are known.

    The bar before a dict may be steps behind, but the one after it is exact. Where output was buffered, dicts come in
    lumps with no bar between them, and no bar tells a step.
    """

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.bars: dict[int, int] = {}
        """The first count of each bar since the dict, by its total."""
        self.line = self.count = self.total = 0
        self.in_lump = False

    def held_row(self) -> Iterator[Row]:
        if not self.values:
            return
        is_training = "loss" in self.values
        self.count += is_training
        if is_training or not self.total:
            self.total = next(iter(self.bars), self.total)  # a restart may have other `max_steps`
        step = NO_STEP if self.in_lump and is_training else self.bars.get(self.total)
        self.in_lump |= is_training and not self.bars
        yield Row("TRL", self.line, self.values | {COUNT: self.count} | ({} if step is None else {"step": step}))
