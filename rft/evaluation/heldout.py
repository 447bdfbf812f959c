"""The periodic evaluation of a training run."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rft.config import Config
from rft.data import ProblemSet
from rft.data.benchmarks import LAYOUTS
from rft.evaluation.exam import Exam, average_and_pass
from rft.evaluation.options import sampling_of
from rft.evaluation.sitting import Sitting
from rft.policy import TextCodec
from rft.reward.graders import open_grader
from rft.rollout.collector import Collector
from rft.run.folder import step_name


class HeldOut:
    def __init__(self, data: ProblemSet, codec: TextCodec, config: Config, instruction: str) -> None:
        self.config, layout = config, LAYOUTS.get(data.name)
        exam = Exam(
            name=data.name,
            data=data,
            limit=config.eval.limit,
            model=config.model,
            step=None,
            protocol=None,
            samples=config.eval.samples,
            sampling=sampling_of(config),
            seed=config.seed,
            reward=layout.reward if layout else config.reward,
            instruction=None if layout else instruction,
        )
        self.sitting = Sitting(exam, codec, "eval.max_new_tokens")
        self.longest = self.sitting.longest

    def evaluate(self, collector: Collector, step: int) -> dict[str, float]:
        """Writes every completion and the counts to `evals/`, and returns avg@k and pass@k."""
        exam = replace(self.sitting.exam, step=step)
        with ExitStack() as held:
            if exam.reward != self.config.reward:
                grader = held.enter_context(open_grader(exam.reward, self.config.grader))
                collector = replace(collector, grader=grader)
            rows = self.sitting.answer(collector, list(self.sitting.prompts), step)
        if collector.ranks.leader:
            exam.write(Path(self.config.out).expanduser() / "evals" / step_name(step), rows)
        average, passed = average_and_pass(exam.summarise(rows))
        prefix, k = f"eval/{exam.name}", exam.samples
        return {f"{prefix}/avg@{k}": average, f"{prefix}/pass@{k}": passed}
