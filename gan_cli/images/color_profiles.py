"""Conversion to sRGB from the color space of an ICC profile, such as Display P3 or a gray gamma.

Like image viewers, these functions ignore a profile that is corrupt or does not fit the image.
"""

import io

import numpy as np
from PIL import Image, ImageCms

SRGB_PROFILE = ImageCms.createProfile("sRGB")
COLOR_SPACE_BY_CHANNEL_COUNT = {1: "gray", 3: "rgb", 4: "cmyk"}


def convert_color_image(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Convert an 8-bit RGB or CMYK `image` to sRGB. Return any other image unchanged."""
    if not icc_profile or image.mode not in ("RGB", "RGBA", "CMYK"):
        return image
    output_mode = "RGB" if image.mode == "CMYK" else image.mode
    try:
        converted = ImageCms.profileToProfile(
            image, io.BytesIO(icc_profile), SRGB_PROFILE, outputMode=output_mode
        )
    except ImageCms.PyCMSError:
        return image
    return converted or image


def convert_gray_image(image: Image.Image, icc_profile: bytes | None) -> Image.Image:
    """Give an 8-bit gray `image` the tone curve of sRGB. Return any other image unchanged."""
    if not icc_profile or image.mode not in ("L", "LA"):
        return image
    levels = np.arange(256, dtype=np.uint8)
    table = convert_colors(levels.reshape(1, -1, 1), icc_profile).ravel().tolist()
    return image.point(table + levels.tolist() if image.mode == "LA" else table)


def convert_colors(colors: np.ndarray, icc_profile: bytes | None) -> np.ndarray:
    """Convert gray, RGB or CMYK `colors` [height, width, channels] to sRGB in their own dtype.

    Gray stays gray. Values other than uint8 and uint16 are measurements, and are left unchanged.
    """
    if not icc_profile or colors.dtype not in (np.uint8, np.uint16):
        return colors
    import imagecodecs

    color_space = COLOR_SPACE_BY_CHANNEL_COUNT[colors.shape[2]]
    is_gray = color_space == "gray"
    try:
        converted = imagecodecs.cms_transform(
            np.ascontiguousarray(colors[..., 0] if is_gray else colors),
            icc_profile,
            imagecodecs.cms_profile("sgray" if is_gray else "srgb"),
            colorspace=color_space,
            planar=False,
        )
    except (imagecodecs.CmsError, ValueError):
        return colors
    return np.atleast_3d(converted)
