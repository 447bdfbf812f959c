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
from measuring import count_cpu_time, peak_gb

from rft import Config
from rft.reward import Rewards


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


def seconds_a_response(trainer: Timed, job: dict[str, Any]) -> dict[int, float]:
    """Of TRL's forward and backward pass at full length, for each micro-batch."""
    response = job["config"]["rollout"]["max_new_tokens"]
    length = max(len(problem["ids"]) for problem in job["problems"][: job["config"]["rollout"]["prompts"]]) + response

    def one_pass(responses: int) -> float:
        ids = torch.randint(len(trainer.processing_class), (responses, length), device=trainer.model.device)
        started = time.perf_counter()
        with torch.autocast(ids.device.type, torch.bfloat16, enabled=trainer.args.bf16):
            logp, *_ = trainer._get_per_token_logps_and_entropies(
                trainer.model, ids, torch.ones_like(ids), response, compute_entropy=True
            )
        logp.sum().backward()
        next(trainer.model.parameters()).grad[0, 0].item()
        return (time.perf_counter() - started) / responses

    trainer.model.train()
    one_pass(1)
    tries = 1 + 2 * job["warm_up"]
    return {responses: min(one_pass(responses) for _ in range(tries)) for responses in job["micro_batches"]}


def measure(job: dict[str, Any], scratch: Path) -> Any:
    """Trains if the job names a micro-batch, and else times each of those that it offers."""
    count_cpu_time(job["cpu_time"])
    micro_batch = job.get("micro_batch", 1)
    config, tokenizer = Config(**job["config"]), transformers.AutoTokenizer.from_pretrained(job["model"])
    rows = [{"prompt": tokenizer.decode(row["ids"]), "answer": row["answer"]} for row in job["problems"]]
    assert [tokenizer(row["prompt"]).input_ids for row in rows] == [row["ids"] for row in job["problems"]]
    arguments = trl.GRPOConfig(
        output_dir=str(scratch / "trl"),
        max_steps=job["warm_up"] + job["steps"],
        num_generations=config.rollout.samples,
        max_completion_length=config.rollout.max_new_tokens,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=config.rollout.prompts * config.rollout.samples // micro_batch,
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
    with Rewards({config.reward: 1.0}, config.grader) as grader:

        def reward(completions: list[str], answer: list[str], **_: Any) -> list[float]:
            return [verdict.reward for verdict in grader.grade_pairs(completions, answer)]

        trainer = Timed(
            transformers.AutoModelForCausalLM.from_pretrained(job["model"], dtype=torch.float32),
            reward,
            arguments,
            train_dataset=datasets.Dataset.from_list(rows),
            processing_class=tokenizer,
        )
        if "micro_batch" not in job:
            return seconds_a_response(trainer, job)
        trainer.add_callback(stopwatch := Stopwatch(trainer))
        trainer.train()
    return {"steps": stopwatch.steps[job["warm_up"] :], "peak_gb": peak_gb(job["cuda"]), "version": trl.__version__}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    (folder / "result.json").write_text(json.dumps(measure(json.loads((folder / "job.json").read_text()), folder)))
