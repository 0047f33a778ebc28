"""Writing samples and their classes as .npy, .npz or .csv files, one batch at a time."""

import csv
import io
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from gan_cli.utils.files import check_output_file, create_output_directory, open_atomic
from gan_cli.utils.formatting import format_path
from gan_cli.utils.log import logger

ARRAY_EXTENSIONS = (".npy", ".npz")
CLASS_TABLE_NAME = "labels.csv"
CLASS_TABLE_HEADER = ["file", "label"]


def write_array(
    path: Path,
    batches: Iterator[np.ndarray],
    *,
    sample_count: int,
    sample_classes: np.ndarray | None,
    overwrite: bool,
) -> None:
    """Write `batches`, each [batch, ...], to `path` in the format of its extension, streaming.

    `sample_classes` become the array "labels" of an .npz file, the column "label" of a .csv file,
    or the file NAME_labels.npy beside a .npy file.
    """
    extension = path.suffix.lower()
    check_output_file(path, overwrite)
    labels_path = path.with_stem(f"{path.stem}_labels")
    has_labels_file = extension == ".npy" and sample_classes is not None
    if has_labels_file:
        check_output_file(labels_path, overwrite)
    create_output_directory(path.parent)
    with open_atomic(path) as file:
        if extension == ".csv":
            _write_csv(file, batches, sample_classes)
        elif extension == ".npz":
            _write_npz(file, batches, sample_count, sample_classes)
        else:
            _write_npy(file, batches, sample_count)
    if has_labels_file:
        with open_atomic(labels_path) as file:
            np.save(file, np.asarray(sample_classes))
        logger.info(f"Wrote the class of each sample to {format_path(labels_path)}")


def read_class_table(directory: Path, overwrite: bool) -> dict[str, str]:
    """Return the class of each file that an earlier command recorded in `directory`.

    Raises:
        UserError: If another file has the table's name, and `overwrite` is false.
    """
    path = directory / CLASS_TABLE_NAME
    if path.is_file():
        with path.open(encoding="utf-8", errors="replace", newline="") as file:
            rows = csv.reader(file)
            if next(rows, None) == CLASS_TABLE_HEADER:
                return {row[0]: row[1] for row in rows if len(row) == len(CLASS_TABLE_HEADER)}
    check_output_file(path, overwrite)
    return {}


def write_class_table(directory: Path, classes_by_file: dict[str, str]) -> None:
    """Write `classes_by_file` to labels.csv in `directory`."""
    with open_atomic(directory / CLASS_TABLE_NAME) as file:
        _write_rows(file, itertools.chain([CLASS_TABLE_HEADER], classes_by_file.items()))


def _write_rows(file: IO[bytes], rows: Iterable[Iterable[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    file.write(text.getvalue().encode("utf-8", "backslashreplace"))


def _write_csv(
    file: IO[bytes], batches: Iterator[np.ndarray], sample_classes: np.ndarray | None
) -> None:
    """Write a header, and a row for each sample of `batches`, each [batch, dim], to `file`.

    The columns are x and y for up to two dimensions, and otherwise x0, x1 and so on. Any
    `sample_classes` follow as "label".
    """
    first_batch = next(batches)
    column_count = first_batch.shape[1]
    if column_count <= 2:
        column_names = ["x", "y"][:column_count]
    else:
        column_names = [f"x{index}" for index in range(column_count)]
    if sample_classes is not None:
        column_names.append("label")
    _write_rows(file, [column_names])
    number_format = ".7g" if first_batch.dtype == np.float32 else ".15g"
    start = 0
    for batch in itertools.chain([first_batch], batches):
        rows = [[format(value, number_format) for value in row] for row in batch.tolist()]
        if sample_classes is not None:
            for row, sample_class in zip(rows, sample_classes[start:], strict=False):
                row.append(str(sample_class))
        _write_rows(file, rows)
        start += len(batch)


def _write_npz(
    file: IO[bytes],
    batches: Iterator[np.ndarray],
    sample_count: int,
    sample_classes: np.ndarray | None,
) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        with archive.open("samples.npy", "w", force_zip64=True) as member:
            _write_npy(member, batches, sample_count)
        if sample_classes is not None:
            with archive.open("labels.npy", "w", force_zip64=True) as member:
                np.save(member, sample_classes)


def _write_npy(file: IO[bytes], batches: Iterator[np.ndarray], sample_count: int) -> None:
    """Write `batches`, which total `sample_count` samples, as one array in the .npy format."""
    first_batch = next(batches)
    header = {
        "descr": first_batch.dtype.str,
        "fortran_order": False,
        "shape": (sample_count, *first_batch.shape[1:]),
    }
    np.lib.format.write_array_header_1_0(file, header)
    for batch in itertools.chain([first_batch], batches):
        file.write(batch.tobytes())
