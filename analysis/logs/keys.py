"""Which of a log's keys stands for each of ours."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from analysis.errors import UserError

# Names that we know, the preferred first. Case and punctuation do not count, nor does a leading `train/`.
STEPS = ("step", "global_step", "training/global_step", "steps", "iteration", "iter")
KNOWN = {
    # Older versions of verl log the entropy itself as `entropy_loss`.
    "entropy": ("actor/entropy", "entropy", "actor/entropy_loss"),
    # verl's `rewards` are its `score` less a KL penalty.
    "reward": ("critic/score/mean", "reward", "critic/rewards/mean"),
    "response_length": ("response_length/mean", "completions/mean_length", "response_length"),
    "grad_norm": ("actor/grad_norm", "grad_norm"),
    "clip_frac": ("clip_frac", "actor/pg_clipfrac", "clip_ratio/region_mean"),
}
MAIN = {"entropy": {"entropy"}, "reward": {"reward", "rewards"}}
"""Under another name, these two are still found by one of their words."""

HELD_OUT = {"eval", "val", "valid", "validation", "test"}
SCORES = {"acc", "accuracy", "reward", "score", "avg", "pass", "maj", "distinct"}
NOT_A_MEAN = {"std", "min", "max", "frac", "ratio", "loss", "coef", "coeff", "bonus", "weight", "target", "cross"}
NOT_A_SCORE = NOT_A_MEAN | {"aux", "len", "length", "tokens", "time", "entropy"}
OURS = re.compile(r"(?:train/)?(control/.+|dropped_frac)|((?:initial/)?eval/.+@\d+)")
"""Keys that we logged ourselves, inside TRL or to wandb."""
VERL_SCORE = re.compile(r"val-core/(?P<set>.+)/(?P<variable>[^/]+)/mean@(?P<samples>\d+)")
MOST_LISTED = 60


def parse_mapping(pairs: Sequence[str]) -> dict[str, list[str]]:
    """`--map OURS=THEIRS`. One of ours may be given twice, for logs that call it differently."""
    mapping: dict[str, list[str]] = {}
    for pair in pairs:
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not (ours and theirs):
            raise UserError(f"--map {pair}: write OURS=THEIRS, such as entropy=actor/entropy")
        mapping.setdefault(ours, []).append(theirs)
    return mapping


def step_key(keys: Iterable[str]) -> str | None:
    # wandb's `_step` counts the calls of `log`, which need not be training steps.
    keys = sorted(keys, key=lambda key: key == "_step")
    return _first_known(STEPS, [key for key in keys if key != "_step"]) or _first_known(STEPS, keys)


@lru_cache(maxsize=4096)
def may_be_taken(key: str) -> bool:
    """The values of no other key are kept in memory."""
    is_known = any(_first_known(names, [key]) for names in KNOWN.values())
    return bool(is_known or OURS.fullmatch(key) or _is_score(key) or any(_resembles(ours, key) for ours in MAIN))


def choose_keys(keys: Sequence[str], mapping: dict[str, list[str]], name: str) -> dict[str, str]:
    """Theirs by ours. `name` is the log's, for an error."""
    taken = {}
    for ours, choices in mapping.items():
        present = [key for key in choices if key in keys]
        if present and ours != "step":
            taken[ours] = present[0]
    free = [key for key in keys if key not in taken.values()]
    for ours, names in KNOWN.items():
        if ours in taken:
            continue
        known = _first_known(names, free)
        candidates = [known] if known else [key for key in free if _resembles(ours, key)]
        if len(candidates) > 1:
            raise UserError(f"{name}: several keys could be {ours}. Give --map {ours}=KEY, from: {listed(candidates)}")
        if candidates:
            taken[ours] = candidates[0]
    for key in free:
        our_name = _our_name(key)
        if our_name and our_name not in taken:
            taken[our_name] = key
        elif our_name and our_name not in mapping:
            # Two sets may differ only in their owner, which our name leaves out.
            taken[f"eval/{key}"] = key
    return taken


def listed(keys: Iterable[str]) -> str:
    """The likeliest first, since a log can have hundreds."""
    keys = sorted(keys, key=lambda key: not re.search("ent|rew|score|acc|step", key, re.IGNORECASE))
    more = f" and {len(keys) - MOST_LISTED} more" if len(keys) > MOST_LISTED else ""
    return ", ".join(key[:100] for key in keys[:MOST_LISTED]) + more


def _words(key: str) -> list[str]:
    words = re.findall(r"[a-z]+|\d+", key.lower())
    return words[1:] if words[:1] == ["train"] else words


def _first_known(names: Sequence[str], keys: Sequence[str]) -> str | None:
    return next((key for name in names for key in keys if _words(key) == _words(name)), None)


def _resembles(ours: str, key: str) -> bool:
    words = set(_words(key))
    return bool(words & MAIN.get(ours, set())) and not words & (NOT_A_MEAN | HELD_OUT)


def _is_score(key: str) -> bool:
    words = set(_words(key))
    if key.startswith(("val-core/", "val/test_score/")):  # the rest names a set, in any words
        return not key.endswith("/std")
    return bool(words & HELD_OUT and words & SCORES) and not words & NOT_A_SCORE


def _our_name(key: str) -> str | None:
    """Of a held-out score, or of a key that was ours to begin with."""
    own = OURS.fullmatch(key)
    if own:
        return own[1] or own[2]
    if not _is_score(key):
        return None
    verl = VERL_SCORE.fullmatch(key)
    if verl:
        # Only `acc` is known to be 0 or 1.
        metric = f"avg@{verl['samples']}" if verl["variable"] == "acc" else verl["variable"]
        return f"eval/{verl['set'].rpartition('/')[2]}/{metric}"
    return "eval/" + re.sub(rf"^(val-core|{'|'.join(sorted(HELD_OUT))})[\W_]+", "", key.lower())
