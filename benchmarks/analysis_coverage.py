"""Prints how often the tables' 95% intervals hold the truth, in a seeded simulation."""

import sys
from pathlib import Path

TRIALS = 2000
# Seeds, problems, and the mean logit of a right answer: -5 is a model that is right about 4% of the time.
CASES = [(10, 200, 0), (5, 200, 0), (5, 30, 0), (5, 30, -5), (3, 200, 0), (2, 200, 0), (1, 200, 0)]


def main() -> None:
    root = Path(__file__).parent.parent
    sys.path[:0] = [str(root), str(root / "tests/support")]
    from synthetic_runs import coverage

    print("| seeds | problems | mean logit | avg@8 | its difference | pass@8 | its difference |")
    print("|---" * 7 + "|")
    for seeds, problems, skill in CASES:
        shares = coverage(seeds, problems, seed_spread=0.3, trials=TRIALS, skill=skill).values()
        print(f"| {seeds} | {problems} | {skill} | {' | '.join(f'{share:.1%}' for share in shares)} |")


if __name__ == "__main__":
    main()
