"""How many of an evaluation's problems a run has trained on, itself or before it was branched."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rft.config import READING, Config
from rft.data import ProblemSet, find_overlap
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet
from rft.reward import load_problems_for
from rft.run.stored import read_record, stored_config

log = logging.getLogger(__name__)


def count_overlap(evalsets: Sequence[EvalSet], load_training: Callable[[], list[ProblemSet]]) -> list[dict[str, Any]]:
    """For each set, its `trained_on` or its `overlap_unknown`."""
    try:
        training = load_training()
    except UserError as error:
        log.warning(f"cannot tell whether these problems were trained on, so their scores are marked: {error}")
        return [{"overlap_unknown": True} for _ in evalsets]
    counts = []
    for evalset in evalsets:
        shared = {index for other in training for index, _ in find_overlap(evalset.data, other)}
        counts.append({"trained_on": len(shared.intersection(range(len(evalset.problems))))})
    return counts


def training_sets(run: Path) -> list[ProblemSet]:
    """Those of the run and its ancestors. Refuses sets that are gone, or no longer what was trained on."""
    config = stored_config(run)
    reading = config.data.model_dump(include=READING) | {"settings": config, "or_usual": True}
    own = [load_problems_for(config.all_rewards, source, **reading) for source in config.data.train_sets]
    recorded = read_record(run).get("data", {}).get("train", {}).get("fingerprint")
    if "+".join(data.fingerprint for data in own) != recorded:
        raise UserError(f"the data.train of {run} has changed since")
    return own + inherited_sets(config)


def inherited_sets(config: Config) -> list[ProblemSet]:
    """What the weights of `init_from` had trained on."""
    if not config.init_from:
        return []
    parent = Path(config.init_from).expanduser().resolve()
    return training_sets(parent.parents[1] if parent.parent.name == "checkpoints" else parent)
