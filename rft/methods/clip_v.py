"""Clip_V: as Clip_B, with S* centred on its expectation over the vocabulary instead of on the batch."""

from typing import ClassVar

from pydantic import NonNegativeFloat
from torch import Tensor

from rft.methods.base import Rollout
from rft.methods.clip_b import ClipB
from rft.methods.selecting import Samples, Share, top_tokens


class ClipV(ClipB):
    """Drops negative samples' tokens with S_c < -mu std(S_c), up to a cap."""

    source: ClassVar[str] = "arXiv 2602.03392, algorithm 4.2; defaults from the authors' code in Trinity-RFT 0.6.0"
    when_idle: ClassVar[str] = "Lower method.mu, and raise method.cap or set it to null"

    mu: NonNegativeFloat = 8.5
    """The lower bound, in standard deviations."""
    samples: Samples = "non_positive"
    """The advantages that the mask applies to: negative, non_positive, positive or all."""
    cap: Share | None = 1e-4
    """Drop at most this share of all tokens (but at least one), the furthest out first. The paper has no cap."""

    @property
    def reads_expected_s(self) -> bool:
        return True

    def keep(self, rollout: Rollout, advantage: Tensor) -> Tensor:
        deviation = rollout.s_centred
        dropped = self.outliers(deviation, advantage)
        if self.cap is None:
            return ~dropped
        # Tokens with A = 0 have no gradient to lose, and stand outside the cap.
        return ~(top_tokens(deviation.abs(), self.cap, among=dropped & (advantage != 0)) | (dropped & (advantage == 0)))
