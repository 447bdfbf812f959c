"""python -m analysis tables|figures|report|import|paper"""

import argparse
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from analysis import archives, logs
from analysis.arms import group_arms
from analysis.errors import UserError, log
from analysis.findings.experiment import EXPERIMENTS, Findings, has_findings, load_findings
from analysis.findings.pages import claims_table, pages
from analysis.formats import FORMATS, one_line, to_markdown
from analysis.results import Selection, reading, select
from analysis.runs import Run, find_runs, load_runs
from analysis.tables import our_tables

COMMANDS = {
    "tables": "print scores and differences; with --out, also as Markdown, LaTeX and CSV files",
    "figures": "draw the figures, as PDF and PNG",
    "report": "write one HTML page with the tables, the figures and samples",
    "import": "store other trainers' logs as run folders",
    "paper": "write a paper's numbered tables and figures, and the verdicts on its claims",
}


@dataclass(frozen=True)
class Study:
    """What is shown together, and the folder under --out that it goes to."""

    title: str
    folder: Path
    selection: Selection
    findings: Findings | None = None


class Messages(logging.Handler):
    """Prints the analysis's log, and keeps its warnings for the report."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        message = one_line(record.getMessage())
        with suppress(BrokenPipeError):  # `2>&1 | head` must not stop the work either
            print(message, file=sys.stderr)
        if record.levelno >= logging.WARNING:
            self.warnings.append(message)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    command = _command_parser().parse_args(argv[:1]).command
    args = _parser(command).parse_intermixed_args(argv[1:])
    messages = Messages()
    log.setLevel(logging.INFO)
    log.addHandler(messages)
    try:
        # Nothing is printed until every file is written, since a reader such as `head` may stop at any line.
        for text in list(_run(command, args, messages)):
            print(text)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UserError, OSError) as error:
        print(f"error: {one_line(str(error))}", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(messages)
    return 0


def _command_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m analysis",
        usage="python -m analysis COMMAND ...",
        description="Tables, figures and reports, from our runs and from other trainers' logs.",
        epilog="\n".join(f"{name:9}{purpose}" for name, purpose in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, help="each has its own --help")
    return parser


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python -m analysis {command}", description=COMMANDS[command])
    if command == "paper":
        from analysis import paper  # tables are spared the import of matplotlib

        paper.add_arguments(parser)
        return parser
    add = parser.add_argument
    add(
        "--map",
        action="append",
        default=[],
        metavar="OURS=THEIRS",
        help="the key of a log that is our step, entropy, reward, eval/NAME or any other; may be repeated",
    )
    if command == "import":
        add("paths", nargs="+", type=Path, metavar="LOG", help="a file, or a folder of TRL or TensorBoard")
        add("--out", type=Path, required=True, metavar="DIR", help="gets a folder for each run")
        return parser
    add("paths", nargs="*", type=Path, metavar="PATH", help="runs, sweeps, evaluations or logs (default: our results)")
    add("--out", type=Path, metavar="DIR", help="default: figures/ or report/ in the first PATH, or here for a file")
    add("--checkpoint", type=_checkpoint, default="last", metavar="RULE", help="last, a step, or best on the test sets")
    add("--select-on", metavar="SET", help="choose each method's settings and step on this set, and report the others")
    add("--baseline", metavar="LABEL", help="the arm to compare with: its label, method or run name (default: GRPO)")
    add(
        "--metric",
        action="append",
        default=[],
        metavar="KEY",
        help="a logged key, such as entropy, as a column and a curve; may be repeated",
    )
    if command == "tables":
        add("--readmes", action="store_true", help="rewrite the tables on the experiments' pages")
    return parser


def _checkpoint(text: str) -> str | int:
    if text not in ("last", "best") and not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not last, best or a step number")
    return int(text) if text.isdecimal() else text


def _run(command: str, args: argparse.Namespace, messages: Messages) -> Iterator[object]:
    """Writes the files, and yields what is to be printed."""
    if command == "paper":
        from analysis import paper

        paper.run(args)
        return
    if command == "import":
        yield from _import(args)
        return
    has_options = bool(args.checkpoint != "last" or args.select_on or args.baseline or args.metric or args.map)
    if command == "tables" and args.readmes:
        if args.paths or args.out or has_options:
            raise UserError("--readmes goes with `tables` and nothing else")
        yield from _readmes()
        return
    home = args.paths[0] if args.paths and args.paths[0].is_dir() else Path()
    out = args.out or home / command
    studies = [_given(args)] if args.paths else _committed(args, by_sweep=command == "report" or has_options)
    shown = []
    for study in studies:
        if command == "tables":
            yield from _tables(study, args.out)
        elif command == "figures":
            yield from _figures(study, out)
        else:
            yield _report(study, out, messages.warnings)
            shown.append(study)
        messages.warnings.clear()
    if shown and not args.paths:
        yield _index(shown, out)


def _import(args: argparse.Namespace) -> list[Path]:
    paths = [found for path in args.paths for found in (find_runs(path) if path.is_dir() else [path])]
    # What is already a run folder needs no import, and --out may lie among the logs.
    paths = [path for path in dict.fromkeys(paths) if not path.is_dir() or logs.files_of(path)]
    if not paths:
        raise UserError("these folders hold no trainer_state.json or TensorBoard events. Give any other log's file")
    return logs.write_run_folders(logs.read_logs(paths, args.map), args.out)


def _select(runs: Sequence[Run], args: argparse.Namespace) -> Selection:
    arms = group_arms(runs)
    return select(arms, args.checkpoint, select_on=args.select_on, baseline=args.baseline, metrics=args.metric)


def _given(args: argparse.Namespace) -> Study:
    runs = load_runs(args.paths, args.map, args.metric)
    if not runs:
        raise UserError(f"no run in {', '.join(map(str, args.paths))} could be read")
    selection, step = _select(runs, args), args.checkpoint
    if isinstance(step, int):
        logged = [reading(arm, key, step) for arm in selection.arms for key in selection.metrics]
        if not any(logged) and not any(selection.chosen.get(arm) for arm in selection.arms):
            raise UserError(f"--checkpoint: no run was evaluated at step {step}")
    return Study(", ".join(path.resolve().name for path in args.paths), Path(), selection)


def _experiments() -> list[Path]:
    experiments = sorted(results.parent for results in EXPERIMENTS.glob("*/results"))
    if not experiments:
        raise UserError("give a PATH: the committed results are in the repository, not in an installed package")
    return experiments


def _committed(args: argparse.Namespace, by_sweep: bool) -> Iterator[Study]:
    """For each experiment: its findings, or else every sweep under its results/."""
    refusals, shown = [], 0
    for experiment in _experiments():
        if has_findings(experiment) and not by_sweep:
            yield Study(experiment.name, Path(experiment.name), select([]), load_findings(experiment))
            continue
        sweeps: dict[Path, list[Run]] = defaultdict(list)
        for run in load_runs(list(find_runs(experiment / "results")), args.map):
            sweep = run.path.relative_to(experiment / "results").parent.as_posix()
            sweeps[Path(experiment.name, sweep.removesuffix(archives.SUFFIX))].append(run)
        for folder, runs in sweeps.items():
            try:
                selection = _select(runs, args)
            except UserError as error:
                refusals.append(error)
                log.warning("left out %s: %s", folder.as_posix(), error)
            else:
                shown += 1
                yield Study(folder.as_posix(), folder, selection)
    if refusals and not shown:
        raise refusals[-1]


def _readmes() -> Iterator[Path]:
    found = {experiment: load_findings(experiment) for experiment in _experiments() if has_findings(experiment)}
    for page, text in pages(found).items():
        yield _write(page, text.encode())


def _tables(study: Study, out: Path | None) -> Iterator[str]:
    tables = [*our_tables(study.selection), *(study.findings.tables if study.findings else [])]
    if not tables:
        log.warning("%s has no complete evaluation yet, so no table", study.title)
    elif study.folder != Path():
        yield f"## {study.title}\n"
    if study.findings and study.findings.claims:
        claims = claims_table(study.findings.claims, f"figures/{study.title}")
        if out:
            _write(out / study.folder / "claims.md", claims.encode())
        yield claims
    for table in tables:
        if out:
            for extension, render in FORMATS.items():
                _write(out / study.folder / f"{table.name}.{extension}", render(table).encode())
        yield to_markdown(table)


def _figures(study: Study, out: Path) -> Iterator[Path]:
    from analysis.plots.rendering import render_figures, render_named

    for message in study.selection.left_out:
        log.warning("left out of the scores: %s", message)
    extensions = ["png", "pdf"]
    drawings = render_figures(study.selection, extensions)
    if study.findings:
        drawings += render_named(study.findings.figures, extensions)
    elif not drawings:
        log.warning("%s has no metrics, and no evaluation with several samples, so no figure", study.title)
    for drawing in drawings:
        for extension, content in drawing.files.items():
            yield _write(out / study.folder / f"{drawing.name}.{extension}", content)


def _report(study: Study, out: Path, messages: list[str]) -> Path:
    from analysis.report import render_report

    index = "../" * len(study.folder.parts) + "index.html" if study.folder.parts else None
    page = render_report(study.title, study.selection, our_tables(study.selection), messages, index)
    # A token can be half a character.
    return _write(out / study.folder / "report.html", page.encode(errors="replace"))


def _index(studies: Sequence[Study], out: Path) -> Path:
    from analysis.report import render_index

    return _write(out / "index.html", render_index({study.folder: study.selection for study in studies}).encode())


def _write(path: Path, content: bytes) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path
