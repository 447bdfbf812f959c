"""The largest cause of a change of entropy, and the settings that act on it."""

from collections.abc import Sequence
from dataclasses import dataclass

from rft.config import Config
from rft.why.books import Tables

REGIONS = {
    "E1": "rewarded, likely",
    "E2": "rewarded, unlikely",
    "E3": "punished, likely",
    "E4": "punished, unlikely",
    "none": "no advantage",
}


@dataclass(frozen=True)
class Cause:
    description: str
    nats: float
    remedies: dict[str, str]
    """Settings, each with what it does."""
    run: int
    """Which of the compared runs they are for."""


def largest_cause(nats: Tables, runs: Sequence[tuple[Tables, Config]]) -> Cause:
    """The source that did most in the direction that entropy went or, if that is the tokens, their region.

    `nats` is one run's, or the difference of two. Then the remedies are for the one that has more of the cause.
    """
    sign = 1 if sum(nats["source"].values()) > 0 else -1

    def largest(title: str) -> tuple[str, float, int]:
        name, change = max(nats[title].items(), key=lambda entry: sign * entry[1])
        sizes = [abs(own[title].get(name, 0.0)) for own, _ in runs]
        return name, change, sizes.index(max(sizes))

    source, change, run = largest("source")
    if source != "tokens":
        description, remedies = _of_source(source, runs[run][1])
        return Cause(description, change, remedies, run)
    region, change, run = largest("region")
    return Cause(f"tokens in {region} ({REGIONS[region]})", change, _of_region(region, runs[run][1]), run)


def _of_region(region: str, config: Config) -> dict[str, str]:
    if region == "none":
        return {"method.name=grpo": "gives them no gradient"}
    samples, clip = ("positive", "high") if region in ("E1", "E2") else ("negative", "low")
    sign = "positive" if region in ("E1", "E3") else "negative"
    remedies = {}
    if "target" not in config.method:
        remedies["method.name=track"] = "makes entropy follow a curve, from its first value"
    if region == "E4" and config.method["name"] in ("clip_b", "clip_v"):
        remedies[f"method.mu={config.method['mu'] / 2:g}"] = "drops more of their outliers"
    elif region == "E4":
        remedies["method.name=clip_b"] = "drops their outliers; a lower method.mu drops more"
    if config.optim.updates > 1 and (threshold := config.method.get(f"clip_{clip}")):
        remedies[f"method.clip_{clip}={threshold / 2:g}"] = f"clips {samples} samples' tokens sooner"
    mask = f"method.name=sign_mask method.action=mask method.samples={samples} method.sign={sign}"
    return remedies | {mask: "drops them all"}


def _of_source(source: str, config: Config) -> tuple[str, dict[str, str]]:
    optim, method = config.optim, config.method
    slower = {f"optim.lr={optim.lr / 3:.2g}": "takes smaller steps"}
    of_term = {"method.name=grpo": "has no such term"}
    if "actuator" in method:
        of_term = {"method.actuator=reweight": "acts through the reward's own gradient instead"} | of_term
    if coefficient := method.get("coefficient"):
        of_term = {f"method.coefficient={coefficient / 3:.2g}": "weakens it"} | of_term
    return {
        "entropy_term": ("the entropy term of the method's loss", of_term),
        "kl": ("the KL penalty", {f"optim.kl={optim.kl / 3:.2g}": "weakens it"}),
        "weight_decay": ("weight decay", {"optim.weight_decay=0": "turns it off"}),
        "momentum": (
            "momentum from before or for after these steps",
            {f"optim.betas=[0,{optim.betas[1]:g}]": "turns it off"},
        ),
        "prefixes": (
            "a change in which responses get sampled; with few probes it is noisy",
            {f"optim.kl={3 * optim.kl or 0.01:.2g}": "keeps them nearer the initial model's"},
        ),
        "unexplained": ("unexplained: steps too large to follow, or rounding", slower),
    }[source]
