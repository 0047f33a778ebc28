"""Formatting of paths, counts and commands for messages."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path


def format_path(path: Path) -> str:
    """Return `path` relative to the working directory, if it is inside that directory.

    A path stays absolute where the relative form would contain part of the home directory's path,
    because reports redact only the complete home path.
    """
    working_directory = Path.cwd()
    if path.is_relative_to(working_directory) and working_directory not in Path.home().parents:
        return str(path.relative_to(working_directory))
    return str(path)


def format_count(count: int, noun: str) -> str:
    """Return `count` with the singular or plural of `noun`, as in "1,200 images"."""
    suffix = "" if count == 1 else "s"
    return f"{count:,} {noun}{suffix}"


def format_names(names: Sequence[str], max_count: int = 5) -> str:
    """Join the first `max_count` names with commas, with an ellipsis if there are more."""
    text = ", ".join(names[:max_count])
    return f"{text}, ..." if len(names) > max_count else text


def format_command(*args: str) -> str:
    """Return `args` joined into a command line, quoted for this platform's shell."""
    return subprocess.list2cmdline(args) if os.name == "nt" else shlex.join(args)


def format_plugin_overrides(plugins: Sequence[str]) -> list[str]:
    """Return the `plugins=[...]` override in a list, which is empty if there are no plug-ins."""
    if not plugins:
        return []
    names = [f'"{name}"' if "," in name else name for name in plugins]
    return [f"plugins=[{','.join(names)}]"]
