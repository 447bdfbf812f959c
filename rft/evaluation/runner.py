"""Carries out a plan: samples what is missing a chunk at a time, and grades it."""

import logging
from contextlib import ExitStack
from functools import partial

from rft.distributed import Ranks, join_ranks
from rft.evaluation.options import Options
from rft.evaluation.plan import Plan
from rft.evaluation.sitting import Sitting
from rft.evaluation.store import Store
from rft.evaluation.subject import weights_id
from rft.policy import TextCodec, load_policy, resolve_model
from rft.reward.graders import open_grader
from rft.reward.verdict import Grades
from rft.rollout import Sampler, TorchSampler
from rft.rollout.collector import Collector

log = logging.getLogger(__name__)

CHUNK_RESPONSES = {"cpu": 32, "cuda": 1024}


def evaluate(plan: Plan, regrade: bool) -> list[Store]:
    """Completes every exam. With several ranks, each calls it."""
    options = plan.options
    with join_ranks(options.compute) as ranks, ExitStack() as held:
        if not ranks.leader:
            held.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
        source = ranks.on_leader(lambda: resolve_model(plan.subject.source, options.paths))
        codec = TextCodec(source, options.chat, options.system)
        stores = plan.stores(ranks.on_leader(lambda: weights_id(source)))
        for store in stores:
            ranks.on_leader(partial(held.enter_context, store.claim()))
            ranks.on_leader(partial(store.check, regrade))

        states = ranks.on_leader(lambda: [(store.sampled, store.complete) for store in stores])
        ungraded: list[Store] = []
        unsampled: list[Store] = []
        for store, (sampled, complete) in zip(stores, states, strict=True):
            if regrade or not complete:
                (ungraded if sampled else unsampled).append(store)
        graders = {
            reward: held.enter_context(open_grader(reward, options.grader, options.sandbox))
            for reward in {store.exam.reward for store in ungraded + unsampled}
        }
        for store in ungraded:
            ranks.on_leader(partial(_regrade, store, graders[store.exam.reward]))
        if unsampled:
            # Complete exams count towards `longest`, so that a resumed command builds the same sampler.
            sittings = {store: Sitting(store.exam, codec, "--max-new-tokens") for store in stores}
            sampler = _sampler(source, codec, max(s.longest for s in sittings.values()), options, ranks)
            chunk = options.chunk or CHUNK_RESPONSES[ranks.device.type] * ranks.size
            for store in unsampled:
                collector = Collector(sampler, codec, graders[store.exam.reward], ranks)
                _sample(store, sittings[store], collector, chunk)
    return stores


def _sampler(source: str, codec: TextCodec, longest: int, options: Options, ranks: Ranks) -> Sampler:
    if options.backend == "torch":
        policy = load_policy(source, options.compute, ranks, longest)
        return TorchSampler(policy, codec.eos_ids, options.memory_gb)
    from rft.rollout.vllm_sampler import VllmSampler

    precision = options.compute.precision
    bf16 = precision == "bf16" or (precision == "auto" and ranks.device.type == "cuda")
    return VllmSampler(source, codec.eos_ids, longest, options.vllm, ranks, bf16)


def _sample(store: Store, sitting: Sitting, collector: Collector, chunk: int) -> None:
    """Rounding depends on what is batched together, so only whole chunks are saved and resumed from."""
    exam, ranks = store.exam, collector.ranks
    done = ranks.on_leader(lambda: len(store.rows()) // exam.samples)
    indices, size = list(sitting.prompts), max(chunk // exam.samples, 1)
    if done:
        log.info(f"{exam.name}: resuming after {done} of {len(indices)} problems")
    for start in range(done, len(indices), size):
        rows = sitting.answer(collector, indices[start : start + size], exam.step or 0)
        ranks.on_leader(partial(store.add, rows))
        log.info(f"{exam.name}: {min(start + size, len(indices))} of {len(indices)} problems")
    ranks.on_leader(lambda: store.finish(store.rows()))


def _regrade(store: Store, grader: Grades) -> None:
    exam, rows = store.exam, store.rows()
    answers = [exam.data.problems[row["problem"]].answer for row in rows]
    verdicts = grader.submit([row["completion"] for row in rows], answers).result()
    regraded = list(map(exam.graded, rows, verdicts))
    store.finish(regraded)
    changed = sum(old["status"] != new["status"] for old, new in zip(rows, regraded, strict=True))
    log.info(f"{exam.name}: regraded {len(rows)} completions, and {changed} verdicts changed")
