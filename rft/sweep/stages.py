"""A sweep's stages, as jobs that each run a few commands which a user could type, and which all resume.

data_NAME -> filtered_NAME -> each run (train, then evaluate) -> analysis
             untrained_MODEL ---------------------------------->
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rft.config import READING, Config, as_list
from rft.evaluation.options import SAMPLING, options_of
from rft.evaluation.protocols import PROTOCOLS
from rft.settings import merge
from rft.sweep import smoke
from rft.sweep.expand import Run, Sweep, as_word
from rft.sweep.file import Analysis, Evaluation, as_flag
from rft.sweep.records import ANALYSIS, Command, Goal
from rft.sweep.resources import Resources, cpu_resources


@dataclass(frozen=True)
class Source:
    """A set, with the rewards that are called on it and the settings that it is read by."""

    name: str
    rewards: tuple[str, ...]
    reading: frozenset[tuple[str, Any]]


@dataclass(eq=False)
class Job:
    folder: Path
    resources: Resources
    commands: list[Command]
    """What it runs, after any training."""
    config: Config | None = None
    """What it trains."""
    model: str = ""
    evaluations: list[Evaluation] = field(default_factory=list)
    """What its commands sample, with the run's settings filled in."""
    sources: list[Source] = field(default_factory=list)
    """What it reads, apart from what the sweep prepares."""
    needs: list["Job"] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    """Of its sources and its rewards' code. `check_inputs` fills them in."""

    @property
    def goal(self) -> Goal:
        return Goal(self.config.steps if self.config else 0, self.commands, self.digests)

    @property
    def is_analysis(self) -> bool:
        """It follows all the others, however they end."""
        return self.folder.name == ANALYSIS


def plan(sweep: Sweep) -> list[Job]:
    """The jobs that the chosen runs call for, each after those that it needs."""
    jobs = [*(_untrained(sweep) if sweep.file.untrained else []), *map(_training, sweep.runs)]
    preparations = []
    for name in sweep.file.prepare:
        path = sweep.locate(name)
        readers = [job for job in jobs if any(source.name == path for source in job.sources)]
        preparation = _preparation(sweep, name) if readers else []
        preparations += preparation
        for job in readers:
            job.sources = [source for source in job.sources if source.name != path]
            job.needs += preparation
    analysis = [_analysis(sweep, sweep.file.analysis)] if sweep.file.analysis.enabled else []
    return [*preparations, *jobs, *analysis]


def _preparation(sweep: Sweep, name: str) -> list[Job]:
    """Pools the sets on a CPU. Pass rates are those of the sweep's shared settings, sampled as in training."""
    entry, shared = sweep.prepared(name), sweep.run()
    config, folder = shared.config, sweep.prepared_folder(name, filtered=False)
    reading = config.data.model_dump(include=READING, exclude_defaults=True)
    flags = [as_flag(key, value).removesuffix("=True") for key, value in reading.items()]
    flags += [f"--limit={entry.limit}"] if entry.limit else []
    pooling = ["rft", "select", *entry.data, *flags, f"--out={folder}"]
    sources = [Source(source, (), frozenset(reading.items())) for source in entry.data]
    pool = Job(folder, cpu_resources(sweep.profile, sweep.part()[0].slurm), [pooling], sources=sources)
    if not entry.pass_rate:
        return [pool]

    problems, folder = f"pool={folder / 'train.jsonl'}", sweep.prepared_folder(name, filtered=True)
    rates = folder / ".pass_rates"  # hidden, or the analysis would take it for a result
    sampling = config.rollout.model_dump(include={"samples", *SAMPLING})
    sampling |= {"chunk": smoke.CHUNK} if sweep.is_smoke else {"vllm": config.vllm.model_dump(exclude_defaults=True)}
    evaluation = _as_in(config, Evaluation(data=[problems], label="all", **sampling))
    commands = [
        ["rft", "eval", config.model, *evaluation.arguments(), f"--out={rates}"],
        ["rft", "select", problems, f"--pass-rates={rates / 'evals/all/pool.json'}", f"--out={folder}"],
    ]
    commands[-1] += ["--between", *entry.pass_rate]
    return [pool, Job(folder, shared.resources, commands, model=config.model, evaluations=[evaluation], needs=[pool])]


def _untrained(sweep: Sweep) -> list[Job]:
    """A job for each model, with the evaluations of the first run that trains it and has any."""
    jobs: dict[str, Job] = {}
    for run in sweep.runs:
        model = run.config.model
        if model in jobs or not run.evaluations:
            continue
        folder = sweep.out / f"untrained_{as_word(Path(model).name)}"
        if any(job.folder == folder for job in jobs.values()):  # as with two folders called `model`
            folder = sweep.out / f"untrained_{as_word(model)}"
        last = [_as_in(run.config, entry.model_copy(update={"checkpoint": "last"})) for entry in run.evaluations]
        evaluations = [entry for index, entry in enumerate(last) if entry not in last[:index]]
        commands = [["rft", "eval", model, *entry.arguments(), f"--out={folder}"] for entry in evaluations]
        jobs[model] = Job(folder, run.resources, commands, None, model, evaluations, _evaluated(evaluations))
    return list(jobs.values())


def _training(run: Run) -> Job:
    config, commands = run.config, []
    for entry in run.evaluations:
        weights = run.folder / "best" if entry.checkpoint == "best" else run.folder
        commands.append(["rft", "eval", str(weights), *entry.arguments()])
    evaluations = [_as_in(config, entry) for entry in run.evaluations]
    rewards, reading = tuple(config.all_rewards), frozenset(config.data.model_dump(include=READING).items())
    sources = [Source(name, rewards, reading) for name in as_list(config.data.train)]
    sources += [Source(name, rewards[:1], reading) for name in config.data.eval]
    return Job(
        run.folder, run.resources, commands, config, config.model, evaluations, sources + _evaluated(evaluations)
    )


def _analysis(sweep: Sweep, settings: Analysis) -> Job:
    folder, runs = sweep.out / ANALYSIS, str(sweep.out)
    flags = [as_flag(*item) for item in settings.model_dump(exclude={"enabled", "paper"}, exclude_none=True).items()]
    places = {"tables": folder / "tables", "figures": folder / "figures", "report": folder}
    commands = [["analysis", command, runs, *flags, f"--out={place}"] for command, place in places.items()]
    if settings.paper:
        # The paper's own tables and figures stand in for the general ones, which would put every arm on one axis.
        caveat = ["--smoke"] if sweep.is_smoke else []
        commands[:2] = [["analysis", "paper", settings.paper, runs, *caveat, f"--out={folder / 'paper'}"]]
    return Job(folder, cpu_resources(sweep.profile, sweep.part()[0].slurm), commands)


def _as_in(config: Config, evaluation: Evaluation) -> Evaluation:
    """With the settings that `rft eval` would take from a run of `config`, for a model that is no run."""
    inherited = options_of(config)
    decided = ["samples", *PROTOCOLS[evaluation.protocol].sampling] if evaluation.protocol else []
    for key in ["seed", "own_warm_start", *decided, *(["correct"] if evaluation.reward else [])]:
        inherited.pop(key, None)
    label = evaluation.model_copy(update={"checkpoint": "last"}).folder_name
    return Evaluation(**merge(inherited, evaluation.model_dump(exclude_unset=True), {"label": label}))


def _evaluated(evaluations: list[Evaluation]) -> list[Source]:
    return [
        Source(name, tuple(entry.all_rewards[:1]), frozenset(entry.model_dump(include=READING).items()))
        for entry in evaluations
        for name in entry.data
    ]
