"""From hidden states to each token's log p, entropy H and E[S], without holding tokens x vocabulary.

With p the softmax of the tempered logits, S_i = p_i (H + log p_i) and E[S] = sum_i p_i S_i.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rft.products import add_weight_gradient, linear

CHUNK_ELEMENTS = {"cpu": 1 << 23, "cuda": 1 << 28}
# With fewer, reading the weight takes longer than multiplying by it.
FEWEST_ROWS = 128
# A pass with no more logits than this keeps them for its backward pass, and a larger one computes them again.
KEPT_ELEMENTS = 40_000_000


class TokenScores(NamedTuple):
    logp: Tensor
    entropy: Tensor
    expected_s: Tensor


def discriminator(logp: Tensor, entropy: Tensor) -> Tensor:
    """S* = p (H + log p). Raising the token's logit by a small eps changes the entropy by -eps S*."""
    return logp.exp() * (entropy + logp)


def centred_discriminator(logp: Tensor, entropy: Tensor, expected_s: Tensor) -> Tensor:
    """S_c = S* - E[S]. A policy-gradient step of size alpha on the logits changes the entropy by -alpha S_c."""
    return discriminator(logp, entropy) - expected_s


def score_logits(logits: Tensor, tokens: Tensor) -> TokenScores:
    """Scores `tokens` [...] under `logits` [..., vocabulary], differentiably and all at once."""
    log_probs = logits.log_softmax(-1)
    probs = log_probs.exp()
    # A logit of -inf would give 0 * inf.
    finite = log_probs.masked_fill(probs == 0, 0)
    entropy = -(probs * finite).sum(-1)
    expected_s = (probs**2 * (entropy[..., None] + finite)).sum(-1)
    return TokenScores(log_probs.gather(-1, tokens[..., None])[..., 0], entropy, expected_s)


def score_distribution(log_probs: Tensor, probs: Tensor, tokens: Tensor) -> TokenScores:
    """`score_logits` in fewer passes, with no gradient. It overwrites both [rows, vocabulary] inputs."""
    logp = log_probs.gather(1, tokens[:, None])[:, 0]
    p_logp = log_probs.mul_(probs)
    entropy = -p_logp.sum(1)
    return TokenScores(logp, entropy, p_logp.mul_(probs).sum(1) + entropy * probs.square_().sum(1))


@dataclass(frozen=True)
class Head:
    """A model's output layer: logits = cap * tanh(scale * (W h + b) / cap), or without the cap."""

    layer: Any
    scale: float = 1.0
    cap: float | None = None
    dtype: torch.dtype | None = None
    """Of the matrix products. By default the weight's."""
    compile: bool = False

    def operands(self) -> tuple[Tensor, Tensor | None]:
        weight, bias = self.layer.weight, self.layer.bias
        dtype = self.dtype or weight.dtype
        return weight.to(dtype), None if bias is None else bias.to(dtype)

    def temper(self, raw: Tensor, temperature: float) -> Tensor:
        """The tempered logits, in at least fp32, from the layer's output. It may overwrite `raw`."""
        logits = raw.to(torch.promote_types(raw.dtype, torch.float32))
        if self.cap is not None:
            return logits.mul_(self.scale / self.cap).tanh_().mul_(self.cap / temperature)
        return logits if self.scale == temperature else logits.mul_(self.scale / temperature)

    def score(self, hidden: Tensor, tokens: Tensor, temperature: float) -> TokenScores:
        """Scores `tokens` [n] from `hidden` [n, width]."""
        with torch.autocast(hidden.device.type, enabled=False):
            scores = _ChunkedScores.apply(hidden, self.layer.weight, self.layer.bias, tokens, self, temperature)
        return TokenScores(*scores)


def _chunk_scores(head: Head, raw: Tensor, tokens: Tensor, temperature: float) -> TokenScores:
    logits = head.temper(raw, temperature)
    log_probs = logits.log_softmax(1)
    return score_distribution(log_probs, torch.exp(log_probs, out=logits), tokens)


def _chunk_gradient(
    head: Head, raw: Tensor, tokens: Tensor, temperature: float, scores: TokenScores, grads: Any
) -> Tensor:
    """The gradient by the layer's output. `grads` holds those by log p, H and E[S]; the last two may be None.

    d log p = onehot - p,   dH = -S,   dE[S] = p (2 S - 2 E[S] + p - Q) - Q S,   where Q = sum p^2.
    """
    by_logp, by_entropy, by_expected_s = (None if grad is None else grad[:, None] for grad in grads)
    assert by_logp is not None
    logits = head.temper(raw, temperature)
    cap_slope = None if head.cap is None else 1 - (logits * (temperature / head.cap)) ** 2
    if by_entropy is None and by_expected_s is None:
        gradient = logits.softmax(1).mul_(-by_logp)
    else:
        log_probs = logits.log_softmax(1)
        probs = torch.exp(log_probs, out=logits)
        s = log_probs.add_(scores.entropy[:, None]).mul_(probs)
        gradient = probs * -by_logp
        if by_entropy is not None:
            gradient.addcmul_(s, -by_entropy)
        if by_expected_s is not None:
            q = probs.square().sum(1, keepdim=True)
            gradient.addcmul_(s, -by_expected_s * q)
            inner = s.mul_(2).add_(probs).sub_(2 * scores.expected_s[:, None] + q)
            gradient.addcmul_(inner.mul_(probs), by_expected_s)
    gradient.scatter_add_(1, tokens[:, None], by_logp)
    if cap_slope is not None:
        gradient.mul_(cap_slope)
    return gradient if head.scale == temperature else gradient.mul_(head.scale / temperature)


def _chunk_slopes(
    head: Head, raw: Tensor, d_raw: Tensor, tokens: Tensor, temperature: float, scores: TokenScores
) -> Tensor:
    """[3, rows]: the same derivatives, dotted with a change `d_raw` of the layer's output."""
    logits = head.temper(raw, temperature)
    change = d_raw.to(logits.dtype).mul_(head.scale / temperature)
    if head.cap is not None:
        change.mul_(1 - (logits * (temperature / head.cap)) ** 2)
    log_probs = logits.log_softmax(1)
    probs = torch.exp(log_probs, out=logits)
    s = log_probs.add_(scores.entropy[:, None]).mul_(probs)
    dot = torch.linalg.vecdot
    q, mean, d_entropy = dot(probs, probs), dot(probs, change), -dot(s, change)
    d_expected_s = dot(s.mul_(2).add_(probs).mul_(probs), change) - (2 * scores.expected_s + q) * mean + q * d_entropy
    return torch.stack([change.gather(1, tokens[:, None])[:, 0] - mean, d_entropy, d_expected_s])


@functools.cache
def _kernel(function: Callable[..., Any], compile: bool) -> Callable[..., Any]:
    return torch.compile(function, dynamic=True) if compile else function


def _chunks(hidden: Tensor, weight: Tensor) -> list[slice]:
    rows = max(FEWEST_ROWS, CHUNK_ELEMENTS[hidden.device.type] // len(weight))
    return [slice(start, start + rows) for start in range(0, len(hidden), rows)]


class _ChunkedScores(torch.autograd.Function):
    """Its derivatives are written out, since autograd would keep several copies of all logits."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        weight: Tensor,
        bias: Tensor | None,
        tokens: Tensor,
        head: Head,
        temperature: float,
    ) -> tuple[Tensor, ...]:
        weight, bias = head.operands()
        hidden, kernel = hidden.to(weight.dtype), _kernel(_chunk_scores, head.compile)
        # Allocated first: small results kept between the chunks' large blocks would fragment the heap.
        dtype = torch.promote_types(weight.dtype, torch.float32)
        scores = tuple(hidden.new_empty(len(hidden), dtype=dtype) for _ in TokenScores._fields)
        keeps = ctx.needs_input_grad[0] and len(hidden) * len(weight) <= KEPT_ELEMENTS
        ctx.kept = []
        for rows in _chunks(hidden, weight):
            raw = linear(hidden[rows], weight, bias)  # [rows, vocabulary]
            if keeps:
                ctx.kept.append(raw.clone())
            chunk = kernel(head, raw, tokens[rows], temperature)
            for column, values in zip(scores, chunk, strict=True):
                column[rows] = values
            del raw, chunk, values
        ctx.save_for_backward(hidden, weight, bias, tokens, *scores)
        ctx.save_for_forward(hidden, weight, bias, tokens, *scores)
        ctx.head, ctx.temperature = head, temperature
        ctx.set_materialize_grads(False)
        return scores

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        hidden, weight, bias, tokens, *scores = ctx.saved_tensors
        d_hidden, d_weight, d_bias = (None if tangent is None else tangent.to(weight.dtype) for tangent in tangents[:3])
        slopes = scores[0].new_empty(len(scores), len(hidden))
        for rows in _chunks(hidden, weight):
            raw = torch.nn.functional.linear(hidden[rows], weight, bias)
            d_raw = torch.zeros_like(raw) if d_hidden is None else d_hidden[rows] @ weight.T
            if d_weight is not None:
                d_raw.addmm_(hidden[rows], d_weight.T)
            if d_bias is not None:
                d_raw += d_bias
            own = TokenScores(*(score[rows] for score in scores))
            slopes[:, rows] = _chunk_slopes(ctx.head, raw, d_raw, tokens[rows], ctx.temperature, own)
        return tuple(slope.clone() for slope in slopes)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        hidden, weight, bias, tokens, *scores = ctx.saved_tensors
        grads = (torch.zeros_like(scores[0]) if grads[0] is None else grads[0], *grads[1:])
        kernel = _kernel(_chunk_gradient, ctx.head.compile)
        by_hidden = torch.empty_like(hidden)
        # Summed over chunks in fp32, even when the products are in bf16.
        by_weight = torch.zeros_like(weight, dtype=scores[0].dtype) if ctx.needs_input_grad[1] else None
        by_bias = torch.zeros_like(bias, dtype=scores[0].dtype) if ctx.needs_input_grad[2] else None
        for rows in _chunks(hidden, weight):
            by_raw = kernel(
                ctx.head,
                ctx.kept.pop(0) if ctx.kept else linear(hidden[rows], weight, bias),
                tokens[rows],
                ctx.temperature,
                TokenScores(*(score[rows] for score in scores)),
                [None if grad is None else grad[rows] for grad in grads],
            )
            if by_bias is not None:
                by_bias += by_raw.sum(0)
            by_raw = by_raw.to(weight.dtype)
            by_hidden[rows] = linear(by_raw, weight.T)
            if by_weight is not None:
                add_weight_gradient(by_weight, by_raw, hidden[rows])
            del by_raw
        return by_hidden, by_weight, by_bias, None, None, None
