"""Checks and operations shared by the overlays that mark part of a photo: strokes and masks."""

from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from gan_cli.editing.edit_transfer import AlignedImage
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.raster import Raster
from gan_cli.utils.errors import UserError

MAX_ASPECT_ERROR_PIXELS = 1.5  # allows for rounding when the smaller image was resized


def validate_overlay_shape(photo: Raster, overlay: Image.Image) -> None:
    """Raise UserError unless `overlay` has the aspect ratio of `photo`, at any scale."""
    smaller_size, larger_size = sorted([photo.size, overlay.size])
    smaller_width, smaller_height = smaller_size
    larger_width, larger_height = larger_size
    expected_height = larger_height * smaller_width / larger_width
    if abs(expected_height - smaller_height) > MAX_ASPECT_ERROR_PIXELS:
        raise UserError(
            f"The photo is {photo.width}x{photo.height} px, but its strokes or mask are "
            f"{overlay.width}x{overlay.height} px. Use a canvas with the photo's aspect ratio."
        )


def validate_overlay_content(
    coverage: Image.Image, decode_options: DecodeOptions, content_name: str
) -> None:
    """Raise UserError unless `coverage` has nonzero pixels inside the crop that the run sees.

    Args:
        coverage: A single-channel image: the alpha of a stroke layer, or a mask.
        decode_options: Determines the crop.
        content_name: A plural noun for the nonzero pixels, for the error message.
    """
    if not coverage.getbbox():
        raise UserError(f"The image contains no {content_name}.")
    if not coverage.crop(
        AlignedImage(Raster.from_image(coverage), decode_options).crop_box
    ).getbbox():
        raise UserError(
            f"The {content_name} are outside the center crop of the photo, which is the only "
            "region that this run can edit. Crop the photo around them."
        )


def dilate_mask(mask: Tensor, radius: int) -> Tensor:
    """Dilate `mask` [batch, 1, height, width] with a square that extends `radius` pixels."""
    kernel_size = 2 * radius + 1
    mask = F.max_pool2d(mask, (1, kernel_size), stride=1, padding=(0, radius))
    return F.max_pool2d(mask, (kernel_size, 1), stride=1, padding=(radius, 0))
