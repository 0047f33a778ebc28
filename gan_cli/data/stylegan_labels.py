"""The classes in the dataset.json file that StyleGAN's dataset_tool.py writes."""

import json
import posixpath
from collections.abc import Sequence
from pathlib import Path

from gan_cli.data.directory_layout import DEFAULT_CLASS
from gan_cli.data.listing import LABEL_FILE_NAME, open_source
from gan_cli.utils.errors import UserError


def read_stylegan_classes(source: Path, file_names: Sequence[str]) -> list[str] | None:
    """Return the class of each of `file_names` in the directory or zip archive `source`.

    Returns:
        None if `source` has no dataset.json of StyleGAN's. An empty list if it has one without
        classes, in which case the subdirectories are merely shards.
    """
    # An archive of the dataset's directory has the file one level down.
    for directory in ("", file_names[0].partition("/")[0]):
        name = posixpath.join(directory, LABEL_FILE_NAME)
        metadata = _read_json(source, name)
        if not (isinstance(metadata, dict) and "labels" in metadata):
            continue
        try:
            labels = {
                posixpath.join(directory, path.replace("\\", "/")): label
                for path, label in metadata["labels"] or []
            }
        except (AttributeError, TypeError, ValueError):  # another tool's file of the same name
            continue
        # StyleGAN also allows vectors as labels, which are not classes.
        if not labels or not all(isinstance(label, int | str) for label in labels.values()):
            return []
        if not labels.keys().isdisjoint(file_names):
            return [str(labels.get(file_name, DEFAULT_CLASS)) for file_name in file_names]
    return None


def _read_json(source: Path, name: str) -> object:
    """Return the content of the file `name` in `source`, or None if there is no such file."""
    try:
        with open_source(source) as open_file, open_file(name) as file:
            return json.load(file)
    except (KeyError, FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError) as error:
        raise UserError(f"{source / name} is unreadable: {error}. Repair or remove it.") from None
