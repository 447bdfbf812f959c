"""TRL samples, grades, accumulates, steps and saves. The method plans each rollout and gives the loss."""

import copy
import logging
import math
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate.utils import DistributedType, gather_object
from torch import Tensor
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR
from trl import GRPOTrainer

from rft.errors import UserError
from rft.integrations.trl.limits import check_arguments, check_batch, updates_per_rollout
from rft.integrations.trl.scorer import Batch, Scorer
from rft.methods import build_algorithm, override_section
from rft.methods.algorithm import MaskedPlan
from rft.methods.base import Plan, Rollout, Term, Tokens, entropy_penalty
from rft.rollout import request_seed
from rft.run.checkpoints import serialise
from rft.scoring import TokenScores
from rft.training.optimizer import CLIP_SMOOTHING, adamw_change
from rft.training.trainer import seed_global_generators
from rft.training.update import k3

log = logging.getLogger(__name__)

STATE_FILE = "rft_method.pt"


class EntropyGRPOTrainer(GRPOTrainer):
    """`GRPOTrainer` with one more argument. `method` is a config's `method` section, or only a method's name."""

    def __init__(self, *args: Any, method: Mapping[str, Any] | str = "grpo", **kwargs: Any) -> None:
        self._named = {"name": method} if isinstance(method, str) else dict(method)
        self.algorithm = build_algorithm(self._named)
        super().__init__(*args, **kwargs)
        check_arguments(self.algorithm, self.args)
        if self.aux_loss_enabled:
            raise UserError("the router's auxiliary loss is not supported. Set router_aux_loss_coef=0")
        self._scorer, self._updates = Scorer(self), updates_per_rollout(self.args)
        self._initial_entropy: float | None = None
        self._clip_factor = 1.0

    def train(self, *args: Any, **kwargs: Any) -> Any:
        result = super().train(*args, **kwargs)
        # With no checkpoints TRL would leave no log for `python -m analysis`.
        self.save_state()
        return result

    # Once a rollout: score it, and let the method plan.

    def _calculate_rewards(self, inputs: Any, prompts: Any, completions: Any, completion_ids_list: Any) -> Tensor:
        """TRL keeps neither the rewards nor, where it masks a truncated response, its length."""
        by_function = super()._calculate_rewards(inputs, prompts, completions, completion_ids_list)
        self._graded = by_function.double().cpu(), completion_ids_list
        return by_function

    def _generate_and_score_completions(self, inputs: Any) -> Batch:
        batch = super()._generate_and_score_completions(inputs)
        if not self.model.training:
            return batch
        check_batch(batch)
        by_function, completions = self._graded
        mask, count = batch["completion_mask"], len(completions)
        eligible = torch.tensor(gather_object(mask.any(1).tolist())) & ~by_function.isnan().all(1)
        lengths = mask.new_tensor([len(ids) for ids in completions])
        batch["completion_mask"] = (torch.arange(mask.size(1), device=mask.device) < lengths[:, None]).to(mask.dtype)
        batch["row"] = torch.arange(count, device=mask.device) + self.accelerator.process_index * count

        self._state_before_plan, self._sampled_at = copy.deepcopy(self._method_state()), self.state.global_step
        self._rollout = rollout = self._score_rollout(dict(batch), by_function, gather_object(completions))
        with self._seeded():
            self._selection = self.algorithm.select(rollout, eligible[rollout.response])
            self.algorithm.rehearse(rollout, self._selection)
        return batch

    def _score_rollout(self, batch: Batch, by_function: Tensor, completions: list[list[int]]) -> Rollout:
        parts = self._scorer.micro_batches(batch)
        scores = self._scorer.score_everywhere(self.model, parts, self.algorithm.reads_expected_s)
        if self._initial_entropy is None:
            self._initial_entropy = scores.entropy.double().mean().item()
        rewards = (by_function * self.reward_weights.double().cpu()).nansum(1).view(-1, self.num_generations)
        # A response that no reward applies to does not train, and leaves its group's mean as it is.
        sampled = rewards.masked_fill(by_function.isnan().all(1).view_as(rewards), math.nan)
        rewards = torch.where(sampled.isnan(), sampled.nanmean(1, keepdim=True), sampled).nan_to_num()
        return Rollout(
            *scores,
            response=torch.repeat_interleave(torch.tensor([len(ids) for ids in completions])),
            token=torch.tensor([token for ids in completions for token in ids]),
            score_initial=lambda: self._scorer.score_initial(batch),
            rewards=rewards,
            sampled_rewards=sampled,
            correct=by_function[:, 0].view_as(rewards) >= 1,
            step=self.state.global_step // self._updates + 1,
            steps=math.ceil(self.state.max_steps / self._updates),
            initial_entropy=self._initial_entropy,
            momentum=self.args.adam_beta1**self._updates,
            entropy_response=lambda term, advantage: self._entropy_response(batch, term, advantage),
            updates=self._updates,
            max_new_tokens=self.max_completion_length,
        )

    @contextmanager
    def _seeded(self) -> Iterator[None]:
        """A method that draws random numbers draws the same on every process, and leaves TRL's sampling alone."""
        python_state, numpy_state = random.getstate(), np.random.get_state()
        with torch.random.fork_rng(devices=[]):
            seed_global_generators(request_seed(self.args.seed, self.state.global_step, 0, 0))
            yield
        random.setstate(python_state)
        np.random.set_state(numpy_state)

    def _places(self, rows: Tensor) -> Tensor:
        """Where the tokens of these responses stand in the rollout."""
        starts, ends = torch.searchsorted(self._rollout.response, torch.stack([rows, rows + 1]).cpu()).tolist()
        return torch.cat([torch.arange(start, end) for start, end in zip(starts, ends, strict=True)])

    def _tokens(self, index: Tensor, scores: TokenScores) -> Tokens:
        return self._selection.tokens(self._rollout, index, scores, self.state.global_step == self._sampled_at)

    # Once an update: fix each token's weight. Then, for each micro-batch, the loss.

    def _begin_update(self) -> None:
        """TRL has shuffled the rollout and cut it into micro-batches. An update takes the next few on each process."""
        first, selection = self._step % self.args.steps_per_generation, self._selection
        batches = self._buffered_inputs[first : first + self.args.gradient_accumulation_steps]
        rows = gather_object([row for batch in batches for row in batch["row"].tolist()])
        index = self._places(torch.tensor(sorted(rows)))
        if self.algorithm.reselects and self._updates > 1:
            scores = self._scorer.score_everywhere(self.model, batches, self.algorithm.reads_expected_s)
            with self._seeded(), torch.no_grad():
                self.algorithm.reselect(selection, self._tokens(index, scores), index)
        weights = self.algorithm.weights(selection, self._rollout.response, index, self.max_completion_length)
        self._weights = torch.zeros(len(self._rollout.logp)).index_copy_(0, index, weights.float())
        dropped = (~selection.kept[index]).float().mean().item()
        self._record({"entropy": self._rollout.mean_entropy, "dropped_frac": dropped} | selection.plan.metrics)

    def _compute_loss(self, model: Any, inputs: Batch) -> Tensor:
        if not self.model.training:
            return super()._compute_loss(model, inputs)
        if self._step % self.args.gradient_accumulation_steps == 0:
            self._begin_update()
        index = self._places(inputs["row"])
        tokens = self._tokens(index, self._scorer.score(model, inputs, self.algorithm.loss_reads_expected_s))
        loss = self.algorithm.loss(tokens)
        by_token = {"clip_frac": torch.zeros(len(index)) if loss.clipped is None else loss.clipped}
        if self.beta:
            kl = by_token["kl"] = k3(tokens.logp, inputs["ref_per_token_logps"][inputs["completion_mask"].bool()].cpu())
            loss = loss.plus(self.beta * (kl * tokens.ratio if self.args.use_bias_correction_kl else kl))
        sums = torch.tensor([len(index), *(values.sum().item() for values in by_token.values())]).float()
        count, *totals = self.accelerator.reduce(sums.to(self.accelerator.device), "sum").tolist()
        self._record({key: total / count for key, total in zip(by_token, totals, strict=True)})
        # The weights sum over all processes, whose gradients are then averaged.
        total = (self._weights[index] * loss.value).sum() * self.accelerator.num_processes
        return total.to(self.accelerator.device)

    def _record(self, metrics: Mapping[str, float]) -> None:
        for key, value in metrics.items():
            self._metrics["train"][key].append(value)

    # For a controller that measures its own gain.

    def _clip_grad_norm(self, model: Any) -> Any:
        norm = super()._clip_grad_norm(model)
        if norm is not None and math.isfinite(size := float(norm)):
            factor = self.args.max_grad_norm / max(size, self.args.max_grad_norm)
            self._clip_factor += CLIP_SMOOTHING * (factor - self._clip_factor)
        return norm

    def _entropy_response(self, batch: Batch, term: Term, advantage: Tensor) -> float:
        """As `Sensitivity.entropy_response`, on whole weights that every process holds."""
        adamw = self.optimizer.optimizer
        sharded = self.accelerator.distributed_type in (DistributedType.FSDP, DistributedType.DEEPSPEED)
        if sharded or not isinstance(adamw, torch.optim.AdamW):
            raise UserError(
                f"method {self.algorithm.label} reads the optimiser's state, which inside TRL needs "
                "optim=adamw_torch or adamw_torch_fused, and neither FSDP nor DeepSpeed"
            )
        weights = [(weight, group) for group in adamw.param_groups for weight in group["params"] if adamw.state[weight]]
        unfiltered = MaskedPlan(Plan(advantage), torch.ones_like(advantage, dtype=torch.bool), [], [])

        def gradients(of: Term) -> list[Tensor]:
            for part in self._scorer.micro_batches(batch):
                scores = self._scorer.score(self.model, part, self.algorithm.loss_reads_expected_s)
                tokens = unfiltered.tokens(self._rollout, self._places(part["row"]), scores, on_policy=True)
                (of(tokens).sum() / len(advantage)).backward()
            mine = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight, _ in weights]
            self.model.zero_grad()
            return self.accelerator.reduce(mine, "sum")

        of_entropy = gradients(entropy_penalty)
        of_term = of_entropy if term is entropy_penalty else gradients(term)
        changes = (
            adamw_change(gradient, adamw.state[weight], group, self._updates * group["lr"] * self._clip_factor)
            for gradient, (weight, group) in zip(of_term, weights, strict=True)
        )
        return sum((slope.double() * change).sum().item() for slope, change in zip(of_entropy, changes, strict=True))

    # Checkpoints.

    def _method_state(self) -> dict[str, Any]:
        return {
            "settings": self.algorithm.resolved(),
            "method": self.algorithm.state_dict(),
            "initial_entropy": self._initial_entropy,
            "clip_factor": self._clip_factor,
        }

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        # Resumed in the middle of a rollout's updates, TRL samples anew, and the method plans that step again.
        state = serialise(self._state_before_plan if self.state.global_step % self._updates else self._method_state())
        if self.args.should_save:
            folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
            folder.mkdir(parents=True, exist_ok=True)
            (folder / STATE_FILE).write_bytes(state)
        super()._save_checkpoint(model, trial)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint is None:
            return
        if not (path := Path(checkpoint, STATE_FILE)).exists():
            log.warning(f"{checkpoint} was saved without a method, so {self.algorithm.label} starts afresh from it")
            return
        state = torch.load(path, weights_only=True)
        stored = build_algorithm(state["settings"]).resolved()
        # As in `rft train`, an option that is not named comes from the checkpoint.
        self.algorithm = build_algorithm(override_section(stored, {"name": "grpo"} | self._named))
        current = self.algorithm.resolved()
        if stored != current:
            changed = [f"{key}={value!r}" for key, value in stored.items() if current.get(key) != value]
            raise UserError(
                f"{checkpoint} was trained with the method's {', '.join(changed)}. "
                f"Give the same method, or delete its {STATE_FILE} to start this one from there"
            )
        self.algorithm.load_state_dict(state["method"])
        self._initial_entropy, self._clip_factor = state["initial_entropy"], state["clip_factor"]
