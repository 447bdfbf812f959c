"""The scores of an evaluation's summary, and the reasons not to trust them. `analysis` applies the same rules."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from tabulate import tabulate

from rft.data.load import origin

Summary = dict[str, Any]
"""The content of `SET.json`. One that an earlier release wrote has fewer keys."""
SCORE_FORMATS = {"avg": ".1%", "pass": ".1%", "maj": ".1%", "distinct": ".2f"}


def scores(summary: Summary) -> dict[str, float]:
    """avg, pass, maj and distinct, over all of a problem's samples. Empty if they are withheld."""
    if withheld(summary):
        return {}
    correct, classes = summary["correct"], summary.get("classes")
    found = {"avg": sum(correct) / (summary["samples"] * len(correct)), "pass": fmean(map(bool, correct))}
    if classes:
        found["maj"] = fmean(map(_majority_is_right, classes["right"], classes["wrong"]))
        found["distinct"] = fmean(map(len, classes["right"]))
        if classes["of"] == "answers":
            found["distinct"] += fmean(map(len, classes["wrong"]))
    return found


def _majority_is_right(right: list[int], wrong: list[int]) -> float:
    """From the sizes of the classes of equal answers. A tie is broken at random."""
    sizes = right + wrong
    return right.count(max(sizes)) / sizes.count(max(sizes)) if sizes else 0.0


def withheld(summary: Summary) -> str | None:
    """Why the counts of right answers are no score."""
    shares = _shares(summary)
    reward = summary.get("shaped_reward")
    if reward:
        return f"{reward} gives values other than 0 and 1. Name the reward that decides right and wrong as `correct`"
    if shares["timed out"] > 0.05:
        return f"the grader gave up on {shares['timed out']:.0%} of the responses. For maths, raise grader.timeout"
    if shares["too long"] > 0.5:
        return f"{shares['too long']:.0%} of the prompts do not fit the model's context. Lower max_new_tokens"
    return None


def marks(summary: Summary) -> list[str]:
    """What a reader must be told beside the score."""
    tolerated = {"trained on": 0.0, "too long": 0.0, "cut off": 0.5, "timed out": 0.01}
    found = [f"{share:.1%} {name}" for name, share in _shares(summary).items() if share > tolerated[name]]
    return [*found, "perhaps trained on"] if summary.get("overlap_unknown") else found


def _shares(summary: Summary) -> dict[str, float]:
    problems = len(summary["correct"])
    responses = summary["samples"] * (problems - summary["too_long"])
    runs_programs = summary.get("reward") == "code" or summary["benchmark"].startswith("livecodebench")
    return {
        "trained on": (summary.get("trained_on") or 0) / problems,
        "too long": summary["too_long"] / problems,
        "cut off": summary["truncated"] / responses,
        "timed out": 0.0 if runs_programs else summary["timeouts"] / responses,  # a slow program is a wrong one
    }


def metrics(summary: Summary, prefix: str) -> dict[str, float]:
    """As a run logs them. The mean reward stands in for scores that are withheld."""
    logged = {f"{prefix}/{name}@{summary['samples']}": value for name, value in scores(summary).items()}
    return logged or {f"{prefix}/reward": summary.get("mean_reward", 0.0)}


def table(summaries: Sequence[Summary]) -> str:
    """A line for each set, then a note for each whose scores are marked or withheld."""
    lines, notes = [], []
    for summary in summaries:
        problems, whole, samples = len(summary["correct"]), summary["problems_in_source"], summary["samples"]
        note = withheld(summary) or ", ".join(marks(summary))
        if note:
            notes.append(f"* {summary['benchmark']}: {note}")
        cells = dict.fromkeys(SCORE_FORMATS, "-")
        cells |= {name: format(value, SCORE_FORMATS[name]) for name, value in scores(summary).items()}
        lines.append(
            {
                "set": summary["benchmark"],
                "problems": problems if problems == whole else f"{problems} of {whole}",
                "k": samples,
                **{f"{name}@k": f"{cell}*" if note else cell for name, cell in cells.items()},
                "no answer": f"{summary['no_answer'] / (problems * samples):.1%}",
                "truncated": f"{summary['truncated'] / (problems * samples):.1%}",
                "timeouts": summary["timeouts"],
                "source": origin(summary["source"]),
            }
        )
    return "\n".join([tabulate(lines, "keys", tablefmt="plain", disable_numparse=True), *notes])
