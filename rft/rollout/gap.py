"""How far an engine's copy of the model is from the policy, on the tokens that it sampled."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rft.config import VllmSettings
from rft.errors import UserError
from rft.policy import Response

MAX_GAP_FP32, MAX_GAP_BF16 = 1e-3, 0.1


def compare_with_engine(
    responses: Sequence[Response], logp: Tensor, settings: VllmSettings, bf16: bool
) -> tuple[dict[str, float], Tensor | None]:
    """The gap's metrics, and each token's truncated importance weight if that correction is on."""
    reported = [response.engine_logp for response in responses if response.engine_logp is not None]
    if not reported:
        return {}, None
    log_ratio = logp - torch.from_numpy(np.concatenate(reported))
    gap = log_ratio.abs().mean().item()
    limit = settings.max_gap or (MAX_GAP_BF16 if bf16 else MAX_GAP_FP32)
    if not gap <= limit:
        raise UserError(
            f"vLLM's log-probabilities are {gap:.2g} from the trainer's on average, over vllm.max_gap "
            f"({limit:g}). The engine has stale weights or another precision, so its samples are off-policy"
        )
    metrics = {
        "engine/gap_mean": gap,
        "engine/gap_max": log_ratio.abs().max().item(),
        "engine/ratio_mean": log_ratio.exp().mean().item(),
    }
    if settings.importance_cap is None:
        return metrics, None
    # Per token, not per response: a product over thousands of tokens would always be 0 or at the cap.
    return metrics, log_ratio.exp().clamp(max=settings.importance_cap)
