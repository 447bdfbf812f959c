"""A controller that takes its gain from the measured response of entropy, and so has none to tune.

It models x, the logarithm of entropy, as pushed by a drift and by alpha through the optimiser's momentum m:

    velocity' = m velocity + (1 - m) (drift - response alpha),        x' = x + velocity'

A Kalman filter tracks (x, velocity, drift) through the noise of the batches. Alpha is then whatever gives
the target's own slope, plus a pull towards the target.

The drift estimate does the work of an integral term. It is inferred from the alpha that was really applied,
so it cannot wind up while alpha is at its limit.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

SETTLING = 0.82
"""The share of an error that should be left after a step."""
INITIAL_DRIFT, DRIFT_CHANGE, GRADIENT_NOISE = 0.02, 0.008, 0.03
"""Standard deviations, in log entropy a step."""
NOISE_MEMORY = 0.9
LARGEST_SURPRISE = math.log(2)


@dataclass(frozen=True)
class Reading:
    entropy: float
    noise: float
    """The relative standard error of `entropy`."""
    response: float | None
    """By how many nats a unit of alpha lowers entropy in a step, if it was measured now."""
    momentum: float


def adaptive(
    state: dict[str, Any], reading: Reading, goal: float, next_goal: float, limits: tuple[float, float] = (-1, 1)
) -> float:
    """Alpha, within `limits`. It is 0 until a reading has shown that entropy responds."""
    measured = max(reading.response or 0, 0) / reading.entropy
    if "response" not in state:
        if not measured:
            return 0.0
        state["response"] = measured
    seen, momentum = math.log(reading.entropy), reading.momentum
    mean = np.array(state.get("mean", [seen, 0.0, 0.0]))
    covariance = np.array(state.get("covariance", np.diag([1.0, 0.0, INITIAL_DRIFT**2])))

    # Batches of high entropy are also the noisy ones. Trusting each by its own noise, or averaging
    # logarithms, would leave the mean entropy above the target.
    state["variance"] = NOISE_MEMORY * state.get("variance", reading.noise**2) + (1 - NOISE_MEMORY) * reading.noise**2
    gain = covariance[0] / (covariance[0, 0] + state["variance"])
    mean += gain * math.expm1(min(seen - mean[0], LARGEST_SURPRISE))
    covariance -= np.outer(gain, covariance[0])

    if measured:
        # One batch's measurement is noisy, so it moves the estimate half way, and by a factor of 2 at most.
        change = clamp(math.sqrt(measured / state["response"]), 0.5, 2)
        state["response"] *= change
        # The alpha that balances the drift stays what it was.
        mean[2] *= change

    level, velocity, drift = mean
    # These two put the error's slowest pole at SETTLING, without overshoot.
    carried = min(momentum, SETTLING**2)
    pull = (1 - SETTLING) * (1 - carried / SETTLING)
    slope = math.log(next_goal / goal)
    wanted = slope + carried * (velocity - slope) - pull * (level - math.log(goal))
    force = (wanted - momentum * velocity) / (1 - momentum)
    alpha = clamp(float(drift - force) / state["response"], *limits)

    push = np.array([1 - momentum, 1 - momentum, 0])
    transition = np.array([[1, momentum, 1 - momentum], [0, momentum, 1 - momentum], [0, 0, 1]])
    covariance = transition @ covariance @ transition.T + GRADIENT_NOISE**2 * np.outer(push, push)
    covariance[2, 2] += DRIFT_CHANGE**2
    state["mean"] = (transition @ mean - state["response"] * alpha * push).tolist()
    state["covariance"] = covariance.tolist()
    return alpha


def balancing_alpha(state: dict[str, Any]) -> float:
    """The alpha that would just cancel the drift."""
    return state["mean"][2] / state["response"] if "mean" in state else 0.0


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)
