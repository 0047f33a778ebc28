"""A regular package, so that the `tests` package that torch-fidelity installs cannot shadow it."""
