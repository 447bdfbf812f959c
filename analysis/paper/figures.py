"""The kinds of panel in the papers' figures, and a figure of those that have runs."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from analysis import plots
from analysis.arms import Arm, show
from analysis.evaluations import EvalSet
from analysis.files import read_lines
from analysis.paper.description import Figure, Plot
from analysis.paper.lookup import Arms, final_results, finished
from analysis.paper.printed import SET_TITLES
from analysis.plots import Panel
from analysis.plots.rendering import Draw
from analysis.runs import Run
from analysis.scores import Result

REFLECTION_WORDS = ("wait", "alternatively", "however", "recheck", "double-check", "verify", "rethink", "reconsider")
REFLECTION = re.compile(rf"\b(?:{'|'.join(REFLECTION_WORDS)})\b", re.IGNORECASE)


def make_figure(item: Figure, arms: Arms) -> Draw | None:
    panels: list[Panel] = []
    casts = set()
    for plot in item.plots:
        found = [arm for name in plot.arms for arm in arms.find(name)]
        if plot.by:
            found = _labelled_by(plot.by, found)
        drawn = plot.draw([*arms.find(plot.beside), *found]) if found else []
        panels += drawn
        casts |= {(plot.beside, *(arm.label for arm in found))} if drawn else set()
    columns = 2 if len(panels) == 4 else item.columns
    return plots.figure(*panels, columns=columns, shared_legend=len(casts) == 1) if panels else None


def curve(
    title: str, *arms: str, key: str = "entropy", beside: str | None = None, by: str | None = None, **style: bool
) -> Plot:
    """A logged metric. `style` is for `plots.curves`."""

    def draw(found: list[Arm]) -> list[Panel]:
        logged = [arm for arm in found if any(key in run.metrics for run in arm.runs)]
        return [plots.curves(title, logged, key, **style)] if logged else []

    return Plot(draw, arms, beside, by)


def accuracy(*arms: str, model: str = "", beside: str | None = None, by: str | None = None) -> Plot:
    """avg@k during training."""

    def draw(found: list[Arm]) -> list[Panel]:
        panels = []
        for eval_set in _followed_sets(found):
            takers = [arm for arm in found if eval_set in _followed_sets([arm])]
            panels.append(plots.held_out(takers, "avg", eval_set, f"{model} {_title(eval_set)}:".strip()))
        return panels

    return Plot(draw, arms, beside, by)


def pass_rates(*arms: str) -> Plot:
    """How the problems' pass rates are spread, at the end."""

    def draw(found: list[Arm]) -> list[Panel]:
        results = dict(zip(found, final_results(found), strict=True))
        panels = []
        for name in dict.fromkeys(name for own in results.values() for name in own):
            takers = {arm: own[name] for arm, own in results.items() if name in own}
            panels.append(plots.pass_rates(list(takers), takers, f"{SET_TITLES.get(name, name)}: share of problems"))
        return panels

    return Plot(draw, arms)


def pass_at_k(*arms: str, at: float) -> Plot:
    """pass@k against k, at the evaluation that is nearest to the share `at` of the run."""

    def draw(found: list[Arm]) -> list[Panel]:
        results = {arm: results_near(arm, at) for arm in found}
        panels = []
        for eval_set in _followed_sets(found):
            takers = {arm: own[eval_set.whole_set] for arm, own in results.items() if eval_set.whole_set in own}
            steps = " and ".join(sorted({str(result.step) for result in takers.values()}))
            if takers:
                panels.append(plots.pass_at_k(list(takers), takers, f"{_title(eval_set)}: pass@k at step {steps}"))
        return panels

    return Plot(draw, arms)


def results_near(arm: Arm, share: float) -> dict[str, Result]:
    """Of the finished runs, on each set that training follows."""
    results = {}
    for eval_set in _followed_sets([arm]):
        taken = [(run, e) for run in finished(arm) for e in run.evaluations if e.eval_set == eval_set and e.step]
        if taken:
            step = min((e.step or 0 for _, e in taken), key=lambda step: abs(step - share * arm.settings["steps"]))
            results[eval_set.whole_set] = Result(eval_set, step, {run: e for run, e in taken if e.step == step})
    return results


def reflection(*arms: str) -> Plot:
    def draw(found: list[Arm]) -> list[Panel]:
        counted = [arm for arm in map(with_reflection, found) if any(len(run.metrics) for run in arm.runs)]
        return [plots.curves("Reflection words a response", counted, "reflection", smoothed=False)] if counted else []

    return Plot(draw, arms)


def with_reflection(arm: Arm) -> Arm:
    """The arm with one metric, `reflection`: the mean number of reflection words in a response."""

    def counter(run: Run) -> Callable[[], pd.DataFrame]:
        return lambda: _count_reflection(run.path)

    return replace(arm, runs=[replace(run, archived_metrics=counter(run)) for run in arm.runs])


def _count_reflection(run: Path) -> pd.DataFrame:
    """In the trainer's evaluations, whose problems stay the same, or else in its samples."""
    files = {path: path.parent.name for path in sorted(run.glob("evals/step-*/*.jsonl"))}
    files = files or {path: path.stem for path in sorted(run.glob("samples/step-*.jsonl"))}
    counts = [
        (int(step.removeprefix("step-")), len(REFLECTION.findall(str(row.get("completion", "")))))
        for path, step in files.items()
        for row in read_lines(path)
    ]
    return pd.DataFrame(counts, columns=["step", "reflection"]).groupby("step", as_index=False).mean()


def _labelled_by(setting: str, arms: list[Arm]) -> list[Arm]:
    name = setting.removeprefix("method.").replace("_", " ")
    ordered = sorted(arms, key=lambda arm: arm.settings.get(setting, 0))
    return [replace(arm, label=f"{name} = {show(arm.settings.get(setting))}") for arm in ordered]


def _followed_sets(arms: list[Arm]) -> list[EvalSet]:
    """Those that training evaluates, as it first does before any step."""
    evaluations = (evaluation for arm in arms for run in arm.runs for evaluation in run.evaluations)
    return list(dict.fromkeys(evaluation.eval_set for evaluation in evaluations if evaluation.step == 0))


def _title(eval_set: EvalSet) -> str:
    return SET_TITLES.get(eval_set.whole_set, eval_set.whole_set)
