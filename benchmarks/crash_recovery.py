"""Kill a run and a sweep at random times, and compare their results with uninterrupted ones."""

import argparse
import sys
import tempfile
from pathlib import Path

from tests.runs.kill_harness import SCENARIOS, run_kill_scenario


def main() -> int:
    """Run the selected scenarios, and return exit status 1 at the first that fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--steps", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SCENARIOS)
    args = parser.parse_args()
    scenarios = [args.only] if args.only else list(SCENARIOS)
    for scenario in scenarios:
        with tempfile.TemporaryDirectory() as temporary_directory:
            report = run_kill_scenario(
                scenario,
                kill_count=args.kills,
                steps=args.steps,
                seed=args.seed,
                directory=Path(temporary_directory),
            )
        print(
            f"{scenario}: {report.kill_count} kills, {report.interrupted_write_count} during a "
            f"write; {sum(report.final_state_matches)} of {len(report.final_state_matches)} final "
            "states equal the uninterrupted one"
        )
        if not report.passed:
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
