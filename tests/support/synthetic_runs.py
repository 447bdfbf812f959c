"""Invented results: run folders in the trainer's format, and scores whose true mean is known."""

import json
from collections import Counter

import numpy as np
import yaml
from scipy.special import expit

from analysis.stats import difference, mean_score, pass_at_k

SAMPLING = {"temperature": 1.0, "top_p": 1.0, "top_k": 0, "max_new_tokens": 64}


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_eval(folder, correct, step=None, benchmark="countdown_test", samples=8, label=None, **changes):
    result = {
        "format": 1,
        "benchmark": benchmark,
        "source": benchmark,
        "fingerprint": f"print-of-{benchmark}",
        "model": "lab:countdown",
        "step": step,
        "protocol": None,
        "samples": samples,
        "sampling": SAMPLING,
        "correct": [int(count) for count in correct],
        "timeouts": 0,
    }
    label = label or ("final" if step is None else f"step-{step:06d}")
    write_lines(folder / "evals" / label / f"{benchmark}.json", [result | changes])


def write_bare_run(folder, method="grpo", seed=0, steps=20, state="finished", options=None, **settings):
    """config.yaml and run.json alone."""
    config = {
        "model": "lab:countdown",
        "out": str(folder),
        "seed": seed,
        "steps": steps,
        "method": {"name": method, "filters": [], **(options or {})},
        "data": {"train": "countdown", "eval": ["countdown_test"]},
        "optim": {"lr": 1e-4, "updates": 1},
    }
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(yaml.safe_dump(config | settings))
    record = {"format": 1, "state": state, "step": steps, "error": None, "commit": "0123abc", "packages": {}}
    record["data"] = {"train": {"name": "countdown", "fingerprint": "print-of-countdown"}, "eval": []}
    write_lines(folder / "run.json", [record])
    return folder


def amend_record(folder, **fields):
    write_lines(folder / "run.json", [json.loads((folder / "run.json").read_text()) | fields])


def write_run(folder, method="grpo", seed=0, steps=20, eval_every=10, problems=30, **settings):
    """A whole run. GRPO's entropy decays; any other method holds it near a target."""
    write_bare_run(folder, method, seed, steps, **settings)
    rng = np.random.default_rng([seed, *method.encode()])
    write_lines(folder / "metrics.jsonl", [_metrics(method, step, steps, rng) for step in range(1, steps + 1)])
    difficulty = np.random.default_rng(0).normal(0, 2, problems)
    for step in range(0, steps + 1, eval_every):
        skill = (1.0 if method == "grpo" else 1.8) * (step / steps) ** 0.5 - 1
        write_eval(folder, rng.binomial(8, 1 / (1 + np.exp(difficulty - skill))), step)
    tokens = ["3", " *", " (", "4", " +", " 5", ")"]
    write_samples(folder, steps, tokens)
    return folder


def write_samples(folder, step, tokens, prompt="Make 27 from 3, 4 and 5."):
    rng = np.random.default_rng(step)
    rows = [
        {"step": step, "prompt": prompt, "answer": "27", "completion": "".join(tokens), "tokens": tokens}
        | {"reward": reward, "advantage": 2 * reward - 1}
        | {key: rng.exponential(0.5, len(tokens)).tolist() for key in ("entropy",)}
        | {"logp": (-rng.exponential(0.5, len(tokens))).tolist()}
        | {key: rng.normal(0, 0.1, len(tokens)).tolist() for key in ("s_star", "s_centred")}
        for reward in (1.0, 0.0)
    ]
    write_lines(folder / "samples" / f"step-{step:06d}.jsonl", rows)


def _metrics(method, step, steps, rng):
    time, noise = step / steps, rng.normal(size=8).tolist()
    target = 0.6 - 0.2 * time
    row = {
        "step": step,
        "entropy": (0.1 + 0.5 * 0.02**time if method == "grpo" else target) + 0.02 * noise[0],
        "reward": 0.6 - 0.4 * 0.05**time + 0.05 * noise[1],
        "grad_norm": 1 + 0.1 * noise[2],
        "clip_frac": 0.01 + 0.001 * noise[3],
        "clip/upper": 0.2 + 0.1 * (method == "id") * (1 - time),
        "clip/lower": 0.2,
        "response_length": 12 + noise[4],
        "dropped_frac": 0.0,
        "loss": None,
    }
    row |= dict.fromkeys(["lr", "truncated_frac", "touched_frac", "zero_advantage_frac", "tokens"], noise[4])
    row |= dict.fromkeys(["time/step", "time/rollout", "time/update", "timeout_frac"], abs(noise[4]))
    if method in ("steer", "entropic"):
        row |= {"control/target": target, "control/alpha": -0.3 + 0.1 * noise[5]}
    if step % 5 == 0:
        change = 0.01 * noise[6]
        ledger = {"measured": change, "predicted_param": change + 0.001 * noise[7]}
        ledger |= {"predicted_logit": 40 * change + 0.3 * noise[5], "covariance": 0.01 * noise[3]}
        ledger |= {"s_star": 0.1 + 0.01 * noise[2], "s_centred": 1e-3 * noise[1]}
        for region, tokens, share in (
            ("e1", 0.3, -0.3),
            ("e2", 0.1, 0.2),
            ("e3", 0.4, 0.15),
            ("e4", 0.2, -0.35),
        ):
            ledger |= {f"{region}/tokens": tokens, f"{region}/clipped": 0.25, f"{region}/predicted": share}
        row |= {f"ledger/{key}": value for key, value in ledger.items()}
    return row


def coverage(seeds, problems, seed_spread, trials, skill=0.0, samples=8):
    """How often the intervals hold the truth in a logistic model of problems and seeds.

    Seeds and problems are drawn afresh in each trial. Half of the seeds' variance is shared by the two arms.
    """
    rng = np.random.default_rng([seeds, problems])
    gain, problem_spread, other_spread = 0.3, 2.0, 0.5

    def truth(mean, k):
        nodes, weights = np.polynomial.hermite_e.hermegauss(80)
        rate = expit(mean + nodes * np.sqrt(problem_spread**2 + 2 * other_spread**2 + seed_spread**2))
        return weights @ (1 - (1 - rate) ** k) / weights.sum()

    def draw(mean, shared):
        own = rng.normal(0, seed_spread / 2**0.5, (seeds, 1)) + rng.normal(0, other_spread, problems)
        return rng.binomial(samples, expit(mean + shared + own + rng.normal(0, other_spread, (seeds, problems))))

    truths = {k: (truth(skill, k), truth(skill + gain, k)) for k in (1, samples)}
    hits = Counter()
    for _ in range(trials):
        shared = rng.normal(0, problem_spread, problems) + rng.normal(0, seed_spread / 2**0.5, (seeds, 1))
        counts = draw(skill, shared), draw(skill + gain, shared)
        for metric, k in (("avg", 1), ("pass", samples)):
            base, better = (pass_at_k(correct, samples, k) for correct in counts)
            score, gap = mean_score(base), difference(better, base, same_seeds=True)
            hits[metric] += score.low <= truths[k][0] <= score.high
            hits[f"{metric} difference"] += gap.low <= truths[k][1] - truths[k][0] <= gap.high
    return {name: int(count) / trials for name, count in hits.items()}
