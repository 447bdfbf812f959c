"""Multiple-choice benchmarks: GPQA-Diamond and MMLU-Redux."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rft.data.golds import as_list
from rft.data.hub import HubSet, registered_rows
from rft.data.problems import Problem
from rft.data.rows import Row
from rft.data.splits import stable_order
from rft.errors import UserError

logger = logging.getLogger(__name__)

LETTERS = "ABCD"
GPQA_REPO = "Idavidrein/gpqa"
GPQA_COLUMNS = ("Question", "Correct Answer", "Incorrect Answer 1", "Incorrect Answer 2", "Incorrect Answer 3")
MMLU_REPO = "edinburgh-dawg/mmlu-redux-2.0"
MMLU_COLUMNS = ("question", "choices", "answer", "error_type")
MMLU_SUBJECTS = """
    abstract_algebra anatomy astronomy business_ethics clinical_knowledge college_biology college_chemistry
    college_computer_science college_mathematics college_medicine college_physics computer_security
    conceptual_physics econometrics electrical_engineering elementary_mathematics formal_logic global_facts
    high_school_biology high_school_chemistry high_school_computer_science high_school_european_history
    high_school_geography high_school_government_and_politics high_school_macroeconomics
    high_school_mathematics high_school_microeconomics high_school_physics high_school_psychology
    high_school_statistics high_school_us_history high_school_world_history human_aging human_sexuality
    international_law jurisprudence logical_fallacies machine_learning management marketing medical_genetics
    miscellaneous moral_disputes moral_scenarios nutrition philosophy prehistory professional_accounting
    professional_law professional_medicine professional_psychology public_relations security_studies
    sociology us_foreign_policy virology world_religions
"""


def gpqa_rows() -> Iterator[Row]:
    return registered_rows("gpqa", [HubSet(GPQA_REPO, "gpqa_diamond", "train")])


def gpqa_problems(rows: Iterable[Row], source: str) -> Iterator[tuple[str, Problem]]:
    """The question seeds the order of its options, so every model and every seed sees the same."""
    for place, values in rows:
        question, *options = (str(values[column]).strip() for column in GPQA_COLUMNS)
        order = stable_order(len(options), (f"{index} {question}" for index in range(len(options))))
        yield place, _problem(question, [options[index] for index in order], order.index(0))


def mmlu_rows() -> Iterator[Row]:
    return registered_rows("mmlu_redux", [HubSet(MMLU_REPO, subject, "test") for subject in MMLU_SUBJECTS.split()])


def mmlu_problems(rows: Iterable[Row], source: str) -> Iterator[tuple[str, Problem]]:
    """Keeps the rows that the set's reviewers marked `ok`. The others still carry MMLU's faulty label."""
    faulty = 0
    for place, values in rows:
        if str(values["error_type"]).strip().lower() != "ok":
            faulty += 1
            continue
        options, answer = as_list(values["choices"]), str(values["answer"])
        if len(options) != len(LETTERS) or answer not in ("0", "1", "2", "3"):
            raise UserError(f"{source}, {place}: `choices` must list four options, and `answer` be 0 to 3")
        yield place, _problem(str(values["question"]), options, int(answer))
    logger.info(f"{source}: left out {faulty} rows whose error_type is not `ok`")


def _problem(question: str, options: Sequence[Any], right: int) -> Problem:
    lines = [f"{letter}. {str(option).strip()}" for letter, option in zip(LETTERS, options, strict=True)]
    return Problem("\n".join([question.strip(), "", *lines]), LETTERS[right])
