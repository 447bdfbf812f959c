"""Samples from the policy that is being trained, and scores each token on the way."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from rft.policy import Policy, Response
from rft.policy.cpu import decoding_linear, decoding_linears
from rft.rollout.base import Request, Sampling
from rft.rollout.decoders import Decoder, PlainDecoder, SharedPromptDecoder, shared_stem
from rft.rollout.merging import LONGEST_MERGED, MergingDecoder
from rft.rollout.replay import FixedShapeDecoder, accelerations
from rft.scoring import score_distribution

CPU_MEMORY_GB = 1.0
VOCABULARY_SIZED_TENSORS, COPIES_OF_SCORES = 4, 3
# Looking for finished rows makes the host wait for the GPU, so there it is done less often.
TOKENS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 16}


class TorchSampler:
    def __init__(self, policy: Policy, eos_ids: Sequence[int], memory_gb: float | None = None) -> None:
        self.policy, self.memory_gb = policy, memory_gb
        self.device = policy.ranks.device
        self.eos_ids = torch.tensor(eos_ids, dtype=torch.long, device=self.device)
        self.accelerations = accelerations(policy)
        """Of the decode step. One that fails its check is taken off the list."""

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        with self.policy.whole():
            while requests:
                prompts_at_once, samples_at_once = self._wave_size(requests, sampling)
                wave, requests = requests[:prompts_at_once], requests[prompts_at_once:]
                # Each row has its own random numbers, so how rows are batched cannot change what they say.
                shape = (sampling.samples, sampling.max_new_tokens)
                draws = np.stack([np.random.default_rng(r.seed).random(shape, np.float32) for r in wave])
                parts = [
                    self._decode([request.prompt for request in wave], part, sampling)
                    for part in torch.from_numpy(draws).to(self.device).split(samples_at_once, dim=1)
                ]
                for pieces in zip(*parts, strict=True):
                    yield [response for piece in pieces for response in piece]

    def _wave_size(self, requests: Sequence[Request], sampling: Sampling) -> tuple[int, int]:
        """How many prompts, and how many samples of each, fit the memory budget together."""
        config = self.policy.model.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // heads
        kv_width = (getattr(config, "num_key_value_heads", None) or heads) * head_dim
        token_bytes = config.num_hidden_layers * kv_width * (4 + (2 if self.policy.bf16 else 4))
        longest_prompt = max(len(request.prompt) for request in requests)
        prompt_bytes = token_bytes * longest_prompt
        row_bytes = token_bytes * sampling.max_new_tokens + VOCABULARY_SIZED_TENSORS * 4 * config.vocab_size
        if not self.policy.shares_prefixes or self._merges(longest_prompt + sampling.max_new_tokens):
            row_bytes += prompt_bytes
        budget = self._budget_bytes()
        samples = min(max((budget - prompt_bytes) // row_bytes, 1), sampling.samples)
        if self.policy.shares_prefixes:
            stem = len(shared_stem([request.prompt for request in requests]))
            budget, prompt_bytes = budget - token_bytes * stem, prompt_bytes - token_bytes * stem
            row_bytes += COPIES_OF_SCORES * 4 * heads * stem
        # Rows must cross LongRoPE's switch together, so they must have one length.
        prompts = 1 if self.policy.rope_switch else max(budget // (prompt_bytes + samples * row_bytes), 1)
        return prompts, samples

    def _budget_bytes(self) -> int:
        if self.memory_gb is None and self.device.type == "cuda":
            total = torch.cuda.get_device_properties(self.device).total_memory
            return (total - torch.cuda.memory_allocated(self.device)) // 2
        return int((self.memory_gb or CPU_MEMORY_GB) * 2**30)

    def _merges(self, longest: int) -> bool:
        return self.policy.merges_responses and self.policy.shares_prefixes and longest <= LONGEST_MERGED

    def _decoder(self, longest: int) -> Decoder:
        if self._merges(longest):
            return MergingDecoder(self.policy)
        if self.accelerations:
            return FixedShapeDecoder(self.policy, self.accelerations)
        return (SharedPromptDecoder if self.policy.shares_prefixes else PlainDecoder)(self.policy)

    @torch.inference_mode()
    def _decode(self, prompts: list[list[int]], draws: Tensor, sampling: Sampling) -> list[list[Response]]:
        """Responses for each prompt, from uniform `draws` [prompts, samples, max_new_tokens]."""
        samples, budget = draws.shape[1:]
        draws = draws.flatten(0, 1)
        tokens = torch.zeros_like(draws, dtype=torch.long)
        scores = draws.new_zeros(*draws.shape, 3)
        live = torch.arange(len(draws), device=self.device)
        finished = torch.zeros_like(live, dtype=torch.bool)
        decoder, head = self._decoder(max(map(len, prompts)) + budget), self.policy.head

        dtype = torch.bfloat16 if self.policy.bf16 else head.layer.weight.dtype
        with self.policy.autocast(), decoding_linears(self.policy.model.base_model, dtype):
            output_layer = decoding_linear(*head.operands())
            hidden = decoder.prefill(prompts, samples, budget).repeat_interleave(samples, dim=0)
            for position in range(budget):
                logits = head.temper(output_layer(hidden), sampling.temperature or 1)
                log_probs = logits.log_softmax(1)
                probs = torch.exp(log_probs, out=logits)
                chosen = _choose(probs, draws[live, position], sampling)
                tokens[live, position] = chosen
                scores[live, position] = torch.stack(score_distribution(log_probs, probs, chosen), dim=1).float()
                finished |= (chosen[:, None] == self.eos_ids).any(1)
                looks = (position + 1) % TOKENS_BETWEEN_LOOKS[self.device.type] == 0
                idle = int(finished.sum()) if looks else 0
                if position + 1 == budget or idle == len(live):
                    break
                if idle > decoder.idle_share * len(live):
                    rows = _fill_gaps(finished)
                    decoder.keep(rows)
                    live, finished, chosen = live[rows], finished[rows], chosen[rows]
                hidden = decoder.advance(chosen)

        is_eos = torch.isin(tokens[:, : position + 1], self.eos_ids).cpu().numpy()
        ended = np.asarray(is_eos.any(1))
        lengths = np.where(ended, is_eos.argmax(1) + 1, budget)
        rows_of = zip(tokens.tolist(), scores.cpu().numpy(), lengths.tolist(), ended.tolist(), strict=True)
        responses = [
            Response(prompts[row // samples], ids[:length], not end, stats[:length])
            for row, (ids, stats, length, end) in enumerate(rows_of)
        ]
        if switch := self.policy.rope_switch:
            # The model's forward pass scores all of a response that ends past the switch in the later way.
            responses = [replace(each, scores=None) if each.length > switch else each for each in responses]
        return [responses[start : start + samples] for start in range(0, len(responses), samples)]


def _choose(probs: Tensor, draws: Tensor, sampling: Sampling) -> Tensor:
    """Inverts each row's cumulative distribution at its uniform draw."""
    if sampling.temperature == 0:
        return probs.argmax(1)
    if not sampling.top_k and sampling.top_p == 1:
        return _invert(probs, draws)
    ranked, ids = probs.topk(min(sampling.top_k or probs.shape[1], probs.shape[1]), dim=1)
    mass_before = ranked.cumsum(1) - ranked
    nucleus = ranked * (mass_before < sampling.top_p * ranked.sum(1, keepdim=True))
    return ids.gather(1, _invert(nucleus, draws)[:, None])[:, 0]


def _invert(weights: Tensor, draws: Tensor) -> Tensor:
    cumulative = weights.cumsum(1)
    # The point lies in (0, total], so the first index that reaches it has weight.
    points = (1 - draws[:, None]) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points)[:, 0].clamp_(max=weights.shape[1] - 1)


def _fill_gaps(finished: Tensor) -> Tensor:
    """The live rows, ordered so that few move: the last ones take the places of the finished."""
    alive = (~finished).nonzero()[:, 0]
    rows = torch.arange(len(alive), device=finished.device)
    rows[finished[: len(alive)]] = alive[alive >= len(alive)]
    return rows
