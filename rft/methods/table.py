"""Every part by its name, and every method as a row of parts."""

from dataclasses import dataclass, field
from typing import Any

from rft.methods import advantages, controls, filters, objectives, thresholds, track
from rft.methods.parts import Part

PARTS: dict[str, dict[str, type[Part]]] = {
    "advantage": {
        "grpo": advantages.GroupRelative,
        "dr_grpo": advantages.DrGRPO,
        "rloo": advantages.RLOO,
        "dapo": advantages.OverlongPenalty,
        "maxrl": advantages.MaxRL,
        "qae": advantages.QAE,
        "pass_at_k": advantages.PassAtK,
        "pkpo": advantages.PKPO,
        "w_reinforce": advantages.WReinforce,
        "nsr": advantages.NSR,
        "psr": advantages.PSR,
        "gae": advantages.GAE,
    },
    "objective": {
        "clip": objectives.Clip,
        "clip_higher": objectives.ClipHigher,
        "clip_lower": objectives.ClipLower,
        "gspo": objectives.GSPO,
        "ce_gppo": objectives.CEGPPO,
        "sapo": objectives.SAPO,
        "cispo": objectives.CISPO,
        "dppo": objectives.DPPO,
        "kl_cov": objectives.KLCov,
        "steer_reweight": objectives.SteerReweight,
        "region_clip": thresholds.RegionClip,
        "dynamic_upper": thresholds.DynamicUpper,
        "dynamic_lower": thresholds.DynamicLower,
        "id": thresholds.ID,
        "did": thresholds.DID,
        "od": thresholds.OD,
    },
    "control": {
        "entropy_bonus": controls.EntropyBonus,
        "aec": controls.AEC,
        "entropic": controls.EntroPIC,
        "repo_r": controls.RepoR,
        "entrocraft": controls.Entrocraft,
        "track": track.Track,
        "steer": track.Steer,
    },
    "filter": {
        "clip_b": filters.ClipB,
        "clip_v": filters.ClipV,
        "sign_mask": filters.SignMask,
        "group_mask": filters.GroupMask,
        "clip_cov": filters.ClipCov,
        "dmmpt": filters.DMMPT,
        "top_entropy": filters.TopEntropy,
    },
}


@dataclass(frozen=True)
class Row:
    advantage: str = "grpo"
    objective: str = "clip"
    control: str | None = None
    filter: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    """In place of its parts' own defaults."""
    dynamic_rounds: int = 1
    """The default of `rollout.dynamic_rounds`."""

    @property
    def parts(self) -> dict[str, str]:
        """Their names, by kind."""
        return {kind: getattr(self, kind) for kind in PARTS if getattr(self, kind)}


BUILT_IN = {
    "grpo": Row(),
    "ppo": Row(advantage="gae"),
    # Entropy dynamics
    "clip_b": Row(filter="clip_b"),
    "clip_v": Row(filter="clip_v"),
    "sign_mask": Row(filter="sign_mask"),
    # Flexible entropy control
    "region_clip": Row(objective="region_clip"),
    "dynamic_upper": Row(objective="dynamic_upper"),
    "dynamic_lower": Row(objective="dynamic_lower"),
    "id": Row(objective="id"),
    "did": Row(objective="did"),
    "od": Row(objective="od"),
    # EntroPIC
    "entropic": Row(control="entropic"),
    "group_mask": Row(filter="group_mask"),
    # Ours
    "track": Row(control="track"),
    "steer": Row(control="steer"),
    # Baselines
    "dr_grpo": Row(advantage="dr_grpo", options={"aggregation": "fixed_length"}),
    "rloo": Row(advantage="rloo"),
    "dapo": Row(advantage="dapo", options={"clip_high": 0.28, "dual_clip": 10.0}, dynamic_rounds=10),
    "maxrl": Row(advantage="maxrl"),
    "qae": Row(advantage="qae"),
    "pass_at_k": Row(advantage="pass_at_k"),
    "pkpo": Row(advantage="pkpo"),
    "w_reinforce": Row(advantage="w_reinforce"),
    "nsr": Row(advantage="nsr"),
    "psr": Row(advantage="psr"),
    "clip_higher": Row(objective="clip_higher"),
    "clip_lower": Row(objective="clip_lower"),
    "gspo": Row(objective="gspo"),
    "ce_gppo": Row(objective="ce_gppo"),
    "sapo": Row(objective="sapo"),
    "cispo": Row(objective="cispo"),
    "dppo": Row(objective="dppo"),
    "kl_cov": Row(objective="kl_cov"),
    "steer_reweight": Row(objective="steer_reweight"),
    "entropy_bonus": Row(control="entropy_bonus"),
    "aec": Row(control="aec"),
    "repo_r": Row(control="repo_r"),
    "entrocraft": Row(control="entrocraft"),
    "clip_cov": Row(filter="clip_cov", options={"clip_low": 1.0, "clip_high": 1.0, "dual_clip": None}),
    "dmmpt": Row(filter="dmmpt"),
    "top_entropy": Row(filter="top_entropy", options={"clip_high": 0.28}),
}
