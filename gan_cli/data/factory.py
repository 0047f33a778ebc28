"""Creation of the DataModule that a config selects."""

import copy
from pathlib import Path
from typing import Any

from gan_cli.config.components.data import ArrayDataOptions, FolderDataOptions, MemoryDataOptions
from gan_cli.config.dataset_info import DatasetInfo
from gan_cli.config.instantiate import build_component
from gan_cli.config.schema import DataConfig
from gan_cli.data.modules.arrays import build_array, create_array_module
from gan_cli.data.modules.base import DataModule
from gan_cli.data.modules.images import build_folder
from gan_cli.data.python_objects import to_labeled_array
from gan_cli.data.split_record import EMPTY_SPLIT_RECORD, SplitRecord
from gan_cli.utils.seeds import fork_seeded_rng
from gan_cli.utils.user_objects import NO_USER_OBJECTS, UserObjects


def load_data_source(config: DataConfig, user_objects: UserObjects = NO_USER_OBJECTS) -> DataModule:
    """Load the data source that `config` selects, without applying data.holdout."""
    # A plug-in that generates random data must return the same data when the run is resumed.
    with fork_seeded_rng("data"):
        data = build_component("data", config, user_objects=user_objects)
        return _to_data_module(data, config)


def create_data_module(
    config: DataConfig,
    user_objects: UserObjects = NO_USER_OBJECTS,
    record: SplitRecord = EMPTY_SPLIT_RECORD,
) -> DataModule:
    """Load the data source that `config` selects, and split it consistently with `record`."""
    data_module = load_data_source(config, user_objects)
    data_module.apply_holdout(config, record)
    return data_module


def restore_data_module(
    config: DataConfig,
    saved_info: DatasetInfo,
    record: SplitRecord,
    user_objects: UserObjects = NO_USER_OBJECTS,
) -> DataModule:
    """Load the data of `config` with the split and the class indices of a trained run.

    Args:
        config: The run's data, or other data.
        saved_info: The dataset as the run's checkpoint describes it.
        record: The run's splits. If it is only inferred, it applies only if the data has changed.
        user_objects: The objects of the Python call.
    """
    source = load_data_source(config, user_objects)

    def split_source(split_record: SplitRecord) -> DataModule:
        data_module = copy.copy(source)
        data_module.apply_holdout(config, split_record)
        data_module.align_classes(saved_info, record)
        return data_module

    if record.is_inferred:
        data_module = split_source(EMPTY_SPLIT_RECORD)
        info = data_module.info
        # A split by position depends on the classes too, which its fingerprint does not cover.
        has_other_classes = saved_info.class_fingerprints != info.class_fingerprints
        has_other_split = has_other_classes and len(record.holdout_ids) > 0
        if info.fingerprint == saved_info.fingerprint and not has_other_split:
            return data_module
    return split_source(record)


def _to_data_module(data: Any, config: DataConfig) -> DataModule:
    """Wrap the path, array or Dataset that a plug-in's builder returned, with default options."""
    if isinstance(data, DataModule):
        return data
    if not isinstance(data, str | Path):
        return create_array_module(to_labeled_array(data), MemoryDataOptions(rules=config.rules))
    if Path(data).is_dir():
        return build_folder(FolderDataOptions(path=str(data), rules=config.rules))
    return build_array(ArrayDataOptions(path=str(data), rules=config.rules))
