"""Content hashes that identify datasets, weights and cache entries."""

import hashlib


def compute_fingerprint(*buffers: bytes | memoryview) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of the concatenated `buffers`."""
    digest = hashlib.sha256()
    for buffer in buffers:
        digest.update(buffer)
    return digest.hexdigest()[:16]
