"""Picks sampled completions for the report, and gives each token its two shades."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from analysis.arms import Arm
from analysis.errors import log
from analysis.files import read_lines

# The scales are fixed, so that a shade means the same at every step and in every report.
FULL_ENTROPY = 2.0
FULL_DISCRIMINATOR = 0.25
PAGE_TOKENS = 60_000
STATISTICS = ("logp", "entropy", "s_star", "s_centred")


@dataclass(frozen=True)
class Token:
    text: str
    style: str
    tooltip: str


@dataclass(frozen=True)
class Completion:
    row: dict[str, Any]
    tokens: list[Token]
    omitted: int


@dataclass(frozen=True)
class Batch:
    title: str
    completions: list[Completion]
    saved: int


def pick_samples(arms: Sequence[Arm]) -> list[Batch]:
    """From one seed of each arm: its first, middle and last file of samples."""
    files = []
    for arm in arms:
        for run in arm.runs:
            paths = sorted((run.path / "samples").glob("step-*.jsonl"))
            if paths:
                files += [(arm, run, path) for path in sorted({paths[0], paths[len(paths) // 2], paths[-1]})]
                break
    batches, each = [], 16 if len(arms) == 1 else 4
    for arm, run, path in files:
        rows = read_lines(path)
        whole = [row for row in rows if _is_whole(row)]
        if len(whole) < len(rows):
            log.warning("left out %d samples of %s: tokens and statistics do not match", len(rows) - len(whole), path)
        shown = whole[:: math.ceil(len(whole) / each) or 1]
        completions = [_completion(row, max(100, PAGE_TOKENS // len(files) // len(shown))) for row in shown]
        step = path.stem.removeprefix("step-").lstrip("0") or "0"
        batches.append(Batch(f"{arm.label}, step {step} of {run.name}", completions, len(rows)))
    return batches


def _is_whole(row: dict[str, Any]) -> bool:
    lists = [row.get(key) for key in ("tokens", *STATISTICS)]
    return all(isinstance(values, list) and len(values) == len(row["tokens"]) for values in lists)


def _completion(row: dict[str, Any], most: int) -> Completion:
    tokens = []
    for index, text in enumerate(row["tokens"][:most]):
        logp, entropy, s_star, s_centred = (_finite(row[key][index]) for key in STATISTICS)
        shades = {
            "h": entropy / FULL_ENTROPY,
            "s": s_star / FULL_DISCRIMINATOR,
            "c": s_centred / FULL_DISCRIMINATOR,
        }
        style = ";".join(f"--{name}:{max(-1, min(x, 1)):z.2f}" for name, x in shades.items() if not math.isnan(x))
        tooltip = f"p {math.exp(min(logp, 0)):.3g}, H {entropy:.3f}, S* {s_star:+.3f}, centred {s_centred:+.3f}"
        tokens.append(Token(str(text), style, tooltip))
    return Completion(row, tokens, len(row["tokens"]) - len(tokens))


def _finite(value: Any) -> float:
    return value if isinstance(value, int | float) and math.isfinite(value) else math.nan
