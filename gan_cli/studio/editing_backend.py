"""The studio backend for models that generate images from a latent."""

import io
import itertools
from collections.abc import Callable, Sequence
from typing import Annotated

import torch
from pydantic import Field, FiniteFloat

from gan_cli.config.requests import SampleIndex, SampleRequest
from gan_cli.config.validation import validate_model
from gan_cli.editing.editor import PREVIEW_DIRECTION_COUNT, Edit, Editor
from gan_cli.editing.inpainting import render_mask
from gan_cli.editing.inversion import Inversion
from gan_cli.editing.out_of_distribution import OUT_OF_DISTRIBUTION_WARNING
from gan_cli.editing.overlays import validate_overlay_shape
from gan_cli.editing.preprocessing import render_original
from gan_cli.editing.strokes import render_stroke_layer
from gan_cli.images.animations import write_animation
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.page import DecodedPage
from gan_cli.images.raster import Raster
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.rendering import SampleRenderer
from gan_cli.studio.backend import (
    JsonResponse,
    Upload,
    create_preview,
    encode_data_url,
    encode_download,
    encode_image_url,
)
from gan_cli.studio.history import ImageVersion, VersionStore
from gan_cli.utils.errors import UserError

MAX_SAMPLES_PER_REQUEST = 48

BlendFraction = Annotated[float, Field(ge=0, le=1)]
DirectionAmount = Annotated[float, Field(ge=-10, le=10)]  # in standard deviations


class EditingBackend:
    """Generates samples and edits photos with the same code as gan-sample and gan-edit.

    An endpoint that opens or edits an image returns the `version_id` of the result and the
    `preview_url` to display. The server validates form fields against the type annotations.
    """

    def __init__(self, editor: Editor, model: TrainedModel) -> None:
        self.editor = editor
        self.model = model
        self.decode_options = editor.decode_options
        self.directions = editor.statistics.directions[:PREVIEW_DIRECTION_COUNT]
        self.versions = VersionStore()

    def describe_model(self) -> JsonResponse:
        """Return the class names and the number of edit directions."""
        return {"class_names": self.model.class_names, "direction_count": len(self.directions)}

    def get_endpoints(self) -> list[Callable[..., JsonResponse]]:
        """Return the methods that the page may call."""
        return [
            self.generate_samples,
            self.save_samples,
            self.interpolate_samples,
            self.open_sample,
            self.open_image,
            self.move_latent,
            self.change_class,
            self.blend_images,
            self.paint_strokes,
            self.inpaint_region,
            self.save_image,
        ]

    def generate_samples(
        self, picks: str, seed: int, truncation: float, label: str | None = None
    ) -> JsonResponse:
        """Return a PNG data URL for each of the comma-separated sample indices in `picks`."""
        renderer = self._create_renderer(picks, seed, truncation, label)
        image_urls = [
            encode_image_url(Raster.from_pixels(pixels), lossless=True)
            for pixels in renderer.render_pixels()
        ]
        return {"image_urls": image_urls}

    def save_samples(
        self, picks: str, seed: int, truncation: float, label: str | None = None
    ) -> JsonResponse:
        """Return a download for each sample in `picks`, in the format of the training files."""
        renderer = self._create_renderer(picks, seed, truncation, label)
        images = itertools.chain.from_iterable(renderer.render_rasters())
        downloads = [
            encode_download([image], f"seed{seed}_{index:06d}.png")
            for image, index in zip(images, renderer.sample_indices, strict=True)
        ]
        return {"downloads": downloads}

    def interpolate_samples(
        self, picks: str, seed: int, truncation: float, label: str | None = None
    ) -> JsonResponse:
        """Return a download of an animated WebP that loops through the samples in `picks`."""
        renderer = self._create_renderer(picks, seed, truncation, label)
        renderer.validate_animation(".webp")
        buffer = io.BytesIO()
        write_animation(renderer.render_frames(), buffer, ".webp", renderer.request.fps)
        return {"file_url": encode_data_url(buffer, "image/webp"), "file_name": "morph.webp"}

    def open_sample(
        self,
        sample_index: SampleIndex,
        seed: int,
        truncation: FiniteFloat,
        label: str | None = None,
    ) -> JsonResponse:
        """Open sample `sample_index` of `seed` for editing, and return its first version."""
        labels = self.model.resolve_labels(label)
        inversion = self.editor.get_sample_inversion(seed, sample_index, labels, truncation)
        image = self.editor.render_generated_image(self.editor.reconstruct_photo(inversion))
        return self._add_image([image], f"edited_seed{seed}_{sample_index:06d}.png", inversion)

    def open_image(self, file: Upload) -> JsonResponse:
        """Invert the first page of the uploaded `file`, and return its first version."""
        pages = self._decode_upload(file, render_original)
        inversion = self.editor.invert_photo(pages[0])
        return self._add_image(pages, file.get_download_name("edited"), inversion)

    def move_latent(
        self, version_id: str, amounts: list[DirectionAmount], commit: bool = True
    ) -> JsonResponse:
        """Move the latent code by `amounts[i]` standard deviations along each direction i.

        If `commit` is false, as while a slider is dragged, only a preview is returned and no
        version is stored.
        """
        offset = torch.zeros_like(self.directions[0])
        for amount, direction in zip(amounts, self.directions, strict=False):
            offset = offset + amount * direction
        version = self.versions.get_version(version_id)
        edit = self.editor.move_latent(version.inversion, offset)
        if commit:
            return self._commit_edit(version_id, edit)
        preview = edit.apply_to(version.preview)
        return {"preview_url": encode_image_url(preview)}

    def change_class(self, version_id: str, label: str) -> JsonResponse:
        """Change the version `version_id` to the class with the name or index `label`."""
        labels = self.model.resolve_labels(label)
        assert labels
        inversion = self.versions.get_version(version_id).inversion
        return self._commit_edit(version_id, self.editor.change_class(inversion, labels[0]))

    def blend_images(self, version_id: str, file: Upload, amount: BlendFraction) -> JsonResponse:
        """Morph the version `version_id` by the fraction `amount` toward the photo `file`."""
        target_photo = self._decode_upload(file, render_original)[0]
        inversion = self.versions.get_version(version_id).inversion
        return self._commit_edit(
            version_id, self.editor.blend_photos(inversion, target_photo, amount)
        )

    def paint_strokes(self, version_id: str, file: Upload) -> JsonResponse:
        """Apply the strokes in `file`, a transparent layer, to the version `version_id`."""
        layer = self._decode_upload(file, render_stroke_layer)[0]
        version = self.versions.get_version(version_id)
        validate_overlay_shape(version.preview, layer)
        return self._commit_edit(version_id, self.editor.paint_strokes(version.inversion, layer))

    def inpaint_region(self, version_id: str, file: Upload) -> JsonResponse:
        """Regenerate the region of the version `version_id` that is white in the mask `file`."""
        mask = self._decode_upload(file, render_mask)[0]
        version = self.versions.get_version(version_id)
        validate_overlay_shape(version.preview, mask)
        return self._commit_edit(version_id, self.editor.inpaint_region(version.preview, mask))

    def save_image(self, version_id: str) -> JsonResponse:
        """Return a download of the full-size original with all edits of `version_id` applied."""
        version = self.versions.get_version(version_id)
        pages = [version.render_full_size(), *version.other_pages]
        return encode_download(pages, version.download_name)

    def _create_renderer(
        self, picks: str, seed: int, truncation: float, label: str | None
    ) -> SampleRenderer:
        """Validate the arguments as gan-sample's keys, and return a renderer for those samples."""
        request = validate_model(
            SampleRequest, {"run": "", "picks": picks, "seed": seed, "truncation": truncation}
        )
        if request.sample_count > MAX_SAMPLES_PER_REQUEST:
            raise UserError(
                f"{request.sample_count} samples are selected. Select at most "
                f"{MAX_SAMPLES_PER_REQUEST}."
            )
        labels = self.model.resolve_labels(label)
        return SampleRenderer(self.model.sampler, request, labels, self.editor.description)

    def _decode_upload[T](
        self, file: Upload, render: Callable[[DecodedPage, DecodeOptions], T]
    ) -> list[T]:
        """Decode the pages of `file`, and convert each with `render`."""
        decoded = file.decode_pages(self.decode_options)
        return [render(page, decoded.decode_options) for page in decoded.pages]

    def _add_image(
        self, pages: Sequence[Raster], download_name: str, inversion: Inversion
    ) -> JsonResponse:
        """Store the first version of `pages`. The response also has a `warning`, often empty."""
        original, *other_pages = pages
        version = ImageVersion(
            original=original,
            download_name=download_name,
            preview=create_preview(original),
            inversion=inversion,
            other_pages=tuple(other_pages),
        )
        return {
            "version_id": self.versions.add_image(version),
            "preview_url": encode_image_url(version.preview),
            "warning": OUT_OF_DISTRIBUTION_WARNING if inversion.is_out_of_distribution else "",
        }

    def _commit_edit(self, parent_version_id: str, edit: Edit) -> JsonResponse:
        """Apply `edit` to the version `parent_version_id`, and store the resulting version."""
        version = self.versions.get_version(parent_version_id).apply_edit(edit)
        return {
            "version_id": self.versions.add_version(parent_version_id, version),
            "preview_url": encode_image_url(version.preview),
        }
