"""One set's files while `rft eval` is under way, and the check that a command continues it and not another."""

import hashlib
import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, Row, write_results
from rft.files import remove_folder, sole_writer, write_json, write_jsonl
from rft.plugins import plugin_digests
from rft.run.folder import read_jsonl

# What `--regrade` may change. The other settings decide the completions.
GRADING = {"reward", "reward's code", "answers", "grader limits"}
GRADER_VERSION = 2
"""Raise it when the maths or the choice reward changes its verdicts. Saved completions are then graded again."""


class Store:
    def __init__(self, folder: Path, evalset: EvalSet, weights: str | None) -> None:
        self.folder, self.evalset = folder, evalset
        self.summary_path = folder / f"{evalset.name}.json"
        self.rows_path = folder / f"{evalset.name}.jsonl"
        self._settings_path = folder / f".{evalset.name}.settings.json"
        self._chunks = folder / f".{evalset.name}.chunks"
        options = evalset.options
        grader = options.grader.model_dump(include={"timeout", "memory_mb"}) | {"strict": bool(options.grader.strict)}
        self.settings = {
            "weights": weights,
            "step": evalset.step,
            "prompts": _digest([(problem.prompt, problem.system) for problem in evalset.problems]),
            "examples": _digest(evalset.examples) if evalset.examples else None,
            "instruction": evalset.instruction,
            "samples": options.samples,
            **evalset.sampling,
            **options.model_dump(include={"seed", "backend", "system", "chat", "template_kwargs"}),
            "compute.precision": options.compute.precision,
            "reward": evalset.reward,
            "reward's code": plugin_digests([evalset.reward]),
            "answers": evalset.data.fingerprint,
            "grader limits": options.sandbox.model_dump() if evalset.reward == "code" else grader,
        }

    def is_complete(self) -> bool:
        """Whether its summary stands, with the verdicts of today's grader."""
        if not self.summary_path.exists():
            return False
        return not self.evalset.extracts_answers or read_json(self.summary_path).get("grader") == GRADER_VERSION

    def claim(self) -> AbstractContextManager[None]:
        taken = f"another process is writing {self.summary_path}. Let it end"
        return sole_writer(self.folder / f".{self.evalset.name}.lock", taken, "--out")

    def check(self, regrade: bool) -> None:
        """Refuses to add to, or to show, results that other weights, settings or code made."""
        if regrade and not self.rows_path.exists():
            raise UserError(f"--regrade: there is no {self.rows_path}. Finish the evaluation without it first")
        if not (self.summary_path.exists() or self._row_files()):
            return
        if self.summary_path.exists() and not self.is_complete() and not self.rows_path.exists():
            raise UserError(f"an older grader made {self.summary_path}, and its completions are gone. Give a --label")
        stored = self._stored_settings()
        changed = [key for key, value in self.settings.items() if stored.get(key) != value]
        can_regrade = set(changed) <= GRADING and self.rows_path.exists()
        if changed and not (regrade and can_regrade):
            heading = f"{self.folder} holds results of {self.evalset.name} with other settings:"
            lines = [f"  {key}: {stored.get(key)!r} there, {self.settings[key]!r} now" for key in changed]
            remedy = "Add --regrade to replace the verdicts" if can_regrade else "Keep both with another --label"
            raise UserError("\n".join([heading, *lines, remedy]))

    def _stored_settings(self) -> dict[str, Any]:
        """With what earlier releases did not record."""
        if not self._settings_path.exists():
            raise UserError(f"{self.folder} holds results of {self.evalset.name} of unknown settings. Give a --label")
        stored = {"reward's code": self.settings["reward's code"]} | read_json(self._settings_path)
        if "timeout" in stored.get("grader limits", {}):
            stored["grader limits"].setdefault("strict", False)
        return stored

    def rows(self, problems: int) -> list[Row]:
        """Those of the chunks so far or, once the set is sampled, those of all its `problems`."""
        rows = [row for path in self._row_files() for row in read_jsonl(path)]
        expected = problems * self.evalset.options.samples
        if self.rows_path.exists() and len(rows) != expected:
            raise UserError(f"{self.rows_path} is damaged: it holds {len(rows)} of {expected} rows")
        return rows

    def add(self, rows: list[Row]) -> None:
        write_json(self._settings_path, self.settings)
        write_jsonl(self._chunks / f"{rows[0]['problem']:09d}.jsonl", rows)

    def finish(self, rows: list[Row]) -> None:
        # Rows without a summary are graded again, so a kill in here cannot leave verdicts of other settings.
        self.summary_path.unlink(missing_ok=True)
        write_json(self._settings_path, self.settings)
        write_results(self.folder, rows, self.evalset.summarise(rows) | {"grader": GRADER_VERSION})
        remove_folder(self._chunks)

    def _row_files(self) -> list[Path]:
        return [self.rows_path] if self.rows_path.exists() else sorted(self._chunks.glob("[0-9]*.jsonl"))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        raise UserError(f"{path} is missing, damaged, or was not written by rft") from None


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
