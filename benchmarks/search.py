"""Time the same Optuna search on digits with and without pruning."""

import tempfile
from pathlib import Path

from benchmarks.common import create_parser, print_row, run_gan_train
from gan_cli.sweeps.directory import SweepDirectory
from gan_cli.sweeps.ranking import rank_jobs

SEARCH_ARGS = [
    "-m",
    "hydra/sweeper=optuna",
    "seed=0,1",
    "steps=250",
    "threads=1",
    "optim.lr=tag(log,interval(1e-4,3e-2))",
    "penalty.weight=tag(log,interval(0.01,100))",
]


def main() -> None:
    """Print the duration and the best trial of each search."""
    parser = create_parser(__doc__)
    parser.add_argument("--trials", default=16)
    parser.add_argument("--prune", nargs="+", default=["true", "false"])
    args = parser.parse_args()
    for prune in args.prune:
        with tempfile.TemporaryDirectory() as sweep_path:
            usage = run_gan_train(
                *SEARCH_ARGS,
                f"hydra.sweeper.n_trials={args.trials}",
                f"prune={prune}",
                f"out={sweep_path}",
            )
            (ranked_groups,) = rank_jobs(SweepDirectory(Path(sweep_path)).read_jobs()).values()
            best_group = ranked_groups[0]
            print_row(
                f"prune={prune}",
                f"{usage.seconds:.0f} s",
                best_group.label,
                f"{best_group.objective_mean:.3g}",
            )


if __name__ == "__main__":
    main()
