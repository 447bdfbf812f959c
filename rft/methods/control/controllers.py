"""The published controllers. Each keeps its memory in a dict, which the method saves with the run."""

from typing import Any

State = dict[str, Any]


def clamp(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


def proportional_integral(state: State, error: float, kp: float, ki: float, anti_windup: bool) -> float:
    """kp e_t + ki sum_{k<t} e_k, within [-1, 1]."""
    integral = state.setdefault("integral", 0.0)
    demand = kp * error + ki * integral
    if not (anti_windup and abs(demand) >= 1 and demand * error > 0):
        state["integral"] = integral + error
    return clamp(demand, -1, 1)


def stepper(state: State, too_low: bool, delta: float, limit: float) -> float:
    """A coefficient that walks up while entropy is too low and down otherwise. It acts one step later."""
    applied = state.get("coefficient", 0.0) * state.get("too_low", False)
    state["coefficient"] = clamp(state.get("coefficient", 0.0) + (delta if too_low else -delta), 0, limit)
    state["too_low"] = too_low
    return applied


def hysteresis(state: State, entropy: float, low: float, high: float) -> bool:
    """On from when entropy falls to `low` until it passes `high`. It starts off."""
    state["on"] = entropy <= low or (state.get("on", False) and entropy <= high)
    return state["on"]
