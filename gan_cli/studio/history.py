"""The in-memory edit history of the images that are open in the studio."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from gan_cli.editing.editor import Edit
from gan_cli.editing.inversion import Inversion
from gan_cli.images.raster import Raster
from gan_cli.utils.errors import UserError

MAX_OPEN_IMAGES = 4
MAX_VERSIONS_PER_IMAGE = 200


@dataclass(frozen=True)
class ImageVersion:
    """An image and its edits, which `preview` shows and `render_full_size` applies on saving."""

    original: Raster
    download_name: str
    preview: Raster
    inversion: Inversion
    edit_functions: tuple[Callable[[Raster], Raster], ...] = ()
    other_pages: tuple[Raster, ...] = ()  # those after the first, which are saved unchanged

    def apply_edit(self, edit: Edit) -> "ImageVersion":
        """Return the version that results from `edit`."""
        return replace(
            self,
            preview=edit.apply_to(self.preview),
            inversion=edit.inversion,
            edit_functions=(*self.edit_functions, edit.apply_to),
        )

    def render_full_size(self) -> Raster:
        """Return the original with all edits applied in order."""
        image = self.original
        for edit_function in self.edit_functions:
            image = edit_function(image)
        return image


class VersionStore:
    """Stores the newest versions of the most recently opened images.

    A version ID has the form IMAGE_ID-SUFFIX. Both parts are random, and so cannot be guessed.
    """

    def __init__(self) -> None:
        self._versions_by_image: dict[str, dict[str, ImageVersion]] = {}

    def add_image(self, version: ImageVersion) -> str:
        """Store the first `version` of a newly opened image, and return its version ID."""
        image_id = secrets.token_hex()
        self._versions_by_image[image_id] = {}
        _remove_oldest_entries(self._versions_by_image, MAX_OPEN_IMAGES)
        return self._store_version(image_id, version)

    def add_version(self, parent_version_id: str, version: ImageVersion) -> str:
        """Store a `version` derived from `parent_version_id`, and return its version ID."""
        return self._store_version(_get_image_id(parent_version_id), version)

    def get_version(self, version_id: str) -> ImageVersion:
        """Return the version with `version_id`, or raise UserError if it is unknown or evicted."""
        versions = self._versions_by_image.get(_get_image_id(version_id), {})
        if version_id not in versions:
            raise UserError("The image is no longer open. Open it again.")
        return versions[version_id]

    def _store_version(self, image_id: str, version: ImageVersion) -> str:
        version_id = f"{image_id}-{secrets.token_hex(4)}"
        versions = self._versions_by_image[image_id]
        versions[version_id] = version
        _remove_oldest_entries(versions, MAX_VERSIONS_PER_IMAGE)
        return version_id


def _get_image_id(version_id: str) -> str:
    return version_id.partition("-")[0]


def _remove_oldest_entries(entries: dict[str, Any], max_count: int) -> None:
    for key in list(entries)[:-max_count]:
        del entries[key]
