"""Set up .venv if necessary, then train or test.

python bootstrap.py train [key=value ...]
python bootstrap.py test [pytest arguments]
"""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
REQUIREMENTS = {"train": ".", "test": ".[dev]"}
MODULE_ARGS = {"train": ["gan_cli"], "test": ["pytest", "-n", "auto", "--maxprocesses", "4"]}


def install_requirements(task: str) -> None:
    """Create .venv and install what `task` needs, unless pyproject.toml is unchanged since then."""
    project = (ROOT / "pyproject.toml").read_bytes()
    marker_path = ROOT / ".venv" / f"{task}.installed"
    if marker_path.exists() and marker_path.read_bytes() == project:
        return
    if not any(PYTHON.parent.glob("pip*")):  # an existing .venv is reused
        venv.create(ROOT / ".venv", with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "-e", REQUIREMENTS[task]], cwd=ROOT, check=True)
    marker_path.write_bytes(project)


def main() -> int:
    """Run the task that the first argument names, and return its exit status."""
    task, *arguments = sys.argv[1:] or [""]
    if task not in REQUIREMENTS:
        print(__doc__)
        return 2
    install_requirements(task)
    signal.signal(signal.SIGINT, lambda *_: None)  # the child handles Ctrl-C, and saves first
    command = [PYTHON, "-m", *MODULE_ARGS[task], *arguments]
    return subprocess.call(command, cwd=ROOT if task == "test" else None)


if __name__ == "__main__":
    sys.exit(main())
