"""Observers that measure why entropy moves. They only read the weights, so a run with them is bit-identical."""

from rft.config import Config
from rft.instruments.attribution import Attribution
from rft.instruments.breakdown import Breakdown
from rft.instruments.ledger import Ledger
from rft.instruments.probes import Probes
from rft.training.trainer import Observer

# The ledger's passes are in true fp32, which a GPU runs many times slower than an update's.
MOST_LEDGER_PROBES = 32


def instruments_for(config: Config) -> list[Observer]:
    settings = config.ledger
    probes = Probes(settings.probes or min(config.rollout.prompts, MOST_LEDGER_PROBES))
    observers: list[Observer] = [probes]
    if settings.every:
        observers.append(Ledger(probes, settings.every))
    if settings.probes:
        attribution = Attribution(probes, settings.every or 1)
        observers += [attribution, Breakdown(attribution)]
    return observers
