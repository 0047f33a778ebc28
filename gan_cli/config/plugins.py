"""Importing plug-ins: Python files, modules, and the `_target_` builders of YAML files."""

import dataclasses
import functools
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Iterable
from pathlib import Path

from gan_cli.config.registry import create_plugin_component, register_component
from gan_cli.config.signatures import get_required_options
from gan_cli.utils.errors import UserError
from gan_cli.utils.files import to_absolute_path
from gan_cli.utils.formatting import format_command, format_plugin_overrides

# The number of arguments that a builder receives before its options: parts, shapes or parameters.
POSITIONAL_ARGUMENT_COUNTS = {"model": 1, "net": 1, "optim": 1}

imported_plugins: list[str] = []  # The plug-ins that were requested in this process.


def check_plugins_requested(recorded: list[str], requested: list[str]) -> None:
    """Raise UserError if a config has `recorded` plug-ins and the caller has `requested` none.

    A config can come from anyone, so only the command line can cause code to be imported.
    """
    if recorded and not requested:
        raise UserError(
            "This config uses plug-ins, which are imported only on request. "
            f"If you trust them, add: {format_command(*format_plugin_overrides(recorded))}"
        )


def import_plugins(plugins: Iterable[str]) -> None:
    """Import `plugins`, which register their components. A failed import raises UserError."""
    for plugin in plugins:
        try:
            import_plugin(plugin)
        except Exception as error:
            raise UserError(
                f"The plug-in {plugin} could not be imported: {type(error).__name__}: {error}"
            ) from error
        imported_plugins.append(plugin)


def format_target_plugin(group: str, target: str) -> str:
    """Return the plug-in name for a `_target_`, as in WORKING_DIRECTORY/loss:mylab.margin.

    The directory lets a process with another working directory find the module.
    """
    return str(to_absolute_path(f"{group}:{target}"))


def add_working_directory_to_path() -> None:
    """Append the working directory to sys.path, so that the user's modules are importable.

    Call this only for an import that the user has requested.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


@functools.cache
def import_plugin(plugin: str) -> None:
    """Import a .py file, a module or a result of `format_target_plugin`, once per process."""
    path = Path(plugin)
    if plugin.endswith(".py"):
        _import_file(path)
        return
    add_working_directory_to_path()
    group, _, target = path.name.rpartition(":")
    if not group:
        importlib.import_module(plugin)
        return
    if path.is_absolute():
        sys.path.append(str(path.parent))
    _register_target(group, target)


def _import_file(path: Path) -> None:
    module_name = f"gan_plugin_{path.stem}"
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    sys.modules[module_name] = module
    spec.loader.exec_module(module)


def _register_target(group: str, target: str) -> None:
    """Register the callable at the import path `target` as the component `group`=`target`.

    As in Hydra, the YAML file can also supply the arguments that have no default.
    """
    builder = pkgutil.resolve_name(target)
    component = create_plugin_component(group, target, builder)
    required_options = get_required_options(builder, POSITIONAL_ARGUMENT_COUNTS.get(group, 0))
    keyword_options = component.keyword_options | required_options
    register_component(dataclasses.replace(component, keyword_options=keyword_options))
