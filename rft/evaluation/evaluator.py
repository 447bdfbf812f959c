"""Samples and grades a set's problems, for `rft eval` and during training."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Self

from rft.config import Config
from rft.data import ProblemSet
from rft.data.benchmarks import LAYOUTS
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, Row, average_and_pass
from rft.evaluation.options import Options, options_of
from rft.policy import TextCodec
from rft.policy.text import BOX_INSTRUCTION, PROBLEM_LABEL
from rft.reward import Rewards
from rft.reward.functions import Completions, TrainerState
from rft.rollout import Request, Sampling, request_seed
from rft.rollout.by_length import LongestFirst
from rft.rollout.collector import Collector, prompt_end
from rft.rollout.prompts import Posed
from rft.rollout.stopping import StopAt
from rft.run.folder import step_name

log = logging.getLogger(__name__)

INSTRUCTIONS = {
    "math": BOX_INSTRUCTION,
    "choice": "Reason step by step, and put the letter of your answer in \\boxed{}.",
    "code": "",
}


class Evaluator:
    def __init__(self, evalset: EvalSet, codec: TextCodec, length_setting: str = "--max-new-tokens") -> None:
        """`length_setting` is what the user calls `max_new_tokens`, for messages."""
        self.evalset, self.sampling = evalset, Sampling(evalset.options.samples, **evalset.sampling)
        usual = INSTRUCTIONS.get(evalset.reward, BOX_INSTRUCTION if "math" in evalset.options.all_rewards else "")
        instruction = usual if evalset.instruction is None else evalset.instruction
        try:
            room = codec.room_for_prompt(self.sampling.max_new_tokens)
        except UserError as error:
            raise UserError(f"{error}. Lower {length_setting}") from None
        prompts = codec.encode(evalset.problems, instruction, evalset.examples)
        self.prompts = {index: ids for index, ids in enumerate(prompts) if room is None or len(ids) <= room}
        if not self.prompts:
            raise UserError(f"no prompt of {evalset.name} fits the model's context. Lower {length_setting}")
        if too_long := len(prompts) - len(self.prompts):
            log.warning(
                f"{too_long} prompts of {evalset.name} do not fit the model's context, and count as wrong. "
                f"Lower {length_setting}"
            )
        self.longest = max(map(len, self.prompts.values())) + self.sampling.max_new_tokens

    @classmethod
    def of_run(cls, config: Config, data: ProblemSet, codec: TextCodec) -> Self:
        options = Options(**options_of(config), limit=config.eval.limit)
        return cls(EvalSet(data.name, data, options, config.model), codec, "eval.max_new_tokens")

    def sample(self, collector: Collector, indices: Sequence[int], step: int) -> list[Row]:
        """Samples and grades these problems. Every rank calls it, and gets all the rows."""
        evalset, seed = self.evalset, self.evalset.options.seed
        posed = [
            Posed(evalset.data.problems[i], Request(self.prompts[i], request_seed(seed, step, i))) for i in indices
        ]
        collector = replace(collector, sampler=LongestFirst(collector.sampler))
        if evalset.examples and not collector.codec.chat:
            # Without turns, a model goes on to invent the next problem, whose answer would be the one graded.
            collector = replace(collector, sampler=StopAt(f"\n{PROBLEM_LABEL}", collector.sampler, collector.codec))
        groups = collector.collect(posed, self.sampling, _state_after(step))
        return [
            evalset.graded(
                {"problem": index, "completion": text, "tokens": len(response.tokens), "truncated": response.truncated},
                verdict,
            )
            for index, group in zip(indices, groups, strict=True)
            for response, text, verdict in zip(group.responses, group.completions, group.verdicts, strict=True)
        ]

    def regrade(self, rows: Sequence[Row], codec: TextCodec, judge: Rewards) -> list[Row]:
        evalset = self.evalset
        groups = [
            Completions(
                evalset.data.problems[i], [row["completion"] for row in group], prompt_end(codec, self.prompts[i])
            )
            for i, group in groupby(rows, key=lambda row: row["problem"])
        ]
        return list(map(evalset.graded, rows, chain(*judge.grade(groups, _state_after(evalset.step or 0)))))

    def record(self, collector: Collector, run: Path, step: int) -> dict[str, float]:
        """Evaluates the whole set into the run's `evals/`, and returns avg@k and pass@k."""
        evalset = replace(self.evalset, step=step)
        with (
            open_judge(evalset)
            if evalset.data.name in LAYOUTS
            else nullcontext(collector.rewards.judge_alone()) as judge
        ):
            rows = self.sample(replace(collector, rewards=judge), list(self.prompts), step)
        if collector.ranks.leader:
            evalset.write(run / "evals" / step_name(step), rows)
        average, passed = average_and_pass(evalset.summarise(rows))
        prefix, k = f"eval/{evalset.name}", self.sampling.samples
        return {f"{prefix}/avg@{k}": average, f"{prefix}/pass@{k}": passed}


def open_judge(evalset: EvalSet) -> Rewards:
    options = evalset.options
    return Rewards({evalset.reward: 1.0}, options.grader, options.correct and evalset.reward, options.sandbox)


def _state_after(step: int) -> TrainerState:
    return TrainerState(global_step=step, max_steps=max(step, 1))
