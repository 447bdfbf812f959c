"""Samples with a vLLM engine that lives in the trainer's processes, and takes turns with it on the GPUs."""

import atexit
import os
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch

from rft.config import VllmSettings
from rft.distributed import Ranks
from rft.errors import UserError
from rft.policy import Policy, Response
from rft.policy.saving import plain_weights
from rft.rollout.base import Request, Sampling
from rft.settings import typed
from rft.weights import base_model

ENVIRONMENT_DEFAULTS = {
    # Only the ranks of one engine talk at this address. Unset, vLLM probes a public one to learn its own.
    "VLLM_HOST_IP": "127.0.0.1",
    # In fp32, attention runs on Triton, whose products would otherwise be TF32, with 10 bits of mantissa.
    "TRITON_F32_DEFAULT": "ieee",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_LOGGING_LEVEL": "WARNING",
    "VLLM_LOGGING_STREAM": "ext://sys.stderr",
}


class VllmSampler:
    """Follows `policy`'s weights. Without a policy, it samples from `source` as stored."""

    def __init__(
        self,
        source: str,
        eos_ids: Sequence[int],
        longest: int,
        settings: VllmSettings,
        ranks: Ranks,
        bf16: bool,
        policy: Policy | None = None,
    ) -> None:
        if ranks.size % settings.tensor_parallel:
            raise UserError(
                f"vllm.tensor_parallel ({settings.tensor_parallel}) must divide the number of ranks "
                f"({ranks.size}). Start one rank for each GPU, with torchrun or a sweep"
            )
        self.eos_ids, self.ranks, self.policy = list(eos_ids), ranks, policy
        self.tensor_parallel = settings.tensor_parallel
        self.sleeps = settings.sleep and policy is not None
        self.dtype = torch.bfloat16 if bf16 else torch.float32
        arguments = {
            "model": base_model(source),
            "load_format": "auto" if policy is None else "dummy",
            "dtype": self.dtype,
            "max_model_len": longest,
            "skip_tokenizer_init": True,
            # The checkpoint's own sampling defaults have no say.
            "generation_config": "vllm",
            # The default mode leaves the temperature out.
            "logprobs_mode": "processed_logprobs",
            "distributed_executor_backend": "uni" if ranks.size == 1 else "external_launcher",
            "tensor_parallel_size": settings.tensor_parallel,
            "gpu_memory_utilization": settings.memory_fraction,
            "enable_sleep_mode": self.sleeps and ranks.device.type == "cuda",
        }
        taken = sorted(arguments.keys() & settings.engine.keys())
        if taken:
            raise UserError(f"vllm.engine.{taken[0]} cannot be set: it follows from the other settings")
        self.engine = _start_engine(arguments | typed(settings.engine), ranks)
        if self.sleeps:
            self.engine.sleep(level=2)
            # Registered after vLLM's own exit handlers, so that it runs before them.
            atexit.register(weakref.finalize(self, _wake_for_teardown, self.engine))

    def sample(self, requests: Sequence[Request], sampling: Sampling) -> Iterator[list[Response]]:
        # The ranks of one engine must all ask it the same. Each keeps the responses to its own requests.
        before_me = self.ranks.rank % self.tensor_parallel
        first = self.ranks.rank - before_me
        shares = self.ranks.gather(requests)[first : first + self.tensor_parallel]
        with self._awake_with_current_weights():
            groups = self._generate([request for share in shares for request in share], sampling)
        start = sum(len(share) for share in shares[:before_me])
        yield from groups[start : start + len(requests)]

    @contextmanager
    def _awake_with_current_weights(self) -> Iterator[None]:
        """Loads the weights at every call, so nothing has to track when they change or are dropped."""
        self._wake("weights")
        if self.policy is not None:
            self.engine.apply_model(self._load_weights)
            self.engine.reset_prefix_cache()
        # The cache comes last, so that it never shares the GPU with a gathered weight.
        self._wake("kv_cache")
        yield
        if self.sleeps:
            self.engine.sleep(level=2)

    def _wake(self, part: str) -> None:
        if self.sleeps:
            # The engine has its own allocator, which cannot take what torch's holds in reserve.
            torch.cuda.empty_cache()
            self.engine.wake_up(tags=[part])

    def _load_weights(self, model: Any) -> None:
        assert self.policy is not None
        loaded = model.load_weights(plain_weights(self.policy, self.dtype))
        missing = dict(model.named_parameters()).keys() - (loaded or ())
        if loaded is not None and missing:
            raise UserError(
                f"vLLM's {type(model).__name__} has weights that the trainer's model lacks, such as "
                f"{min(missing)}. Set rollout.backend=torch"
            )

    def _generate(self, requests: list[Request], sampling: Sampling) -> list[list[Response]]:
        from vllm import SamplingParams

        # One request a sample, since vLLM refuses several greedy ones. Its prefix cache shares the prompt.
        draws = [(request, index) for request in requests for index in range(sampling.samples)]
        outputs = self.engine.generate(
            [{"prompt_token_ids": request.prompt} for request, _ in draws],
            [
                SamplingParams(
                    seed=request.seed + index,
                    max_tokens=sampling.max_new_tokens,
                    temperature=sampling.temperature,
                    top_p=sampling.top_p,
                    top_k=sampling.top_k,
                    stop_token_ids=self.eos_ids,
                    ignore_eos=True,
                    detokenize=False,
                    logprobs=0,
                    flat_logprobs=True,
                )
                for request, index in draws
            ],
            use_tqdm=False,
        )
        responses = [
            self._response(request.prompt, output.outputs[0])
            for (request, _), output in zip(draws, outputs, strict=True)
        ]
        return [responses[start : start + sampling.samples] for start in range(0, len(draws), sampling.samples)]

    def _response(self, prompt: list[int], completion: Any) -> Response:
        tokens, flat = list(completion.token_ids), completion.logprobs
        logp = np.array(flat.logprobs, dtype=np.float32)[flat.start_indices]
        return Response(prompt, tokens, truncated=tokens[-1] not in self.eos_ids, engine_logp=logp)


def _start_engine(arguments: dict[str, Any], ranks: Ranks) -> Any:
    for name, value in ENVIRONMENT_DEFAULTS.items():
        os.environ.setdefault(name, value)
    # In this process, the engine can be handed tensors. It takes its GPU's index from LOCAL_RANK.
    os.environ["VLLM_ENABLE_V1_MULTIPROCESSING"] = "0"
    if ranks.size > 1:
        os.environ.update(RANK=str(ranks.rank), LOCAL_RANK=str(ranks.device.index or 0))
    try:
        from vllm import LLM
    except ImportError as error:
        raise UserError(
            f"the vllm backend needs vLLM, which cannot be imported ({error}). "
            "Install the extra: pip install -e '.[vllm]'"
        ) from error
    try:
        engine = LLM(**arguments)
    except (TypeError, ValueError) as error:
        raise UserError(f"vLLM cannot start: {error}\nSee vllm.memory_fraction and vllm.engine") from error
    # vLLM would destroy our process group with the engine, at a different moment on each rank.
    finalizer = getattr(engine.llm_engine.engine_core, "_finalizer", None)
    if ranks.size > 1 and finalizer:
        finalizer.detach()
    return engine


def _wake_for_teardown(engine: Any) -> None:
    """On CUDA, vLLM unmaps the memory of a sleeping engine a second time when it frees it."""
    with suppress(RuntimeError):  # after a crash, whose own error should be the last word
        torch.cuda.empty_cache()
        engine.wake_up()
