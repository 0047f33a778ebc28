"""Composing the raw config of a job from YAML files or a saved config, and the overrides."""

from datetime import datetime
from typing import Any

from omegaconf import DictConfig, OmegaConf

from gan_cli.config.apply_overrides import (
    apply_value_overrides,
    check_keys_exist,
    finalize_config,
    is_custom_key,
)
from gan_cli.config.auto.rules import validate_rule_tables
from gan_cli.config.changes import reset_inferred_values
from gan_cli.config.checks import validate_config
from gan_cli.config.config_files import ConfigFiles, resolve_config_path
from gan_cli.config.field_types import AUTO, Marker
from gan_cli.config.interpolation import (
    escape_interpolations,
    has_interpolation,
    is_key_referenced,
    resolve_interpolations,
)
from gan_cli.config.keys import (
    fill_missing_options,
    get_marked_keys,
)
from gan_cli.config.overrides import OverrideValues
from gan_cli.config.plugins import check_plugins_requested, format_target_plugin, import_plugins
from gan_cli.config.raw_config import RawConfig, flatten_config, read_config_file, unflatten_config
from gan_cli.config.registry import GROUPS, get_components
from gan_cli.config.schema import LAUNCH_KEYS, RESERVED_KEYS
from gan_cli.config.sections import check_group_section, remove_stale_options, replace_component
from gan_cli.utils.errors import UserError

# Setting one of these options keeps its group's component when the data selects another preset,
# because that preset's component may not have the option.
COMPONENT_PRESERVING_KEYS = {"penalty": "penalty.weight", "schedule": "schedule.decay_from"}


def find_saved_config(config_dir: str | None, config_name: str | None) -> RawConfig | None:
    """Return the contents of the file `config_name` if it is a complete config, or else None.

    A complete config, such as the config.yaml of a run, is plain data and bypasses Hydra. The
    caller migrates it to the current format, and passes it to `Composer` as `base_config`.
    """
    if not config_name:
        return None
    path = resolve_config_path(config_dir, config_name)
    raw_config = read_config_file(path)
    is_run_config = path.stem == "config" and (path.parent / "checkpoints").is_dir()
    if is_run_config or {"model", "every", "keep"} <= raw_config.keys():
        return raw_config
    return None


class Composer:
    """Composes the raw configs of the jobs of one launch.

    Attributes:
        files: The YAML files that Hydra composes.
        base_config: A complete config that replaces the YAML files; see `find_saved_config`.
        launch_values: The unresolved values of `LAUNCH_KEYS`, which may refer to custom keys.
        target_plugins: The plug-ins that were imported for a `_target_` key.
    """

    def __init__(
        self,
        config_dir: str | None = None,
        config_name: str | None = None,
        base_config: RawConfig | None = None,
    ) -> None:
        self.files = ConfigFiles(config_dir, config_name, search_user_files=base_config is None)
        self.base_config = base_config
        self.launch_values: OverrideValues = {}
        self.target_plugins: list[str] = []
        self._launch_time = datetime.now()  # Every ${now:...} of the launch uses this time.

    def compose_config(self, overrides: OverrideValues, job_index: int = 0) -> RawConfig:
        """Return the raw config of a new run, which may be job `job_index` of a sweep."""
        if self.base_config is not None:
            raw_config = self.amend_config(self.base_config, overrides)
            if overrides.keys() & get_marked_keys(Marker.DATA_SOURCE):
                return reset_inferred_values(raw_config, self.base_config)
            return raw_config
        raw_config = self._resolve_config(self._load_file_config(overrides), overrides, job_index)
        validate_rule_tables(raw_config["tuned"])
        return finalize_config(raw_config, overrides, self.target_plugins)

    def amend_config(self, saved_config: RawConfig, overrides: OverrideValues) -> RawConfig:
        """Return `saved_config` with only the keys in `overrides` changed."""
        raw_config = self._load_saved_config(saved_config, overrides)
        raw_config = self._resolve_config(raw_config, overrides, job_index=0)
        return finalize_config(raw_config, overrides, self.target_plugins)

    def resolve_value(
        self,
        key: str,
        value: Any,
        overrides: OverrideValues,
        saved_config: RawConfig | None = None,
        job_index: int = 0,
    ) -> Any:
        """Return `value` with its interpolations resolved against the config of a job.

        `key` names the value, and is not part of the config, as with `out`. `saved_config` is the
        config of the run that is resumed, if any.
        """
        if not (has_interpolation(value) or (isinstance(value, dict) and value)):
            return value
        saved_config = saved_config or self.base_config
        if saved_config:
            raw_config = self._load_saved_config(saved_config, overrides)
        else:
            raw_config = self._load_file_config(overrides)
        for group in GROUPS:
            if f"${{{group}}}" in str(value):
                raise UserError(f"{key}: ${{{group}}} is a whole section. Use ${{{group}.name}}.")
        context = self._create_interpolation_context(raw_config, overrides, job_index)
        return resolve_interpolations(context | {key: value}, [key], self._launch_time)[key]

    def _resolve_config(
        self, raw_config: RawConfig, overrides: OverrideValues, job_index: int
    ) -> RawConfig:
        """Apply `overrides`, resolve interpolations, and drop the custom keys and launch keys."""
        context = self._create_interpolation_context(raw_config, overrides, job_index)
        keys = [key for key in raw_config if key in RESERVED_KEYS and key not in LAUNCH_KEYS]
        return resolve_interpolations(context, keys, self._launch_time)

    def _create_interpolation_context(
        self, raw_config: RawConfig, overrides: OverrideValues, job_index: int
    ) -> RawConfig:
        """Return `raw_config` with the value overrides applied and the job's "hydra" section."""
        value_overrides = {
            key: value
            for key, value in overrides.items()
            if not (self.files.is_group(key) or key.endswith("._target_"))
        }
        file_config: Any = OmegaConf.to_container(self._compose_files(overrides))
        sources = [file_config, value_overrides, self.launch_values, self.files.hydra_args]
        check_keys_exist(raw_config, value_overrides, interpolation_sources=sources)
        hydra_section = _create_hydra_section(file_config["hydra"], overrides, job_index)
        return apply_value_overrides(raw_config, value_overrides) | {"hydra": hydra_section}

    def _compose_files(self, overrides: OverrideValues) -> DictConfig:
        """Compose the YAML files, replacing model=auto with the data source's default preset."""
        config = self.files.compose(overrides)
        data_source = get_components("data").get(OmegaConf.select(config, "data.name"))
        default_model = data_source.default_model if data_source else None
        if default_model is None or config.hydra.runtime.choices.get("model") != AUTO:
            return config
        preserved_choices = {
            group: config[group].name
            for group, key in COMPONENT_PRESERVING_KEYS.items()
            if key in overrides or OmegaConf.select(config, key) is not None
        }
        return self.files.compose(preserved_choices | overrides | {"model": default_model})

    def _load_file_config(self, overrides: OverrideValues) -> RawConfig:
        """Return the values of the YAML files, and the options of the components they select."""
        config = self._compose_files(overrides)
        raw_config: Any = OmegaConf.to_container(config)
        del raw_config["hydra"]
        for group in GROUPS:
            check_group_section(raw_config[group], group)
            self._import_target(raw_config[group], group, overrides)
        self._check_plugins_requested(raw_config["plugins"], overrides)
        remove_stale_options(raw_config, overrides)
        experiment = config.hydra.runtime.choices.get("experiment")
        return fill_missing_options(raw_config) | {"experiment": experiment}

    def _load_saved_config(self, saved_config: RawConfig, overrides: OverrideValues) -> RawConfig:
        """Return `saved_config` with the group choices and custom keys of `overrides` applied.

        The saved values are untrusted, so their interpolations are escaped and never resolved.
        """
        file_config = self.files.compose_raw(overrides)
        for group in GROUPS:
            self._import_target(file_config[group], group, overrides)
        self._check_plugins_requested(saved_config.get("plugins"), overrides)
        try:
            raw_config = validate_config(saved_config).to_raw()
        except UserError as error:
            raise UserError(
                f"The saved config.yaml is truncated or invalid: {error}\n"
                "Repair it, or resume from a file in checkpoints/, which has its own copy."
            ) from None
        # The rules resolve the "auto" options of a newly selected component. A sweep job that has
        # not started still has the rules of its preset.
        raw_config["tuned"] = saved_config.get("tuned") or self.files.compose_raw({})["tuned"]
        raw_config = escape_interpolations(raw_config)
        for group, choice in overrides.items():
            if group in ("model", "experiment"):
                self._check_preset_unchanged(saved_config, group, choice)
            elif group in GROUPS:
                section = self.files.compose_raw({group: choice})[group]
                self._import_target(section, group, overrides)
                if section["name"] != saved_config[group]["name"]:
                    raw_config = replace_component(raw_config, group, section)
        return unflatten_config(flatten_config(raw_config) | self._get_custom_values(overrides))

    def _check_preset_unchanged(self, saved_config: RawConfig, group: str, choice: Any) -> None:
        """Raise UserError if `choice` selects another model or experiment than the saved one."""
        model_section = self.files.compose_raw({group: choice})["model"]
        saved_choice = (
            saved_config["model"]["name"] if group == "model" else saved_config.get(group)
        )
        equivalent_names = (model_section["name"], model_section.get("_target_"))
        if choice not in (saved_choice, AUTO) and saved_choice not in equivalent_names:
            raise UserError(
                f"{group} cannot change from {saved_choice} to {choice} in a saved config. "
                "Start a new run instead."
            )

    def _get_custom_values(self, overrides: OverrideValues) -> dict[str, Any]:
        """Return the files' custom keys, and the values that depend on an overridden custom key."""
        custom_keys = [key for key in overrides if is_custom_key(key)]
        other_overrides = {key: value for key, value in overrides.items() if key not in custom_keys}
        values = flatten_config(self.files.compose_raw(overrides))
        baseline_values = flatten_config(self.files.compose_raw(other_overrides))
        custom_values = {}
        for key, value in values.items():
            if key.startswith("hydra."):
                continue
            is_dependent = any(is_key_referenced(custom_key, value) for custom_key in custom_keys)
            if is_custom_key(key) or is_dependent or value != baseline_values.get(key):
                custom_values[key] = value
        return custom_values

    def _import_target(self, section: RawConfig, group: str, overrides: OverrideValues) -> None:
        """Register the `_target_` of `section` as a plug-in, and make `section` select it.

        An override that names a registered component takes precedence over a file's `_target_`.
        """
        section.pop("_partial_", None)  # Every builder is called like a partial.
        target = section.pop("_target_", None)
        if f"{group}._target_" in overrides:
            target = overrides[f"{group}._target_"]
        elif overrides.get(group) in get_components(group):
            return
        if not target:
            return
        plugin = format_target_plugin(group, target)
        import_plugins([plugin])
        if plugin not in self.target_plugins:
            self.target_plugins.append(plugin)
        section["name"] = target
        if group == "model":
            section["method"] = target

    def _check_plugins_requested(
        self, recorded_plugins: list[str] | None, overrides: OverrideValues
    ) -> None:
        """Raise UserError if `recorded_plugins` need importing and `overrides` has no `plugins`."""
        missing = [name for name in recorded_plugins or [] if name not in self.target_plugins]
        check_plugins_requested(missing, overrides.get("plugins", []))


def _create_hydra_section(
    hydra_config: RawConfig, overrides: OverrideValues, job_index: int
) -> RawConfig:
    """Return the sections of `hydra_config` that ${hydra:...} can read, filled in for one job."""
    name_format = hydra_config["job"]["config"]["override_dirname"]
    override_dirname = name_format["item_sep"].join(
        f"{key}{name_format['kv_sep']}{value}"
        for key, value in sorted(overrides.items())
        if key not in (*name_format["exclude_keys"], "plugins")
    )
    job_section = hydra_config["job"] | {
        "num": job_index,
        "id": str(job_index),
        "override_dirname": escape_interpolations(override_dirname),
    }
    return {"job": job_section} | {key: hydra_config[key] for key in ("runtime", "run", "sweep")}
