"""Listing and opening of the image files in a directory tree or a zip archive."""

import collections
import contextlib
import io
import os
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from gan_cli.images.formats import IMAGE_EXTENSIONS
from gan_cli.utils.errors import UserError
from gan_cli.utils.formatting import format_count
from gan_cli.utils.log import logger

SYSTEM_DIRECTORIES = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
RUN_DIRECTORY_ENTRIES = {"config.yaml", "checkpoints"}  # a directory with both is a run
LABEL_FILE_NAME = "dataset.json"  # has the classes of a dataset in StyleGAN's format
MAX_ARCHIVE_MEMBER_BYTES = 2**30
MAX_LOGGED_EXTENSIONS = 8


class FileRecord(NamedTuple):
    """The identity of one version of a file."""

    name: str  # relative to the directory or archive, with forward slashes
    size: int  # in bytes
    change_stamp: int  # changes whenever the content does


FileOpener = Callable[[str], io.BufferedReader | io.BytesIO]


def find_image_files(
    source: Path, extensions: tuple[str, ...] = IMAGE_EXTENSIONS
) -> list[FileRecord]:
    """Return the files with `extensions` in the directory or zip archive `source`, sorted by name.

    Hidden files, system directories and run directories are skipped, and counts are logged.
    """
    image_files = []
    hidden_image_count = 0
    other_extensions = collections.Counter[str]()
    files = _iter_directory_files(source) if source.is_dir() else _iter_archive_files(source)
    for file in files:
        basename = file.name.rpartition("/")[2].lower()
        if basename.startswith("."):
            is_apple_double = basename.startswith("._")  # macOS's metadata for another file
            if basename.endswith(extensions) and not is_apple_double:
                hidden_image_count += 1
        elif basename.endswith(extensions):
            image_files.append(file)
        elif basename != LABEL_FILE_NAME:
            other_extensions[Path(basename).suffix or "no extension"] += 1
    if other_extensions:
        _log_other_files(other_extensions)
    if hidden_image_count:
        logger.info(f"Skipped {format_count(hidden_image_count, 'hidden image')}.")
    return sorted(image_files)


def _log_other_files(extension_counts: collections.Counter[str]) -> None:
    summary = ", ".join(
        f"{extension} ({count:,})"
        for extension, count in extension_counts.most_common(MAX_LOGGED_EXTENSIONS)
    )
    message = f"Skipped {format_count(extension_counts.total(), 'file')} of other types: {summary}."
    if ".zip" in extension_counts:
        message += " To read a .zip, give its own path."
    logger.info(message)


def _iter_directory_files(root: Path) -> Iterator[FileRecord]:
    """Yield the files below `root`, following symlinks but visiting each directory only once."""
    visited_paths: set[str] = set()
    run_count = 0
    # Each item is a path and its name prefix. Real directories are visited before symlinks, so
    # that a file is never listed under the name of a link to its directory.
    pending_directories = [(str(root), "")]
    pending_symlinks = collections.deque[tuple[str, str]]()
    while pending_directories or pending_symlinks:
        path, prefix = (
            pending_directories.pop() if pending_directories else pending_symlinks.popleft()
        )
        real_path = os.path.realpath(path)
        if real_path in visited_paths:
            continue
        visited_paths.add(real_path)
        entries = _scan_directory(path, prefix)
        if RUN_DIRECTORY_ENTRIES.issubset(entry.name for entry in entries):
            run_count += 1
            continue
        for entry in entries:
            # For a symlink loop, os.path.isdir returns False where entry.is_dir raises.
            if not os.path.isdir(entry):  # noqa: PTH112
                yield _create_file_record(entry, prefix)
            elif _is_hidden_directory(entry.name):
                continue
            elif not entry.is_symlink():
                pending_directories.append((entry.path, f"{prefix}{entry.name}/"))
            elif not root.is_relative_to(os.path.realpath(entry)):  # skip links to an ancestor
                pending_symlinks.append((entry.path, f"{prefix}{entry.name}/"))
    if run_count:
        logger.info(f"Skipped the files of {format_count(run_count, 'gan-train run')}.")


def _scan_directory(path: str, prefix: str) -> list[os.DirEntry[str]]:
    """Return the entries of `path` sorted by name, or [] with a warning if reading fails."""
    try:
        return sorted(os.scandir(path), key=lambda entry: entry.name)
    except OSError as error:
        logger.warning(f"Skipped the directory {prefix or path}: {error.strerror}")
        return []


def _is_hidden_directory(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_DIRECTORIES


def _create_file_record(entry: os.DirEntry[str], prefix: str) -> FileRecord:
    name = prefix + entry.name
    try:
        status = entry.stat()
    except OSError:  # a broken symlink, which is reported when it is decoded
        return FileRecord(name, size=0, change_stamp=0)
    # A tool can preserve the mtime of a file that it changes, but not the ctime.
    return FileRecord(name, status.st_size, status.st_mtime_ns ^ (status.st_ctime_ns << 1))


def _iter_archive_files(path: Path) -> Iterator[FileRecord]:
    """Yield the files in the zip archive `path`, except those in hidden or run directories."""
    with _open_archive(path) as archive:
        members = _list_members(archive)
    children_by_prefix = collections.defaultdict(set)
    for name in members:
        prefix = ""
        for segment in name.split("/"):
            children_by_prefix[prefix].add(segment)
            prefix += f"{segment}/"
    run_prefixes = tuple(
        prefix for prefix, names in children_by_prefix.items() if names >= RUN_DIRECTORY_ENTRIES
    )
    for name, member in members.items():
        is_hidden = any(_is_hidden_directory(parent) for parent in name.split("/")[:-1])
        if not is_hidden and not name.startswith(run_prefixes):
            yield FileRecord(name, member.file_size, change_stamp=member.CRC + 1)


def _list_members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """Return the files of `archive` by normalized name.

    Some Windows tools write backslashes in names, and tar writes a leading "./".
    """
    members = {}
    for member in archive.infolist():
        name = member.filename.replace("\\", "/").removeprefix("./")
        if name and not name.endswith("/"):
            members[name] = member
    return members


def _open_archive(path: Path) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError):
        raise UserError(
            f"{path} is neither a directory nor a valid .zip file. For numeric data, save it with "
            "numpy.save and use data=array."
        ) from None


@contextlib.contextmanager
def open_source(source: Path) -> Iterator[FileOpener]:
    """Yield a function that opens a file of the directory or zip archive `source` by name.

    An archive is not extracted to disk.
    """
    if source.is_dir():
        yield lambda name: (source / name).open("rb")
        return
    with _open_archive(source) as archive:
        members = _list_members(archive)

        def read_member(name: str) -> io.BytesIO:
            member = members[name]
            if member.file_size > MAX_ARCHIVE_MEMBER_BYTES:
                raise ValueError("the file is over 1 GB. Extract the .zip first")
            with archive.open(member) as file:  # decoders seek, which is slow inside an archive
                return io.BytesIO(file.read(member.file_size))

        yield read_member
