"""The serialization of decode options into dataset fingerprints and cache keys.

The strings in this module are a storage format, and their names deliberately differ from those in
the code. Changing a fingerprint prevents saved runs from resuming on their data. Changing the cache
key orphans the users' caches.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from gan_cli.images.decode import DecodeOptions
from gan_cli.images.pair_decode import PairDecodeOptions
from gan_cli.utils.hashing import compute_fingerprint

CACHE_VERSION = 3  # increment it when the same DecodeOptions produce different pixels


def compute_files_fingerprint(options: DecodeOptions, content_ids: Sequence[str]) -> str:
    """Return the fingerprint of the images that `options` decode from the given file contents.

    `content_ids` are digests of the files' bytes, because decoded pixels differ between versions
    of a decoder.
    """
    text = f"Reading(size={options.size}, {_serialize_pixel_options(options)})"
    if options.value_range:
        text += str(options.value_range)
    if isinstance(options, PairDecodeOptions):
        text += f"{options.half!r}{options.is_label_map!r}"
    return compute_fingerprint(text.encode(), "".join(content_ids).encode())


def compute_cache_key(source: Path, options: DecodeOptions) -> str:
    """Return the name of the cache subdirectory for the directory or archive `source`."""
    fields = (
        f"size=Size(height={options.size.height}, width={options.size.width}), "
        f"{_serialize_pixel_options(options)}, range={options.value_range!r}, "
        f"takes_ours={options.include_generated!r}, held_out={options.test_split!r}, "
        f"rules={options.rules}"
    )
    if options.description:
        fields += f", description={options.description.to_dict()}"
    if isinstance(options, PairDecodeOptions):
        text = f"SideReading({fields}, half={options.half!r}, labels={options.is_label_map!r})"
    else:
        text = f"Reading({fields})"
    return compute_fingerprint(os.fsencode(source), f"({text}, {CACHE_VERSION})".encode())


def _serialize_pixel_options(options: DecodeOptions) -> str:
    return f"channels={options.channels}, fit={options.fit!r}, background={options.background!r}"
