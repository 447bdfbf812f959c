"""Finds a paper's arms among the runs, and the evaluations that stand for them in its tables."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from analysis.arms import Arm, group_arms
from analysis.errors import UserError
from analysis.evaluations import Evaluation
from analysis.findings.experiment import by_name
from analysis.paper.description import Figure, Paper, Scores, Shows
from analysis.runs import Run
from analysis.scores import Result

Results = dict[str, Result]
"""By held-out set."""


class Arms:
    """The runs, as the arms that a paper names."""

    def __init__(self, paper: Paper, runs: Sequence[Run]) -> None:
        self.paper = paper
        self.untrained = [run for run in runs if not run.method]
        trained = by_name([run for run in runs if run.method])
        self.by_name = {name: self._arm(name, seeds) for name, seeds in trained.items()}

    def find(self, name: str | None) -> list[Arm]:
        for pattern in name.split("|") if name else ():
            found = [arm for own, arm in self.by_name.items() if fnmatchcase(own, pattern)]
            if found:
                return found
        return []

    def lacking(self, names: Iterable[str]) -> list[str]:
        """Those without a finished run, as the paper's sweep names them."""
        absent = [name for name in names if not any(finished(arm) for arm in self.find(name))]
        return list(dict.fromkeys(name.rpartition("|")[2] for name in absent))

    def others(self) -> dict[str, Arm]:
        """The arms that the paper does not name."""
        names = [name for item in self.paper.items for name in arms_of(item)]
        claims = [claim for claim in self.paper.claims if isinstance(claim, Shows)]
        names += [name for claim in claims for check in claim.checks for name in check.arms]
        named = [arm for name in names for arm in self.find(name)]
        return {name: arm for name, arm in self.by_name.items() if arm not in named}

    def _arm(self, name: str, runs: list[Run]) -> Arm:
        arm, *rest = group_arms(runs)
        if rest:
            paths = f"{arm.runs[0].path} and {rest[0].runs[0].path}"
            raise UserError(f"the runs called {name} differ in more than their seed, as {paths} do. Give one sweep")
        labels = [label for pattern, label in self.paper.labels.items() if fnmatchcase(name, pattern)]
        return replace(arm, label=labels[0].format(name.rpartition("-")[2])) if labels else arm


def arms_of(item: Scores | Figure) -> list[str]:
    if isinstance(item, Scores):
        return [name for methods in item.rows.values() for name in methods.values()]
    return [name for plot in item.plots for name in (*plot.arms, plot.beside) if name]


def finished(arm: Arm) -> list[Run]:
    return [run for run in arm.runs if run.state == "finished"]


def on_shared_seeds(arms: Sequence[Arm]) -> list[Arm]:
    """Each with the seeds that all have finished, in one order."""
    seeds = sorted(set.intersection(*({run.seed for run in finished(arm)} for arm in arms)))
    return [replace(arm, runs=[run for seed in seeds for run in arm.runs if run.seed == seed]) for arm in arms]


def in_training(evaluation: Evaluation) -> bool:
    """Whether the trainer made it. An archive keeps no labels."""
    return evaluation.path.parent.name.startswith("step-")


def final_results(arms: Sequence[Arm], labels: Sequence[str] = ()) -> list[Results]:
    """Each arm's finished runs on each set, sampled in one way for all of them.

    Evaluations under `labels` are preferred, in that order, then the other ones of `rft eval`, and last the trainer's.
    """

    def rank(evaluation: Evaluation) -> tuple[bool, int]:
        label = evaluation.path.parent.name
        return in_training(evaluation), labels.index(label) if label in labels else len(labels)

    def is_final(run: Run, evaluation: Evaluation) -> bool:
        return evaluation.step in (None, run.step) or evaluation.path.parent.name in labels

    found = [(arm, run, e) for arm in arms for run in finished(arm) for e in run.evaluations if is_final(run, e)]
    found.sort(key=lambda entry: rank(entry[2]))
    # The trainer's evaluations are for curves: they stand in only where no run has any other.
    if found and not in_training(found[0][2]):
        found = [entry for entry in found if not in_training(entry[2])]
    eval_sets = {e.eval_set.whole_set: e.eval_set for _, _, e in reversed(found)}
    chosen: dict[Arm, dict[str, dict[Run, Evaluation]]] = defaultdict(lambda: defaultdict(dict))
    for arm, run, evaluation in found:
        if evaluation.eval_set in eval_sets.values():
            chosen[arm][evaluation.eval_set.whole_set].setdefault(run, evaluation)
    return [{name: _result(by_run) for name, by_run in chosen[arm].items()} for arm in arms]


def untrained_results(arms: Arms, baseline: Arm, trained: Results) -> Results:
    """Of the baseline's model, sampled as in `trained`: its own evaluations, or else the baseline's at step 0."""
    own = [(run, e) for run in arms.untrained if run.model == baseline.model for e in run.evaluations]
    at_start = [(run, e) for run in baseline.runs if not run.start for e in run.evaluations if e.step == 0]
    results = {}
    for name, result in trained.items():
        alike = [[(run, e) for run, e in source if e.eval_set == result.eval_set] for source in (own, at_start)]
        if any(alike):
            results[name] = _result(dict(alike[0][:1] or alike[1]))
    return results


def paired(ours: Results, theirs: Results) -> dict[str, tuple[Result, Result]]:
    """On the sets that both have, and on the seeds that both have for all of those."""
    sets = [name for name in ours if name in theirs]
    counts = Counter(seed for name in sets for side in (ours, theirs) for seed in side[name].seeds)

    def shared(result: Result) -> Result:
        kept = {run: e for run, e in result.evaluations.items() if counts[run.seed] == 2 * len(sets)}
        return replace(result, evaluations=kept)

    if 2 * len(sets) not in counts.values():
        return {}
    return {name: (shared(ours[name]), shared(theirs[name])) for name in sets}


def _result(by_run: dict[Run, Evaluation]) -> Result:
    """Seeds may have best checkpoints of their own, and then the result has no step."""
    evaluations = dict(sorted(by_run.items(), key=lambda entry: entry[0].seed))
    steps = {evaluation.step for evaluation in evaluations.values()}
    return Result(next(iter(evaluations.values())).eval_set, steps.pop() if len(steps) == 1 else None, evaluations)
