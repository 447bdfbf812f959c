"""TRL's half of speed.py, sampling with transformers' `generate`, without KL and without activation checkpointing."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import datasets
import torch
import transformers
import trl
from measuring import peak_gb

from rft import Config
from rft.reward import Grader


class Timed(trl.GRPOTrainer):
    sampling_seconds, tokens = 0.0, 0

    def _generate_and_score_completions(self, inputs: Any) -> Any:
        started = time.perf_counter()
        # One autocast around all of it, as on our side, so that the weights are cast once and not for each token.
        with torch.autocast(self.accelerator.device.type, torch.bfloat16, enabled=self.args.bf16):
            batch = super()._generate_and_score_completions(inputs)
        self.tokens = int(batch["completion_mask"].sum())
        self.sampling_seconds = time.perf_counter() - started
        return batch


class Stopwatch(transformers.TrainerCallback):
    def __init__(self, trainer: Timed) -> None:
        self.trainer, self.steps = trainer, []

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.started = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        step, rollout = time.perf_counter() - self.started, self.trainer.sampling_seconds
        self.steps.append({"step": step, "rollout": rollout, "update": step - rollout, "tokens": self.trainer.tokens})


def main(scratch: Path) -> None:
    job = json.loads((scratch / "job.json").read_text())
    config, tokenizer = Config(**job["config"]), transformers.AutoTokenizer.from_pretrained(job["model"])
    rows = [{"prompt": tokenizer.decode(row["ids"]), "answer": row["answer"]} for row in job["problems"]]
    assert [tokenizer(row["prompt"]).input_ids for row in rows] == [row["ids"] for row in job["problems"]]
    arguments = trl.GRPOConfig(
        output_dir=str(scratch / "trl"),
        max_steps=job["warm_up"] + job["steps"],
        num_generations=config.rollout.samples,
        max_completion_length=config.rollout.max_new_tokens,
        per_device_train_batch_size=job["micro_batch"],
        gradient_accumulation_steps=config.rollout.prompts * config.rollout.samples // job["micro_batch"],
        learning_rate=config.optim.lr,
        lr_scheduler_type="constant",
        beta=0,
        use_cpu=not job["cuda"],
        bf16=job["cuda"],
        gradient_checkpointing=False,
        shuffle_dataset=False,
        save_strategy="no",
        logging_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    with Grader(config.reward, config.grader) as grader:

        def reward(completions: list[str], answer: list[str], **_: Any) -> list[float]:
            return [verdict.reward for verdict in grader.grade(completions, answer)]

        trainer = Timed(
            transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32),
            reward,
            arguments,
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
        )
        trainer.add_callback(stopwatch := Stopwatch(trainer))
        trainer.train()
    (scratch / "result.json").write_text(json.dumps({"steps": stopwatch.steps, "peak_gb": peak_gb(job["cuda"])}))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
