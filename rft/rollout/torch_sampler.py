"""Samples from the policy that is being trained, and scores each token on the way."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from rft.policy import Policy, Response
from rft.policy.cpu import decoding_linear, decoding_linears
from rft.rollout.base import Request, Sampling
from rft.rollout.decoders import Decoder, PlainDecoder, SharedPromptDecoder, common_prefix_length
from rft.scoring import score_distribution

CPU_MEMORY_GB = 1.0
VOCABULARY_SIZED_TENSORS, COPIES_OF_SCORES = 4, 3
LONGEST_MERGED = 32
# Looking for finished rows makes the host wait for the GPU, so there it is done less often.
TOKENS_BETWEEN_LOOKS = {"cpu": 1, "cuda": 16}


class TorchSampler:
    def __init__(self, policy: Policy, eos_ids: Sequence[int], memory_gb: float | None = None) -> None:
        self.policy, self.memory_gb = policy, memory_gb
        self.device = policy.ranks.device
        self.eos_ids = torch.tensor(eos_ids, dtype=torch.long, device=self.device)
        self.accelerations = []
        """Of the decode step. One that fails its check is taken off the list."""
        accelerates = self.device.type == "cuda" if policy.compile_setting is None else policy.compile_setting
        if accelerates and policy.shares_prefixes:
            from rft.rollout.graphs import accelerations

            self.accelerations = accelerations(policy)

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        """In waves of as many prompts as fit in memory. A group that does not fit is sampled in parts."""
        with self.policy.whole():
            while requests:
                prompts_at_once, samples_at_once = self._wave_size(requests, sampling)
                wave, requests = requests[:prompts_at_once], requests[prompts_at_once:]
                # Each row has its own random numbers, so how rows are batched cannot change what they say.
                shape = (sampling.samples, sampling.max_new_tokens)
                draws = np.stack([np.random.default_rng(request.seed).random(shape, np.float32) for request in wave])
                parts = [
                    self._decode([request.prompt for request in wave], part, sampling)
                    for part in torch.from_numpy(draws).to(self.device).split(samples_at_once, dim=1)
                ]
                for pieces in zip(*parts, strict=True):
                    yield [response for piece in pieces for response in piece]

    @torch.inference_mode()
    def _decode(self, prompts: list[list[int]], draws: Tensor, sampling: Sampling) -> list[list[Response]]:
        """Each prompt's responses, from uniform `draws` [prompts, samples, max_new_tokens]."""
        _, samples, max_new_tokens = draws.shape
        draws = draws.flatten(0, 1)  # [rows, max_new_tokens]
        tokens = torch.zeros_like(draws, dtype=torch.long)
        scores = draws.new_zeros(*draws.shape, 3)  # log p, H and E[S]
        live = torch.arange(len(draws), device=self.device)  # the rows that the decoder still holds
        finished = torch.zeros_like(live, dtype=torch.bool)  # [live]
        decoder, head = self._decoder(max(map(len, prompts)) + max_new_tokens), self.policy.head
        weight, bias = head.operands()

        with self.policy.autocast(), decoding_linears(self.policy.model.base_model, weight.dtype):
            output_layer = decoding_linear(weight, bias)
            hidden = decoder.prefill(prompts, samples, max_new_tokens).repeat_interleave(samples, dim=0)
            for position in range(max_new_tokens):
                logits = head.temper(output_layer(hidden), sampling.temperature or 1)  # [live, vocabulary]
                log_probs = logits.log_softmax(1)
                probs = torch.exp(log_probs, out=logits)
                chosen = _choose(probs, draws[live, position], sampling)  # [live]
                tokens[live, position] = chosen
                scores[live, position] = torch.stack(score_distribution(log_probs, probs, chosen), dim=1).float()

                finished |= (chosen[:, None] == self.eos_ids).any(1)
                looks = (position + 1) % TOKENS_BETWEEN_LOOKS[self.device.type] == 0
                idle = int(finished.sum()) if looks else 0
                if position + 1 == max_new_tokens or idle == len(live):
                    break
                if idle > decoder.idle_share * len(live):
                    rows = _fill_gaps(finished)
                    decoder.keep(rows)
                    live, finished, chosen = live[rows], finished[rows], chosen[rows]
                hidden = decoder.advance(chosen)
        return self._responses(prompts, tokens[:, : position + 1], scores[:, : position + 1])

    def _responses(self, prompts: list[list[int]], tokens: Tensor, scores: Tensor) -> list[list[Response]]:
        """Cuts each row after its first EOS: it may have run on before the sampler looked."""
        is_eos = torch.isin(tokens, self.eos_ids).cpu().numpy()  # [rows, positions]
        ended = np.asarray(is_eos.any(1))
        lengths = np.where(ended, is_eos.argmax(1) + 1, tokens.shape[1])
        samples, switch = len(tokens) // len(prompts), self.policy.rope_switch
        groups: list[list[Response]] = [[] for _ in prompts]
        rows = zip(tokens.tolist(), scores.cpu().numpy(), lengths.tolist(), ended.tolist(), strict=True)
        for row, (ids, row_scores, length, has_ended) in enumerate(rows):
            prompt = prompts[row // samples]
            # The model's forward pass scores all of a response that ends past LongRoPE's switch in the later way.
            known = None if switch and len(prompt) + length > switch else row_scores[:length]
            groups[row // samples].append(Response(prompt, ids[:length], truncated=not has_ended, scores=known))
        return groups

    def _decoder(self, longest: int) -> Decoder:
        if self._merges(longest):
            from rft.rollout.merging import MergingDecoder

            return MergingDecoder(self.policy)
        if self.accelerations:
            from rft.rollout.graphs import FixedShapeDecoder

            return FixedShapeDecoder(self.policy, self.accelerations)
        return SharedPromptDecoder(self.policy) if self.policy.shares_prefixes else PlainDecoder(self.policy)

    def _merges(self, longest: int) -> bool:
        return self.policy.merges_responses and self.policy.shares_prefixes and longest <= LONGEST_MERGED

    def _wave_size(self, requests: Sequence[Request], sampling: Sampling) -> tuple[int, int]:
        """How many prompts, and how many samples of each, fit the memory budget together."""
        config = self.policy.model.config.get_text_config()
        heads = getattr(config, "num_attention_heads", 1)
        head_dim = getattr(config, "head_dim", None) or config.hidden_size // heads
        kv_width = (getattr(config, "num_key_value_heads", None) or heads) * head_dim
        key_bytes, value_bytes = 4, 2 if self.policy.bf16 else 4
        token_bytes = config.num_hidden_layers * kv_width * (key_bytes + value_bytes)
        longest_prompt = max(len(request.prompt) for request in requests)
        prompt_bytes = token_bytes * longest_prompt
        row_bytes = token_bytes * sampling.max_new_tokens + VOCABULARY_SIZED_TENSORS * 4 * config.vocab_size
        if not self.policy.shares_prefixes or self._merges(longest_prompt + sampling.max_new_tokens):
            row_bytes += prompt_bytes  # these decoders copy the prompt to each row
        budget = self._budget_bytes()
        samples = min(max((budget - prompt_bytes) // row_bytes, 1), sampling.samples)
        if self.policy.rope_switch:
            return 1, samples  # rows must cross the switch together, so they must have one length
        if self.policy.shares_prefixes:
            common = common_prefix_length([request.prompt for request in requests])
            budget -= token_bytes * common
            prompt_bytes -= token_bytes * common
            row_bytes += COPIES_OF_SCORES * 4 * heads * common
        return max(budget // (prompt_bytes + samples * row_bytes), 1), samples

    def _budget_bytes(self) -> int:
        if self.memory_gb is None and self.device.type == "cuda":
            total = torch.cuda.get_device_properties(self.device).total_memory
            return (total - torch.cuda.memory_allocated(self.device)) // 2
        return int((self.memory_gb or CPU_MEMORY_GB) * 2**30)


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
