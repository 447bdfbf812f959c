"""`rft why RUN [--from STEP] [--to STEP] [--against RUN] [--json]`"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from rft.errors import UserError
from rft.run.sameness import differing_settings
from rft.why import text
from rft.why.advice import largest_cause
from rft.why.books import BY, Books, StoredRun, Tables, difference, sum_books
from rft.why.positions import ignored_by_reward


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run; steps that it did not attribute are replayed")
    parser.add_argument("--from", dest="first", type=int, default=1, metavar="STEP", help="the first step to count")
    parser.add_argument("--to", dest="last", type=int, metavar="STEP", help="the last; by default the latest")
    parser.add_argument("--against", type=Path, metavar="RUN", help="explain the difference from this run")
    parser.add_argument("--json", action="store_true", help="print every entry, as JSON")
    parser.add_argument("--replay", action="store_true", help="fill the gaps that ledger.every left; do not estimate")
    parser.add_argument("--probes", type=int, metavar="N", help="the probe prompts of a run that has none yet")


def run(args: argparse.Namespace) -> None:
    runs = [StoredRun.open(path.expanduser()) for path in (args.run, args.against) if path]
    # Step 0 is the start, as in evals/.
    first, last = args.first or 1, min(max(run.metrics) for run in runs) if args.last is None else args.last
    for run in runs:
        run.check_has("--from", first)
        run.check_has("--to", last)
    if first > last:
        raise UserError(f"--from {first} comes after --to {last}")
    if args.probes is not None and args.probes < 1:
        raise UserError("--probes must be 1 or more")

    for run in runs:
        if args.probes and (stored := run.stored_probes()) not in (0, args.probes):
            remedy = "" if run.config.ledger.probes else f". Delete {run.path / 'why'} to start again"
            raise UserError(f"--probes: {run.path} is attributed on {stored} probes, which others cannot join{remedy}")

    steps = range(first, last + 1)
    if gaps := [(run, missing) for run in runs if (missing := run.to_replay(steps, estimate=not args.replay))]:
        from rft.why.replay import replay

        replay(gaps, args.probes or max(run.stored_probes() for run in runs))
    if os.environ.get("RANK", "0") == "0":
        books = [sum_books(run, steps) for run in runs]
        print(json.dumps(_as_json(runs, books), indent=1) if args.json else "\n".join(_as_text(runs, books)))


def _as_text(runs: list[StoredRun], books: list[Books]) -> list[str]:
    lines, nats = [text.headline(run.path, own) for run, own in zip(runs, books, strict=True)], books[0].nats
    if runs[1:]:
        nats = difference(nats, books[1].nats)
        lines += text.settings_that_differ(differing_settings(runs[0].config, runs[1].config))
        lines.append(f"\nThe first run's change minus the second's is {sum(nats['source'].values()):+.3g} nats:")
        if books[0].probes != books[1].probes:
            lines.append("They have different probes, which is itself a part of that difference.")
    lines += ["", *text.tables(nats), *text.where_the_term_went(books[0], "the first run" if runs[1:] else "")]
    if any(nats["source"].values()):
        cause = largest_cause(nats, [(own.nats, run.config) for run, own in zip(runs, books, strict=True)])
        lines += text.advice(cause, compared=len(runs) > 1)
    return lines


def _as_json(runs: list[StoredRun], books: list[Books]) -> dict[str, Any]:
    def tables(nats: Tables) -> dict[str, Any]:
        return {
            "measured": sum(nats["source"].values()),
            "by": {title: nats[title] for title in BY},
            "entropy_term": {title: nats[f"entropy_term/{title}"] for title in ("token", "position")},
            "measured_by_position": nats["measured/position"],
        }

    def describe(run: StoredRun, own: Books) -> dict[str, Any]:
        span = {"run": str(run.path), "from": own.steps[0], "to": own.steps[-1], "attributed": own.attributed}
        span |= {"probes": sorted(own.probes), "before": own.before, "after": own.after}
        notes = {"standard_error": own.error, "ignored_by_reward": ignored_by_reward(own.positions)}
        return span | tables(own.nats) | notes

    result = describe(runs[0], books[0])
    if runs[1:]:
        result["against"] = describe(runs[1], books[1])
        result["difference"] = tables(difference(books[0].nats, books[1].nats))
        result["settings"] = differing_settings(runs[0].config, runs[1].config)
    return result
