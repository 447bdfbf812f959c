"""Sampling and grading: from prompts to groups of rewarded responses, the same on every rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from rft.data import Problem
from rft.distributed import Ranks
from rft.policy import ChatTokenizer, Response
from rft.reward import Completions, Rewards, TrainerState, Verdict
from rft.rollout import Sampler, Sampling
from rft.rollout.prompts import Prompt, PromptStream


@dataclass(frozen=True)
class Group:
    problem: Problem
    responses: list[Response]
    completions: list[str]
    verdicts: list[Verdict]

    @property
    def rewards(self) -> list[float]:
        return [verdict.reward for verdict in self.verdicts]

    @property
    def scores(self) -> list[float]:
        """The rewards, with NaN where one only stands in for a score that is missing."""
        return [verdict.reward if verdict.scored else math.nan for verdict in self.verdicts]

    @property
    def informative(self) -> bool:
        return len(set(self.rewards)) > 1


@dataclass(frozen=True)
class Collector:
    sampler: Sampler
    tokenizer: ChatTokenizer
    rewards: Rewards
    ranks: Ranks

    def collect(self, prompts: Sequence[Prompt], sampling: Sampling, state: TrainerState) -> list[Group]:
        """A group for each prompt. Each rank samples and grades its share."""
        shares = self.ranks.on_each(lambda: self._sample_and_grade(self.ranks.share(prompts), sampling, state))
        # Every rank has the problems, which can hold gigabytes of tests, so only the samples travel.
        samples = [group for share in shares for group in share]
        return [Group(prompt.problem, *group) for prompt, group in zip(prompts, samples, strict=True)]

    def _sample_and_grade(
        self, prompts: Sequence[Prompt], sampling: Sampling, state: TrainerState
    ) -> list[tuple[list[Response], list[str], list[Verdict]]]:
        """A group is graded while later ones are still being sampled, except by rewards that take the whole batch."""
        groups, texts, started = [], [], []
        sampled = self.sampler.sample([prompt.request for prompt in prompts], sampling)
        for responses, prompt in zip(sampled, prompts, strict=True):
            completions = Completions(
                prompt.problem,
                self.tokenizer.decode(responses),
                self.tokenizer.prompt_end(prompt.request.prompt),
                token_ids=[response.tokens for response in responses],
                truncated=[response.truncated for response in responses],
            )
            groups.append(responses)
            texts.append(completions.texts)
            started.append(self.rewards.start(completions))
        return list(zip(groups, texts, self.rewards.finish(started, state), strict=True))

    def collect_informative(
        self, stream: PromptStream, prompts: int, sampling: Sampling, rounds: int, state: TrainerState
    ) -> tuple[list[Group], list[Group]]:
        """`prompts` groups to train on, and all that were sampled to find them.

        Dynamic sampling: further rounds replace groups whose rewards are all equal. If the rounds run out,
        such groups fill the batch.
        """
        sampled: list[Group] = []
        for _ in range(rounds):
            sampled += self.collect(stream.take(prompts), sampling, state)
            if sum(group.informative for group in sampled) >= prompts:
                break
        informative_first = sorted(range(len(sampled)), key=lambda index: not sampled[index].informative)
        return [sampled[index] for index in sorted(informative_first[:prompts])], sampled


def describe_groups(groups: Sequence[Group]) -> dict[str, float]:
    responses = [response for group in groups for response in group.responses]
    verdicts = [verdict for group in groups for verdict in group.verdicts]
    tokens = sum(len(response.tokens) for response in responses)
    keys = dict.fromkeys(key for verdict in verdicts for key in verdict.metrics)
    return {
        "reward": fmean([verdict.reward for verdict in verdicts if verdict.scored] or [0.0]),
        **{key: fmean(verdict.metrics[key] for verdict in verdicts if key in verdict.metrics) for key in keys},
        "tokens": tokens,
        "response_length": tokens / len(responses),
        "truncated_frac": fmean(response.truncated for response in responses),
        "no_answer_frac": fmean(verdict.status == "no_answer" for verdict in verdicts),
        "timeout_frac": fmean(verdict.status == "timeout" for verdict in verdicts),
    }
