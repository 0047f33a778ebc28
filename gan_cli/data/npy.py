"""Memory-mapping of .npy and .npz files. Nothing is ever unpickled."""

import re
import shutil
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from gan_cli.config.field_types import LATEST_DATA_RULES
from gan_cli.data.file_snapshot import create_temporary_file
from gan_cli.utils.errors import UserError, suggest_names

LABEL_KEYS = ("labels", "label", "y", "targets", "target", "classes")
# A column such as "id" or "patientId" identifies samples, unless it is one such as "class_id".
IDENTIFIER_PATTERN = re.compile(r"(?i:(?<![a-z])(uu)?(id|idx|index)s?$)|[a-z](Id|ID)s?$")
CLASS_NAME_PATTERN = re.compile(r"class|label|category|target", re.IGNORECASE)
ZIP_SIGNATURE = b"PK"
# The offset, in a zip member's local header, of the lengths of its name and of its extra field.
ZIP_FIELD_LENGTHS_OFFSET = 26


class LabeledArray(NamedTuple):
    """An array of samples, and the labels that were stored with it, if any."""

    samples: np.ndarray
    labels: np.ndarray | None = None


class _NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype

    @property
    def is_column(self) -> bool:
        return len(self.shape) < 2 or self.shape[1:] == (1,)


def load_array_file(
    path: Path,
    key: str | None = None,
    labels_key: str | None = None,
    rules: int = LATEST_DATA_RULES,
) -> LabeledArray:
    """Memory-map the samples in a .npy or .npz file, and the labels in an .npz file.

    Args:
        path: The file, whose format is detected from its content.
        key: The name of the samples in an .npz file. With None, it is inferred.
        labels_key: The name of the labels in an .npz file. With None, it is inferred.
        rules: The value of data.rules. Under 3, a column of identifiers is taken for labels.
    """
    if path.is_dir():
        raise UserError(f"{path} is a directory. For image files, use data=folder.")
    if not path.is_file():
        raise UserError(f"{path} is missing.")
    try:
        with path.open("rb") as file:
            is_archive = file.read(len(ZIP_SIGNATURE)) == ZIP_SIGNATURE
            file.seek(0)
            if is_archive:
                return _NpzReader(file, path, rules).load_arrays(key, labels_key)
            if key or labels_key:
                raise UserError(
                    f"{path} contains a single array, so it has no keys. Remove data.key and "
                    "data.labels_key."
                )
            return LabeledArray(_map_array(file, str(path)))
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is not a valid .npy or .npz file ({error}). Write it with numpy.save."
        ) from None


def _read_header(file: IO[bytes]) -> _NpyHeader:
    if np.lib.format.read_magic(file) == (1, 0):
        return _NpyHeader(*np.lib.format.read_array_header_1_0(file))
    return _NpyHeader(*np.lib.format.read_array_header_2_0(file))


def _map_array(file: Any, description: str) -> np.ndarray:
    """Memory-map the .npy data at the current offset of `file`. Errors cite `description`."""
    header = _read_header(file)
    if header.dtype.hasobject:
        raise UserError(
            f"{description} is an object array, which is pickled and therefore never loaded. "
            "Save one numeric array, such as the result of numpy.stack."
        )
    if 0 in header.shape:  # an empty array cannot be memory-mapped
        return np.empty(header.shape, header.dtype)
    order: Literal["F", "C"] = "F" if header.fortran_order else "C"
    return np.asarray(np.memmap(file, header.dtype, "r", file.tell(), header.shape, order))


class _NpzReader:
    """Selects arrays from an open .npz file by their headers, and memory-maps them."""

    def __init__(self, file: IO[bytes], path: Path, rules: int) -> None:
        self.rules = rules
        self.file = file
        self.path = path
        self.archive = zipfile.ZipFile(file)
        self.members = {
            member.filename.removesuffix(".npy"): member
            for member in self.archive.infolist()
            if member.filename.endswith(".npy")
        }
        self.headers = {
            name: _read_header(self.archive.open(member)) for name, member in self.members.items()
        }

    def load_arrays(self, key: str | None, labels_key: str | None) -> LabeledArray:
        """Return the samples and the labels, inferring whichever key is None."""
        for name in (key, labels_key):
            if name is not None and name not in self.members:
                raise UserError(
                    f"{self.path} has no array called {name}. {suggest_names(name, self.members)}"
                )
        if key is None:
            key = self._infer_samples_key()
        if labels_key is None:
            labels_key = self._infer_labels_key(key)
        samples = self._map_member(key)
        return LabeledArray(samples, self._map_member(labels_key) if labels_key else None)

    def _infer_samples_key(self) -> str:
        """Return the name of the only array that is not a column, or of the only array."""
        candidates = [name for name, header in self.headers.items() if not header.is_column]
        candidates = candidates or list(self.headers)
        if len(candidates) != 1:
            contents = ", ".join(
                f"{name} {list(header.shape)}" for name, header in self.headers.items()
            )
            raise UserError(
                f"{self.path} contains {contents or 'no array'}. Choose one with data.key=NAME."
            )
        return candidates[0]

    def _infer_labels_key(self, samples_key: str) -> str | None:
        """Return the name of the only column with one value per sample, preferring LABEL_KEYS."""
        leading_shape = self.headers[samples_key].shape[:1]
        candidates = [
            name
            for name, header in self.headers.items()
            if name != samples_key and header.is_column and header.shape[:1] == leading_shape
        ]
        candidates = [name for name in candidates if name.lower() in LABEL_KEYS] or candidates
        candidates = [name for name in candidates if not self.headers[name].dtype.hasobject]
        if self.rules >= 3:
            candidates = [name for name in candidates if not self._is_identifier_column(name)]
        return candidates[0] if len(candidates) == 1 else None

    def _is_identifier_column(self, name: str) -> bool:
        """Return whether the column is named like an identifier, or most of its values differ."""
        if name.lower() in LABEL_KEYS:
            return False
        if IDENTIFIER_PATTERN.search(name) and not CLASS_NAME_PATTERN.search(name):
            return True
        column = self._map_member(name)
        return 2 * len(np.unique(column)) > len(column)

    def _map_member(self, name: str) -> np.ndarray:
        """Map an uncompressed array in place, or a compressed one from a temporary file."""
        member = self.members[name]
        description = f"{name} in {self.path}"
        if member.compress_type == zipfile.ZIP_STORED:
            self.file.seek(member.header_offset + ZIP_FIELD_LENGTHS_OFFSET)
            name_length, extra_length = struct.unpack("<HH", self.file.read(4))
            self.file.seek(self.file.tell() + name_length + extra_length)
            return _map_array(self.file, description)
        with create_temporary_file(member.file_size) as extracted_file:
            shutil.copyfileobj(self.archive.open(member), extracted_file)
            extracted_file.seek(0)
            return _map_array(extracted_file, description)
