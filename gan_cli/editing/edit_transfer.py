"""Transferring an edit from the generator's low-resolution image to the full-size original.

As in iGAN (Zhu et al., 2016), the edit is decomposed into optical flow and a color change. Both are
smooth, so they can be upsampled, and the detail of the original moves with the flow.
"""

import math
from dataclasses import dataclass

import torch
from PIL import Image
from torch import Tensor

from gan_cli.editing.optical_flow import estimate_flow, warp_images
from gan_cli.images.decode import DecodeOptions
from gan_cli.images.raster import MAX_LEVEL, Box, Raster
from gan_cli.inference.upsampling import split_into_strips, upsample_in_strips

# Where the original extends beyond the crop, an edit fades out over this fraction of the crop.
FADE_FRACTION = 0.12


@dataclass(frozen=True)
class ImageChange:
    """A generated image [1, channels, height, width] before and after an edit, on the CPU."""

    before: Tensor
    after: Tensor
    flow: Tensor | None = None  # warps `before` onto `after`; None if only colors change

    @classmethod
    def from_frames(cls, frames: Tensor) -> "ImageChange":
        """Return the change and flow from the first to the last of `frames`, [count, C, H, W]."""
        return cls(before=frames[:1], after=frames[-1:], flow=estimate_flow(frames))


class AlignedImage:
    """A full-size image, and the correspondence between its pixels and the generator's.

    Attributes:
        crop_box: The region of the original that the generator sees, in pixels of the original.
        content_box: The region of the generator's image that is not padding, in its own pixels.
        scales: The number of original pixels per generator pixel, in x and in y.
        fade_mask: The weight [height, width] of an edit at each generator pixel.
    """

    def __init__(self, original: Raster, decode_options: DecodeOptions) -> None:
        height, width = decode_options.size
        scale_x = original.width / width
        scale_y = original.height / height
        if decode_options.fit != "stretch":
            select_scale = min if decode_options.fit == "crop" else max
            scale_x = select_scale(scale_x, scale_y)
            scale_y = scale_x
        # The original's pixels beyond each edge of the crop. With padding, they are negative.
        margin_x = (original.width - scale_x * width) / 2
        margin_y = (original.height - scale_y * height) / 2
        left = int(max(0, margin_x) + 1e-6)
        top = int(max(0, margin_y) + 1e-6)
        padding_x = max(0, -margin_x / scale_x)
        padding_y = max(0, -margin_y / scale_y)

        run_description = decode_options.description
        self._generates_alpha = run_description is not None and run_description.has_alpha
        self.original = original
        self.crop_box = Box(left, top, original.width - left, original.height - top)
        self.content_box = (padding_x, padding_y, width - padding_x, height - padding_y)
        self.scales = torch.tensor([scale_x, scale_y])
        fade_y = _create_fade_profile(height, is_cropped=top > 0)
        fade_x = _create_fade_profile(width, is_cropped=left > 0)
        self.fade_mask = fade_y[:, None] * fade_x

    def apply_change(self, change: ImageChange) -> Raster:
        """Return a copy of the original with the flow and the color change of `change` applied."""
        flow = change.flow
        warped_before = change.before if flow is None else warp_images(change.before, flow)
        color_change = change.after - warped_before
        maps = self._match_channels(127.5 * color_change[0], default_alpha=0)
        if flow is not None:
            maps = torch.cat([maps, flow[0] * self.scales.view(2, 1, 1)])

        edited = self.original.copy()
        strips = upsample_in_strips(maps * self.fade_mask, self.crop_box, self.content_box)
        for box, strip in strips:
            if flow is None:
                levels = self.original.get_levels(box) + strip
            else:
                levels = self._warp_region(box, flow=strip[-2:]) + strip[:-2]
            edited.paste_levels(levels, box)
        return edited

    def paste_generated_image(self, generated: Tensor, mask: Image.Image) -> Raster:
        """Return the original with `generated`, [1, C, H, W] in [-1, 1], where `mask` is white."""
        levels = self._match_channels(127.5 * (generated[0] + 1), default_alpha=MAX_LEVEL)
        weights = Raster.from_image(mask.resize(self.original.size, Image.Resampling.BOX))
        composite = self.original.copy()
        for box, strip in upsample_in_strips(levels, self.crop_box, self.content_box):
            foreground = strip.clamp(0, MAX_LEVEL)
            if composite.is_photo:
                foreground = foreground.round()
            _blend_levels(composite, foreground, weights.get_levels(box) / MAX_LEVEL, box)
        return composite

    def replace_crop(self, source: "AlignedImage") -> Raster:
        """Return a copy of the original whose crop is replaced by the crop of `source`."""
        size = self.crop_box.size
        source_image = source.original
        if source_image.is_photo and self.original.is_photo:
            mode = self.original.crop(Box(0, 0, 1, 1)).to_image().mode
            source_image = Raster.from_image(source_image.to_image().convert(mode))
        source_crop = source_image.resize(size, box=source.crop_box)
        fade_pixels = (MAX_LEVEL * self.fade_mask[..., None]).byte().numpy()
        weights = Raster.from_pixels(fade_pixels).resize(size)

        composite = self.original.copy()
        destination = composite.crop(self.crop_box)
        for box in split_into_strips(destination.box, source_crop.description.channels):
            levels = self._match_channels(
                source_crop.get_levels(box), MAX_LEVEL, source_crop.description.has_alpha
            )
            _blend_levels(destination, levels, weights.get_levels(box) / MAX_LEVEL, box)
        return composite

    def _match_channels(
        self, maps: Tensor, default_alpha: int, has_alpha: bool | None = None
    ) -> Tensor:
        """Convert `maps` [channels, height, width] to the original's color and alpha channels.

        `has_alpha` says whether the last map is alpha. None means as in the generator's output.
        """
        if has_alpha is None:
            has_alpha = self._generates_alpha
        description = self.original.description
        color = maps[:-1] if has_alpha else maps
        if len(color) != description.color_channels:
            color = color.mean(0, keepdim=True).expand(description.color_channels, -1, -1)
        if not description.has_alpha:
            return color
        alpha = maps[-1:] if has_alpha else torch.full_like(maps[:1], default_alpha)
        return torch.cat([color, alpha])

    def _warp_region(self, box: Box, flow: Tensor) -> Tensor:
        """Return the original's levels in `box`, [C, H, W], warped by `flow`, [2, H, W] in px."""
        margin = math.ceil(flow.abs().max()) + 2  # bicubic sampling reads two more pixels
        source_box = box.add_margin(margin, self.original)
        source_levels = self.original.get_levels(source_box)
        warped = warp_images(
            source_levels[None],
            flow[None],
            offset_x=box.left - source_box.left,
            offset_y=box.top - source_box.top,
        )
        # Interpolation has rounding errors even without motion, which 16 bits would reveal.
        return torch.where(flow.any(0), warped[0], self.original.get_levels(box))


def blend_images(start: Raster, end: Raster, weight: float) -> Raster:
    """Return (1 - `weight`) * `start` + `weight` * `end`, which have one size and format."""
    if start.is_photo:
        return Raster.from_image(Image.blend(start.to_image(), end.to_image(), weight))
    blended = start.copy()
    for box in split_into_strips(start.box, start.description.channels):
        _blend_levels(blended, end.get_levels(box), torch.tensor(float(weight)), box)
    return blended


def _blend_levels(image: Raster, levels: Tensor, weights: Tensor, box: Box) -> None:
    """Interpolate `box` of `image` in place toward `levels`, [C, H, W], by `weights` in [0, 1]."""
    image.paste_levels(torch.lerp(image.get_levels(box), levels, weights), box)


def _create_fade_profile(length: int, is_cropped: bool) -> Tensor:
    """Return `length` weights that fall to 0 at both ends if `is_cropped`, and are otherwise 1."""
    if not is_cropped:
        return torch.ones(length)
    positions = torch.arange(length)
    edge_distances = torch.minimum(positions, positions.flip(0))
    return (edge_distances / (FADE_FRACTION * length)).clamp(max=1)
