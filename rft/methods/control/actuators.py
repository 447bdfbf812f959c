"""Terms to add to the loss, for each token, times alpha. Each lowers entropy when alpha is positive."""

from torch import Tensor

from rft.methods.base import Tokens


def entropy_penalty(tokens: Tokens) -> Tensor:
    """A negative alpha makes it the usual entropy bonus."""
    return tokens.entropy


def lost_entropy_penalty(tokens: Tokens) -> Tensor:
    """Only on tokens whose entropy is below the initial model's at the same prefix.

    As a bonus it gives back what training took, and so cannot heap entropy on tokens that the reward ignores.
    """
    return tokens.entropy.minimum(tokens.ref_entropy)


def calm_entropy_penalty(tokens: Tokens, ceiling: float) -> Tensor:
    """Only on responses whose mean entropy is below `ceiling`.

    A plain bonus finds its entropy where that costs no reward: it turns hopeless prompts' answers into noise.
    """
    return tokens.entropy * (tokens.response_mean(tokens.entropy.detach()) < ceiling)


def reweight_by_advantage(tokens: Tokens, tau: float) -> Tensor:
    """Weighs tokens with p > tau by 1 + alpha where A > 0, and by 1 - alpha where A < 0."""
    return -tokens.ratio * tokens.advantage.abs() * (tokens.p > tau)


def reweight_by_discriminator(tokens: Tokens) -> Tensor:
    """Weighs tokens by 1 + alpha sign(A S_c): more for those whose update lowers entropy."""
    return -tokens.ratio * tokens.advantage.abs() * tokens.s_centred.detach().sign()
