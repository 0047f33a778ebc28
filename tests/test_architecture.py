"""Tests of the rules of docs/architecture.md that import-linter cannot check."""

import subprocess
import sys

SCRIPT = """
import sys
from gan_cli.cli.train import main
main(sys.argv[1:])
print("MODULES", *sys.modules)
"""


def get_imported_modules(*args):
    """Return the names of the modules that gan-train imports when it is given `args`."""
    output = subprocess.check_output([sys.executable, "-c", SCRIPT, *args], text=True)
    return set(output.partition("MODULES")[2].split())


def test_single_run_imports_no_editing_or_sweep_code():
    modules = get_imported_modules("steps=1", "net.width=4", "data.size=16", "model=dcgan")
    assert "gan_cli.training.trainer" in modules
    assert not modules & {"gan_cli.editing", "gan_cli.studio", "gan_cli.sweeps"}
