"""GRPO, with the fault that $FAULT names, such as `loss at 4`."""

import contextlib
import inspect
import logging
import math
import os
import signal
from dataclasses import replace
from pathlib import Path

import rft
from rft.training.trainer import Trainer


def planted():
    """The fault that is due now, if any, and the trainer, which is found on the stack."""
    frame = inspect.currentframe()
    if fault := os.environ.get("FAULT"):
        kind, _, step = fault.rsplit(" ", 2)
        while frame := frame.f_back:
            if frame.f_code is Trainer.step.__code__ and frame.f_locals["number"] == int(step):
                return kind, frame.f_locals["self"]
    return None, None


class Faulty(rft.GRPO):
    @property
    def follows_schedule(self):
        return False

    def plan(self, rollout):
        plan, (kind, trainer) = super().plan(rollout), planted()
        match kind:
            case "advantages":
                plan.advantage[-1] = math.nan
            case "gradient":
                trainer.policy.model.model.norm.weight.register_hook(lambda gradient: gradient * math.inf)
            case "weights":
                trainer.optimizer.adamw.param_groups[0]["weight_decay"] = 1e30
            case "logits":
                norm = trainer.policy.model.model.norm
                trainer.optimizer.adamw.register_step_post_hook(lambda *_: setattr(norm, "variance_epsilon", math.nan))
            case "stop":
                signal.raise_signal(signal.SIGTERM)
            case "warnings":
                warn_twice(Path(trainer.config.out, "warnings.jsonl"))
            case "full disk":
                with contextlib.suppress(OSError):
                    Path(trainer.config.out).with_name("filler").write_bytes(bytes(2**22))
        return plan

    def loss(self, tokens):
        loss = super().loss(tokens)
        return replace(loss, value=loss.value + math.inf) if planted()[0] == "loss" else loss


def warn_twice(path):
    with path.open() as opened_before:
        for message in ("first", "second", "first"):
            logging.getLogger("rft").warning(message)
        if "second" in opened_before.read():
            logging.getLogger("rft").warning("same file")
