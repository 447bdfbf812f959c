"""OD: switch between the two dynamic thresholds, to keep entropy in a band that narrows over the run."""

from typing import ClassVar

from rft.methods.base import Plan, Rollout
from rft.methods.control.controllers import clamp, hysteresis
from rft.methods.dynamic_clip import DynamicClip
from rft.methods.selecting import Share


class OD(DynamicClip):
    """Oscillatory decay: boost from when entropy falls to a floor until it passes a falling ceiling."""

    when_stuck: ClassVar[str] = "The thresholds move entropy too little: raise optim.updates or optim.epochs"

    floor: Share = 0.2
    """As a share of the first step's entropy. The ceiling falls from that entropy to the floor."""

    @property
    def follows_schedule(self) -> bool:
        return True

    def band(self, rollout: Rollout) -> tuple[float, float]:
        low = self.floor * rollout.initial_entropy
        return low, low + (rollout.initial_entropy - low) * (1 - rollout.progress)

    def blend(self, rollout: Rollout) -> tuple[float, float]:
        boost = hysteresis(self.state, rollout.mean_entropy, *self.band(rollout))
        return float(not boost), float(boost)

    def plan(self, rollout: Rollout) -> Plan:
        plan, (low, high) = super().plan(rollout), self.band(rollout)
        miss = rollout.mean_entropy / max(clamp(rollout.mean_entropy, low, high), 1e-8) - 1
        state = {"boost": int(self.state["on"]), "low": low, "high": high, "miss": miss}
        return plan.logging({f"control/{key}": value for key, value in state.items()})
