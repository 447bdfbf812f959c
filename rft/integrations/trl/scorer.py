"""Scores TRL's padded batches as methods see tokens: flat, on the CPU, and gathered from all processes."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from accelerate.utils import gather_object, is_peft_model
from torch import Tensor
from torch.utils.checkpoint import checkpoint
from trl.trainer.utils import add_fused_lm_head, create_model_from_path, get_config_model_id, use_adapter

from rft.scoring import TokenScores, score_logits

Batch = dict[str, Tensor]
"""TRL's tensors for some responses, with `row`: each one's number in the rollout of all processes."""
CHUNK_TOKENS = 64
KEYS = "row", "prompt_ids", "prompt_mask", "completion_ids", "completion_mask"


class Scorer:
    def __init__(self, trainer: Any) -> None:
        self.trainer = trainer

    def micro_batches(self, batch: Batch) -> Iterator[Batch]:
        size = self.trainer.args.per_device_train_batch_size
        for start in range(0, len(batch["row"]), size):
            yield {key: batch[key][start : start + size] for key in KEYS}

    def score(self, model: Any, batch: Batch, expected_s: bool) -> TokenScores:
        """[the batch's tokens] each. TRL's chunked head gives no E[S], so asking for it takes the whole logits."""
        ids, mask = (torch.cat([batch[f"prompt_{key}"], batch[f"completion_{key}"]], 1) for key in ("ids", "mask"))
        real = batch["completion_mask"].bool()
        width = real.size(1)
        if expected_s:
            with self.trainer.accelerator.autocast():
                logits = model(input_ids=ids, attention_mask=mask, logits_to_keep=width + 1, use_cache=False).logits
            return self._score_in_chunks(logits[:, -width - 1 : -1][real], batch["completion_ids"][real])
        logp, entropy, _ = self.trainer._get_per_token_logps_and_entropies(
            model, ids, mask, width, compute_entropy=True
        )
        logp, entropy = logp[real].float().cpu(), entropy[real].float().cpu()
        # It has no values, so a method that reads E[S] without saying so fails, and does not train on a wrong one.
        return TokenScores(logp, entropy, torch.empty_like(logp, device="meta"))

    def _score_in_chunks(self, logits: Tensor, tokens: Tensor) -> TokenScores:
        """The backward pass computes each chunk again. Otherwise autograd keeps about eight copies of the logits."""

        def score(chunk: Tensor, ids: Tensor) -> Tensor:
            return torch.stack(score_logits(chunk.float() / self.trainer.temperature, ids))  # [3, rows]

        pairs = zip(logits.split(CHUNK_TOKENS), tokens.split(CHUNK_TOKENS), strict=True)
        scores = [checkpoint(score, *pair, use_reentrant=False) for pair in pairs]
        return TokenScores(*torch.cat(scores, 1).cpu())

    @torch.no_grad()
    def score_everywhere(self, model: Any, batches: Iterable[Batch], expected_s: bool) -> TokenScores:
        """The scores of the responses that all processes were given, in the rollout's order."""
        mine: list[Any] = []
        for batch in batches:
            lengths = batch["completion_mask"].sum(1).tolist()
            by_row = (score.split(lengths) for score in self.score(model, batch, expected_s))
            mine += zip(batch["row"].tolist(), *by_row, strict=True)
        _, *scores = zip(*sorted(gather_object(mine), key=lambda entry: entry[0]), strict=True)
        return TokenScores(*map(torch.cat, scores))

    def score_initial(self, batch: Batch) -> TokenScores:
        """Under the model as it was loaded, which with adapters is the policy without them."""
        model, adapters = self.trainer.model, contextlib.nullcontext()
        if is_peft_model(model):
            adapters = use_adapter(model, "ref" if "ref" in model.peft_config else None)
        else:
            model = self._initial_model
        with adapters:
            return self.score_everywhere(model, self.micro_batches(batch), expected_s=False)

    @functools.cached_property
    def _initial_model(self) -> Any:
        """TRL's own reference model exists only with a KL term, gives no entropy, and may follow the policy."""
        policy, args = self.trainer.model, self.trainer.args
        options = {"dtype": policy.dtype, "trust_remote_code": args.trust_remote_code} | (args.model_init_kwargs or {})
        with torch.random.fork_rng(devices=[]):
            model = create_model_from_path(get_config_model_id(policy.config), **options | {"device_map": None})
        add_fused_lm_head(model, args.temperature, args.cast_lm_head_to_fp32, outputs=("log_probs", "entropy"))
        return model.to(self.trainer.accelerator.device).eval()
