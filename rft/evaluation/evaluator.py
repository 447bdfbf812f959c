"""Samples and grades a set's problems, for `rft eval` and during training."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Self

from rft.config import Config
from rft.data import ProblemSet
from rft.distributed import Ranks
from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, Row, write_results
from rft.evaluation.options import Options, options_of
from rft.evaluation.overlap import count_overlap, inherited_sets
from rft.evaluation.scores import metrics, withheld
from rft.policy import ChatTokenizer
from rft.policy.text import BOX_INSTRUCTION, PROBLEM_LABEL
from rft.reward import Completions, Rewards, TrainerState
from rft.rollout import Request, Sampling, request_seed
from rft.rollout.collector import Collector
from rft.rollout.prompts import Prompt
from rft.rollout.wrappers import LongestFirst, StopAt
from rft.run.folder import step_name

log = logging.getLogger(__name__)

INSTRUCTIONS = {
    "math": BOX_INSTRUCTION,
    "choice": "Reason step by step, and put the letter of your answer in \\boxed{}.",
    "code": "",
}


class Evaluator:
    def __init__(self, evalset: EvalSet, tokenizer: ChatTokenizer, length_setting: str = "--max-new-tokens") -> None:
        """`length_setting` is what the user calls `max_new_tokens`, for messages."""
        self.evalset, self.tokenizer = evalset, tokenizer
        self.sampling = Sampling(evalset.options.samples, **evalset.sampling)
        usual = INSTRUCTIONS.get(evalset.reward, BOX_INSTRUCTION if "math" in evalset.options.all_rewards else "")
        instruction = usual if evalset.instruction is None else evalset.instruction
        try:
            room = tokenizer.room_for_prompt(self.sampling.max_new_tokens)
        except UserError as error:
            raise UserError(f"{error}. Lower {length_setting}") from None
        prompts = tokenizer.encode(evalset.problems, instruction, evalset.examples)
        self.prompts = {index: ids for index, ids in enumerate(prompts) if room is None or len(ids) <= room}
        too_long = len(prompts) - len(self.prompts)
        if too_long:
            problem = f"{too_long} of the {len(prompts)} prompts of {evalset.name} do not fit the model's context"
            if not self.prompts:
                raise UserError(f"{problem}. Lower {length_setting}")
            log.warning(f"{problem}, and count as wrong. Lower {length_setting}")
        self.longest = max(map(len, self.prompts.values())) + self.sampling.max_new_tokens

    @classmethod
    def of_run(
        cls, config: Config, data: ProblemSet, tokenizer: ChatTokenizer, training: Sequence[ProblemSet] = ()
    ) -> Self:
        evalset = EvalSet(data.name, data, Options(**options_of(config), limit=config.eval.limit), config.model)
        (overlap,) = count_overlap([evalset], lambda: [*training, *inherited_sets(config)])
        evalset = replace(evalset, **overlap)
        if evalset.trained_on:
            log.warning(
                f"{evalset.trained_on} of the {len(evalset.problems)} problems of {data.name} are also in the "
                "training set, so tables will mark its scores. `rft data --against` lists them"
            )
        return cls(evalset, tokenizer, "eval.max_new_tokens")

    def sample(self, collector: Collector, indices: Sequence[int], step: int) -> list[Row]:
        """Samples and grades these problems. Every rank calls it, and gets all the rows."""
        ranks, sampler = collector.ranks, LongestFirst(collector.sampler)
        # Each rank grades its own share, so that only rows travel, and no problem with its tests.
        alone = replace(collector, sampler=sampler, ranks=Ranks(ranks.device))
        if self.evalset.examples and not self.tokenizer.chat:
            # Without turns, a model goes on to invent the next problem, whose answer would be the one graded.
            alone = replace(alone, sampler=StopAt(f"\n{PROBLEM_LABEL}", sampler, self.tokenizer))
        shares = ranks.on_each(lambda: self._sample_share(alone, ranks.share(indices), step))
        return [row for share in shares for row in share]

    def _sample_share(self, collector: Collector, indices: Sequence[int], step: int) -> list[Row]:
        problems, seed = self.evalset.problems, self.evalset.options.seed
        prompts = [Prompt(problems[i], Request(self.prompts[i], request_seed(seed, step, i))) for i in indices]
        rows = []
        for index, group in zip(indices, collector.collect(prompts, self.sampling, _state_after(step)), strict=True):
            sampled = [
                {"problem": index, "completion": text, "tokens": len(response.tokens), "truncated": response.truncated}
                for text, response in zip(group.completions, group.responses, strict=True)
            ]
            rows += self.evalset.graded(sampled, group.verdicts, collector.rewards)
        return rows

    def regrade(self, rows: Sequence[Row], reward: Rewards) -> list[Row]:
        by_problem = {index: list(own) for index, own in groupby(rows, key=lambda row: row["problem"])}
        groups = [
            Completions(
                self.evalset.data.problems[index],
                [row["completion"] for row in own],
                self.tokenizer.prompt_end(self.prompts[index]),
                truncated=[row["truncated"] for row in own],
            )
            for index, own in by_problem.items()
        ]
        graded = zip(by_problem.values(), reward.grade(groups, _state_after(self.evalset.step or 0)), strict=True)
        return [row for own, verdicts in graded for row in self.evalset.graded(own, verdicts, reward)]

    def record(self, collector: Collector, run: Path, step: int) -> dict[str, float]:
        """Evaluates the whole set into the run's `evals/`, and returns the metrics to log."""
        with self.evalset.open_reward() as reward:
            rows = self.sample(replace(collector, rewards=reward), list(self.prompts), step)
        summary = replace(self.evalset, step=step).summarise(rows)
        if collector.ranks.leader:
            write_results(run / "evals" / step_name(step), rows, summary)
        reason = withheld(summary)
        if reason:
            log.warning(f"{self.evalset.name} has no score at step {step}: {reason}")
        return metrics(summary, f"eval/{self.evalset.name}")


def _state_after(step: int) -> TrainerState:
    return TrainerState(global_step=step, max_steps=max(step, 1))
