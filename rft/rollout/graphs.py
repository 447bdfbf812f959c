"""A decode step of fixed shapes, which compiles and on CUDA replays as a graph.

An eager step launches some 70 kernels a layer, which leaves a GPU waiting for the host.
"""

import functools
import logging
from collections.abc import Callable

import torch
from torch import Tensor

from rft.policy import Policy
from rft.rollout.decoders import SharedPromptDecoder

log = logging.getLogger(__name__)

SHORTEST_STRETCH = 256
TOLERANCE_FP32, TOLERANCE_BF16 = 1e-3, 0.1

Acceleration = Callable[["FixedShapeDecoder"], Callable[[], Tensor]]
"""Makes a function that does a decoder's `fixed_step`, for as long as its tensors stay where they are."""


class FixedShapeDecoder(SharedPromptDecoder):
    """Keeps its rows and the span of the cache that it reads for a stretch of tokens. Only their contents change.

    In each stretch, the accelerated step is held against the eager one, a token after it was made. If they differ,
    or it fails, it leaves `accelerations`. With none left, this is the eager decoder.
    """

    idle_share = 0.25

    def __init__(self, policy: Policy, accelerations: list[Acceleration]) -> None:
        super().__init__(policy)
        self.accelerations = accelerations
        self.span = 0
        """The stretch lasts until this many tokens are generated."""
        self.checked = False

    def fixed_step(self) -> Tensor:
        return self.policy.model.base_model(**self.inputs(self.tokens, self.spanned_positions))[0][:, 0]

    def step(self, tokens: Tensor) -> Tensor:
        if self.checked and self.generated <= self.span:
            self.tokens.copy_(tokens)
            return self.replay()
        if self.accelerations:
            try:
                if self.generated > self.span:
                    self._start_stretch(tokens)
                else:
                    self._check(tokens)
            except Exception as error:  # compilers and drivers raise all sorts
                reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
                log.warning(f"sampling goes on without the {self.accelerations.pop(0).__name__} step. {reason}")
                self.span = 0
        return super().step(tokens)

    def keep(self, rows: Tensor) -> None:
        super().keep(rows)
        self.span = 0

    def _start_stretch(self, tokens: Tensor) -> None:
        self.span = min(self.generated + max(SHORTEST_STRETCH, self.generated // 4), self.capacity)
        self.tokens = tokens.clone()
        self.spanned_positions = self.key_positions[:, : self.prompt_width + self.span].clone()
        self.checked = False
        self.rows_may_have_left = True  # so that one compiled step serves before and after they do
        self.replay = self.accelerations[0](self)

    def _check(self, tokens: Tensor) -> None:
        self.tokens.copy_(tokens)
        replayed, eager = self.replay().float(), super().step(tokens).float()
        error = (replayed - eager).norm() / eager.norm()
        if not error < (TOLERANCE_BF16 if self.policy.bf16 else TOLERANCE_FP32):
            raise ArithmeticError(f"it is {error:.1g} from the eager step (relative)")
        self.checked = True


def accelerations(policy: Policy) -> list[Acceleration]:
    """Best first. Compiling a whole model takes minutes, so it has to be asked for."""
    if policy.ranks.device.type != "cuda":
        return [compiled]
    return [compiled_and_graphed, graphed] if policy.compile_setting else [graphed]


def compiled(decoder: FixedShapeDecoder) -> Callable[[], Tensor]:
    return functools.partial(_compiled_step(), decoder)


def graphed(decoder: FixedShapeDecoder) -> Callable[[], Tensor]:
    return _capture(decoder.fixed_step)


def compiled_and_graphed(decoder: FixedShapeDecoder) -> Callable[[], Tensor]:
    step = compiled(decoder)
    step()
    return _capture(step)


@functools.cache
def _compiled_step() -> Callable[[FixedShapeDecoder], Tensor]:
    return torch.compile(FixedShapeDecoder.fixed_step, fullgraph=True, dynamic=True)


def _capture(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    # A step that waits for the GPU, as routing to experts does, cannot be captured. It must fail before the capture.
    mode = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.cuda.stream(stream):
            step()
    finally:
        torch.cuda.set_sync_debug_mode(mode)
        torch.cuda.current_stream().wait_stream(stream)
    # NCCL's watchdog thread makes calls that the default mode would take for errors.
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        hidden = step()

    def replay() -> Tensor:
        graph.replay()
        return hidden

    return replay
