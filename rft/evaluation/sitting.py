"""Poses an exam's problems to a model."""

import logging
from collections.abc import Sequence

from rft.errors import UserError
from rft.evaluation.exam import Exam, Row
from rft.policy import TextCodec
from rft.policy.text import BOX_INSTRUCTION
from rft.rollout import Request, Sampling, request_seed
from rft.rollout.collector import Collector
from rft.rollout.prompts import Posed

log = logging.getLogger(__name__)

INSTRUCTIONS = {
    "math": BOX_INSTRUCTION,
    "choice": "Reason step by step, and put the letter of your answer in \\boxed{}.",
}


class Sitting:
    def __init__(self, exam: Exam, codec: TextCodec, length_setting: str) -> None:
        """`length_setting` is what the user calls `max_new_tokens`, for messages."""
        self.exam, self.sampling = exam, Sampling(exam.samples, **exam.sampling)
        instruction = INSTRUCTIONS.get(exam.reward, "") if exam.instruction is None else exam.instruction
        try:
            room = codec.room_for_prompt(self.sampling.max_new_tokens)
        except UserError as error:
            raise UserError(f"{error}. Lower {length_setting}") from None
        prompts = codec.encode(exam.problems, instruction)
        self.prompts = {index: ids for index, ids in enumerate(prompts) if room is None or len(ids) <= room}
        if not self.prompts:
            raise UserError(f"no prompt of {exam.name} fits the model's context. Lower {length_setting}")
        if too_long := len(prompts) - len(self.prompts):
            log.warning(
                f"{too_long} prompts of {exam.name} do not fit the model's context, and count as wrong. "
                f"Lower {length_setting}"
            )
        self.longest = max(map(len, self.prompts.values())) + self.sampling.max_new_tokens

    def answer(self, collector: Collector, indices: Sequence[int], step: int) -> list[Row]:
        """Samples and grades these problems. Every rank calls it, and gets all the rows."""
        exam = self.exam
        posed = [
            Posed(exam.data.problems[i], Request(self.prompts[i], request_seed(exam.seed, step, i))) for i in indices
        ]
        return [
            exam.graded(
                {
                    "problem": index,
                    "completion": completion,
                    "tokens": len(response.tokens),
                    "truncated": response.truncated,
                },
                verdict,
            )
            for index, group in zip(indices, collector.collect(posed, self.sampling), strict=True)
            for response, completion, verdict in zip(group.responses, group.completions, group.verdicts, strict=True)
        ]
