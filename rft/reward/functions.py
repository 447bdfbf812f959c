"""A user's reward function, called on each completion or, as TRL calls it, on a whole batch."""

import asyncio
import copy
import functools
import inspect
import math
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import replace
from statistics import fmean
from typing import Any

from rft.data import Problem, ProblemSet, load_problems
from rft.data.benchmarks import LAYOUTS
from rft.errors import UserError, suggest
from rft.plugins import is_plugin, load_plugin
from rft.registry import REWARDS
from rft.reward.verdict import Completions, Pending, TrainerState, Verdict

SIGNATURES = """A reward is one of these, and may be `async`:
  def reward(completion: str, answer: str) -> float
  def reward(completions: list, **kwargs) -> list[float | None]
The second may also name `prompts`, `completion_ids` and the data's columns."""
BATCH_ARGUMENTS = {"prompts", "completions", "completion_ids"}
HOOKS = {"trainer_state", "log_metric", "log_extra"}


def load_function(spec: str) -> Callable[..., Any]:
    """A registered reward, or `file.py:function`."""
    if spec in REWARDS:
        return REWARDS[spec]
    if not is_plugin(spec):
        hint = suggest(spec, ["math", *REWARDS])
        raise UserError(f"unknown reward {spec}. {hint} A function of your own is written file.py:function.")
    function = load_plugin(spec)
    if not callable(function):
        raise UserError(f"the reward {spec} is not a function. {SIGNATURES}")
    return function


def is_batched(spec: str) -> bool:
    """Whether `spec` is a function in TRL's form. Refuses a function of neither form."""
    if not is_plugin(spec):
        return False
    try:
        signature = inspect.signature(load_function(spec))
    except ValueError:  # written in C
        return False
    names, kinds = signature.parameters.keys(), {parameter.kind for parameter in signature.parameters.values()}
    takes_any_keyword = inspect.Parameter.VAR_KEYWORD in kinds
    try:
        signature.bind("completion", "answer")
    except TypeError as error:
        if names & BATCH_ARGUMENTS or (takes_any_keyword and not names & {"completion", "prompt"}):
            return True
        raise UserError(f"the reward {spec} has the signature {signature}: {error}. {SIGNATURES}") from None
    # `f(completions, answer)` is the first form with a loose name: TRL could not call it.
    return bool(names & (BATCH_ARGUMENTS if takes_any_keyword else BATCH_ARGUMENTS - {"completions"}))


def load_problems_for(rewards: Collection[str], source: str, *columns: str | None, **options: Any) -> ProblemSet:
    """`load_problems`, with what these rewards read: the answers, the rows, or both."""
    batched = [BatchFunction(spec) for spec in rewards if is_batched(spec)]
    needs_answer = len(batched) < max(len(rewards), 1)
    options |= {"needs_answer": needs_answer, "checks_golds": "math" in rewards or not rewards}
    data = load_problems(source, *columns, keep_columns=bool(batched), **options)
    if not batched or data.name in LAYOUTS:
        return data
    # As in a `datasets` table, every row has every column.
    rows = list(map(_row, data.problems))
    blank = dict.fromkeys(name for row in rows for name in row)
    for function in batched:
        function.require({*blank, *BATCH_ARGUMENTS, *HOOKS}, source)
    return replace(data, problems=[replace(p, columns=blank | row) for p, row in zip(data.problems, rows, strict=True)])


def _row(problem: Problem) -> dict[str, Any]:
    gold = {"answer": problem.answer, "solution": problem.answer} if problem.answer else {}
    return {"prompt": problem.prompt, **gold, **(problem.columns or {})}


def start_function(spec: str, function: Callable[..., Any], group: Completions) -> Pending:
    """Calls `function(completion, answer)` on each completion. An `async` one runs on all of them at once."""
    text, answer = "", group.problem.answer
    results, values, verdicts = [], [], []

    def place() -> str:
        return f"on the completion {text[:200]!r} with the answer {answer[:200]!r}"

    with _explained(spec, place):
        for text in group.texts:
            results.append(_start(function(text, answer)))
        for text, result in zip(group.texts, results, strict=True):  # noqa: B007 (`place` reads it)
            values.append(_finish(result))
    for text, value in zip(group.texts, values, strict=True):  # noqa: B007
        reward = _number(value)
        if not math.isfinite(reward):
            raise _fault(spec, "gave no finite number", f"It returned {value!r:.200} {place()}. {SIGNATURES}")
        verdicts.append(_verdict(reward))
    return lambda: verdicts


class BatchFunction:
    """`function(prompts=, completions=, completion_ids=, **columns)`, with the arguments that TRL 1.20 passes."""

    def __init__(self, spec: str) -> None:
        self.spec, self.function = spec, load_function(spec)
        self.parameters = inspect.signature(self.function).parameters
        self._has_worked = False
        completions = self.parameters.get("completions")
        # TRL's own functions read only messages, and say so in their annotations.
        self.reads_messages = completions is not None and "dict" in str(completions.annotation).lower()

    def require(self, given: Collection[str], source: str) -> None:
        for name, parameter in self.parameters.items():
            variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if not variadic and parameter.default is parameter.empty and name not in given:
                raise UserError(
                    f"the reward {self.spec} takes `{name}`, which {source} cannot give. "
                    f"There are {', '.join(sorted(given)):.400}. {SIGNATURES}"
                )

    def start(self, groups: Sequence[Completions], state: TrainerState) -> Pending:
        """Calls the function, and returns what waits for its verdicts. A reward of NaN does not apply."""
        texts = [text for group in groups for text in group.texts]
        logged: dict[str, list[float]] = {}
        extra: dict[str, list[Any]] = {}
        arguments: dict[str, Any] = self._arguments(groups) | {
            "trainer_state": state,
            "log_metric": lambda name, value: logged.setdefault(str(name), []).append(float(value)),
            "log_extra": lambda name, values: extra.setdefault(str(name), []).extend(values),
        }
        self.require(arguments, "saved completions")
        if all(parameter.kind != parameter.VAR_KEYWORD for parameter in self.parameters.values()):
            arguments = {name: value for name, value in arguments.items() if name in self.parameters}
        shape = "messages" if isinstance(arguments.get("completions", [""])[0], list) else "text"
        place = f"on {len(texts)} completions, given as {shape}, the first of which is {texts[0][:200]!r}"
        with _explained(self.spec, lambda: place):
            result = _start(self.function(**arguments))

        def wait() -> list[Verdict]:
            with _explained(self.spec, lambda: place):
                returned = _finish(result)
                # A generator runs the function's code only now.
                returned = list(returned) if isinstance(returned, Iterator) else returned
            rewards = self._numbers(returned, texts)
            metrics = {name: fmean(values) for name, values in logged.items()}
            columns = {name: values for name, values in extra.items() if len(values) == len(texts)}
            return [
                replace(_verdict(reward), metrics=metrics, extra={name: str(columns[name][n]) for name in columns})
                for n, reward in enumerate(rewards)
            ]

        return wait

    def _arguments(self, groups: Sequence[Completions]) -> dict[str, Any]:
        # Copies, so that a function that edits its arguments changes neither the data nor the responses.
        rows = [copy.deepcopy(_row(group.problem)) for group in groups for _ in group.texts]
        texts = [text for group in groups for text in group.texts]
        names = {name for row in rows for name in row} - {"prompt", "completion", "completion_ids"}
        arguments: dict[str, Any] = {name: [row.get(name) for row in rows] for name in sorted(names)}
        arguments["prompts"] = [row["prompt"] for row in rows]
        arguments["completions"] = [
            [{"role": "assistant", "content": text}] if self.reads_messages or isinstance(prompt, list) else text
            for prompt, text in zip(arguments["prompts"], texts, strict=True)
        ]
        if groups[0].token_ids is not None:
            arguments["completion_ids"] = [list(ids) for group in groups for ids in group.token_ids or ()]
        return arguments

    def _numbers(self, result: Any, texts: list[str]) -> list[float]:
        try:
            values = [] if isinstance(result, str | dict) else list(iter(result))
        except TypeError:
            values = []
        if len(values) != len(texts):
            fault = f"did not give one value for each of {len(texts)} completions"
            raise _fault(self.spec, fault, f"It returned {result!r:.200}. {SIGNATURES}")
        numbers = [math.nan if value is None else _number(value) for value in values]
        for value, number, text in zip(values, numbers, texts, strict=True):
            if math.isinf(number):
                detail = f"It returned {value!r:.200} on the completion {text[:200]!r}"
                raise _fault(self.spec, "gave neither a finite number nor None", detail)
        self._has_worked = self._has_worked or not all(map(math.isnan, numbers))
        if not self._has_worked and any(value is not None for value in values):
            raise _fault(self.spec, "gave NaN for every completion", "Where a reward does not apply, return None")
        return numbers


@functools.lru_cache(maxsize=16)  # most rewards are 0 or 1, and a verdict takes longer to make than to find
def _verdict(reward: float) -> Verdict:
    return Verdict(reward, "correct" if reward >= 1 else "wrong", None)


def _number(value: Any) -> float:
    """Infinite if `value` is no number."""
    try:
        return math.inf if isinstance(value, str | bytes) else float(value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return math.inf


@contextmanager
def _explained(spec: str, place: Callable[[], str]) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _fault(spec, f"raised {type(error).__name__}", f"{error} {place()}") from error


def _fault(spec: str, what: str, detail: str) -> UserError:
    """A run stores only the first line. The function's own words, which may hold a key, come after it."""
    return UserError(f"the reward {spec} {what}:\n{detail}")


def _start(result: Any) -> Any:
    return asyncio.run_coroutine_threadsafe(result, _event_loop()) if inspect.iscoroutine(result) else result


def _finish(started: Any) -> Any:
    return started.result() if isinstance(started, Future) else started


@functools.cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, since a client or a semaphore stays bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="async rewards", daemon=True).start()
    return loop
