"""One set's files while `rft eval` is under way, and the check that a command continues it and not another."""

import hashlib
import json
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from rft.errors import UserError
from rft.evaluation.evalset import EvalSet, Row
from rft.files import remove_folder, sole_writer, write_json, write_jsonl
from rft.run.folder import read_jsonl

# What `--regrade` may change. The other settings decide the completions.
GRADING = ("reward", "answers", "grader limits")


class Store:
    def __init__(self, folder: Path, evalset: EvalSet, weights: str | None) -> None:
        self.folder, self.evalset, options = folder, evalset, evalset.options
        self.summary_path, self.rows_path = folder / f"{evalset.name}.json", folder / f"{evalset.name}.jsonl"
        self._settings_path = folder / f".{evalset.name}.settings.json"
        self._chunks = folder / f".{evalset.name}.chunks"
        limits = options.sandbox if evalset.reward == "code" else options.grader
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
            "answers": evalset.data.fingerprint,
            "grader limits": limits.model_dump(exclude={"workers"}),
        }

    @property
    def sampled(self) -> bool:
        return self.rows_path.exists()

    @property
    def complete(self) -> bool:
        return self.summary_path.exists()

    def claim(self) -> AbstractContextManager[None]:
        taken = f"another process is writing {self.summary_path}. Let it end"
        return sole_writer(self.folder / f".{self.evalset.name}.lock", taken, "--out")

    def check(self, regrade: bool) -> None:
        """Refuses to add to results that other weights or settings made."""
        if regrade and not self.sampled:
            raise UserError(f"--regrade: there is no {self.rows_path}. Finish the evaluation without it first")
        if not (self.complete or self.sampled or self._chunk_paths()):
            return
        remedy = "Keep both with another --label or --out"
        if not self._settings_path.exists():
            raise UserError(f"{self.folder} holds results of {self.evalset.name} of unknown settings. {remedy}")
        stored = _read_json(self._settings_path)
        if self.evalset.reward != "code" and isinstance(limits := stored.get("grader limits"), dict):
            limits.setdefault("strict", False)  # the first release had no such setting
        changed = [key for key, value in self.settings.items() if stored.get(key) != value]
        only_grading = set(changed) <= set(GRADING)
        if changed and not (regrade and only_grading):
            lines = [f"  {key}: {stored.get(key)!r} there, {self.settings[key]!r} now" for key in changed]
            if only_grading and self.sampled:
                remedy = "Add --regrade to replace the verdicts"
            heading = f"{self.folder} holds results of {self.evalset.name} with other settings:"
            raise UserError("\n".join([heading, *lines, remedy]))

    def summary(self) -> dict[str, Any]:
        return _read_json(self.summary_path)

    def rows(self) -> list[Row]:
        """Those of the chunks so far, or all of them once the set is sampled."""
        paths = [self.rows_path] if self.sampled else self._chunk_paths()
        rows = [row for path in paths for row in read_jsonl(path)]
        if self.complete:
            expected = self.evalset.options.samples * (len(self.evalset.problems) - self.summary()["too_long"])
            if len(rows) != expected:
                raise UserError(f"{self.rows_path} is damaged: it holds {len(rows)} of {expected} rows")
        return rows

    def add(self, rows: list[Row]) -> None:
        write_json(self._settings_path, self.settings)
        write_jsonl(self._chunks / f"{rows[0]['problem']:09d}.jsonl", rows)

    def finish(self, rows: list[Row]) -> None:
        # Rows without a summary are graded again, so a kill in here cannot leave verdicts of other settings.
        self.summary_path.unlink(missing_ok=True)
        write_json(self._settings_path, self.settings)
        self.evalset.write(self.folder, rows)
        remove_folder(self._chunks)

    def _chunk_paths(self) -> list[Path]:
        return sorted(self._chunks.glob("[0-9]*.jsonl"))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise UserError(f"{path} is damaged, or was not written by rft") from None
