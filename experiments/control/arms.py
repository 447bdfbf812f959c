"""The study's tasks and arms. A run is called TASK_ARM_seedN."""

TASKS = ("taught32", "skewed32", "dim32", "blind32", "plain40", "long96", "countdown", "order", "glossary", "refrain")
SMOLLM2 = "smollm2"
COLD = "_cold"
"""An arm whose key ends in this is another's runs, evaluated at temperature 0.5."""
LABELS = {
    "grpo": "GRPO",
    "maxrl": "MaxRL",
    "track": "Track",
    "track_maxrl": "Track + MaxRL",
    "pkpo": "PKPO",
    "entropic": "EntroPIC",
    "repo_r": "REPO-R",
    "entrocraft": "Entrocraft",
    "curve": "Track on a curve",
    "both_grpo": "Track, at GRPO's rate",
    "both_maxrl": "Track + MaxRL, at MaxRL's rate",
    "floor_grpo": "GRPO + floor",
    "cooling_grpo": "GRPO + cooling",
    "floor_maxrl": "MaxRL + floor",
    "cooling_maxrl": "MaxRL + cooling",
    "maxrl_cold": "MaxRL, cold",
    "track_maxrl_cold": "Track + MaxRL, cold",
    "floor_maxrl_cold": "MaxRL + floor, cold",
    "grpo_lower": "GRPO, lower rate",
    "track_lower": "Track, lower rate",
    "maxrl_lower": "MaxRL, lower rate",
    "clip_b": "Clip_B",
    "id": "ID, 4 updates",
}
AT_THE_SAME_RATE = {"both_grpo": "track", "both_maxrl": "track_maxrl"}
"""Where one has no runs, the other arm is at that rate already."""
_BASELINES = {
    "grpo": "",
    "maxrl": "grpo",
    "track_maxrl_cold": "maxrl_cold",
    "floor_maxrl_cold": "maxrl_cold",
    "track_lower": "grpo_lower",
    "maxrl_lower": "grpo_lower",
    "id": "",
}


def baseline_of(key: str) -> str:
    """The arm that shows what this one adds. GRPO has none, nor has ID, since no GRPO took four updates."""
    return _BASELINES.get(key, "maxrl" if "maxrl" in key else "grpo")
