"""GRPO and `odd_share`, with the fault that $FAULT names: `loss at 4`, or `sleep after 2` for step 2's evaluation."""

import contextlib
import inspect
import logging
import math
import os
import re
import signal
import time
from dataclasses import replace
from pathlib import Path

from rewards import odd_share

import rft
from rft.training.trainer import Trainer

PHASES = {"at": Trainer.step.__code__, "after": Trainer.evaluate.__code__}


def planted():
    """The fault that is due now, if any, and the trainer, which is found on the stack."""
    frame = inspect.currentframe()
    if fault := os.environ.get("FAULT"):
        kind, phase, step = fault.rsplit(" ", 2)
        while frame := frame.f_back:
            if frame.f_code is PHASES[phase] and frame.f_locals["step"] == int(step):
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


def reward(completion, answer):
    kind, _ = planted()
    if kind in ("sleep", "spin", "catch", "retry"):
        os.kill(os.getpid(), signal.SIGTERM)
    match kind:
        case "sleep":
            time.sleep(1000)
        case "spin":  # in C, with the GIL
            re.match("(a+)+b", "a" * 99)
        case "catch":
            with contextlib.suppress(BaseException):
                time.sleep(1000)
        case "retry":
            while True:
                try:
                    time.sleep(1000)
                except BaseException:
                    time.sleep(1)
    return odd_share(completion, answer)
