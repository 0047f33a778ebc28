"""The edits that gan-edit and gan-studio can apply to a photo."""

import copy
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from gan_cli.editing.cache import load_or_compute
from gan_cli.editing.edit_transfer import AlignedImage, ImageChange, blend_images
from gan_cli.editing.inpainting import interpolate_into_hole, preprocess_mask
from gan_cli.editing.inversion import Inversion, invert_image
from gan_cli.editing.latent_statistics import LatentStatistics, compute_sample_descriptors
from gan_cli.editing.out_of_distribution import is_descriptor_outlier, is_feature_outlier
from gan_cli.editing.preprocessing import preprocess_image
from gan_cli.editing.strokes import apply_strokes, preprocess_strokes
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.grids import make_grid
from gan_cli.images.raster import Raster
from gan_cli.inference.latent_space import LatentSpace
from gan_cli.inference.model import TrainedModel
from gan_cli.inference.writers import create_writer
from gan_cli.metrics.dinov2 import DINOV2
from gan_cli.sampling import Sampler
from gan_cli.utils.errors import UserError
from gan_cli.utils.hashing import compute_fingerprint

CACHE_VERSION = 2  # increment it when the inversion algorithm or the cached tensors change
FLOW_FRAME_COUNT = 7  # frames between an image and its edit, along which optical flow is tracked

PREVIEW_AMOUNTS = (-3, -1.5, 0, 1.5, 3)  # in standard deviations
PREVIEW_DIRECTION_COUNT = 8
MIN_PREVIEW_CELL_WIDTH = 128


@dataclass(frozen=True)
class Edit:
    """The result of an edit in the generator's space, and a function that transfers it."""

    inversion: Inversion  # the starting point of further edits
    generated: Tensor  # the edited image [1, channels, height, width], on the CPU
    apply_to: Callable[[Raster], Raster]  # edits the original, given at any scale


class Editor:
    """Inverts photos into a generator's latent space and edits them there.

    Args:
        sampler: Holds the frozen generator.
        decode_options: How the run's training images were decoded and fitted, and their format.
        feature_extractor: The run's `judge` key. If it is "dinov2" and the weights are already
            downloaded, DINOv2 detects out-of-distribution photos. Nothing is downloaded.
    """

    def __init__(
        self, sampler: Sampler, decode_options: DecodeOptions, feature_extractor: str
    ) -> None:
        self.sampler = sampler
        assert decode_options.description
        self.decode_options = decode_options
        self.description = decode_options.description
        self.latent_space = LatentSpace(sampler)
        self.uses_dinov2 = feature_extractor == "dinov2" and bool(DINOV2.find_cached_weights())
        weights = (_to_buffer(parameter.float()) for parameter in sampler.generator.parameters())
        self.generator_fingerprint = compute_fingerprint(
            f"{CACHE_VERSION} {sampler.shapes}".encode(), *weights
        )

    @functools.cached_property
    def statistics(self) -> LatentStatistics:
        """The generator's latent statistics. The sample descriptors are cached on disk."""
        cached_tensors = load_or_compute(
            self.generator_fingerprint,
            lambda: {"descriptors": compute_sample_descriptors(self.latent_space)},
        )
        return LatentStatistics(self.latent_space, cached_tensors["descriptors"])

    def preprocess_photo(self, original: Raster) -> Tensor:
        """Fit `original` as in training. Return [1, channels, height, width] on the device."""
        return preprocess_image(original, self.decode_options).to(self.sampler.device)

    def invert_photo(self, original: Raster, hole_mask: Tensor | None = None) -> Inversion:
        """Return the inversion of `original`, from the disk cache if it was computed before.

        Pixels at which `hole_mask` [1, 1, height, width] is 1 have no effect on the result.
        """
        image = self.preprocess_photo(original)
        if hole_mask is None:
            pixel_weights = torch.ones_like(image[:, :1])
        else:
            pixel_weights = 1 - hole_mask.to(image)
        image = image * pixel_weights

        def compute_tensors() -> dict[str, Tensor]:
            inversion = invert_image(self.statistics, image, pixel_weights)
            if hole_mask is None and self._is_out_of_distribution(image):
                inversion = replace(inversion, is_out_of_distribution=True)
            return self._serialize_inversion(inversion)

        key = compute_fingerprint(
            f"{self.generator_fingerprint} {self.uses_dinov2}".encode(),
            _to_buffer(image),
            _to_buffer(pixel_weights),
        )
        return self._deserialize_inversion(load_or_compute(key, compute_tensors))

    def get_sample_inversion(
        self, seed: int, sample_index: int, labels: list[int] | None, truncation: float
    ) -> Inversion:
        """Return the exact inversion of a generated sample, which needs no optimization."""
        z, sample_labels = self.sampler.get_inputs(seed, [sample_index], labels)
        code = self.latent_space.compute_codes(z, sample_labels, truncation)
        return Inversion(code=code, label=int(sample_labels[0]), generator=self.sampler.generator)

    def get_direction(self, index: int) -> Tensor:
        """Return direction `index`, [layers, code_dim], as a step of one standard deviation."""
        direction_count = len(self.statistics.directions)
        if index >= direction_count:
            raise UserError(
                f"direction={index} is out of range. This run has directions 0 to "
                f"{direction_count - 1}."
            )
        return self.statistics.directions[index]

    def reconstruct_photo(self, inversion: Inversion) -> Edit:
        """Return the identity edit, whose generated image is the reconstruction of the photo."""
        return Edit(inversion, self._generate_images(inversion), lambda original: original)

    def move_latent(self, inversion: Inversion, offset: Tensor) -> Edit:
        """Return the edit that adds `offset` [layers, code_dim] to the latent code."""
        fractions = torch.linspace(0, 1, FLOW_FRAME_COUNT).to(offset).view(-1, 1, 1)
        change = ImageChange.from_frames(self._generate_images(inversion, fractions * offset))
        return self._create_edit(replace(inversion, code=inversion.code + offset), change)

    def change_class(self, inversion: Inversion, label: int, amount: float = 1.0) -> Edit:
        """Return the edit that moves the code by `amount` of the way to class `label`."""
        target_mean = self.statistics.compute_class_mean(label)
        source_mean = self.statistics.compute_class_mean(inversion.label)
        return self.move_latent(
            replace(inversion, label=label), amount * (target_mean - source_mean)
        )

    def blend_photos(self, inversion: Inversion, target_photo: Raster, amount: float) -> Edit:
        """Return the edit that morphs the photo by the fraction `amount` toward `target_photo`.

        Both photos are warped to the interpolated image, and are then cross-dissolved.
        """
        target_inversion = self.invert_photo(target_photo)

        def compute_change(start_weight: float) -> ImageChange:
            frames = [
                self._generate_images(_interpolate_inversions(inversion, target_inversion, weight))
                for weight in np.linspace(start_weight, amount, FLOW_FRAME_COUNT)
            ]
            return ImageChange.from_frames(torch.cat(frames))

        source_change = compute_change(start_weight=0)
        target_change = compute_change(start_weight=1)

        def apply_blend(original: Raster) -> Raster:
            source = self._align_image(original)
            target = self._align_image(source.replace_crop(self._align_image(target_photo)))
            return blend_images(
                source.apply_change(source_change), target.apply_change(target_change), amount
            )

        blended_inversion = _interpolate_inversions(inversion, target_inversion, amount)
        return Edit(blended_inversion, source_change.after, apply_blend)

    def paint_strokes(self, inversion: Inversion, layer: Image.Image, amount: float = 1.0) -> Edit:
        """Return the edit that applies the strokes in the RGBA `layer` with strength `amount`."""
        before = self._generate_images(inversion)
        strokes = preprocess_strokes(layer, self.decode_options)
        painted = apply_strokes(self.statistics, inversion, strokes)
        after = torch.lerp(before, painted.cpu(), amount)
        return self._create_edit(inversion, ImageChange(before, after))

    def inpaint_region(self, original: Raster, mask: Image.Image) -> Edit:
        """Return the edit that regenerates the pixels of `original` at which `mask` is white."""
        hole_mask = preprocess_mask(mask, self.decode_options)
        inversion = self.invert_photo(original, hole_mask)
        reconstruction = self._generate_images(inversion)
        # Continuing the reconstruction error into the hole hides the seam at its boundary.
        residual = self.preprocess_photo(original).cpu() - reconstruction
        generated = reconstruction + interpolate_into_hole(residual, hole_mask)
        return Edit(
            inversion,
            generated,
            lambda photo: self._align_image(photo).paste_generated_image(generated, mask),
        )

    def render_generated_image(self, edit: Edit, original: Raster | None = None) -> Raster:
        """Return the generator's image of `edit`, at the bit depth of `original` or of the run."""
        description = self.description
        if original is not None:
            source = original.description
            description = replace(description, dtype=source.dtype, value_range=source.value_range)
        return Raster.from_network_values(edit.generated, description)[0]

    def render_direction_preview(self, inversion: Inversion, original: Raster) -> Raster:
        """Return a grid of edits of a thumbnail of `original`, with one row for each direction."""
        height, width = self.decode_options.size
        scale = math.ceil(MIN_PREVIEW_CELL_WIDTH / width)
        thumbnail = original.resize(
            (scale * width, scale * height),
            box=self._align_image(original).crop_box,
            reducing_gap=3.0,
        )
        cells = []
        captions = []
        for index, direction in enumerate(self.statistics.directions[:PREVIEW_DIRECTION_COUNT]):
            for amount in PREVIEW_AMOUNTS:
                edited = self.move_latent(inversion, amount * direction).apply_to(thumbnail)
                cells.append(Raster.from_image(edited.to_image()).values)
                captions.append(f"amount={amount:g}" if amount else f"direction={index}")
        return Raster.from_image(make_grid(np.stack(cells), len(PREVIEW_AMOUNTS), captions))

    def _align_image(self, original: Raster) -> AlignedImage:
        return AlignedImage(original, self.decode_options)

    def _create_edit(self, inversion: Inversion, change: ImageChange) -> Edit:
        return Edit(
            inversion, change.after, lambda photo: self._align_image(photo).apply_change(change)
        )

    def _generate_images(self, inversion: Inversion, offsets: Tensor | float = 0.0) -> Tensor:
        return self.latent_space.generate_images(
            inversion.code + offsets, inversion.generator
        ).cpu()

    def _is_out_of_distribution(self, image: Tensor) -> bool:
        if self.uses_dinov2:
            return is_feature_outlier(image, self.sampler, self.generator_fingerprint)
        return is_descriptor_outlier(image, self.statistics)

    def _serialize_inversion(self, inversion: Inversion) -> dict[str, Tensor]:
        """Return the cache entry of `inversion`. Tuned weights are stored as float16 deltas."""
        tensors = {
            "code": inversion.code,
            "label": torch.tensor(inversion.label),
            "is_out_of_distribution": torch.tensor(inversion.is_out_of_distribution),
        }
        base_parameters = dict(self.sampler.generator.named_parameters())
        for name, parameter in inversion.generator.named_parameters():
            tensors[f"delta.{name}"] = (parameter - base_parameters[name]).half()
        return tensors

    def _deserialize_inversion(self, tensors: dict[str, Tensor]) -> Inversion:
        """Return the inversion, on the sampler's device, that the cache entry `tensors` stores."""
        generator = copy.deepcopy(self.sampler.generator)
        for name, parameter in generator.named_parameters():
            parameter.add_(tensors[f"delta.{name}"].to(parameter))
        return Inversion(
            code=tensors["code"].to(self.sampler.device),
            label=int(tensors["label"]),
            generator=generator,
            is_out_of_distribution=bool(tensors["is_out_of_distribution"]),
        )


def create_editor(model: TrainedModel) -> Editor:
    """Return an editor for `model`.

    Raises:
        UserError: If `model` does not generate images from a latent.
    """
    decode_options = create_writer(model).get_editing_decode_options()
    return Editor(model.sampler, decode_options, model.config.judge)


def _interpolate_inversions(start: Inversion, end: Inversion, weight: float) -> Inversion:
    """Return the inversion at `weight` from `start` (0) to `end` (1), with the nearer label.

    The codes and the generator weights are interpolated linearly.
    """
    generator = copy.deepcopy(start.generator)
    parameter_pairs = zip(generator.parameters(), end.generator.parameters(), strict=True)
    for parameter, end_parameter in parameter_pairs:
        parameter.lerp_(end_parameter, weight)
    return Inversion(
        code=torch.lerp(start.code, end.code, weight),
        label=start.label if weight <= 0.5 else end.label,
        generator=generator,
    )


def _to_buffer(tensor: Tensor) -> memoryview:
    return tensor.cpu().flatten().numpy().data
