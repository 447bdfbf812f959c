"""Exact shares of the change of entropy: whether they add up, how the papers' statistics rank tokens against them,
and what a filter on them does.

python -m experiments.entropy_dynamics.shares RUNS [labs smollm2 tuning filter] [--seeds 0 1 2]
"""

import argparse
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from scipy.stats import spearmanr
from torch import Tensor

from experiments.probing import bookmark, record
from rft.errors import one_of
from rft.instruments import Attribution, Probes
from rft.instruments.forward_mode import score_slopes
from rft.instruments.lookahead import Lookahead
from rft.methods.selecting import covariance, top_tokens
from rft.policy import Response
from rft.training.trainer import Step, Trainer
from rft.training.update import Batch, Updater

LABS = {"lab": 32, "lab_sums": 16, "lab_paths": 32, "lab_chatty": 16}
"""With their probes: as many as a step has prompts."""
SEEDS, TUNING_SEED = (0, 1, 2), 100
SMOLLM2_STEPS = 15
TOP, REDO_EVERY = 0.02, 25
TRIED_MU, TUNED_MU = (2, 3, 5), 5
COUNTDOWN = "sweeps/lab/countdown.yaml"
RIVALS: dict[str, dict[str, float]] = {"grpo": {}, "clip_b": {"mu": 2}, "clip_v": {"mu": 4.5}}
"""As in scores.yaml. They run again here, so that they start from the same weights as the filter on any machine."""
Row = dict[str, float]


class Dropping(Updater):
    """Updates without the tokens that `choose` marks."""

    def __init__(self, trainer: Trainer, choose: Callable[[Batch], Tensor], renormalise: bool) -> None:
        vars(self).update(vars(trainer.updater))
        self.choose, self.renormalise = choose, renormalise

    def update(self, batch: Batch, *observe: Any) -> Any:
        old, keep = batch.selection, ~self.choose(batch)
        new = replace(old, keeps=[*old.keeps, keep], renormalising=[*old.renormalising, self.renormalise])
        return super().update(replace(batch, selection=new), *observe)


def rankings(step: Step, exact: Tensor) -> dict[str, Tensor]:
    """Each measure's prediction of a token's effect on entropy, up to a positive factor."""
    rollout, advantage = step.batch.rollout, step.batch.selection.plan.advantage
    return {
        "exact": exact,
        "s_centred": -advantage * rollout.s_centred,
        "s_star": -advantage * rollout.s_star,
        "covariance": -covariance(rollout.logp, advantage),
        "random": torch.rand(len(advantage)),
    }


def attributed(trainer: Trainer, steps: int = 100, redo_every: int = REDO_EVERY) -> Iterator[Row]:
    """GRPO's first steps, with each ranking's agreement with the exact shares among the tokens that train."""
    for number in range(1, steps + 1):
        go_back = bookmark(trainer) if redo_every and number % redo_every == 0 else None
        step = trainer.step(number)
        row, trains = dict(step.metrics), step.batch.selection.plan.advantage != 0
        if trains.any():
            shares = trainer.observer(Attribution).shares
            assert shares
            ranked = rankings(step, shares.tokens)
            tops = {name: top_tokens(-values, TOP, among=trains) for name, values in ranked.items()}
            for name, values in ranked.items():
                row[f"spearman/{name}"] = spearmanr(values[trains], ranked["exact"][trains]).statistic
                row[f"top_share/{name}"] = ranked["exact"][tops[name]].sum().item()
            if go_back:
                row |= _redone(trainer, number, shares.before.responses, tops, go_back)
        yield row


def _redone(
    trainer: Trainer, number: int, responses: list[Response], tops: dict[str, Tensor], go_back: Callable[[], None]
) -> Row:
    """How much higher the probes' entropy ends, once momentum has run out, if the step is taken without each set."""
    probes, go_on = trainer.observer(Probes), bookmark(trainer)
    lookahead = Lookahead(probes.sensitivity(responses))

    def entropy_at_rest() -> float:
        with lookahead.at_rest():
            return probes.entropy(responses).mean()

    with_all, row = entropy_at_rest(), {}
    for name, top in tops.items():
        go_back()
        updater = Dropping(trainer, lambda _: top, renormalise=False)  # noqa: B023
        replace(trainer, updater=updater, observers=[]).step(number)
        row[f"redone/{name}"] = entropy_at_rest() - with_all
    go_on()
    return row


def filtered(trainer: Trainer, mu: float) -> Iterator[Row]:
    """Drops the tokens whose share is below -mu standard deviations, as previewed with AdamW's rates so far."""
    config, policy, probes = trainer.config, trainer.policy, trainer.observer(Probes)

    def choose(batch: Batch) -> Tensor:
        rollout, advantage, temperature = batch.rollout, batch.selection.plan.advantage, config.rollout.temperature
        reading = probes.read(rollout.step - 1)
        of_entropy = probes.sensitivity(reading.responses).entropy_gradient()
        direction = dict(zip(policy.trained_parameters(), trainer.optimizer.steady_change(of_entropy), strict=True))
        rows = rollout.response[advantage != 0].unique().tolist()
        shares = -advantage * score_slopes(policy, direction, batch.responses, rows, temperature)[0]
        return shares < -mu * shares.std()

    return trained(replace(trainer, updater=Dropping(trainer, choose, renormalise=True), observers=[]))


def trained(trainer: Trainer) -> Iterator[Row]:
    last = trainer.config.steps
    for number in range(1, last + 1):
        yield trainer.step(number).metrics | (trainer.evaluate(number) if number == last else {})


def main() -> None:
    parts = ("labs", "smollm2", "tuning", "filter")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of the lab's sweeps")
    parser.add_argument("parts", nargs="*", type=one_of(parts), help=", ".join(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS, help="of the labs and the filter")
    args = parser.parse_args()
    chosen, out = args.parts or parts, args.runs / "entropy_dynamics.shares"

    def probed(probes: int, seed: int, every: int = 0) -> dict[str, Any]:
        return {"ledger": {"every": every, "probes": probes}, "seed": seed}

    for seed in args.seeds if "labs" in chosen else ():
        for lab, probes in LABS.items():
            record(attributed, out / f"books_{lab}_seed{seed}", lab, probed(probes, seed, every=1))
    if "smollm2" in chosen:
        # Going back a step would take three more copies of its weights.
        probe = functools.partial(attributed, steps=SMOLLM2_STEPS, redo_every=0)
        record(probe, out / "books_smollm2_seed0", "experiments/control/addition.yaml", probed(8, 0))
    for mu in TRIED_MU if "tuning" in chosen else ():
        settings = probed(LABS["lab"], TUNING_SEED) | {"data.eval": ["countdown_dev"]}
        record(functools.partial(filtered, mu=mu), out / f"tried_mu-{mu}_seed{TUNING_SEED}", COUNTDOWN, settings)
    for seed in args.seeds if "filter" in chosen else ():
        test, probe = {"data.eval": ["countdown_test"]}, functools.partial(filtered, mu=TUNED_MU)
        record(probe, out / f"filter_shares_seed{seed}", COUNTDOWN, probed(LABS["lab"], seed), test)
        for name, options in RIVALS.items():
            method = {"method": {"name": name, **options}}
            record(trained, out / f"filter_{name}_seed{seed}", COUNTDOWN, probed(0, seed), test, method)


if __name__ == "__main__":
    main()
