"""Carries out `rft eval`: samples what is missing a chunk at a time, and grades it."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from rft.distributed import Ranks, join_ranks
from rft.evaluation.evalset import EvalSet
from rft.evaluation.evaluator import Evaluator
from rft.evaluation.export import base_of, export, load_trained
from rft.evaluation.overlap import count_overlap, training_sets
from rft.evaluation.store import Store
from rft.evaluation.subject import Subject
from rft.files import remove_folder
from rft.policy import ChatTokenizer, resolve_model
from rft.policy.loading import uses_bf16
from rft.reward import Rewards
from rft.rollout import Sampler, make_sampler
from rft.rollout.collector import Collector
from rft.weights import weights_id

log = logging.getLogger(__name__)

CHUNK_RESPONSES = {"cpu": 32, "cuda": 1024}


def evaluate(subject: Subject, evalsets: list[EvalSet], folder: Path, regrade: bool) -> None:
    """Completes every set. With several ranks, each calls it."""
    options, weights = evalsets[0].options, subject.weights
    with join_ranks(options.compute) as ranks, ExitStack() as held:
        if not ranks.leader:
            held.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
        source = ranks.on_leader(lambda: resolve_model(subject.source, options))
        if weights:
            counts = ranks.on_leader(partial(count_overlap, evalsets, partial(training_sets, weights.run)))
            evalsets = [replace(evalset, **count) for evalset, count in zip(evalsets, counts, strict=True)]
        digest = ranks.on_leader(lambda: weights_id(source))
        stores = [Store(folder, evalset, digest) for evalset in evalsets]
        for store in stores:
            ranks.on_leader(partial(held.enter_context, store.claim()))
            ranks.on_leader(partial(store.check, regrade))

        # Merged into their base and rounded to bf16, adapters lose most of what they learned.
        would_round = weights and weights.config.lora.rank and uses_bf16(options.compute, ranks.device)
        keep_adapters = weights and would_round and weights.checkpoint.is_dir()
        if weights and (weights.is_checkpoint or keep_adapters):
            source = ranks.on_leader(partial(base_of, weights))
        tokenizer = ChatTokenizer(source, options.chat, options.system, options.template_kwargs)
        evaluators = [Evaluator(evalset, tokenizer) for evalset in evalsets]
        # Complete sets count too, so that a resumed command builds the same sampler.
        longest = max(evaluator.longest for evaluator in evaluators)

        @cache
        def sampler() -> Sampler:
            model, policy = source, None
            if weights and keep_adapters:
                policy = load_trained(weights, source, options.compute, ranks, longest)
            elif weights and (weights.is_checkpoint or would_round):
                # Beside the results, where every node can read it, and under a name that the first set's lock covers.
                model = str(folder.resolve() / f".{evalsets[0].name}.weights")
                if ranks.leader:
                    held.callback(remove_folder, Path(model))
                ranks.on_leader(partial(export, weights, Path(model)))
            machine = ranks, options.compute, options.vllm, options.memory_gb
            return make_sampler(options.backend, model, tokenizer, longest, *machine, policy)

        # All are opened first, so that a missing sandbox is found before anything is sampled.
        rewards = [held.enter_context(evalset.open_reward()) for evalset in evalsets]
        for store, evaluator, reward in zip(stores, evaluators, rewards, strict=True):
            if regrade or not ranks.on_leader(store.is_complete):
                with reward:
                    _complete(store, evaluator, reward, sampler, ranks)


def _complete(
    store: Store, evaluator: Evaluator, reward: Rewards, sampler: Callable[[], Sampler], ranks: Ranks
) -> None:
    """Rounding depends on what is batched together, so only whole chunks are saved and resumed from."""
    evalset, indices = store.evalset, list(evaluator.prompts)
    samples, chunk = evalset.options.samples, evalset.options.chunk or CHUNK_RESPONSES[ranks.device.type] * ranks.size
    done = ranks.on_leader(lambda: len(store.rows(len(indices))) // samples)
    if 0 < done < len(indices):
        log.info(f"{evalset.name}: resuming after {done} of {len(indices)} problems")
    size = max(chunk // samples, 1)
    for start in range(done, len(indices), size):
        collector = Collector(sampler(), evaluator.tokenizer, reward, ranks)
        rows = evaluator.sample(collector, indices[start : start + size], evalset.step or 0)
        ranks.on_leader(partial(store.add, rows))
        log.info(f"{evalset.name}: {min(start + size, len(indices))} of {len(indices)} problems")

    def finish() -> None:
        rows = saved = store.rows(len(indices))
        # Chunks without classes were graded by an earlier release.
        if store.rows_path.exists() or "class" not in saved[0]:
            rows = evaluator.regrade(saved, reward)
            changed = sum(old["status"] != new["status"] for old, new in zip(saved, rows, strict=True))
            log.info(f"{evalset.name}: regraded {len(rows)} completions, and {changed} verdicts changed")
        store.finish(rows)

    ranks.on_leader(finish)
