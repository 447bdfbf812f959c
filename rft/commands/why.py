"""`rft why RUN [--from STEP] [--to STEP] [--against RUN] [--json]`"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

from rft.errors import UserError
from rft.run.stored import MAY_CHANGE, differences
from rft.why import text
from rft.why.positions import ignored_by_reward
from rft.why.totals import BY, StoredRun, Tables, Totals, difference, sum_steps

NOT_LEARNED_FROM = (MAY_CHANGE | {"eval"}) - {"data.train"}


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
    first = args.first or 1
    last = min(max(run.metrics) for run in runs) if args.last is None else args.last
    for run in runs:
        run.check_has("--from", first)
        run.check_has("--to", last)
    if first > last:
        raise UserError(f"--from {first} comes after --to {last}")
    if args.probes is not None and args.probes < 1:
        raise UserError("--probes must be 1 or more")

    for run in runs:
        stored = run.stored_probes()
        if args.probes and stored not in (0, args.probes):
            remedy = "" if run.config.ledger.probes else f". Delete {run.path / 'why'} to start again"
            raise UserError(f"--probes: {run.path} is attributed on {stored} probes, which others cannot join{remedy}")

    steps = range(first, last + 1)
    gaps = [(run, run.to_replay(steps, estimate=not args.replay)) for run in runs]
    if any(missing for _, missing in gaps):
        from rft.why.replay import replay

        replay(gaps, args.probes or max(run.stored_probes() for run in runs))
    if os.environ.get("RANK", "0") == "0":
        totals = [sum_steps(run, steps) for run in runs]
        print(json.dumps(_as_json(runs, totals), indent=1) if args.json else "\n".join(_as_text(runs, totals)))


def _as_text(runs: list[StoredRun], totals: list[Totals]) -> list[str]:
    lines = [text.headline(run.path, own) for run, own in zip(runs, totals, strict=True)]
    nats, margins = totals[0].nats, totals[0].margins
    if runs[1:]:
        nats, margins = difference(*totals)
        lines += text.settings_that_differ(differences(runs[0].config, runs[1].config, NOT_LEARNED_FROM))
        lines.append(f"\nThe first run's change minus the second's is {nats['whole']['measured']:+.3g} nats:")
        if totals[0].probes != totals[1].probes:
            lines.append("They have different probes, which is itself a part of that difference.")
    lines += ["", text.tables(nats, margins)]
    lines += text.where_the_term_went(totals[0], "the first run" if runs[1:] else "")
    return [*lines, "", text.conclusion(nats, margins)]


def _as_json(runs: list[StoredRun], totals: list[Totals]) -> dict[str, Any]:
    def tables(nats: Tables) -> dict[str, Any]:
        return {
            "measured": nats["whole"]["measured"],
            "by": {title: nats[title] for title in BY},
            "entropy_term": {title: nats[f"entropy_term/{title}"] for title in ("token", "position")},
            "measured_by_position": nats["measured/position"],
        }

    def describe(run: StoredRun, own: Totals) -> dict[str, Any]:
        span = {"run": str(run.path), "from": own.steps[0], "to": own.steps[-1], "attributed": own.attributed}
        span |= {"probes": sorted(own.probes), "before": own.before, "after": own.after}
        errors = {"standard_error": own.standard_error, "margins": own.standard_error and tables(own.margins)}
        return span | tables(own.nats) | errors | {"ignored_by_reward": ignored_by_reward(own.positions)}

    result = describe(runs[0], totals[0])
    if runs[1:]:
        result["against"] = describe(runs[1], totals[1])
        result["difference"] = tables(difference(*totals)[0])
        result["settings"] = differences(runs[0].config, runs[1].config, NOT_LEARNED_FROM)
    return result
