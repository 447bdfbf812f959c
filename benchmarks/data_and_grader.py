"""Times the grader on real completions, and the loader on DAPO with the Hub file's hundredfold repeats.

python benchmarks/data_and_grader.py example_model_solutions.jsonl dapo-math-17k.parquet
"""

import argparse
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow.parquet

from rft.config import GraderSettings
from rft.data.readers import read_rows
from rft.reward import Rewards

COMPLETIONS = 4096
HUB_ROWS = 1_791_700


def time_loading(dapo: Path) -> str:
    """`rft data` runs in a process of its own, so that its imports count and its peak memory is its own."""
    table = pyarrow.parquet.read_table(dapo)
    repeats = max(1, HUB_ROWS // len(table))
    with tempfile.TemporaryDirectory() as folder:
        repeated = Path(folder) / "dapo.parquet"
        with pyarrow.parquet.ParquetWriter(repeated, table.schema) as writer:
            for _ in range(repeats):
                writer.write_table(table)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "rft", "data", repeated], check=True, capture_output=True)
        seconds = time.perf_counter() - start
    peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"loader: {repeats * len(table):,} rows in {seconds:.1f} s, peak memory {peak_bytes / 1e9:.2f} GB"


def time_grading(solutions: Path) -> str:
    """The workers' start-up counts."""
    samples = (
        (sample["solution"].replace("\nA:", "\nAnswer:"), row.values["ground_truth"], sample["is_correct"])
        for row in read_rows(solutions)
        for sample in row.values.values()
        if isinstance(sample, dict)
    )
    completions, answers, labels = zip(*itertools.islice(samples, COMPLETIONS), strict=True)
    start = time.perf_counter()
    with Rewards({"math": 1.0}, GraderSettings()) as grader:
        verdicts = grader.grade_pairs(completions, answers)
    seconds = time.perf_counter() - start
    agreed = sum(verdict.reward == label for verdict, label in zip(verdicts, labels, strict=True))
    return f"grader: {len(verdicts):,} completions in {seconds:.1f} s, {agreed:,} agree with their labels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("solutions", type=Path, help="the labelled solutions of openai/grade-school-math")
    parser.add_argument("dapo", type=Path, help="DAPO-Math-17k as Parquet, with or without its repeats")
    args = parser.parse_args()
    print(time_loading(args.dapo), flush=True)
    print(time_grading(args.solutions))


if __name__ == "__main__":
    main()
