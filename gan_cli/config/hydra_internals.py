"""The only module that uses Hydra's private API, and the reason that Hydra's version is pinned."""

import dataclasses
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.object_type import ObjectType
from hydra.core.utils import setup_globals
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf

from gan_cli.config.registry import CONFIG_DIRECTORY, GROUPS, get_components
from gan_cli.utils.errors import UserError

PRIMARY_CONFIG_NAME = "gan_train"  # The name "config" would shadow a user's config.yaml.
MERGED_CONFIG_NAME = "user_primary"  # The primary config with a user's file merged into it.


class _UserFileSource(FileConfigSource):
    """The source of a user's YAML files, which reports common encoding mistakes.

    Unlike Hydra's file source, it finds a `# @package` header after a byte order mark or `---`.
    """

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        """Load `config_path`. An experiment's or a model preset's package defaults to _global_."""
        path = Path(self.path, self._normalize_file_name(config_path))
        try:
            result = super().load_config(config_path)
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        text = path.read_text("utf-8-sig")
        if ":\xa0" in text:  # This is common in text copied from a web page.
            raise UserError(f"{path} has a no-break space after a colon. Use an ASCII space.")
        header = self._get_header_dict(text)
        if config_path.startswith(("experiment/", "model/")):
            if not result.config:
                raise UserError(f"{path} is empty.")
            header["package"] = header["package"] or "_global_"
        return dataclasses.replace(result, header=header)


class _RegistrySource(ConfigSource):
    """A source that generates a config for each registered component, so that none needs a file.

    The source also generates MERGED_CONFIG_NAME, which merges in the user's file named `path`.
    """

    @staticmethod
    def scheme() -> str:
        return "registry"

    def load_config(self, config_path: str) -> ConfigResult:
        """Generate the config for "GROUP/NAME" or for MERGED_CONFIG_NAME."""
        group, _, name = config_path.removesuffix(".yaml").rpartition("/")
        content: dict[str, Any] = {"name": name}
        package = None
        if group == "model":  # A plug-in's Method gets the preset r1gan.
            content = {"defaults": ["r1gan", "_self_"], "model": {"name": name, "method": name}}
            package = "_global_"
        elif not group:
            content = {"defaults": [PRIMARY_CONFIG_NAME, self.path, "_self_"]}
        config = OmegaConf.create(content)
        return ConfigResult(self.provider, self.full_path(), config, {"package": package})

    def is_group(self, config_path: str) -> bool:
        return config_path.rstrip("/") in GROUPS

    def is_config(self, config_path: str) -> bool:
        group, _, name = config_path.removesuffix(".yaml").rpartition("/")
        return name in self.list(group, None) if group else name == MERGED_CONFIG_NAME

    def available(self) -> bool:
        return True

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        if not self.is_group(config_path) or results_filter == ObjectType.GROUP:
            return []
        return sorted(get_components(config_path.rstrip("/")))


def create_config_loader(
    user_directory: Path | None = None, user_config_name: str = ""
) -> ConfigLoader:
    """Return a loader that searches `user_directory`, the built-in files and the registry.

    Args:
        user_directory: The directory of the user's YAML files, if any.
        user_config_name: The file in it that MERGED_CONFIG_NAME merges into the primary config.
    """
    for name, component in get_components("model").items():
        if not component.is_builtin and (CONFIG_DIRECTORY / "model" / f"{name}.yaml").exists():
            raise UserError(
                f"The plug-in component model={name} has the name of a built-in preset. Rename it."
            )
    setup_globals()
    SourcesRegistry.instance().register(_RegistrySource)
    SourcesRegistry.instance().register(_UserFileSource)
    search_path = create_config_search_path(f"file://{CONFIG_DIRECTORY}")
    search_path.append(
        "registry", f"registry://{user_config_name}", SearchPathQuery(provider="main")
    )
    if user_directory:
        search_path.prepend("user", f"user://{user_directory}")
    return ConfigLoaderImpl(search_path)


def create_hydra_context(config: DictConfig) -> HydraContext:
    """Return the context that Hydra's launcher and sweeper plug-ins are set up with."""
    return HydraContext(create_config_loader(), Callbacks(config))


def create_callback_dispatcher(config: DictConfig) -> Any:
    """Return Hydra's dispatcher for the callbacks in `config.hydra.callbacks`."""
    return Callbacks(config)


def print_hydra_info(loader: ConfigLoader, topic: str, config_name: str, args: list[str]) -> None:
    """Print Hydra's report for `--info topic`, and restore the root logger that it reconfigures."""
    root_logger = logging.getLogger()
    original_level = root_logger.level
    original_handlers = list(root_logger.handlers)
    try:
        Hydra("gan-train", loader).show_info(topic, config_name, args)
    finally:
        root_logger.level = original_level
        root_logger.handlers = original_handlers


def create_completion_plugins(
    loader: ConfigLoader, list_completions: Callable[[str], list[str]]
) -> dict[str, Any]:
    """Return Hydra's completion plug-in for each shell, patched to call `list_completions`."""
    plugins = {}
    for shell, candidates in Hydra.get_shell_to_plugin_map(loader).items():
        plugins[shell] = candidates[0]
        # The zsh plug-in delegates to that of bash.
        query_handler: Any = getattr(candidates[0], "delegate", candidates[0])
        query_handler._query = lambda config_name, line: list_completions(line)
    return plugins
