"""SmolLM2-135M-Instruct on the whole of four maths benchmarks, by `rft eval`.

python -m experiments.benchmarks.evaluate RUNS [--files NAME=FILE ...]
"""

import argparse
import sys
from pathlib import Path

from rft import cli
from rft.files import write_json
from rft.run.folder import FORMAT
from rft.run.provenance import provenance

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SETS, EXAMPLES = ("aime24", "aime25", "math500", "gsm8k"), "gsm8k_train"
SAMPLING = "--shots 5 --samples 1 --temperature 0 --max-new-tokens 256 --chunk 512 --memory-gb 6"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of the lab's sweeps")
    parser.add_argument("--files", nargs="*", default=[], metavar="NAME=FILE", help="local copies of the sets")
    args = parser.parse_args()
    sources = {name: name for name in (*SETS, EXAMPLES)} | {file.partition("=")[0]: file for file in args.files}
    out = args.runs / "benchmarks.scores/smollm2"
    data = ["--data", *(sources[name] for name in SETS), "--shots-from", sources[EXAMPLES]]
    if status := cli.main(["eval", MODEL, *data, *SAMPLING.split(), "--out", str(out)]):
        return status
    write_json(out / "run.json", {"format": FORMAT, "state": "finished", **provenance()})
    return 0


if __name__ == "__main__":
    sys.exit(main())
