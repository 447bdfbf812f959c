"""The registered sets on the Hugging Face Hub."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rft.data.readers import BATCH_ROWS
from rft.data.rows import Row, number_rows
from rft.errors import UserError


@dataclass(frozen=True)
class HubTable:
    repo: str
    config: str
    split: str


@dataclass(frozen=True)
class HubSet:
    table: HubTable
    prompt_column: str
    answer_column: str


def _hub_set(repo: str, config: str, split: str, prompt_column: str, answer_column: str) -> HubSet:
    return HubSet(HubTable(repo, config, split), prompt_column, answer_column)


HUB_SETS = {
    "aime24": _hub_set("HuggingFaceH4/aime_2024", "default", "train", "problem", "answer"),
    "aime25": _hub_set("math-ai/aime25", "default", "test", "problem", "answer"),
    "amc": _hub_set("AI-MO/aimo-validation-amc", "default", "train", "problem", "answer"),
    "amc23": _hub_set("math-ai/amc23", "default", "test", "question", "answer"),
    "math500": _hub_set("HuggingFaceH4/MATH-500", "default", "test", "problem", "answer"),
    "gsm8k": _hub_set("openai/gsm8k", "main", "test", "question", "answer"),
    "gsm8k_train": _hub_set("openai/gsm8k", "main", "train", "question", "answer"),
    "olympiadbench": _hub_set("Hothan/OlympiadBench", "OE_TO_maths_en_COMP", "train", "question", "final_answer"),
    "omni_math": _hub_set("KbsdJames/Omni-MATH", "default", "test", "problem", "answer"),
    "dapo": _hub_set("BytedTsinghua-SIA/DAPO-Math-17k", "default", "train", "prompt", "reward_model.ground_truth"),
    "dapo_processed": _hub_set("open-r1/DAPO-Math-17k-Processed", "all", "train", "prompt", "solution"),
    "deepscaler": _hub_set("agentica-org/DeepScaleR-Preview-Dataset", "default", "train", "problem", "answer"),
    "orz": _hub_set(
        "Open-Reasoner-Zero/orz_math_57k_collection", "default", "train", "0.value", "1.ground_truth.value"
    ),
}


def read_hub_rows(name: str, table: HubTable, columns: Sequence[str] | None = None) -> Iterator[Row]:
    """The rows of a split, from the Hub or its local cache. Naming `columns` spares decoding the others."""
    import datasets

    try:
        dataset = datasets.load_dataset(table.repo, table.config, split=table.split)
        if columns is not None:
            dataset = dataset.select_columns(list(columns))
    except Exception as error:  # the faults of the network, the Hub and the cache share no base class
        raise UserError(
            f"cannot load {name} from the Hugging Face Hub ({table.repo}): {error}\n"
            f"Without internet access, give a local copy as {name}=FILE, or run `rft data {name}` once on a "
            "machine that has access and shares this one's HF_HOME; HF_HUB_OFFLINE=1 then skips the retries. "
            "For a gated set, accept its terms and run `hf auth login`."
        ) from None
    batches = dataset.with_format("arrow").iter(BATCH_ROWS)
    return number_rows(record for batch in batches for record in batch.to_pylist())
