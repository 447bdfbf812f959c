"""Carries out `rft eval`: samples what is missing a chunk at a time, and grades it."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rft.distributed import Ranks, join_ranks
from rft.evaluation.evalset import EvalSet
from rft.evaluation.evaluator import Evaluator, open_judge
from rft.evaluation.export import export_checkpoint
from rft.evaluation.options import Options
from rft.evaluation.store import Store
from rft.evaluation.subject import Subject, weights_id
from rft.files import remove_folder
from rft.policy import TextCodec, load_policy, resolve_model
from rft.reward import Rewards
from rft.rollout import Sampler, TorchSampler
from rft.rollout.collector import Collector

log = logging.getLogger(__name__)

CHUNK_RESPONSES = {"cpu": 32, "cuda": 1024}


def evaluate(subject: Subject, evalsets: list[EvalSet], folder: Path, regrade: bool) -> list[Store]:
    """Completes every set. With several ranks, each calls it."""
    options = evalsets[0].options
    with join_ranks(options.compute) as ranks, ExitStack() as held:
        if not ranks.leader:
            held.callback(logging.disable, logging.root.manager.disable)
            logging.disable(logging.WARNING)
        source = ranks.on_leader(lambda: resolve_model(subject.source, options))
        weights = ranks.on_leader(lambda: weights_id(source))
        stores = [Store(folder, evalset, weights) for evalset in evalsets]
        for store in stores:
            ranks.on_leader(partial(held.enter_context, store.claim()))
            ranks.on_leader(partial(store.check, regrade))
        if subject.is_checkpoint:
            # Beside the results, where every node can read it, and under a name that the first set's lock covers.
            exported = folder.resolve() / f".{evalsets[0].name}.weights"
            if ranks.leader:
                held.callback(remove_folder, exported)
            ranks.on_leader(partial(export_checkpoint, Path(source), exported))
            source = str(exported)
        codec = TextCodec(source, options.chat, options.system, options.template_kwargs)

        states = ranks.on_leader(lambda: [(store.sampled, store.complete) for store in stores])
        ungraded: list[Store] = []
        unsampled: list[Store] = []
        for store, (sampled, complete) in zip(stores, states, strict=True):
            if regrade or not complete:
                (ungraded if sampled else unsampled).append(store)
        by_reward = {store.evalset.reward: store.evalset for store in ungraded + unsampled}
        judges = {reward: held.enter_context(open_judge(evalset)) for reward, evalset in by_reward.items()}
        evaluators = {store: Evaluator(store.evalset, codec) for store in stores}
        for store in ungraded:
            ranks.on_leader(partial(_regrade, store, evaluators[store], codec, judges[store.evalset.reward]))
        if unsampled:
            # Complete sets count towards `longest`, so that a resumed command builds the same sampler.
            sampler = _sampler(source, codec, max(each.longest for each in evaluators.values()), options, ranks)
            chunk = options.chunk or CHUNK_RESPONSES[ranks.device.type] * ranks.size
            for store in unsampled:
                collector = Collector(sampler, codec, judges[store.evalset.reward], ranks)
                _sample(store, evaluators[store], collector, chunk)
    return stores


def _sampler(source: str, codec: TextCodec, longest: int, options: Options, ranks: Ranks) -> Sampler:
    if options.backend == "torch":
        policy = load_policy(source, options.compute, ranks, longest)
        return TorchSampler(policy, codec.eos_ids, options.memory_gb)
    from rft.rollout.vllm_sampler import VllmSampler

    precision = options.compute.precision
    bf16 = precision == "bf16" or (precision == "auto" and ranks.device.type == "cuda")
    return VllmSampler(source, codec.eos_ids, longest, options.vllm, ranks, bf16)


def _sample(store: Store, evaluator: Evaluator, collector: Collector, chunk: int) -> None:
    """Rounding depends on what is batched together, so only whole chunks are saved and resumed from."""
    evalset, ranks = store.evalset, collector.ranks
    done = ranks.on_leader(lambda: len(store.rows()) // evalset.options.samples)
    indices, size = list(evaluator.prompts), max(chunk // evalset.options.samples, 1)
    if done:
        log.info(f"{evalset.name}: resuming after {done} of {len(indices)} problems")
    for start in range(done, len(indices), size):
        rows = evaluator.sample(collector, indices[start : start + size], evalset.step or 0)
        ranks.on_leader(partial(store.add, rows))
        log.info(f"{evalset.name}: {min(start + size, len(indices))} of {len(indices)} problems")
    ranks.on_leader(lambda: store.finish(store.rows()))


def _regrade(store: Store, evaluator: Evaluator, codec: TextCodec, judge: Rewards) -> None:
    evalset, rows = store.evalset, store.rows()
    regraded = evaluator.regrade(rows, codec, judge)
    store.finish(regraded)
    changed = sum(old["status"] != new["status"] for old, new in zip(rows, regraded, strict=True))
    log.info(f"{evalset.name}: regraded {len(rows)} completions, and {changed} verdicts changed")
