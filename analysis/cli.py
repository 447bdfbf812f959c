"""python -m analysis tables|figures|report [DIR ...] [--out DIR]"""

import argparse
import importlib
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from analysis import archives, published
from analysis.arms import Arm, group_arms
from analysis.findings.experiment import Findings, has_findings, load_findings
from analysis.findings.pages import claims_table, pages
from analysis.formats import FORMATS, to_markdown
from analysis.results import Checkpoint, Selection, reading, select
from analysis.runs import Run, UserError, find_runs, load_runs, log
from analysis.tables import Table, our_tables

Select = Callable[[Sequence[Arm]], Selection]


@dataclass(frozen=True)
class Study:
    """What is shown together, and the folder under --out that it goes to."""

    title: str
    folder: Path
    selection: Selection
    published: list[Table]
    findings: Findings | None = None


class Messages(logging.Handler):
    """Prints what the analysis leaves out, and keeps it for the report."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(record.getMessage())
        print(self.lines[-1], file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    if argv[:1] == ["paper"]:
        return _paper(argv[1:])
    args = _parser().parse_intermixed_args(argv)
    out = args.out or (args.dirs[0] if args.dirs and not args.dirs[0].is_file() else Path()) / args.command
    log.addHandler(messages := Messages())
    options = {"select_on": args.select_on, "baseline": args.baseline, "metrics": args.metric}
    choose = partial(select, checkpoint=args.checkpoint, **options)
    has_options, reported = args.checkpoint != "last" or any(options.values()), []
    try:
        if args.readmes:
            if args.command != "tables" or args.dirs or args.out or has_options:
                raise UserError("--readmes goes with `tables` and nothing else")
            _readmes()
            return 0
        by_sweep = args.command == "report" or has_options
        for study in [_given(args.dirs, choose)] if args.dirs else _committed(choose, args.checkpoint, by_sweep):
            if args.command == "tables":
                _tables(study, args.out)
            elif args.command == "figures":
                _figures(study, out)
            else:
                _report(study, out, messages.lines)
                reported.append(study)
            messages.lines.clear()
        if reported and not args.dirs:
            _index(reported, out)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(messages)
    return 0


def _paper(argv: Sequence[str]) -> int:
    paper = importlib.import_module("analysis.paper")
    parser = argparse.ArgumentParser("python -m analysis paper")
    paper.add_arguments(parser)
    try:
        paper.run(parser.parse_intermixed_args(argv))
    except (UserError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m analysis", description="Tables, figures or a report from run folders.")
    parser.add_argument("command", choices=["tables", "figures", "report"])
    parser.add_argument(
        "dirs",
        nargs="*",
        type=Path,
        default=[],
        metavar="DIR",
        help="runs, sweeps or evaluations (default: the committed results)",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="default: figures/ or report/ in the first DIR; tables are only printed",
    )
    parser.add_argument(
        "--checkpoint",
        type=_checkpoint,
        default="last",
        metavar="RULE",
        help="last (default), a step, or best on the test sets",
    )
    parser.add_argument("--select-on", metavar="SET", help="choose each arm's step on this set, and report the others")
    parser.add_argument(
        "--baseline", metavar="LABEL", help="the arm to compare with: its label, method or run name (default: GRPO)"
    )
    parser.add_argument(
        "--metric",
        action="append",
        default=[],
        metavar="KEY",
        help="a logged key, such as entropy, as a column and a curve; may be repeated",
    )
    parser.add_argument(
        "--readmes", action="store_true", help="with tables: rewrite those in the READMEs from the committed results"
    )
    return parser


def _checkpoint(text: str) -> str | int:
    if text not in ("last", "best") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not last, best or a step number")
    return int(text) if text.isdecimal() else text


def _given(dirs: Sequence[Path], choose: Select) -> Study:
    if not (runs := load_runs(dirs)):
        raise UserError(f"no run in {', '.join(map(str, dirs))} could be read")
    selection = choose(group_arms(runs))
    if isinstance(step := selection.checkpoint, int) and not any(
        selection.chosen[arm] or any(reading(arm, key, step) for key in selection.metrics) for arm in selection.arms
    ):
        raise UserError(f"--checkpoint: no run was evaluated at step {step}")
    beside = [table for table in published.published_tables(selection) if published.has_our_rows(table)]
    return Study(", ".join(folder.resolve().name for folder in dirs), Path(), selection, beside)


def _experiments() -> list[Path]:
    root = published.EXPERIMENTS
    if not any(root.glob("*/published")):
        raise UserError("give a DIR: the committed results are in the repository, not in an installed package")
    return sorted(path for path in root.iterdir() if path.is_dir())


def _on_the_lab(run: Run) -> bool:
    return str(run.settings.get("model")).startswith("lab:")


def _committed(choose: Select, checkpoint: Checkpoint, by_sweep: bool) -> Iterator[Study]:
    """For each experiment: its findings or else every sweep under its results/, then its paper's tables."""
    refusals, shown = [], 0
    for experiment in _experiments():
        sweeps: dict[Path, list[Run]] = defaultdict(list)
        for run in load_runs(list(find_runs(experiment / "results"))):
            sweep = run.path.relative_to(experiment / "results").parent.as_posix()
            sweeps[Path(experiment.name, sweep.removesuffix(archives.SUFFIX))].append(run)
        if has_findings(experiment) and not by_sweep:
            yield Study(experiment.name, Path(experiment.name), select([]), [], load_findings(experiment))
        else:
            for folder, runs in sweeps.items():
                try:
                    selection = choose(group_arms(runs))
                except UserError as error:
                    refusals.append(error)
                    log.warning("left out %s: %s", folder.as_posix(), error)
                else:
                    shown += 1
                    yield Study(folder.as_posix(), folder, selection, [])
        # No paper's table has a row for the lab's model, whose sweeps repeat one another's runs.
        pretrained = [run for runs in sweeps.values() for run in runs if not _on_the_lab(run)]
        everything = select(group_arms(pretrained), checkpoint)
        if tables := published.published_tables(everything, experiment.name):
            if not sweeps:
                log.warning("%s has no committed results: there are only the published tables", experiment.name)
            yield Study(f"{experiment.name}, as published", Path(experiment.name, "published"), select([]), tables)
    if refusals and not shown:
        raise refusals[-1]


def _readmes() -> None:
    found = {experiment: load_findings(experiment) for experiment in _experiments() if has_findings(experiment)}
    for page, text in pages(found, published.EXPERIMENTS.parent / "README.md").items():
        print(_write(page, text.encode()))


def _tables(study: Study, out: Path | None) -> None:
    tables = [*our_tables(study.selection), *study.published, *(study.findings.tables if study.findings else [])]
    if not tables:
        log.warning("%s has no complete evaluation yet, so no table", study.title)
    elif study.folder != Path():
        print(f"## {study.title}\n")
    if study.findings and study.findings.claims:
        print(claims := claims_table(study.findings.claims, f"figures/{study.title}"))
        if out:
            _write(out / study.folder / "claims.md", claims.encode())
    for table in tables:
        print(to_markdown(table))
        if out:
            for extension, render in FORMATS.items():
                _write(out / study.folder / f"{table.name}.{extension}", render(table).encode())


def _figures(study: Study, out: Path) -> None:
    from analysis.plots.rendering import render_figures, render_named  # tables are spared the import of matplotlib

    for message in study.selection.left_out:
        log.warning("left out of the scores: %s", message)
    extensions = ["png", "pdf"]
    named = render_named(study.findings.figures, extensions) if study.findings else []
    for drawing in [*render_figures(study.selection, extensions), *named]:
        for extension, content in drawing.files.items():
            print(_write(out / study.folder / f"{drawing.name}.{extension}", content))


def _report(study: Study, out: Path, messages: list[str]) -> None:
    from analysis.report import render_report

    tables = our_tables(study.selection) + study.published
    index = "../" * len(study.folder.parts) + "index.html" if study.folder.parts else None
    page = render_report(study.title, study.selection, tables, messages, index)
    # A token can be half a character.
    print(_write(out / study.folder / "report.html", page.encode(errors="replace")))


def _index(studies: Sequence[Study], out: Path) -> None:
    from analysis.report import render_index

    print(_write(out / "index.html", render_index({study.folder: study.selection for study in studies}).encode()))


def _write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
