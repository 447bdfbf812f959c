"""Sampling and grading: from posed problems to groups of rewarded responses, the same on every rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rft.data import Problem
from rft.distributed import Ranks
from rft.policy import Response, TextCodec
from rft.reward import Rewards, Verdict
from rft.reward.functions import Completions, TrainerState
from rft.rollout import Sampler, Sampling
from rft.rollout.prompts import Posed, PromptStream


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
    def informative(self) -> bool:
        return len(set(self.rewards)) > 1


@dataclass(frozen=True)
class Collector:
    sampler: Sampler
    codec: TextCodec
    rewards: Rewards
    ranks: Ranks

    def collect(self, posed: Sequence[Posed], sampling: Sampling, state: TrainerState) -> list[Group]:
        shares = self.ranks.on_each(lambda: self._collect_share(self.ranks.share(posed), sampling, state))
        # Every rank has the problems, which can hold gigabytes of tests, so only the samples travel.
        samples = [group for share in shares for group in share]
        return [Group(entry.problem, *group) for entry, group in zip(posed, samples, strict=True)]

    def _collect_share(self, mine: Sequence[Posed], sampling: Sampling, state: TrainerState) -> list[Any]:
        """A group is graded while later ones are still being sampled, except by rewards that take the whole batch."""
        sampled, started = [], []
        for responses, entry in zip(
            self.sampler.sample([entry.request for entry in mine], sampling), mine, strict=True
        ):
            texts, end = self.codec.decode(responses), prompt_end(self.codec, entry.request.prompt)
            sampled.append((responses, texts))
            started.append(self.rewards.start(Completions(entry.problem, texts, end, [r.tokens for r in responses])))
        verdicts = self.rewards.finish(started, state)
        return [(*group, graded) for group, graded in zip(sampled, verdicts, strict=True)]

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
        best = sorted(range(len(sampled)), key=lambda index: not sampled[index].informative)[:prompts]
        return [sampled[index] for index in sorted(best)], sampled


def prompt_end(codec: TextCodec, prompt: list[int]) -> str:
    """Enough of a rendered prompt to show a `<think>` that the chat template left open."""
    return codec.text(prompt[-16:])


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
