"""Correlate gan-eval's default KID with that of full=true, over the snapshots of runs.

python -m benchmarks.protocols RUN...     # runs on the same data
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path

from scipy.stats import spearmanr

from benchmarks.common import print_row
from gan_cli.cli import evaluate


def compute_kid(snapshot_path: Path, *overrides: str) -> float:
    """Run gan-eval on a generator snapshot, and return its KID."""
    with tempfile.TemporaryDirectory() as output_directory:
        with contextlib.redirect_stdout(io.StringIO()):
            evaluate.main([f"run={snapshot_path}", f"out={output_directory}", *overrides])
        result_path = next(Path(output_directory).glob("*.json"))
        return json.loads(result_path.read_bytes())["kid"]


def main() -> None:
    """Print both KIDs of every snapshot, then their rank correlation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+")
    parser.add_argument("--n", default=2048, help="sample count of the full protocol")
    args = parser.parse_args()
    kid_pairs = []
    for run_path in args.runs:
        for snapshot_path in sorted(run_path.glob("generators/*.pt")):
            default_kid = compute_kid(snapshot_path)
            full_kid = compute_kid(snapshot_path, "full=true", f"n={args.n}")
            kid_pairs.append((default_kid, full_kid))
            print_row(snapshot_path, f"{default_kid:.3g}", f"{full_kid:.3g}")
    print_row("rank correlation", len(kid_pairs), f"{spearmanr(kid_pairs).statistic:.3f}")


if __name__ == "__main__":
    main()
