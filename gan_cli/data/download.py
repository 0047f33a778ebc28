"""Atomic download of one file, with a checksum and a short timeout."""

import gzip
import hashlib
import http.client
import shutil
import tempfile
import urllib.request
import zlib
from pathlib import Path
from typing import IO, Any

from tqdm import tqdm

from gan_cli.utils.files import open_atomic
from gan_cli.utils.log import logger
from gan_cli.utils.timeout import call_with_timeout

TIMEOUT_SECONDS = 15  # for the response, and for each subsequent read


class DownloadError(Exception):
    """A download failed or had the wrong checksum. The message is a clause with a final period."""


def download_file(url: str, path: Path, checksum: str, checksum_decompressed: bool = False) -> None:
    """Download `url` to `path`, which is created only if the checksum matches.

    Args:
        url: The address of the file.
        path: The destination. Its parent directories are created.
        checksum: "algorithm:hex", where the hex string may be a prefix of the digest.
        checksum_decompressed: Whether `checksum` is that of the file after gzip decompression.
    """
    logger.info(f"Downloading {url}")
    try:
        with tempfile.TemporaryFile() as temporary_file:
            _fetch_url(url, temporary_file)
            if not _has_checksum(temporary_file, checksum, checksum_decompressed):
                raise DownloadError(f"the response from {url} has the wrong checksum.")
            temporary_file.seek(0)
            path.parent.mkdir(parents=True, exist_ok=True)
            with open_atomic(path) as file:
                shutil.copyfileobj(temporary_file, file)
    except (OSError, EOFError, zlib.error, http.client.HTTPException) as error:
        raise DownloadError(f"{error}.") from error


def _fetch_url(url: str, file: IO[bytes]) -> None:
    response = call_with_timeout(
        lambda: urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS), TIMEOUT_SECONDS
    )
    with response:
        byte_count = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(response, "read", byte_count, disable=None, leave=False) as reader:
            shutil.copyfileobj(reader, file)


def _has_checksum(file: IO[bytes], checksum: str, decompress: bool) -> bool:
    algorithm, expected_digest = checksum.split(":")
    file.seek(0)
    content: Any = gzip.GzipFile(fileobj=file, mode="rb") if decompress else file
    return hashlib.file_digest(content, algorithm).hexdigest().startswith(expected_digest)
