"""LiveCodeBench's code generation. A problem's answer is its tests, still compressed: they fill gigabytes."""

import base64
import functools
import io
import json
import logging
import pickle
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NoReturn

from rft.data.hub import hub_error, local_folder
from rft.data.problems import Problem
from rft.data.readers import read_rows
from rft.data.rows import Row
from rft.errors import UserError

logger = logging.getLogger(__name__)

REPO = "livecodebench/code_generation_lite"
# Release 6. The repository's loading script no longer runs under `datasets`, so its files are read directly.
FILES = ("test.jsonl", *(f"test{release}.jsonl" for release in range(2, 7)))
COLUMNS = ("question_content", "contest_date", "public_test_cases", "private_test_cases", "metadata")

_SCRIPT_REQUEST = (
    "Write a Python program that reads the input from standard input and prints the answer. "
    "End your response with the whole program in one ```python block."
)
_FUNCTION_REQUEST = (
    "Complete this Python code. End your response with the whole solution in one ```python block.\n\n```python\n{}\n```"
)


def rows() -> Iterator[Row]:
    from huggingface_hub import hf_hub_download

    folder = local_folder("livecodebench")
    for file in FILES:
        try:
            path = folder / file if folder else Path(hf_hub_download(REPO, file, repo_type="dataset"))
        except Exception as error:  # the faults of the network, the Hub and the cache share no base class
            raise hub_error("livecodebench", REPO, error) from None
        yield from (Row(f"{file}, {place}", values) for place, values in read_rows(path))


def problems(rows: Iterable[Row], source: str) -> Iterator[tuple[str, Problem]]:
    dates = []
    for place, values in rows:
        try:
            function = json.loads(values["metadata"]).get("func_name")
        except (ValueError, TypeError, AttributeError):
            raise UserError(f"{source}, {place}: `metadata` must be a JSON object in a string") from None
        starter = str(values.get("starter_code") or "").rstrip()
        request = _FUNCTION_REQUEST.format(starter) if starter else _SCRIPT_REQUEST
        name = str(values.get("question_id", place))
        tests = json.dumps([name, function, values["public_test_cases"], values["private_test_cases"]], default=str)
        dates.append(str(values["contest_date"])[:10])
        yield place, Problem(f"{str(values['question_content']).strip()}\n\n{request}", tests)
    if dates:
        logger.info(f"{source}: contests from {min(dates)} to {max(dates)}")


@functools.lru_cache(maxsize=2)
def unpack_tests(answer: str) -> tuple[str | None, list[tuple[str, str]]]:
    """The function to call, or None for a script, and each test's input and expected output."""
    name, function, *packed = json.loads(answer)
    try:
        tests = [(test["input"], test["output"]) for part in packed for test in json.loads(_unpack(part))]
        if not tests or not all(isinstance(text, str) for test in tests for text in test):
            raise ValueError("there must be at least one, with text as its input and output")
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UserError(f"livecodebench: cannot read the tests of {name}: {error!r}") from None
    return function, tests


def _unpack(tests: str) -> str:
    """Tests are JSON, or base64 of zlib of a pickle of that JSON."""
    if tests.lstrip().startswith("["):
        return tests
    return _PlainUnpickler(io.BytesIO(zlib.decompress(base64.b64decode(tests)))).load()


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"the pickle asks for {module}.{name}, and may hold only text")
