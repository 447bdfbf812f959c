"""The registered sets: from the Hugging Face Hub, or from their copies in the folder that RFT_DATA names."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from rft.data.readers import arrow_records, read_rows
from rft.data.rows import Row, number_rows
from rft.errors import UserError


class HubSet(NamedTuple):
    repo: str
    config: str
    split: str
    prompt_column: str | None = None
    answer_column: str | None = None


HUB_SETS = {
    "aime24": HubSet("HuggingFaceH4/aime_2024", "default", "train", "problem", "answer"),
    "aime25": HubSet("math-ai/aime25", "default", "test", "problem", "answer"),
    "amc": HubSet("AI-MO/aimo-validation-amc", "default", "train", "problem", "answer"),
    "amc23": HubSet("math-ai/amc23", "default", "test", "question", "answer"),
    "math500": HubSet("HuggingFaceH4/MATH-500", "default", "test", "problem", "answer"),
    "gsm8k": HubSet("openai/gsm8k", "main", "test", "question", "answer"),
    "gsm8k_train": HubSet("openai/gsm8k", "main", "train", "question", "answer"),
    "olympiadbench": HubSet("Hothan/OlympiadBench", "OE_TO_maths_en_COMP", "train", "question", "final_answer"),
    "omni_math": HubSet("KbsdJames/Omni-MATH", "default", "test", "problem", "answer"),
    "dapo": HubSet("BytedTsinghua-SIA/DAPO-Math-17k", "default", "train", "prompt", "reward_model.ground_truth"),
    "dapo_processed": HubSet("open-r1/DAPO-Math-17k-Processed", "all", "train", "prompt", "solution"),
    "deepscaler": HubSet("agentica-org/DeepScaleR-Preview-Dataset", "default", "train", "problem", "answer"),
    "orz": HubSet("Open-Reasoner-Zero/orz_math_57k_collection", "default", "train", "0.value", "1.ground_truth.value"),
}

_TABLE_FILE = re.compile(r"(?!dataset_).*\.(?:jsonl?|[ct]sv|parquet|arrow)(?:\.gz)?")
_SHARD = re.compile(r"-\d+-of-(\d+)[^.]*")


def registered_rows(name: str, tables: Sequence[HubSet]) -> Iterator[Row]:
    """The rows of these tables. Where there are several tables or files, a row's place names its own."""
    folder = local_folder(name)
    if folder:
        files = [file for table in tables for file in local_files(folder, table.config, table.split)]
        parts = {str(file.relative_to(folder)): read_rows(file) for file in files}
    else:
        parts = {table.config: _hub_rows(name, table) for table in tables}
    for label, rows in parts.items():
        yield from rows if len(parts) == 1 else (Row(f"{label}, {place}", values) for place, values in rows)


def local_folder(name: str) -> Path | None:
    """`RFT_DATA/NAME`, if there is one. A training split may lie in its set's folder, as it does in a download."""
    if not os.environ.get("RFT_DATA"):
        return None
    root = Path(os.environ["RFT_DATA"]).expanduser()
    if not root.is_dir():
        raise UserError(f"RFT_DATA: there is no folder {root}")
    if (root / name).is_dir():
        return root / name
    shared = root / name.removesuffix("_train")
    return shared if name in HUB_SETS and any(shared.rglob("train*")) else None


def local_files(folder: Path, config: str = "default", split: str = "test") -> list[Path]:
    """The shards of one table. Where the folder holds several tables, their paths tell which."""
    paths = [path.relative_to(folder) for path in sorted(folder.rglob("*")) if _TABLE_FILE.fullmatch(path.name)]
    paths = [path for path in paths if not any(part.startswith(".") for part in path.parts)]
    saved = [path.parent for path in paths if path.name == "state.json"]  # what `save_to_disk` wrote is one table
    paths = saved + [path for path in paths if path.parent not in saved]

    def named(word: str) -> list[Path]:
        return [path for path in paths if re.search(rf"(?<![a-z]){word}(?![a-z])", str(path))]

    # A set with one split calls it `train` or `test` as its maker pleased. One with both must not mix them up.
    for other in HUB_SETS.values():
        if other.config == config != "default" and other.split != split:
            paths = [path for path in paths if path not in named(other.split)]
    for word in (config, split, "test"):
        paths = named(word) or paths
    tables = {_SHARD.sub("", str(path)) for path in paths}
    shards = _SHARD.search(paths[0].name) if paths else None
    if len(tables) != 1 or (shards and int(shards[1]) != len(paths)):
        found = ", ".join(map(str, paths[:10])) or "no such file"
        raise UserError(f"{folder} should hold one whole table of the split {split}, and has {found}")
    return [folder / path for path in paths]


def hub_error(name: str, repo: str, error: Exception) -> UserError:
    return UserError(
        f"cannot load {name} from the Hugging Face Hub ({repo}): {error}\n"
        f"Without internet access, put a copy in DIR/{name}/ and set RFT_DATA=DIR, or give one as {name}=FILE. "
        "For a gated set, accept its terms and run `hf auth login`."
    )


def _hub_rows(name: str, table: HubSet) -> Iterator[Row]:
    import datasets

    try:
        dataset = datasets.load_dataset(table.repo, table.config, split=table.split)
    except Exception as error:  # the faults of the network, the Hub and the cache share no base class
        raise hub_error(name, table.repo, error) from None
    yield from number_rows(arrow_records(dataset.data.table))
